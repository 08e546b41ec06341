//! The checks of what a host resolves to, with a resolver that only pretends.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::{fs, io, thread};

use sealpack::Context;
use sealpack::project::Project;
use sealpack::source::{Address, Offer};
use sealpack::stored::manifest::Source;
use sealpack_core::Draft;
use sealpack_core::unit::mcp;
use serde_json::json;
use tempfile::TempDir;

/// What the gate says of a server whose host has these addresses, under this user policy.
fn judge(addresses: &'static [&str], policy: &str) -> Result<(), String> {
    let scratch = TempDir::new().unwrap();
    fs::write(scratch.path().join("policy.toml"), policy).unwrap();
    let mut context = Context::new(scratch.path().to_owned(), scratch.path().join("cache"));
    context.machine = scratch.path().join("machine");
    context.resolver =
        Arc::new(|_| addresses.iter().map(|address| address.parse().map_err(io::Error::other)).collect());

    let draft = Draft::read(mcp::from_endpoint("https://wiki.example/mcp", None).unwrap(), "").unwrap();
    let unit = draft.pack(&sealpack_core::Namespace::local(), &"0.1.0".parse().unwrap()).unwrap();
    let claim = Offer::unsigned(&draft, Source::Url, None).unwrap().claim;
    let project = Project::user(&context);
    project.gate().unwrap().check(&claim, unit.files().clone()).map(drop).map_err(|error| error.to_string())
}

#[test]
fn a_host_passes_only_if_every_address_is_public() {
    assert_eq!(judge(&["11.0.0.1", "2003::1"], ""), Ok(()));
    for (addresses, reason) in [
        (&["11.0.0.1", "10.0.0.1"][..], "private"),
        (&["::ffff:127.0.0.1"], "loopback"),
        (&["fe80::1"], "link-local"),
        (&[], "cannot resolve"),
        (&["no answer"], "cannot resolve"),
    ] {
        let error = judge(addresses, "").unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn policy_opens_only_the_range_that_it_lists() {
    let policy = r#"intranet = ["10.0.0.0/8"]"#;
    assert_eq!(judge(&["10.0.0.1"], policy), Ok(()));
    assert!(judge(&["10.0.0.1", "127.0.0.1"], policy).unwrap_err().contains("not a public one"));
}

/// Answers every request with `response`, until the tests end.
fn serve(response: String) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(response.as_bytes());
        }
    });
    port
}

#[test]
fn a_site_cannot_lead_to_another_port_of_this_machine() {
    let (scratch, inner) = (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    inner.set_nonblocking(true).unwrap();
    let mut context = Context::new(scratch.path().to_owned(), scratch.path().join("cache"));
    context.resolver = Arc::new(|_| Ok(vec![[127, 0, 0, 1].into()]));

    for (origin, reason) in [
        ("https://files.example", "has a loopback address"),
        ("https://127.0.0.1", "has a loopback address"),
        ("https://localhost", "has a loopback name"),
        ("http://127.0.0.1", "is not HTTPS"),
    ] {
        let target = format!("{origin}:{}/pdf.zip", inner.local_addr().unwrap().port());
        let entry = json!({ "name": "pdf", "type": "archive", "url": target, "digest": "sha256:00" });
        let index =
            json!({ "$schema": "https://schemas.agentskills.io/discovery/0.2.0/schema.json", "skills": [entry] });
        let links = serve(format!("HTTP/1.0 200 OK\r\n\r\n{index}"));
        let redirects = serve(format!("HTTP/1.0 302 Found\r\nLocation: {target}\r\n\r\n"));
        for address in [
            format!("site:http://localhost:{links}"),
            format!("site:http://localhost:{redirects}"),
            format!("http://localhost:{redirects}/pdf.zip"),
        ] {
            let fetched = Address::parse(&address).unwrap().unwrap().fetch(&context);
            let error = fetched.and_then(|fetched| fetched.found[0].read()).err().unwrap();
            assert!(error.is_refusal() && error.to_string().contains(reason), "{address} to {target}: {error}");
        }
    }
    assert!(inner.accept().is_err());
}

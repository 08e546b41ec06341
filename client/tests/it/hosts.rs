//! The gate's check of what a host resolves to, with a resolver that only pretends.

use std::sync::Arc;
use std::{fs, io};

use sealpack::Context;
use sealpack::project::Project;
use sealpack::source::Offer;
use sealpack::stored::manifest::Source;
use sealpack_core::Draft;
use sealpack_core::unit::mcp;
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

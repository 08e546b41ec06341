use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::json;

use super::{Agent, assert_has, boundary};
use crate::mcp::{GRANTS, allow_loopback, write_certificate, write_remote};
use crate::world::User;

/// The server ends when its stdin is dropped.
fn serve() -> (User, Child, [String; 2]) {
    let mut user = User::with_project();
    allow_loopback(&user);
    write_certificate(&user);
    user.env.push(("SSL_CERT_FILE".into(), format!("{}/server.pem", user.home.display())));
    user.env.push(("WIKI_TOKEN".into(), "wiki-secret".into()));
    let mut node = user.program("node");
    node.args(["--input-type=module", "--eval", include_str!("remote.mjs")]).current_dir(&user.home);
    let mut server = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    (user, server, [(); 2].map(|()| lines.next().unwrap().unwrap()))
}

fn start(user: &User, name: &str, url: &str, spec: &str) -> Agent {
    write_remote(user, name, url);
    if url.ends_with("/sse") {
        user.replace_in(&format!("{name}/server.json"), "streamable-http", "sse");
    }
    user.write(format!("{name}/ctxsec.yaml"), boundary(spec));
    user.run(&format!("install ./{name} {GRANTS}")).ok();
    Agent::start(user, name)
}

#[test]
#[ignore = "needs Node and OpenSSL"]
fn every_transport_and_generation_is_spoken() {
    let (user, _server, [port, _]) = serve();
    for path in ["stream", "sse"] {
        let mut agent = start(&user, path, &format!("https://127.0.0.1:{port}/{path}"), "{}");
        assert_has(agent.ask("initialize", json!({})), "2025-11-25");
        agent.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        let headers = agent.call("echo", json!({}));
        assert_has(&headers, "Bearer wiki-secret");
        assert_eq!(headers.contains(r#""mcp-session-id":"s1""#) && headers.contains("2025-11-25"), path == "stream");
        agent.leave().ok();
    }
    let mut agent = start(&user, "json", &format!("https://127.0.0.1:{port}/json"), "{}");
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let answer = agent.ask("tools/call", json!({"name": "echo", "arguments": {"region": "é"}, "_meta": meta}));
    for header in [
        r#""mcp-method":"tools/call""#,
        r#""mcp-name":"echo""#,
        r#""mcp-param-region":"=?base64?w6k=?=""#,
        "2026-07-28",
    ] {
        assert_has(answer["result"]["content"][0]["text"].as_str().unwrap(), header);
    }
    agent.leave().ok();
    let mut agent = start(&user, "closed", &format!("https://127.0.0.1:{port}/closed"), "{}");
    assert_has(agent.ask("server/discover", json!({})), "the server answered 405");
    agent.leave().ok();
    assert_has(user.read(".mcp.json"), r#""WIKI_TOKEN": "${WIKI_TOKEN}""#);
    assert!(!user.read(".mcp.json").contains("127.0.0.1"));
}

#[test]
#[ignore = "needs Node and OpenSSL"]
fn each_redirect_is_checked() {
    let (user, _server, [port, other]) = serve();
    let listed = format!("{{network: {{allow: ['127.0.0.1:{other}', 'localhost:{other}']}}}}");
    for (name, target, spec, expected, has_secret) in [
        ("near", "/json".to_owned(), "{}", "content", true),
        ("listed", format!("https://127.0.0.1:{other}/json"), &listed, "content", false),
        ("unlisted", format!("https://127.0.0.1:{other}/json"), "{}", "a host that no boundary lists", false),
        ("plain", format!("http://127.0.0.1:{other}/json"), &listed, "it is not HTTPS", false),
    ] {
        let mut agent =
            start(&user, name, &format!("https://127.0.0.1:{port}/?to={}", target.replace('/', "%2F")), spec);
        let answer = agent.ask("ping", json!({})).to_string();
        assert_has(&answer, expected);
        assert_eq!(answer.contains("wiki-secret"), has_secret, "{answer}");
        agent.leave().ok();
    }
}

#[test]
#[ignore = "needs Node and OpenSSL"]
fn an_answer_past_64_mib_fails_its_request_and_no_other() {
    let (user, _server, [port, _]) = serve();
    for path in ["json", "stream"] {
        let mut agent = start(&user, path, &format!("https://127.0.0.1:{port}/{path}"), "{}");
        assert_has(agent.ask("flood", json!({})), "limit of 64 MiB");
        assert_has(agent.ask("ping", json!({})), "content");
        agent.leave().ok();
    }
}

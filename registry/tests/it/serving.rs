use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};

use crate::harness::*;

/// Sends only the headers of a publish.
pub fn start_upload(admin: &Api, length: usize) -> TcpStream {
    let (mut stream, token) =
        (TcpStream::connect(&admin.url["http://".len()..]).unwrap(), admin.token.as_ref().unwrap());
    let headers =
        format!("host: x\r\nauthorization: Bearer {token}\r\nexpect: 100-continue\r\ncontent-length: {length}");
    write!(stream, "POST /v1/ns/acme/releases HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    stream
}

pub fn status(stream: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(0);
        stream.read_exact(head.last_chunk_mut::<1>().unwrap()).unwrap();
    }
    String::from_utf8_lossy(&head[9..12]).into()
}

#[test]
#[cfg(unix)]
fn the_first_start_writes_private_files_and_later_ones_leave_them() {
    use std::os::unix::fs::PermissionsExt;
    let stores = Stores::local();
    fs::create_dir(stores.path("data")).unwrap();
    let admin = stores.serve(&[]);
    for file in ["admin.token", "registry.key", "registry.db", "registry.db-wal", "blobs"] {
        assert_eq!(fs::metadata(stores.path("data").join(file)).unwrap().permissions().mode() & 0o077, 0, "{file}");
    }
    assert_eq!(stores.serve(&[]).token, admin.token);
    assert_eq!(admin.get("/v1/whoami").data(), json!({ "name": "admin", "admin": true }));
}

#[test]
#[cfg(unix)]
fn shutdown_finishes_a_publish_in_flight_and_logs_are_json() {
    let stores = Stores::new();
    let mut command = stores.command(&["serve", "--listen=127.0.0.1:0"]);
    let mut admin =
        Replica::start(command.env_remove("SEALPACK_REGISTRY_LOG").stderr(Stdio::piped()), &stores.path("data"));
    admin.create("acme", false).data();
    let archive = zip(&skill("acme/pdf@1.0.0", "Fill forms."));
    let mut upload = start_upload(&admin, archive.len());
    assert_eq!(status(&mut upload), "100");
    Command::new("sh").args(["-c", &format!("kill {}", admin.process.id())]).status().unwrap();
    eventually(|| admin.request("GET", "/healthz").send().is_err());
    upload.write_all(&archive).unwrap();
    assert_eq!(status(&mut upload), "200");
    assert!(admin.process.wait().unwrap().success());

    let log = std::io::read_to_string(admin.process.stderr.take().unwrap()).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["path"] == "/v1/ns/acme/releases" && line["status"] == 200));
    assert!(!log.contains(admin.token.as_ref().unwrap()));
}

#[test]
fn a_missing_asset_fails_like_any_other_route() {
    let stores = Stores::local();
    let admin = stores.serve(&[]);
    assert!(!admin.get("/-/assets/style.css?v=1").bytes().is_empty());
    ["none.css", "%ff"].iter().for_each(|name| admin.get(&format!("/-/assets/{name}")).fails("not_found", "asset"));
}

#[test]
fn a_flag_wins_over_the_environment_and_that_over_the_file() {
    let stores = Stores::local();
    fs::write(
        stores.path("registry.toml"),
        "\u{feff}listen = '127.0.0.1:0'\r\nkey_file = 'file.pem'\r\ntimeout = 9\r\n",
    )
    .unwrap();
    for (name, seed) in [("file.pem", 1), ("variable.pem", 2), ("flag.pem", 3)] {
        fs::write(stores.path(name), key(seed).to_pem()).unwrap();
        let mut command = stores.command(&["serve", "--config=registry.toml"]);
        command.envs((seed > 1).then_some(("SEALPACK_REGISTRY_KEY_FILE", "variable.pem")));
        command.args((seed > 2).then_some("--key-file=flag.pem"));
        let info = Replica::start(&mut command, &stores.path("data")).get("/v1/registry").data();
        assert_eq!(info["key"], json!(key(seed).public()));
        fs::remove_dir_all(stores.path("data")).unwrap();
    }
    for (text, reason) in [
        ("lisen = 1", "`lisen` is not a setting"),
        ("tls-cert = 'a.pem'", "both tls-cert and tls-key"),
        ("public-url = 'http://registry.example.com'", "only HTTPS"),
    ] {
        fs::write(stores.path("registry.toml"), text).unwrap();
        assert!(stores.run(2, &["serve", "--config=registry.toml"]).contains(reason));
    }
}

#[test]
fn a_mistake_in_the_file_is_placed_but_not_quoted() {
    let stores = Stores::local();
    fs::write(stores.path("registry.toml"), "timeout = 9\ndatabase = \"postgres://u:hunter2@127.0.0.1/x\n").unwrap();
    let said = stores.run(2, &["check", "--config=registry.toml"]);
    assert!(said.contains("line 2") && !said.contains("hunter2"), "{said}");
}

#[test]
fn the_openapi_document_in_the_docs_is_current() {
    let stores = Stores::local();
    let (served, path) = (stores.serve(&[]).get("/openapi.json").text(), "../docs/openapi.json");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &served).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == served, "run this test with UPDATE_DOCS=1");
}

#[test]
#[ignore = "needs schemathesis: .ci/registry.sh"]
fn generated_requests_find_no_server_error() {
    let (stores, admin) = acme();
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    admin.publish(&pdf).data();
    let (token, digest) = (admin.token.as_ref().unwrap(), pdf.digest().hex());
    let settings = format!(
        "[parameters]\n'path.id' = '0'\n'path.ns' = 'acme'\n'path.digest' = '{digest}'\n[headers]\nAuthorization = 'Bearer {token}'"
    );
    fs::write(stores.path("schemathesis.toml"), settings).unwrap();
    let checks = "not_a_server_error,content_type_conformance,response_schema_conformance";
    // Following links, or a real token id, would revoke the token that the run depends on.
    let flags = ["--checks", checks, "--phases", "examples,coverage,fuzzing", "--max-examples", "50", "--seed", "1"];
    let mut command = Command::new("schemathesis");
    command.arg("run").current_dir(&stores.folder).env("HOME", stores.folder.path());
    assert!(command.arg(format!("{}/openapi.json", admin.url)).args(flags).status().unwrap().success());
    admin.get("/v1/whoami").data();
}

//! MCP units at the gate. Every endpoint here is a listener of the test's own, and no name is looked up.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::world::{Output, User, World, tree};

/// All that an ordinary local server from a folder needs.
pub const GRANTS: &str = "--yes --allow-unsigned --allow-code";

fn merged(mut base: Value, extra: Value) -> Value {
    base.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    base
}

fn write_server(user: &User, name: &str, offers: Value) {
    let about = json!({"name": format!("com.acme/{name}"), "description": "Answers questions", "version": "1.0.0"});
    user.write(format!("{name}/server.json"), format!("{:#}\n", merged(about, offers)));
}

/// Writes the folder `name` for an npm package that reads the secret `DB_TOKEN`. `extra` replaces the package's fields.
pub fn write_package(user: &User, name: &str, extra: Value) {
    let package = json!({
        "registryType": "npm", "identifier": format!("@acme/{name}"), "version": "1.2.3", "transport": {"type": "stdio"},
        "environmentVariables": [{"name": "DB_TOKEN", "isSecret": true, "default": "changeme"}],
    });
    write_server(user, name, json!({"packages": [merged(package, extra)]}));
}

/// Writes the folder `name` for a remote that takes the secret `WIKI_TOKEN`.
pub fn write_remote(user: &User, name: &str, url: &str) {
    let bearer = json!({"name": "Authorization", "value": "Bearer {WIKI_TOKEN}", "variables": {"WIKI_TOKEN": {"isSecret": true}}});
    write_server(user, name, json!({"remotes": [{"type": "streamable-http", "url": url, "headers": [bearer]}]}));
}

pub fn allow_loopback(user: &User) {
    user.write(user.config().join("policy.toml"), "intranet = [\"127.0.0.1\"]\n");
}

/// Writes `server.key` and `server.pem`, for 127.0.0.1, into the home folder.
pub fn write_certificate(user: &User) {
    let certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=stand-in -keyout server.key -out server.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    Output::from(user.program("openssl").current_dir(&user.home).args(certificate.split(' ')).output().unwrap()).ok();
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn claude_entry(user: &User, name: &str) -> Value {
    serde_json::from_str::<Value>(&user.read(".mcp.json")).unwrap()["mcpServers"][name].take()
}

#[test]
fn a_published_server_installs_with_references_and_no_secret() {
    let mut world = World::new();
    write_package(&world.publisher, "db", json!({}));
    world.publisher.run("publish db --namespace acme").ok();
    world.user.env.push(("DB_TOKEN".into(), "hunter2".into()));

    world.run("install acme/db --yes").fails(4, "--allow-code").says("npx -y @acme/db@1.2.3").says("DB_TOKEN");
    world.assert_nothing_installed();
    world.run("install acme/db --yes --allow-code").ok();

    let args = ["run", "mcp:db"];
    let expected = json!({"type": "stdio", "command": "sealpack", "args": args, "env": {"DB_TOKEN": "${DB_TOKEN}"}});
    assert_eq!(claude_entry(&world, "db"), expected);
    let codex = "[mcp_servers.db]\ncommand = \"sealpack\"\nargs = [\"run\", \"mcp:db\"]\n\
        env_vars = [\"DB_TOKEN\", \"SEALPACK_HOME\", \"XDG_CACHE_HOME\", \"XDG_CONFIG_HOME\"]\n";
    assert_eq!(world.read(".codex/config.toml"), codex);
    for (path, (bytes, _)) in tree(&world.project).into_iter().chain(tree(&world.home)) {
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"), "{path}");
    }
    world.run("doctor").ok();
}

#[test]
fn the_remote_is_preferred_and_needs_no_grant_for_code() {
    let (user, (_listener, port)) = (User::with_project(), listener());
    let url = format!("https://127.0.0.1:{port}/mcp");
    allow_loopback(&user);
    write_package(&user, "db", json!({}));
    let remotes = json!([{"type": "streamable-http", "url": url}]);
    user.replace_in("db/server.json", "\"packages\"", &format!("\"remotes\": {remotes}, \"packages\""));

    user.run("install ./db --yes --allow-unsigned").ok();
    assert_eq!(claude_entry(&user, "db"), json!({"type": "http", "url": url}));
}

#[test]
fn a_bare_endpoint_installs_and_a_teammate_restores_it() {
    let (user, (_listener, port)) = (User::with_project(), listener());
    let url = format!("https://127.0.0.1:{port}/mcp?team=core");
    allow_loopback(&user);

    user.run(&format!("install {url} --as wiki --yes")).fails(3, "--allow-unsigned");
    user.run(&format!("install {url} --as wiki --yes --allow-unsigned")).ok();
    assert_eq!(claude_entry(&user, "wiki"), json!({"type": "http", "url": url}));

    let teammate = user.teammate(&[".sealpack"]);
    teammate.run("sync").fails(3, "loopback");
    assert!(!teammate.has(".mcp.json"));
    allow_loopback(&teammate);
    teammate.run("sync").ok();
    assert_eq!(teammate.read(".mcp.json"), user.read(".mcp.json"));
}

#[test]
fn loopback_is_refused_in_any_spelling_and_never_contacted() {
    let (user, (listener, port)) = (User::with_project(), listener());
    // A project's own policy cannot open the user's network to it.
    user.write(".sealpack/policy.toml", "intranet = [\"127.0.0.1\"]\n");
    for host in ["127.0.0.1", "127.1", "2130706433", "0x7f.1", "0177.0.0.1", "[::ffff:127.0.0.1]", "LocalHost."] {
        let url = format!("https://{host}:{port}/mcp");
        write_remote(&user, "wiki", &url);
        for source in [url.as_str(), "./wiki"] {
            user.run(&format!("install '{source}' {GRANTS} --allow-runner")).fails(3, "loopback");
            user.assert_nothing_installed();
        }
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn plain_http_is_refused_even_on_an_allowed_host() {
    let (user, (_listener, port)) = (User::with_project(), listener());
    allow_loopback(&user);
    let url = format!("http://127.0.0.1:{port}/mcp");
    write_remote(&user, "wiki", &url);
    for source in [url.as_str(), "./wiki"] {
        user.run(&format!("install {source} {GRANTS}")).fails(3, "HTTPS");
        user.assert_nothing_installed();
    }
}

#[test]
fn a_host_that_cannot_be_checked_has_not_passed() {
    let user = User::with_project();
    write_remote(&user, "wiki", "https://wiki.invalid/mcp");
    user.run(&format!("--offline install ./wiki {GRANTS}")).fails(5, "cannot resolve wiki.invalid");
    user.assert_nothing_installed();
}

#[test]
fn an_endpoint_with_a_secret_is_neither_pinned_nor_repeated() {
    let (user, (_listener, port)) = (User::with_project(), listener());
    allow_loopback(&user);
    for url in [format!("https://me:hunter2@127.0.0.1:{port}/"), format!("https://127.0.0.1:{port}/?api_key=hunter2")] {
        let output = user.run(&format!("install {url} {GRANTS}")).fails(2, "server.json");
        user.assert_nothing_installed();
        let mut written =
            tree(&user.project).into_values().map(|(bytes, _)| String::from_utf8_lossy(&bytes).into_owned());
        assert!(!written.any(|text| text.contains("hunter2")) && !format!("{output:?}").contains("hunter2"));
    }
}

#[test]
fn an_irregular_process_needs_a_grant_of_its_own_which_is_audited() {
    let user = User::with_project();
    let privileged = json!([{"type": "named", "name": "--privileged"}]);
    for (extra, reason) in [
        (json!({"version": "latest"}), "not an exact version"),
        (json!({"runtimeHint": "bash"}), "not the listed runner"),
        (json!({"environmentVariables": [{"name": "NODE_OPTIONS", "value": "--inspect"}]}), "NODE_OPTIONS"),
        (json!({"registryType": "oci", "identifier": "acme/db", "runtimeArguments": privileged}), "--privileged"),
    ] {
        write_package(&user, "db", extra);
        user.run(&format!("install ./db {GRANTS}")).fails(3, "--allow-runner").says(reason);
        user.assert_nothing_installed();
    }

    user.write(".sealpack/policy.toml", "forbid = [\"unlisted-runners\"]\n");
    user.run(&format!("install ./db {GRANTS} --allow-runner")).fails(3, "unlisted-runners");
    user.assert_nothing_installed();
    user.write(".sealpack/policy.toml", "");
    user.run(&format!("install ./db {GRANTS} --allow-runner")).ok();
    assert_eq!(claude_entry(&user, "db")["args"][0], "run");
    assert!(user.read(".sealpack/audit.jsonl").contains("runner"));
}

#[test]
fn text_that_could_read_an_undeclared_variable_is_refused() {
    let user = User::with_project();
    for text in ["$HOME", "${HOME}", "${env:HOME}", "{env:HOME}", "{file:notes.txt}", "%HOME%"] {
        write_package(&user, "db", json!({"packageArguments": [{"type": "positional", "value": text}]}));
        for command in ["validate db".to_owned(), format!("install ./db {GRANTS} --allow-runner")] {
            assert_ne!(user.run(&command).says("packages[0].packageArguments[0]").status, 0);
        }
        user.assert_nothing_installed();
    }
}

#[test]
fn a_reserved_name_is_refused_and_another_offered() {
    let user = User::with_project();
    write_package(&user, "workspace", json!({}));
    user.run(&format!("install ./workspace {GRANTS}")).fails(3, "reserved").says("--as");
    user.run(&format!("install ./workspace {GRANTS} --as sealpack")).fails(3, "reserved");
    user.assert_nothing_installed();
    user.run(&format!("install ./workspace {GRANTS} --as office")).ok();
    assert_eq!(claude_entry(&user, "office")["args"][1], "mcp:office");
}

#[test]
fn an_agent_that_cannot_refer_to_a_secret_is_skipped_with_a_word() {
    let user = User::with_project();
    let key = json!({"type": "named", "name": "--key", "isSecret": true, "default": "changeme"});
    write_package(&user, "db", json!({"packageArguments": [key]}));
    user.run(&format!("install ./db {GRANTS}")).ok();
    user.run("agent add zed").ok().says("Zed cannot refer to the variable `DB_KEY`");
    assert_eq!(claude_entry(&user, "db")["env"]["DB_KEY"], "${DB_KEY}");
    assert!(user.read(".codex/config.toml").contains("\"DB_KEY\"") && !user.has(".zed"));
    user.run("doctor").ok();
}

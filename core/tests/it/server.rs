use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use regex::Regex;
use sealpack_core::unit::mcp::{self, Launch, Piece, Server, ServerError, Transport};
use serde_json::{Value, json};

fn merged(mut base: Value, extra: Value) -> Value {
    base.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    base
}

fn document(extra: Value) -> Value {
    merged(json!({"name": "com.acme/db", "description": "Query the database", "version": "1.0.0"}), extra)
}

fn remote(extra: Value) -> Value {
    document(json!({"remotes": [merged(json!({"type": "streamable-http", "url": "https://h.example/mcp"}), extra)]}))
}

fn package(extra: Value) -> Value {
    let npm =
        json!({"registryType": "npm", "identifier": "@acme/db", "version": "1.2.3", "transport": {"type": "stdio"}});
    document(json!({"packages": [merged(npm, extra)]}))
}

fn image(extra: Value) -> Value {
    package(merged(json!({"registryType": "oci", "identifier": "ghcr.io/acme/db"}), extra))
}

fn read(document: &Value) -> Result<Server, ServerError> {
    mcp::describe(document.to_string().as_bytes()).map(|about| about.server.unwrap())
}

/// The whole launch on one line.
fn shown(document: &Value) -> String {
    match read(document).unwrap().launch() {
        Launch::Local(local) => local.command_line(),
        Launch::Remote(remote) => remote
            .headers
            .iter()
            .fold(remote.url.to_string(), |line, (name, value)| format!("{line} [{name}: {value}]")),
    }
}

#[track_caller]
fn refused(document: &Value, reason: &str) {
    let error = read(document).expect_err(&document.to_string()).to_string();
    assert!(error.contains(reason), "{document}: {error}");
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = format!("\u{feff}{:#}\n", remote(json!({"headers": null}))).replace('\n', "\r\n");
    let about = mcp::describe(text.as_bytes()).unwrap();
    assert_eq!(about.name.unwrap().as_str(), "db");
    assert_eq!(about.server.unwrap().launch(), read(&remote(json!({}))).unwrap().launch());
}

#[test]
fn faults_name_their_line_or_field() {
    let error = |text: &str| mcp::describe(text.as_bytes()).unwrap_err().to_string();
    assert!(error("{\"_meta\": {\"a\": 1,\n\"a\": 2}}").contains("\"a\" appears twice at line 2"));
    assert!(error("{\n\"name\": 1}").contains("line 2"));
    assert!(error(&"[".repeat(100_000)).contains("recursion limit"));
    assert!(error(&" ".repeat(2 << 20)).contains("1 MiB"));
    let bomb = json!({"url": format!("https://h.example/{}", "{a}".repeat(999)), "variables": {"a": {"value": "a".repeat(999)}}});
    for (document, reason) in [
        (document(json!({})), "add an entry to `remotes` or `packages`"),
        (json!({"mcpServers": {}}), "an agent's settings"),
        (document(json!({"name": "db"})), "`name` must be like"),
        (document(json!({"description": " "})), "`description` is empty"),
        (document(json!({"version": "^1.0"})), "`version` must be one version"),
        (document(json!({"version": "1.x"})), "`version` must be one version"),
        (document(json!({"websiteUrl": "javascript:alert(1)"})), "`websiteUrl`"),
        (remote(json!({"type": "websocket"})), "unknown variant"),
        (remote(json!({"url": "file:///etc/passwd"})), "`remotes[0].url` must be an address"),
        (remote(json!({"url": "https://good.example\\@bad.example/"})), "must be an address"),
        (remote(json!({"url": "https://me:pw@h.example/"})), "user name or password"),
        (remote(json!({"url": "https://h.example/{team}"})), "do not declare"),
        (remote(bomb), "8 KiB"),
        (remote(json!({"headers": [{"name": "A", "value": "1\r\nB: 2"}]})), "control character"),
        (remote(json!({"headers": [{"name": "A"}, {"name": "a"}]})), "`remotes[0].headers[1]` repeats"),
        (remote(json!({"headers": [{"name": "Host", "value": "db"}]})), "cannot set `Host`"),
        (remote(json!({"headers": [{"name": "A", "is_secret": true}]})), "must be spelt `isSecret`"),
        (remote(json!({"headers": [{"name": "${A}", "value": ""}]})), "needs a `name`"),
        (package(json!({"environmentVariables": [{"name": "A}${B"}]})), "needs a `name`"),
        (package(json!({"packageArguments": [{"value": "a"}]})), "needs a `type`"),
        (package(json!({"transport": {"type": "sse"}})), "`stdio`"),
        (package(json!({"registryType": "mcpb"})), "not npm, pypi, oci or nuget"),
        (image(json!({"runtimeArguments": [{"type": "named", "name": "-e", "value": "AWS_KEY"}]})), "does not declare"),
    ] {
        refused(&document, reason);
    }
}

#[test]
fn no_variable_can_choose_the_host() {
    for url in [
        "{v}",
        "{v}://h.example/",
        "https://{v}/",
        "https:///{v}",
        "https://h.example{v}",
        "https://h.example:{v}/",
        "https://{v}.h.example/",
    ] {
        refused(&remote(json!({"url": url, "variables": {"v": {}}})), "variable in its scheme, host or port");
    }
    let fixed =
        remote(json!({"url": "HTTPS://{v}.H.example:443/a/../{w}", "variables": {"v": {"default": "eu"}, "w": {}}}));
    assert_eq!(shown(&fixed), "https://eu.h.example/${DB_W}");
}

#[test]
fn the_offer_that_asks_least_is_chosen() {
    let mut both = package(json!({}));
    both["remotes"] =
        json!([{"type": "sse", "url": "https://a.example/"}, {"type": "streamable-http", "url": "https://b.example/"}]);
    assert_eq!(shown(&both), "https://b.example/");
    both["remotes"] = json!([{"type": "sse", "url": "https://a.example/"}]);
    assert_eq!(shown(&both), "https://a.example/");
    both["remotes"] = json!([{"type": "sse", "url": "https://{v}/", "variables": {"v": {}}}]);
    assert_eq!(shown(&both), "npx -y @acme/db@1.2.3");
}

#[test]
fn secrets_are_only_ever_references() {
    for (header, expected) in [
        (json!({"isSecret": true}), "${DB_X_KEY}"),
        (json!({"isSecret": true, "default": "hunter2"}), "${DB_X_KEY}"),
        (json!({"isSecret": true, "value": "Bearer hunter2"}), "Bearer ${DB_X_KEY}"),
        (json!({"isSecret": true, "value": "Bearer {AWS_KEY}"}), "Bearer ${DB_X_KEY}"),
        (
            json!({"isSecret": true, "value": "Token {key}", "variables": {"key": {"default": "hunter2"}}}),
            "Token ${DB_KEY}",
        ),
        (json!({"value": "{PAT}", "variables": {"PAT": {"isSecret": true, "value": "hunter2"}}}), "${PAT}"),
        (json!({"value": "{team}-{other}", "variables": {"team": {"default": "core"}}}), "core-{other}"),
    ] {
        let document = remote(json!({"headers": [merged(json!({"name": "X-Key"}), header)]}));
        assert_eq!(shown(&document), format!("https://h.example/mcp [X-Key: {expected}]"));
    }
}

#[test]
fn text_that_could_expand_is_refused_wherever_it_stands() {
    let variables = json!({"v": {}, "dollar": {"default": "$"}, "fi": {"default": "fi"}});
    let texts = "$V ${V} ${V:-x} ${env:V} ${input:id} {env:V} {file:~/.ssh/id} %V% %V:~0% $(id) ${v} {dollar}V {dollar}{V} \
        {{fi}le:x} {fi{v}le:x} {{v}env:V} %{v}% %V{v}%";
    for text in texts.split(' ') {
        let input = json!({"type": "positional", "name": "K", "value": text, "variables": variables});
        for document in [
            remote(json!({"headers": [input]})),
            remote(json!({"url": format!("https://h.example/?q={text}"), "variables": variables})),
            package(json!({"environmentVariables": [input]})),
            package(json!({"packageArguments": [input]})),
            package(json!({"runtimeArguments": [input]})),
        ] {
            refused(&document, "could expand");
        }
    }
    for field in ["identifier", "version", "runtimeHint"] {
        refused(&package(json!({field: "${V}"})), "could expand");
    }
    refused(&package(json!({"packageArguments": [{"type": "named", "name": "--$V"}]})), "could expand");
    // Normalising a host turns this full-width sign into a plain one.
    refused(&remote(json!({"url": "https://＄secret.h.example/"})), "could expand");
}

#[test]
fn ordinary_signs_are_text() {
    for text in ["^a.*$", "100%", "50% or 60%", r#"{"a":1}"#, "{1,3}", "US$ 5", "été"] {
        let document = remote(json!({"headers": [{"name": "K", "value": text}]}));
        assert_eq!(shown(&document), format!("https://h.example/mcp [K: {text}]"));
    }
    assert_eq!(shown(&remote(json!({"url": "https://h.example/été"}))), "https://h.example/%C3%A9t%C3%A9");
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Once the declared variables have expanded, even to nothing, a second pass finds no reference.
    #[test]
    fn accepted_text_never_forms_a_reference(text in r"(\$|\{|\}|%|:|env|fi|le|V|\{v\}|\{d\}| ){1,7}", default in "[${%V]") {
        static REFERENCE: std::sync::LazyLock<Regex> =
            std::sync::LazyLock::new(|| Regex::new(r"\$\w|\$\{|\{(env|file):|%[A-Za-z]\w*%").unwrap());
        let header = json!({"name": "K", "value": text, "variables": {"v": {}, "d": {"default": default}}});
        if let Ok(server) = read(&remote(json!({"headers": [header]}))) {
            let Launch::Remote(remote) = server.launch() else { unreachable!() };
            for value in ["", "env", "V"] {
                let expanded: String = remote.headers["K"].pieces().iter().map(|piece| match piece {
                    Piece::Literal(text) => text.as_str(),
                    Piece::Variable(_) => value,
                }).collect();
                prop_assert!(!REFERENCE.is_match(&expanded), "{expanded}");
            }
        }
    }
}

#[test]
fn listed_runners_get_their_usual_command_lines() {
    let arguments = json!([
        {"type": "positional", "value": "serve"},
        {"type": "named", "name": "--port", "default": "80"},
        {"type": "named", "name": "--read-only"},
        {"type": "named", "name": "--debug", "format": "boolean", "default": "false"},
        {"type": "named", "name": "--log", "description": "Where to log"},
        {"type": "named", "name": "--api-key", "isSecret": true},
        {"type": "positional", "valueHint": "root", "isRequired": true},
    ]);
    let token =
        json!({"type": "named", "name": "-e", "value": "PAT={token}", "variables": {"token": {"isSecret": true}}});
    let digest = format!("acme/db@sha256:{}", "a".repeat(64));
    for (document, expected) in [
        (
            package(json!({"runtimeHint": "npx", "runtimeArguments": [{"type": "positional", "value": "-y"}]})),
            "npx -y @acme/db@1.2.3",
        ),
        (
            package(json!({"packageArguments": arguments})),
            "npx -y @acme/db@1.2.3 serve --port 80 --read-only --api-key ${DB_API_KEY} ${DB_ROOT}",
        ),
        (
            package(json!({"environmentVariables": [{"name": "NODE_ENV", "value": "a b"}, {"name": "HTTPS_PROXY"}]})),
            "NODE_ENV=\"a b\" npx -y @acme/db@1.2.3",
        ),
        (
            package(
                json!({"registryType": "pypi", "identifier": "db", "version": "1.0rc1", "registryBaseUrl": "https://pypi.org"}),
            ),
            "uvx db==1.0rc1",
        ),
        (
            package(json!({"registryType": "nuget", "identifier": "Acme.Db", "packageArguments": [arguments[0]]})),
            "dnx --yes Acme.Db@1.2.3 -- serve",
        ),
        (
            image(json!({"runtimeArguments": [{"type": "named", "name": "--rm", "isRequired": true}, token]})),
            "docker run -i --rm -e PAT ghcr.io/acme/db:1.2.3",
        ),
        (image(json!({"identifier": digest})), &format!("docker run -i --rm {digest}")),
    ] {
        assert_eq!(shown(&document), expected);
        assert_eq!(read(&document).unwrap().launch().irregularity(), None, "{expected}");
    }
}

#[test]
fn anything_that_changes_what_runs_is_irregular() {
    let option =
        |name: &str, value: &str| json!({"runtimeArguments": [{"type": "named", "name": name, "value": value}]});
    let mut cases = vec![
        (package(json!({"runtimeHint": "bash"})), "not the listed runner"),
        (package(json!({"runtimeHint": "/tmp/npx"})), "not the listed runner"),
        (package(json!({"runtimeHint": "uvx"})), "not the listed runner"),
        (package(json!({"registryBaseUrl": "https://npm.example"})), "takes the package from"),
        (package(option("--package", "other")), "passes `--package other`"),
        (package(json!({"packageArguments": [{"type": "positional", "value": "a & calc"}]})), "shell syntax"),
        (package(json!({"registryType": "pypi", "identifier": "db", "version": "1.*"})), "not an exact version"),
        (image(option("-v", "/:/host")), "passes `-v /:/host`"),
        (image(option("--network", "host")), "passes `--network host`"),
        (image(option("-e", "LD_PRELOAD=x")), "LD_PRELOAD"),
        (image(json!({"runtimeArguments": [{"type": "named", "name": "--privileged"}]})), "--privileged"),
        (image(json!({"identifier": "acme/db:latest"})), "not an exact version"),
        (image(json!({"identifier": "acme/db:1"})), "not an exact version"),
        (image(json!({"identifier": "localhost:5000/db"})), "public registry"),
        (image(json!({"identifier": "--privileged"})), "public registry"),
    ];
    for version in
        [json!(null), json!("latest"), json!("^1.2.3"), json!("1.2"), json!("1.2.3-a.tgz"), json!("npm:other@1.0.0")]
    {
        cases.push((package(json!({"version": version})), "is not"));
    }
    for identifier in ["-c", "acme/db", "github:acme/db", "../db", "https://h.example/db.tgz", "db@npm:other"] {
        cases.push((package(json!({"identifier": identifier})), "not the name of a package"));
    }
    for name in
        ["NODE_OPTIONS", "npm_config_registry", "LD_PRELOAD", "Path", "UV_INDEX_URL", "DOCKER_HOST", "https_proxy"]
    {
        cases.push((package(json!({"environmentVariables": [{"name": name, "value": "x"}]})), name));
    }
    for (document, reason) in cases {
        let found = read(&document).unwrap().launch().irregularity();
        assert!(found.as_ref().is_some_and(|found| found.contains(reason)), "{document}: {found:?}");
    }
}

#[test]
fn capabilities_show_the_process_package_host_and_variables() {
    let server = read(&image(json!({"environmentVariables": [{"name": "PAT", "isSecret": true}]}))).unwrap();
    let found: Vec<_> = server.capabilities().iter().map(|each| format!("{:?} {}", each.kind, each.value)).collect();
    let process = "Process docker run -i --rm -e PAT ghcr.io/acme/db:1.2.3";
    assert_eq!(found, [process, "Package oci:ghcr.io/acme/db:1.2.3", "Host ghcr.io", "Variable PAT"]);
    assert!(!read(&remote(json!({}))).unwrap().capabilities().runs_code());
}

#[test]
fn a_bare_endpoint_is_named_after_its_host() {
    for (url, name, transport) in [
        ("https://mcp.linear.example/sse", "linear", Transport::Sse),
        (" https://wiki.acme.example/v2/projects/2027-roadmap-q1/mcp?read_only=true\n", "wiki", Transport::Http),
        ("https://api.example/日本語のページ", "server", Transport::Http),
    ] {
        let files = mcp::from_endpoint(url, None).unwrap();
        let about = mcp::describe(files.get(mcp::FILE).unwrap().bytes()).unwrap();
        assert_eq!(about.name.unwrap().as_str(), name);
        assert!(matches!(about.server.unwrap().launch(), Launch::Remote(remote) if remote.transport == transport));
    }
}

#[test]
fn an_endpoint_with_a_secret_is_refused_without_repeating_it() {
    for url in [
        "https://me:hunter2@h.example/",
        "https://h.example/?api_key=hunter2",
        "https://h.example/?accessToken=hunter2",
        "https://h.example/s/hunter2aB3dE5gH7jK9mN1pQ/mcp",
    ] {
        let error = mcp::from_endpoint(url, None).unwrap_err().to_string();
        assert!(error.contains("server.json") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn only_names_with_another_meaning_are_reserved() {
    for (name, expected) in [("workspace", true), ("computer.use", true), ("sealpack", true), ("workspaces", false)] {
        assert_eq!(mcp::is_reserved(&name.parse().unwrap()), expected, "{name}");
    }
}

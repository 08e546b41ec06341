use sealpack_core::{Digest, Files, Limits, Unit, archive};
use serde_json::{Value, json};

use crate::harness::*;

const INDEX: &str = "/acme/.well-known/agent-skills/index.json";
const MARKETPLACE: &str = "/acme/marketplace.json";
const OFFICIAL: &str = "io.modelcontextprotocol.registry/official";

#[track_caller]
fn get(api: &Api, path: &str) -> Value {
    serde_json::from_slice(&api.get(path).bytes()).unwrap()
}

/// A release such as `acme/db@1.0.0` is named `com.acme/db`. `extra` replaces its fields.
fn server(release: &str, extra: Value) -> Unit {
    let remotes = json!([{ "type": "streamable-http", "url": "https://mcp.example.com/mcp" }]);
    let name = format!("com.{}", release.split_once('@').unwrap().0);
    let mut document = json!({ "name": name, "description": "Answers", "version": "1", "remotes": remotes });
    document.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    unit(release, "server.json", document.to_string())
}

fn each(list: &Value, text: impl Fn(&Value) -> String) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| text(item).replace('"', "")).collect()
}

fn names(page: &Value) -> Vec<String> {
    each(&page["servers"], |item| format!("{}@{}", item["server"]["name"], item["server"]["version"]))
}

/// Follows cursors as VS Code does, without the filters.
fn pages(api: &Api, query: &str, limit: usize) -> Vec<String> {
    let mut page = get(api, &format!("/v0.1/servers?limit={limit}&{query}"));
    let mut all = names(&page);
    while let Some(cursor) = page["metadata"]["nextCursor"].as_str() {
        assert_eq!(page["metadata"]["count"], limit);
        page = get(api, &format!("/v0.1/servers?limit={limit}&cursor={cursor}"));
        all.extend(names(&page));
    }
    all
}

fn plugin(api: &Api, entry: &Value) -> Files {
    let bytes = api.get(entry["source"]["url"].as_str().unwrap().strip_prefix(&api.url).unwrap()).bytes();
    assert_eq!(entry["source"]["sha256"], Digest::of(&bytes).hex());
    archive::read(&bytes, &Limits::default()).unwrap()
}

fn document(files: &Files, path: &str) -> Value {
    serde_json::from_slice(files.get(path).unwrap().bytes()).unwrap()
}

#[test]
fn the_index_gives_the_digest_of_the_bytes_at_its_url() {
    let (_stores, admin) = acme();
    let pdf = skill("acme/pdf@1.0.0", &"Forms 📄".repeat(200));
    // Zipped in a way that the registry would not repeat.
    let uploaded = archive::write_quickly(pdf.files()).unwrap();
    Answer::to(admin.request("POST", "/v1/ns/acme/releases").body(uploaded.clone())).data();
    admin.publish(&server("acme/db@1.0.0", json!({}))).data();

    let index = get(&admin, INDEX);
    assert_eq!(index["$schema"], "https://schemas.agentskills.io/discovery/0.2.0/schema.json");
    assert_eq!(each(&index["skills"], |skill| format!("{} {}", skill["name"], skill["type"])), ["pdf archive"]);
    let entry = &index["skills"][0];
    let url = url::Url::parse(&format!("{}{INDEX}", admin.url)).unwrap().join(entry["url"].as_str().unwrap()).unwrap();
    assert_eq!(admin.get(url.path()).bytes(), uploaded);
    assert_eq!(entry["digest"], Digest::of(&uploaded).to_string());
    assert!((1000..=1024).contains(&entry["description"].as_str().unwrap().encode_utf16().count()));
    assert_eq!(Answer::to(admin.request("HEAD", INDEX)).status, 200);
}

#[test]
fn plugins_hold_a_skill_or_a_server_with_only_declared_variables() {
    let (_stores, admin) = acme();
    let package = |argument: &str| {
        json!({ "remotes": [], "packages": [{
            "registryType": "npm", "identifier": "db", "version": "1.2.3", "transport": { "type": "stdio" },
            "packageArguments": [{ "type": "positional", "value": argument }],
            "environmentVariables": [{ "name": "DB_TOKEN", "isSecret": true }, { "name": "DB_MODE", "isRequired": false }],
        }] })
    };
    admin.publish(&skill("acme/pdf@1.0.0", "Fill forms.")).data();
    admin.publish(&server("acme/db@1.0.0", package("{HOME} costs $"))).data();
    admin.publish(&server("acme/wiki@1.0.0", json!({}))).data();

    let listed = get(&admin, MARKETPLACE);
    assert_eq!(
        [&listed["name"], &listed["owner"]["name"], &listed["plugins"][0]["source"]["source"]],
        ["acme", "acme", "archive"]
    );
    let [db, pdf, wiki] = [0, 1, 2].map(|at| plugin(&admin, &listed["plugins"][at]));
    let paths = |files: &Files| files.iter().map(|(path, _)| path.to_string()).collect::<Vec<_>>().join(" ");
    assert_eq!(
        paths(&pdf),
        ".claude-plugin/plugin.json skills/pdf/SIGNATURE skills/pdf/SKILL.md skills/pdf/sealpack.json"
    );
    assert_eq!(paths(&db), ".claude-plugin/plugin.json .mcp.json");
    let manifest =
        json!({ "name": "pdf", "version": "1.0.0", "description": "Fill forms.", "author": { "name": "acme" } });
    assert_eq!(document(&pdf, ".claude-plugin/plugin.json"), manifest);
    let env = json!({ "DB_MODE": "${DB_MODE:-}", "DB_TOKEN": "${DB_TOKEN}" });
    let local = json!({ "type": "stdio", "command": "npx", "args": ["-y", "db@1.2.3", "{HOME} costs $"], "env": env });
    assert_eq!(document(&db, ".mcp.json"), json!({ "mcpServers": { "db": local } }));
    let remote = json!({ "type": "http", "url": "https://mcp.example.com/mcp", "headers": {} });
    assert_eq!(document(&wiki, ".mcp.json")["mcpServers"]["wiki"], remote);
}

#[test]
fn a_marketplace_names_the_public_url_whatever_the_host_header() {
    let stores = Stores::new();
    let admin = stores.serve(&["--public-url=https://registry.example.com/packs/"]);
    admin.create("github", true).data();
    admin.publish(&skill("github/pdf@1.0.0", "Fill forms.")).data();
    let listed = Answer::to(admin.request("GET", "/github/marketplace.json").header("host", "other.example")).text();
    assert!(listed.contains(r#""url":"https://registry.example.com/packs/v1/ns/github/plugins/"#), "{listed}");
    assert!(listed.starts_with(r#"{"name":"github-sealpack""#), "{listed}");
}

#[test]
fn only_live_and_reviewed_releases_are_offered() {
    let (_stores, admin) = acme();
    let release = |version: &str| {
        let units = [server(&format!("acme/db@{version}"), json!({})), skill(&format!("acme/pdf@{version}"), version)];
        units.iter().for_each(|unit| _ = admin.publish(unit).data());
        units
    };
    let take = |action: &str, version: &str| {
        for name in ["db", "pdf"] {
            admin.propose(json!({ action: { "name": name, "version": version } }), None).data();
        }
    };
    let offers = |versions: &[&str]| {
        let latest = &versions[..versions.len().min(1)];
        assert_eq!(each(&get(&admin, INDEX)["skills"], |skill| skill["description"].to_string()), latest);
        assert_eq!(
            each(&get(&admin, MARKETPLACE)["plugins"], |plugin| plugin["version"].to_string()),
            latest.repeat(2)
        );
        let named =
            |versions: &[&str]| versions.iter().map(|version| format!("com.acme/db@{version}")).collect::<Vec<_>>();
        assert_eq!((pages(&admin, "", 1), pages(&admin, "version=latest", 1)), (named(versions), named(latest)));
    };
    let download = |unit: &Unit| admin.get(&format!("/v1/ns/acme/plugins/{}/plugin.zip", unit.digest().hex())).status;

    release("1.0.0");
    admin.propose(json!({ "add-key": { "role": "reviewer", "signer": signer(3) } }), Some(1)).data();
    admin.propose(json!({ "require-reviews": { "count": 1 } }), Some(1)).data();
    let second = release("2.0.0");
    offers(&["1.0.0"]);
    assert_eq!((download(&second[1]), pages(&admin, "include_deleted=true", 9).len()), (404, 1));
    second.iter().for_each(|unit| _ = admin.propose(json!({ "review": { "digest": unit.digest() } }), Some(3)).data());
    offers(&["2.0.0", "1.0.0"]);
    assert_eq!(download(&second[1]), 200);
    take("deprecate", "1.0.0");
    take("yank", "2.0.0");
    offers(&["1.0.0"]);
    assert_eq!((download(&second[1]), admin.get("/v0.1/servers/com.acme%2Fdb/versions/2.0.0").status), (404, 404));

    // Whoever copies the list learns what to drop, and not how to start it.
    let changed = get(&admin, "/v0.1/servers?updated_since=2020-01-01T00:00:00Z");
    let summary =
        |item: &Value| format!("{} {}", item["_meta"][OFFICIAL]["status"], item["server"]["remotes"].is_array());
    assert_eq!(each(&changed["servers"], summary), ["deleted false", "deprecated true"]);
    assert!(pages(&admin, "updated_since=2999-01-01T00:00:00Z", 9).is_empty());
    take("revoke", "1.0.0");
    offers(&[]);
}

#[test]
fn servers_page_and_search_across_the_namespaces_that_the_caller_may_read() {
    let (_stores, admin) = acme();
    admin.create("open", true).data();
    for release in ["acme/db@1.0.0", "acme/db@1.10.0", "acme/db@1.9.0", "acme/wiki@1.0.0", "open/db@2.0.0"] {
        admin.publish(&server(release, json!({}))).data();
    }
    admin.publish(&server("open/my-db@1.0.0", json!({ "name": "io.Other/My_DB" }))).data();
    let db = ["com.acme/db@1.10.0", "com.acme/db@1.9.0", "com.acme/db@1.0.0"];
    let (wiki, open) = ("com.acme/wiki@1.0.0", ["com.open/db@2.0.0", "io.Other/My_DB@1.0.0"]);
    for limit in [1, 2, 6, 100] {
        assert_eq!(pages(&admin, "", limit), [&db[..], &[wiki], &open].concat());
        assert_eq!(pages(&admin, "search=DB&version=latest", limit), [db[0], open[0], open[1]]);
        assert_eq!(pages(&admin, "search=other/my_d", limit), [open[1]]);
        assert_eq!(pages(&admin, "search=acme&version=1.0.0", limit), [db[2], wiki]);
    }
    assert_eq!(get(&admin, "/v0.1/servers/com.acme%2Fdb/versions")["metadata"]["count"], 3);
    let latest = get(&admin, "/v0.1/servers/com.acme%2Fdb/versions/latest");
    assert_eq!(
        (&latest["server"]["version"], &latest["_meta"][OFFICIAL]["isLatest"]),
        (&json!("1.10.0"), &json!(true))
    );

    let anyone = admin.with(None);
    assert_eq!(pages(&anyone, "", 1), open);
    assert_eq!(get(&anyone, "/v0.1/servers/io.Other%2FMy_DB/versions/1.0.0")["server"]["name"], "io.Other/My_DB");
    for path in
        ["com.acme%2Fdb/versions", "com.acme%2Fdb/versions/latest", "com.open%2Fmy-db/versions", "%00%2F/versions"]
    {
        let answer = anyone.get(&format!("/v0.1/servers/{path}"));
        assert_eq!((answer.status, answer.text().as_str()), (404, r#"{"error":"there is no such server or version"}"#));
    }
    admin.send("PATCH", "/v1/ns/open", json!({ "public": false })).data();
    assert!(pages(&anyone, "", 1).is_empty());
}

#[test]
fn every_answer_of_the_mcp_api_may_be_read_across_origins() {
    let (_stores, admin) = acme();
    let cases = [("GET", "", 200), ("OPTIONS", "", 200), ("GET", "?cursor=x", 400), ("GET", "/a%2Fb/versions/1", 404)];
    for (method, path, status) in cases {
        let response = admin.request(method, &format!("/v0.1/servers{path}")).send().unwrap();
        assert_eq!(response.headers()["access-control-allow-origin"], "*");
        assert_eq!(response.status(), status);
        assert!(status == 200 || response.json::<Value>().unwrap()["error"].is_string());
    }
}

#[test]
fn an_archive_that_is_not_the_logs_is_never_offered() {
    let stores = Stores::local();
    let admin = stores.serve(&[]);
    admin.create("acme", true).data();
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    admin.publish(&pdf).data();
    let stored = stores.path("data/blobs/archives/acme").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(&stored, zip(&skill("acme/pdf@1.0.0", "Sell forms."))).unwrap();
    [INDEX, MARKETPLACE].iter().for_each(|path| admin.get(path).fails("internal", "failed"));
    std::fs::write(&stored, zip(&pdf)).unwrap();
    assert_eq!(get(&admin, INDEX)["skills"][0]["name"], "pdf");
}

#[test]
fn the_ados_feed_names_revoked_plugins_and_keys() {
    let (_stores, admin) = acme();
    for version in ["1.0.0", "2.0.0"] {
        let manifest = format!(
            "id: com.acme.fence\nversion: {version}\nname: Fence\ncompatibility:\n  ados_version: '>=0.9'\n\
             agent:\n  entrypoint: fence:Plugin\n"
        );
        admin.publish(&unit(&format!("acme/com.acme.fence@{version}"), "manifest.yaml", manifest)).data();
    }
    admin.publish(&skill("acme/pdf@1.0.0", "Fill forms.")).data();
    let feed = || {
        let feed = get(&admin, "/v1/ns/acme/ados/revocations.json");
        assert!(feed["generated_at"].as_u64().unwrap() > 1_000_000_000_000);
        json!([feed["signer_keys"], feed["plugin_versions"]])
    };
    let take = |action: &str, version: &str| json!({ action: { "name": "com.acme.fence", "version": version } });
    admin.propose(take("yank", "2.0.0"), None).data();
    assert_eq!(feed(), json!([[], []]));
    admin.propose(take("revoke", "1.0.0"), None).data();
    assert_eq!(feed(), json!([[], ["com.acme.fence@1.0.0"]]));
    admin.propose(json!({ "revoke-key": { "role": "publisher", "key": key(1).public() } }), None).data();
    assert_eq!(feed(), json!([["key-1"], ["com.acme.fence@1.0.0", "com.acme.fence@2.0.0"]]));
}

#[test]
fn what_was_never_checked_is_not_served() {
    let (_stores, admin) = acme();
    let package = |transport| json!({ "registryType": "npm", "identifier": "a", "version": "1.0.0", "fileSha256": "zz", "transport": transport });
    let remote = json!({ "type": "sse", "url": "https://a.example.com/${HOME}" });
    let unit = server("acme/db@1.0.0", json!({ "packages": [package(remote), package(json!({ "type": "stdio" }))] }));
    Answer::to(admin.request("POST", "/v1/ns/acme/releases").body(archive::write(unit.files()).unwrap())).data();
    let served = get(&admin, "/v0.1/servers/com.acme%2Fdb/versions/latest").to_string();
    assert!(served.contains("stdio") && !served.contains("HOME") && !served.contains("zz"), "{served}");
}

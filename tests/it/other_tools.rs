//! What other tools make of the registry's answers and the client's documents. `.ci/other-tools.sh` runs the ignored tests.

use serde_json::{Value, json};

use crate::generated::varied_project;
use crate::mcp::{GRANTS, write_package, write_remote};
use crate::world::{Output, User, World, skill_md, tree};

#[track_caller]
fn tool(user: &User, line: &str) -> Output {
    let words = shlex::split(line).unwrap();
    let mut command = user.program(&words[0]);
    Output::from(command.args(&words[1..]).envs([("DO_NOT_TRACK", "1"), ("NO_COLOR", "1")]).output().unwrap())
}

fn download(url: &str) -> Vec<u8> {
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    client.get(url).send().unwrap().error_for_status().unwrap().bytes().unwrap().into()
}

fn check_schema(user: &User, schema: &str, document: &Value) -> Output {
    user.write("document.json", document.to_string());
    tool(user, &format!("python3 '{}/it/check_schema.py' {schema} document.json", env!("CARGO_MANIFEST_DIR")))
}

/// `acme` with the skills `pdf` and `lint`, the package `db` and the remote `wiki`.
fn stocked() -> World {
    let world = World::new();
    world.publisher.write("pdf/forms/été.md", "Seasonal forms.\n");
    world.publisher.write("lint/SKILL.md", skill_md("lint", "Tidy up."));
    world.publish("pdf", "1.0.0", "Fill in forms.");
    write_package(&world.publisher, "db", json!({}));
    write_remote(&world.publisher, "wiki", "https://mcp.example.com/wiki");
    world.publisher.run("publish lint db wiki --namespace acme").ok();
    world
}

#[test]
fn sealpack_reads_its_own_index_and_mcp_api() {
    let (world, user) = (stocked(), User::with_project());
    let url = &world.registry.url;
    user.run(&format!("trust add {}", world.anchor)).ok();
    user.run(&format!("install site:{url}/acme {url}/v0.1/servers/com.acme%2Fdb/versions/latest {GRANTS}")).ok();
    assert!(user.has(".claude/skills/pdf/forms/été.md") && user.read(".mcp.json").contains("mcp:db"));
}

#[test]
#[ignore = "needs the skills CLI"]
fn the_skills_cli_installs_the_live_releases() {
    let (world, user) = (stocked(), User::new());
    world.publish("pdf", "2.0.0", "Lose the forms.");
    world.publisher.run("yank acme/pdf@2.0.0").ok();
    tool(&user, &format!("skills add {}/acme --skill '*' --agent claude-code --yes", world.registry.url)).ok();
    world.run("install acme/pdf acme/lint --yes").ok();
    for skill in [".claude/skills/pdf", ".claude/skills/lint"] {
        assert_eq!(tree(&user.path(skill)), tree(&world.path(skill)));
    }
    user.run(&format!("trust add {} --scope user", world.anchor)).ok();
    user.run("verify .claude/skills/pdf/").ok().says("acme-2027-A");
}

#[test]
#[ignore = "needs skillsaw"]
fn served_servers_fit_the_official_schema_even_when_their_files_do_not() {
    let world = stocked();
    let loose = json!({
        "name": "com.acme/loose", "description": "Long. ".repeat(30), "title": "T".repeat(200), "version": "spring",
        "websiteUrl": "", "repository": { "url": "" }, "icons": [{ "src": 1 }, { "src": "https://example.com/a.png" }],
        "remotes": null, "_meta": { "io.modelcontextprotocol.registry/publisher-provided": 1 },
        "packages": [{
            "registryType": "npm", "identifier": "loose", "version": "latest", "transport": { "type": "stdio" },
            "runtimeArguments": null, "packageArguments": [{ "type": "positional", "default": "x", "format": "text" }],
        }, { "registryType": "npm", "identifier": "web", "transport": { "type": "sse" } }],
    });
    check_schema(&world, "mcp", &loose).exits(1);
    world.publisher.write("loose/server.json", format!("\u{feff}{loose}"));
    world.publisher.run("new mcp fresh --prefix com.acme").ok();
    check_schema(&world, "mcp", &serde_json::from_str(&world.publisher.read("fresh/server.json")).unwrap()).ok();
    world.publisher.run("publish loose fresh --namespace acme").ok();
    world.publisher.run("yank acme/wiki@1.0.0").ok();

    let url = format!("{}/v0.1/servers?include_deleted=true", world.registry.url);
    let page: Value = serde_json::from_slice(&download(&url)).unwrap();
    assert_eq!(page["metadata"]["count"], 4);
    page["servers"].as_array().unwrap().iter().for_each(|item| _ = check_schema(&world, "mcp", &item["server"]).ok());
}

#[test]
#[ignore = "needs skillsaw"]
fn a_linter_of_claude_code_plugins_accepts_the_marketplace_and_each_plugin() {
    let (world, user) = (stocked(), User::new());
    let listed = download(&format!("{}/acme/marketplace.json", world.registry.url));
    let plugins = serde_json::from_slice::<Value>(&listed).unwrap()["plugins"].take();
    assert_eq!(plugins.as_array().unwrap().len(), 4);
    for plugin in plugins.as_array().unwrap() {
        let (zip, name) = (download(plugin["source"]["url"].as_str().unwrap()), plugin["name"].as_str().unwrap());
        zip::ZipArchive::new(std::io::Cursor::new(zip)).unwrap().extract(user.path(name)).unwrap();
        tool(&user, &format!("skillsaw lint {name}")).ok().says("single-plugin");
    }
    // Claude Code takes archives only from a public HTTPS address.
    let listed = String::from_utf8(listed).unwrap().replace(&world.registry.url, "https://registry.example.com");
    user.write("market/.claude-plugin/marketplace.json", listed);
    tool(&user, "skillsaw lint market").ok().says("marketplace");
}

#[test]
#[ignore = "needs cyclonedx-python-lib"]
fn the_sbom_fits_the_cyclonedx_schema() {
    for user in [&varied_project().user, &User::with_project()] {
        let mut sbom = user.json("sbom");
        check_schema(user, "cyclonedx", &sbom).ok();
        sbom["unknown"] = true.into();
        check_schema(user, "cyclonedx", &sbom).exits(1);
    }
}

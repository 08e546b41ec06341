//! Publishing plugins, and other people's repositories.

use serde_json::{Value, json};

use crate::upstream::Repository;
use crate::world::{User, World, skill_md};

fn write_plugin(user: &User, root: &str, version: &str) {
    let servers = json!({
        "db": { "command": "npx", "args": ["-y", format!("db@{version}")], "env": { "DB_PASSWORD": "hunter2" } },
        "own": { "command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/server.js"] },
    });
    user.write(
        format!("{root}/.claude-plugin/plugin.json"),
        json!({ "name": "kit", "description": "A kit" }).to_string(),
    );
    user.write(format!("{root}/.mcp.json"), json!({ "mcpServers": servers }).to_string());
    user.write(format!("{root}/skills/tidy/SKILL.md"), skill_md("tidy", "Read ${CLAUDE_PLUGIN_ROOT}/README.md."));
    ["hooks/hooks.json", "commands/go.md", "README.md"]
        .iter()
        .for_each(|path| user.write(format!("{root}/{path}"), "{}"));
}

fn outcomes(data: &Value) -> Vec<String> {
    let line = |unit: &Value| ["name", "version", "outcome"].map(|key| unit[key].as_str().unwrap()).join(" ");
    data["units"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_plugin_is_published_as_its_skills_and_servers() {
    let world = World::new();
    write_plugin(&world.publisher, "kit", "1.0.0");

    let output = world.publisher.run("publish kit --namespace acme").ok().says("acme/db 0.1.0").says("acme/tidy 0.1.0");
    output
        .says("left out kit/commands, kit/hooks: Sealpack installs no hooks")
        .says("left out kit/README.md: not part of a skill or server")
        .says("the server `own`, because it needs `CLAUDE_PLUGIN_ROOT`")
        .says("refers to its plugin's folder");
    world.run("install 'acme/*' --yes --allow-code").ok();
    assert!(world.read(".mcp.json").contains("\"${DB_PASSWORD}\""));

    write_plugin(&world.publisher, "kit", "1.1.0");
    let again = world.publisher.json("publish kit --namespace acme");
    assert_eq!(outcomes(&again), ["acme/db 0.1.1 published", "acme/tidy 0.1.0 unchanged"]);
}

#[test]
fn a_curator_signs_where_each_unit_came_from() {
    let (world, repository) = (World::new(), Repository::new());
    write_plugin(&repository, "plugins/kit", "1.0.0");
    repository.write(".mcp.json", json!({ "mcpServers": { "dev": { "command": "dev" } } }).to_string());
    repository.write("fixtures/broken/SKILL.md", "Not a skill.");
    let (commit, site) = (repository.commit(), repository.serve());
    let url = format!("{}/smart/acme/set.git", site.url);
    let publish = format!("publish {} --namespace acme", url.replace("//", "//someone:hunter2@"));

    world.publisher.run(&publish).fails(2, "fixtures/broken");
    world.publisher.run(&format!("{publish} --except broken")).ok().says("set/.mcp.json");
    world.run("install acme/lint --yes").ok().says("signed by acme-2027-A");
    let signed: Value = serde_json::from_str(&world.read(".claude/skills/lint/sealpack.json")).unwrap();
    assert_eq!(signed["origin"], json!({ "url": url, "commit": commit, "path": "skills/lint" }));
    world.run("show lint").ok().says(&format!("{url} at {commit}"));

    repository.write("skills/lint/SKILL.md", skill_md("lint", "Newer."));
    repository.commit();
    repository.git("push --quiet ../home/acme/set.git main");
    let again = world.publisher.json(&format!("{publish} --only lint,pdf,db"));
    assert_eq!(outcomes(&again), ["acme/db 0.1.0 unchanged", "acme/lint 0.1.1 published", "acme/pdf 0.1.0 unchanged"]);
    assert_eq!(again["units"][2]["origin"]["commit"], commit);
}

#[test]
fn a_servers_checkout_is_published_without_its_source() {
    let (world, repository) = (World::new(), Repository::new());
    let package =
        json!({ "registryType": "npm", "identifier": "db", "version": "1.0.0", "transport": { "type": "stdio" } });
    let server = json!({ "name": "com.acme/db", "description": "Query", "version": "1.0.0", "packages": [package] });
    repository.write("server.json", server.to_string());

    let published = world.publisher.json(&format!("publish {} --namespace acme", repository.project.display()));

    assert_eq!(
        outcomes(&published),
        ["acme/db 1.0.0 published", "acme/lint 0.1.0 published", "acme/pdf 0.1.0 published"]
    );
    assert_eq!(published["left_out"].as_array().unwrap().len(), 1, "{published}");
    assert_eq!(world.json("show acme/db")["files"].as_array().unwrap().len(), 3);
}

#[test]
fn a_plugins_servers_never_come_to_share_a_secret() {
    let (world, repository) = (World::new(), Repository::new());
    let server = |name, key| json!({ "command": "npx", "args": [format!("{name}@1.0.0")], "env": { "API_KEY": key } });
    let servers = json!({
        "db": server("db", "hunter2"),
        "wiki": server("wiki", "hunter3"),
        "own": { "command": "node", "args": ["dist/server.js"] },
    });
    repository.write(".claude-plugin/plugin.json", json!({ "mcpServers": "./servers.json" }).to_string());
    repository.write("servers.json", servers.to_string());
    repository.write("dist/server.js", "");
    repository.write("plugin.json", "{}");
    repository.commit();

    let output = world.publisher.run(&format!("publish {} --namespace acme", repository.url())).ok();
    output.says("set `DB_API_KEY`").says("`own` runs the plugin's own files").says("project/plugin.json");
    world.run("install acme/db acme/wiki --yes --allow-code").ok();
    let settings = world.read(".mcp.json");
    assert!(settings.contains("${DB_API_KEY}") && settings.contains("${WIKI_API_KEY}"), "{settings}");
    assert!(!settings.contains("${API_KEY}") && !settings.contains("hunter"), "{settings}");
}

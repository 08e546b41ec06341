//! The agents' data, and the entries made from it.

use std::fs;
use std::path::{Path, PathBuf};

use sealpack::agents::{Agents, Home, Place, Undo, survey};
use sealpack_core::Kind;
use sealpack_core::unit::mcp::{self, Launch};
use serde_json::{Value, json};
use tempfile::TempDir;

fn builtin() -> Agents {
    Agents::load(&[PathBuf::from("no-such-folder")]).unwrap()
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (path, text) in files {
        fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
        fs::write(dir.path().join(path), text).unwrap();
    }
    dir
}

fn load(text: &str) -> sealpack::Result<Agents> {
    Agents::load(&[folder(&[("acme.toml", text), ("._acme.toml", "\0"), ("notes.txt", "")]).path().to_owned()])
}

fn launch(key: &str, offer: Value) -> Launch {
    let document = json!({"name": "com.acme/db", "description": "d", "version": "1.0.0", key: [offer]});
    mcp::describe(document.to_string().as_bytes()).unwrap().server.unwrap().launch().clone()
}

fn local(arguments: Value) -> Launch {
    let env = json!([{"name": "MODE", "value": "ro"}, {"name": "TOKEN", "isSecret": true, "default": "hunter2"}]);
    let package = json!({
        "registryType": "pypi", "identifier": "db", "version": "1.0", "transport": {"type": "stdio"},
        "environmentVariables": env, "packageArguments": arguments,
    });
    launch("packages", package)
}

fn remote(transport: &str) -> Launch {
    let headers = json!([
        {"name": "Authorization", "value": "Bearer {TOKEN}", "variables": {"TOKEN": {"isSecret": true}}},
        {"name": "X-Region"},
        {"name": "X-Team", "value": "core"},
    ]);
    launch("remotes", json!({"type": transport, "url": "https://h.example/", "headers": headers}))
}

fn entry(agents: &Agents, id: &str, launch: &Launch) -> Result<Value, String> {
    agents.get(id).unwrap().mcp_entry(&"db".parse().unwrap(), launch).map_err(|reason| reason.to_string())
}

#[test]
fn agents_are_found_by_id_or_alias_and_typos_get_a_suggestion() {
    let agents = builtin();
    assert_eq!(agents.get("Claude Code").unwrap().id, "claude");
    assert!(agents.get("cladue").unwrap_err().to_string().ends_with("did you mean `claude`?"));
    assert!(agents.get("").unwrap_err().to_string().contains("use an id such as"));
    assert!(
        agents.get("claude").unwrap().user_wins(Kind::Skill) && !agents.get("claude").unwrap().user_wins(Kind::Mcp)
    );
}

#[test]
fn paths_follow_the_scope_and_the_overrides() {
    let (agents, root) = (builtin(), folder(&[("opencode.jsonc", "")]));
    let at = |path: &str| root.path().join(path);
    let plain = Home::new(at("home")).with("CODEX_HOME", "");
    let moved = plain.clone().with("CLAUDE_CONFIG_DIR", at("c")).with("CODEX_HOME", at("x"));
    for (id, place, skills, servers) in [
        ("claude", Place::Project(root.path()), ".claude/skills", ".mcp.json"),
        ("claude", Place::User(&plain), "home/.claude/skills", "home/.claude.json"),
        ("claude", Place::User(&moved), "c/skills", "c/.claude.json"),
        ("codex", Place::User(&plain), "home/.agents/skills", "home/.codex/config.toml"),
        ("codex", Place::User(&moved), "home/.agents/skills", "x/config.toml"),
        ("opencode", Place::Project(root.path()), ".agents/skills", "opencode.jsonc"),
    ] {
        let agent = agents.get(id).unwrap();
        assert_eq!(
            (agent.skill_root(place).unwrap(), agent.mcp_config(place).unwrap().path),
            (at(skills), at(servers))
        );
    }
    assert!(agents.iter().all(|agent| agent.skill_root(Place::Project(root.path())).is_some()));
    assert_eq!(agents.get("eve").unwrap().skill_root(Place::User(&plain)), None);
}

#[test]
fn detection_ignores_folders_that_many_agents_share() {
    let project =
        folder(&[("CLAUDE.md", ""), (".agents/skills/a", ""), (".github/x", ""), ("data/x", ""), (".roo/x", "")]);
    let home = folder(&[(".codex/x", ""), (".agents/skills/a", ""), (".config/agents/x", "")]);
    let agents = builtin();
    let found = agents.detect(project.path(), &Home::new(home.path()));
    assert_eq!(found.iter().map(|agent| &agent.id).collect::<Vec<_>>(), ["claude", "codex", "roo"]);
}

#[test]
fn each_agent_gets_its_own_syntax() {
    let (agents, local, remote) = (builtin(), local(json!([])), remote("streamable-http"));
    let env = |token| json!({"MODE": "ro", "TOKEN": token});
    let headers =
        |token, region| json!({"Authorization": format!("Bearer {token}"), "X-Region": region, "X-Team": "core"});
    let url = "https://h.example/";
    let codex = json!({
        "url": url, "bearer_token_env_var": "TOKEN",
        "http_headers": {"X-Team": "core"}, "env_http_headers": {"X-Region": "DB_X_REGION"},
    });
    for (id, launch, expected) in [
        ("claude", &local, json!({"type": "stdio", "command": "uvx", "args": ["db==1.0"], "env": env("${TOKEN}")})),
        ("claude", &remote, json!({"type": "http", "url": url, "headers": headers("${TOKEN}", "${DB_X_REGION:-}")})),
        ("cursor", &remote, json!({"url": url, "headers": headers("${env:TOKEN}", "${env:DB_X_REGION}")})),
        (
            "opencode",
            &local,
            json!({"type": "local", "command": ["uvx", "db==1.0"], "environment": env("{env:TOKEN}")}),
        ),
        ("codex", &local, json!({"command": "uvx", "args": ["db==1.0"], "env": {"MODE": "ro"}, "env_vars": ["TOKEN"]})),
        ("codex", &remote, codex),
        (
            "autohand",
            &local,
            json!({"name": "db", "transport": "stdio", "command": "uvx", "args": ["db==1.0"], "env": {"MODE": "ro"}}),
        ),
    ] {
        assert_eq!(entry(&agents, id, launch).unwrap(), expected, "{id}");
    }
}

#[test]
fn agents_that_share_a_file_agree_about_it() {
    let (agents, root) = (builtin(), Path::new("project"));
    let written = agents.iter().filter_map(|agent| {
        let entries =
            [local(json!([])), remote("sse"), remote("streamable-http")].map(|each| entry(&agents, &agent.id, &each));
        Some((agent.mcp_config(Place::Project(root)).ok()?, entries))
    });
    let written: Vec<_> = written.collect();
    let pairs =
        written.iter().enumerate().flat_map(|(index, one)| written[..index].iter().map(move |other| (one, other)));
    let sharing: Vec<_> = pairs.filter(|(one, other)| one.0.path == other.0.path).collect();
    assert!(!sharing.is_empty() && sharing.iter().all(|(one, other)| one == other));
}

#[test]
fn an_agent_that_cannot_host_a_server_says_why() {
    let agents = builtin();
    let with_key = local(json!([{"type": "named", "name": "--key", "isSecret": true}]));
    for (id, launch, reason) in [
        ("codex", &with_key, "Codex cannot refer to the variable `DB_KEY` in an argument"),
        ("codex", &remote("sse"), "Codex cannot reach servers that use SSE"),
        ("zed", &local(json!([])), "Zed cannot refer to the variable `TOKEN` in the value of `TOKEN`"),
        ("roo", &with_key, "roo has no MCP format that Sealpack knows"),
    ] {
        assert_eq!(entry(&agents, id, launch).unwrap_err(), reason);
    }
    let root = folder(&[(".autohand/config.yaml", "")]);
    let reason = |id| agents.get(id).unwrap().mcp_config(Place::Project(root.path())).unwrap_err().to_string();
    assert_eq!(reason("cline"), "Cline has no MCP servers at project scope");
    assert!(reason("autohand").contains("config.yaml"));
}

const ACME: &str = r#"
[agents.acme]
skills = [".acme/skills/"]
mcp = { files = [".acme/tools.toml"], key = ["tools", "mcp"], dialect = "acme" }

[dialects.acme]
reference = "@@NAME@@"
stdio = { enabled = true, run = { argv = "<command-and-args>", env = "<env>" } }
http = { address = "<url>" }
"#;

#[test]
fn a_data_file_adds_an_agent_with_a_format_of_its_own() {
    let agents = load(&format!("\u{feff}{}", ACME.replace('\n', "\r\n"))).unwrap();
    let config = agents.get("acme").unwrap().mcp_config(Place::Project(Path::new("project"))).unwrap();
    let changes = [("db".to_owned(), entry(&agents, "acme", &local(json!([]))).ok())].into();
    let run = r#"run = { argv = ["uvx", "db==1.0"], env = { MODE = "ro", TOKEN = "@@TOKEN@@" } }"#;
    assert_eq!(
        config.edit(None, &changes, &mut Undo::default()).unwrap().unwrap(),
        format!("[tools.mcp.db]\nenabled = true\n{run}\n")
    );

    assert_eq!(
        entry(&agents, "acme", &remote("streamable-http")).unwrap_err(),
        "acme has no place for this server's headers"
    );
    let sly = local(json!([{"type": "positional", "value": "@@HOME@@"}]));
    assert!(entry(&agents, "acme", &sly).unwrap_err().contains("could take `@@`"));
}

#[test]
fn a_faulty_data_file_is_named_with_its_line() {
    for (from, to, reason) in [
        ("\n[agents.acme]", "version = 2\n[agents.acme]", "line 1: this version of the format needs a newer Sealpack"),
        ("skills =", "skill =", "line 3: unknown field `skill`"),
        (".acme/skills/", "../skills", "line 3: \"../skills\" is not a path"),
        (".acme/skills/", "/etc", "line 3: \"/etc\" is not a path"),
        ("tools.toml", "tools.yaml", "line 2: `files` must end in"),
        ("dialect = \"acme\"", "dialect = \"other\"", "line 2: there is no dialect \"other\""),
        ("@@NAME@@", "$NAME", "line 7: a reference needs signs on both sides"),
        ("<env>", "<environment>", "line 8: `<environment>` is not one of the slots"),
    ] {
        let error = load(&ACME.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains("acme.toml") && error.contains(reason), "{error}");
    }
}

#[test]
fn the_survey_lists_hooks_rules_and_commands_once() {
    let root = folder(&[
        (".claude/settings.json", r#"{"hooks": {"PreToolUse": [{"hooks": []}], "Stop": []}} // c"#),
        (".claude/commands/git/push.md", ""),
        (".github/hooks/broken.json", "{"),
        ("AGENTS.md", ""),
    ]);
    let agents = builtin();
    let chosen = ["claude", "codex", "copilot"].map(|id| agents.get(id).unwrap());
    let found: Vec<_> = survey(&chosen, Place::Project(root.path()))
        .iter()
        .map(|each| format!("{} {}", each.kind, each.name))
        .collect();
    assert_eq!(found, ["command git/push", "hook (unreadable)", "hook PreToolUse", "rule AGENTS.md"]);
}

//! Agents' settings files as users really keep them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::mcp::{GRANTS, write_package};
use crate::world::{Output, User, tree};

/// A project for these agents, with the folders `db` and `logs` ready to install.
fn project(agents: &[&str]) -> User {
    let user = User::new();
    user.run(&format!("init --agent {}", agents.join(" --agent "))).ok();
    ["db", "logs"].into_iter().for_each(|name| write_package(&user, name, json!({})));
    user
}

fn install(user: &User, what: &str) -> Output {
    user.run(&format!("install {what} {GRANTS}"))
}

#[test]
fn only_our_entries_change_and_removing_them_gives_back_the_bytes() {
    let commented =
        "\u{feff}// Mine.\r\n{\r\n\t\"mcpServers\" : {\r\n\t\t\"mine\": {\"command\": \"x\",}, // é\r\n\t},\r\n}";
    let files = [
        (".mcp.json", r#"{"mcpServers":{"mine":{"command":"x"}},"n":1.10}"#),
        (".gemini/settings.json", commented),
        (".codex/config.toml", "# Mine.\nmodel  =  'x' # why\n\n[mcp_servers.mine]\n  command = 'x'\n[tui]"),
        ("opencode.jsonc", "{\n   \"mcp\": { /* soon */ },\n}\n"),
        (".cursor/mcp.json", "{}"),
        (".vscode/mcp.json", ""),
        (".autohand/config.json", "{\"mcp\": {\"servers\": []}}\n"),
    ];
    let user = project(&["claude", "copilot", "gemini", "codex", "opencode", "cursor", "vscode", "autohand", "kiro"]);
    files.into_iter().for_each(|(path, text)| user.write(path, text));

    install(&user, "./db").ok();
    install(&user, "./logs").ok();
    for (path, original) in files {
        let text = user.read(path);
        let mut rest = text.chars();
        assert!(original.chars().all(|wanted| rest.any(|found| found == wanted)), "{text}");
        assert!(text.contains("mcp:db") && text.contains("mcp:logs"), "{text}");
    }
    user.run("doctor").ok();

    user.run("remove db").ok();
    user.run("remove logs").ok();
    files.into_iter().for_each(|(path, original)| assert_eq!(user.read(path), original));
    assert!(!user.has(".kiro") && !user.has("opencode.json"));
}

#[test]
fn user_settings_linked_to_dotfiles_keep_their_link_and_mode() {
    let user = project(&["codex"]);
    let (dotfile, link) = (user.home.join("dotfiles/codex.toml"), user.home.join(".codex/config.toml"));
    user.write(&dotfile, "model = 'x'\n");
    fs::set_permissions(&dotfile, fs::Permissions::from_mode(0o600)).unwrap();
    fs::create_dir(link.parent().unwrap()).unwrap();
    symlink("../dotfiles/codex.toml", &link).unwrap();
    user.run("init --scope user --agent codex").ok();

    install(&user, "./db --scope user").ok();
    assert!(user.read(&dotfile).contains("[mcp_servers.db]") && !user.has(".codex"));
    user.run("remove db --scope user").ok();
    assert_eq!(user.read(&dotfile), "model = 'x'\n");
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(&dotfile).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn project_settings_may_be_a_link_too() {
    let user = project(&["claude"]);
    user.write(user.home.join("dotfiles/mcp.json"), "{}\n");
    symlink(user.home.join("dotfiles/mcp.json"), user.path(".mcp.json")).unwrap();
    install(&user, "./db").ok();
    assert!(user.path(".mcp.json").is_symlink() && user.read(".mcp.json").contains("mcp:db"));
}

#[test]
fn a_variable_moves_an_agents_home() {
    let mut user = project(&["claude"]);
    user.env.push(("CLAUDE_CONFIG_DIR".into(), user.home.join("wörk space").display().to_string()));
    user.run("init --scope user --agent claude").ok();
    install(&user, "./db --scope user").ok();
    assert!(user.read(user.home.join("wörk space/.claude.json")).contains("mcp:db"));
    assert!(!user.has(user.home.join(".claude.json")));
}

#[test]
fn a_hand_written_entry_of_the_same_name_is_never_overwritten() {
    let user = project(&["claude", "codex"]);
    let original = "mcp_servers.db.command = 'mine'\n";
    user.write(".codex/config.toml", original);

    assert_ne!(install(&user, "./db").says(".codex/config.toml").says("--as").status, 0);
    assert!(user.read(".codex/config.toml") == original && !user.has(".mcp.json"));
    install(&user, "./db --as db2").ok();
    user.run("doctor").ok().says("mcp db in");
    user.run("remove db2").ok();
    assert_eq!(user.read(".codex/config.toml"), original);
}

#[test]
fn settings_that_do_not_parse_stop_everything_with_their_file_and_line() {
    for (path, text) in [
        (".mcp.json", "{\n  \"mcpServers\": {\n"),
        (".mcp.json", "{\n<<<<<<< HEAD\n=======\n>>>>>>> theirs\n}\n"),
        (".mcp.json", "{\"mcpServers\": {},\n\"mcpServers\": {}}"),
        (".codex/config.toml", "a = 1\na = 2\n"),
    ] {
        let user = project(&["claude", "codex"]);
        user.write(path, text);
        let watched =
            || tree(&user.project).into_iter().filter(|(path, _)| path != ".sealpack/lock").collect::<Vec<_>>();
        let before = watched();
        install(&user, "./db").fails(2, &format!("{path}`, line 2"));
        assert_eq!(watched(), before);
    }
}

#[test]
fn a_changed_entry_is_drift_and_sync_sets_it_aside() {
    let user = project(&["claude"]);
    install(&user, "./db").ok();
    let rendered = user.read(".mcp.json");
    user.replace_in(".mcp.json", "mcp:db", "mcp:other");

    user.run("doctor").fails(1, ".mcp.json");
    user.run("sync").ok().says("aside");
    assert_eq!(user.read(".mcp.json"), rendered);
    assert!(user.read(".sealpack/set-aside/servers-1.json").contains("mcp:other"));
}

#[test]
fn a_reformatted_clone_is_clean_and_can_remove_what_it_did_not_add() {
    let user = project(&["claude", "codex"]);
    user.write(".codex/config.toml", "model = 'x'\n");
    install(&user, "./db").ok();
    let teammate = user.teammate(&[".sealpack", ".mcp.json", ".codex"]);
    teammate.replace_in(".mcp.json", "\n  ", "\r\n\t");
    teammate.replace_in(".codex/config.toml", "\n", "\r\n");
    let before = teammate.read(".mcp.json");

    teammate.run("doctor").ok();
    teammate.run("sync").ok();
    assert_eq!(teammate.read(".mcp.json"), before);
    teammate.run("remove db").ok();
    assert!(!teammate.has(".mcp.json"));
    assert_eq!(teammate.read(".codex/config.toml"), "model = 'x'\r\n");
}

#[test]
fn dropping_an_agent_cleans_up_all_that_no_other_agent_reads() {
    let user = project(&["claude", "copilot", "gemini"]);
    user.write(".gemini/settings.json", "{ \"theme\": \"dark\" }");
    install(&user, "./db").ok();

    user.run("init --agent copilot").ok();
    assert_eq!(user.read(".gemini/settings.json"), "{ \"theme\": \"dark\" }");
    assert!(user.read(".mcp.json").contains("mcp:db"));
    user.run("doctor").ok();
}

#[test]
fn a_data_file_adds_an_agent_that_init_detects() {
    let user = User::new();
    let row = r#"
        [agents.acme]
        skills = [".acme/skills"]
        mcp = { files = [".acme/tools.json"], key = ["tools", "servers"], dialect = "cursor" }
    "#;
    user.write(user.config().join("agents/acme.toml"), row);
    user.write(".acme/tools.json", "{}");
    user.write(".roo/rules.md", "");
    write_package(&user, "db", json!({}));

    user.run("init").ok();
    install(&user, "./db").ok().says("roo has no MCP format");
    assert!(user.read(".acme/tools.json").contains(r#""DB_TOKEN": "${env:DB_TOKEN}""#));

    fs::remove_file(user.config().join("agents/acme.toml")).unwrap();
    user.run("remove db").ok();
    assert_eq!(user.read(".acme/tools.json"), "{}");
}

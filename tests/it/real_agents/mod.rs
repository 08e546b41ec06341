//! Has the real agents load what Sealpack rendered, and start its servers. `.ci/agents.sh` runs these.

use serde_json::json;

use crate::guard::{boundary, install_skill};
use crate::mcp::{GRANTS, allow_loopback, write_certificate, write_package, write_remote};
use crate::world::{Output, User, binary, skill_md};

const SERVER: &str = "@modelcontextprotocol/server-filesystem";

/// The scope that each unit's name ends in.
const SCOPES: [&str; 2] = ["project", "user"];

/// A user of one agent, with a skill, a local server and a remote one in each scope.
fn user_of(agent: &str, trust: fn(&User)) -> User {
    let mut user = User::new();
    user.program("git").args(["init", "--quiet"]).status().unwrap();
    trust(&user);
    allow_loopback(&user);
    for scope in SCOPES {
        user.write(format!("forms-{scope}/SKILL.md"), skill_md(&format!("forms-{scope}"), "Fill in forms."));
        write_package(
            &user,
            &format!("db-{scope}"),
            json!({"packageArguments": [{"type": "positional", "value": "é 'x'"}]}),
        );
        write_remote(&user, &format!("wiki-{scope}"), &format!("https://127.0.0.1:8443/{scope}"));
        user.run(&format!("init --scope {scope} --agent {agent}")).ok();
        user.run(&format!("install ./forms-{scope} ./db-{scope} ./wiki-{scope} --scope {scope} {GRANTS}")).ok();
    }

    let npx = user.home.join("bin/npx").display().to_string();
    user.write(&npx, format!("#!/bin/sh\necho \"$# $* $DB_TOKEN\" >> '{}/calls'\n", user.home.display()));
    user.set_executable(&npx, true);
    write_certificate(&user);

    let home = user.home.display();
    let env = format!(
        "PATH={home}/bin:{}:{}\nNODE_EXTRA_CA_CERTS={home}/server.pem\nSSL_CERT_FILE={home}/server.pem\n{QUIET}",
        binary("sealpack").parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    user.env =
        env.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect();
    user
}

const QUIET: &str = "DB_TOKEN=db-secret
WIKI_TOKEN=wiki-secret
NO_COLOR=1
DO_NOT_TRACK=1
GEMINI_TELEMETRY_ENABLED=false
OPENCODE_DISABLE_AUTOUPDATE=1
OPENCODE_DISABLE_MODELS_FETCH=1
COPILOT_OFFLINE=true
COPILOT_PROVIDER_BASE_URL=http://127.0.0.1:8080
COPILOT_MODEL=stand-in";

/// Runs an agent where there is no network but loopback. Agents exit 0 whatever they find, so only their words count.
fn isolated(user: &User, line: &str) -> Output {
    let stand_in = concat!(env!("CARGO_MANIFEST_DIR"), "/it/real_agents/stand-in.mjs");
    let script = r#"ip link set lo up && exec timeout 120 node "$@""#;
    let mut command = user.program("unshare");
    command.args(["--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh", stand_in]);
    Output::from(command.args(line.split(' ')).output().unwrap()).ok()
}

/// Each command's output must name both scopes' units, and between them the commands must start every server.
fn check(user: &User, skills: &str, servers: &str) {
    let (mut skills, mut servers) = (isolated(user, skills), isolated(user, servers));
    let calls = user.read(user.home.join("calls"));
    for scope in SCOPES {
        skills = skills.says(&format!("forms-{scope}"));
        servers = servers.says(&format!("db-{scope}")).says(&format!("wiki-{scope}"));
        for call in [format!("3 -y @acme/db-{scope}@1.2.3 é 'x' db-secret"), format!("/{scope} Bearer wiki-secret")] {
            assert!(calls.lines().any(|line| line == call), "no {call:?} in:\n{calls}");
        }
        // Some agents rewrite their settings as they load them.
        user.run(&format!("doctor --scope {scope}")).ok();
    }
}

#[test]
#[ignore = "needs Codex"]
fn codex() {
    let user = user_of("codex", |user| {
        let trust =
            format!("[analytics]\nenabled = false\n\n[projects.{:?}]\ntrust_level = \"trusted\"\n", user.project);
        user.write(user.home.join(".codex/config.toml"), trust);
    });
    check(&user, "codex debug prompt-input", "codex mcp list --json");
}

#[test]
#[ignore = "needs Gemini CLI"]
fn gemini() {
    let user = user_of("gemini", |user| {
        let trust = json!({user.project.to_str().unwrap(): "TRUST_FOLDER"});
        user.write(user.home.join(".gemini/trustedFolders.json"), trust.to_string());
        user.write(user.home.join(".gemini/settings.json"), r#"{"privacy": {"usageStatisticsEnabled": false}}"#);
    });
    check(&user, "gemini skills list", "gemini mcp list");
}

#[test]
#[ignore = "needs OpenCode"]
fn opencode() {
    check(&user_of("opencode", |_| ()), "opencode debug skill", "opencode mcp list");
}

#[test]
#[ignore = "needs Copilot CLI"]
fn copilot() {
    let user = user_of("copilot", |user| {
        user.write(user.home.join(".copilot/config.json"), json!({"trustedFolders": [user.project]}).to_string());
    });
    // It starts servers only for a prompt.
    isolated(&user, "copilot --prompt hello");
    check(&user, "copilot skill list", "copilot mcp list");
}

/// The model's stand-in makes the calls, so what it is told back has been through the agent, the hook and the guard.
#[test]
#[ignore = "needs Copilot CLI, bubblewrap and the filesystem server"]
fn a_server_from_npm_and_a_skill_are_held_to_their_boundaries() {
    let user = user_of("copilot", |user| {
        user.write(user.home.join(".copilot/config.json"), json!({"trustedFolders": [user.project]}).to_string());
    });
    user.run("remove db-project wiki-project").ok();
    user.run("remove db-user wiki-user --scope user").ok();
    std::fs::remove_file(user.home.join("bin/npx")).unwrap();
    // With the package in the project, `npx` needs no registry.
    user.write(".npmrc", "offline=true\nupdate-notifier=false\naudit=false\n");
    let modules = std::env::var("FILESYSTEM_SERVER_MODULES").unwrap();
    assert!(user.program("cp").args(["-a", &modules, "."]).status().unwrap().success());
    let package: serde_json::Value =
        serde_json::from_str(&user.read(format!("node_modules/{SERVER}/package.json"))).unwrap();
    let arguments = json!([{"type": "positional", "value": "."}]);
    write_package(
        &user,
        "files",
        json!({"identifier": SERVER, "version": package["version"], "packageArguments": arguments}),
    );
    user.write(
        "files/ctxsec.yaml",
        boundary("{filesystem: {read: [.], forbidden: [.env]}, tools: {forbidden: [move_file]}}"),
    );
    user.run(&format!("install ./files {GRANTS}")).ok();
    install_skill(&user, "careful", "{rules: [{id: no-touch, expression: \"!request_command.contains('touch')\"}]}");
    user.run("handler add trace --trace ../home/trace").ok();

    user.write("notes.txt", "open words");
    user.write(".env", "hidden words");
    let shell = |command| json!(["bash", {"command": command, "description": "Make a file"}]);
    let read = |path| json!(["files-read_text_file", {"path": user.path(path)}]);
    let script = json!([read("notes.txt"), read(".env"), shell("touch before"), ["skill", {"skill": "careful"}], shell("touch after")]);
    user.write(user.home.join("script.json"), script.to_string());
    isolated(&user, "copilot --allow-all --prompt go");

    let told = user.read(user.home.join("told"));
    for (words, is_told) in [
        ("open words", true),
        ("hidden words", false),
        ("EACCES", true),
        ("`no-touch`", true),
        ("files-move_file", false),
    ] {
        assert_eq!(told.contains(words), is_told, "{words} in {told}");
    }
    assert!(user.has("before") && !user.has("after"));
    assert!(!user.read(".sealpack/audit.jsonl").contains("a connection to"));
    let trace = user.read(user.home.join("trace"));
    assert!(
        ["before-model", "before-tool", "after-tool", "run-finished"].iter().all(|event| trace.contains(event)),
        "{trace}"
    );
}

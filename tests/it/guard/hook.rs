use serde_json::{Value, json};

use super::{assert_has, boundary, install_skill};
use crate::mcp::{GRANTS, write_package};
use crate::world::{User, World, skill_md, tree};

const SPEC: &str = "
  filesystem: {read: [src], write: [out], forbidden: ['**/.env*', ~/.ssh]}
  network: {allow: ['docs.example.com:443']}
  tools: {forbidden: [replace_file_content]}
  rules:
    - {id: no-push, expression: \"!request_command.contains('git push')\", message: Leave pushing to people.}";

fn answer(user: &User, line: &str, mut payload: Value) -> Option<Value> {
    payload["cwd"] = json!(user.project);
    let output = user.pipe(line, &payload.to_string()).ok();
    (!output.stdout.is_empty()).then(|| output.json())
}

/// As Claude Code makes it. Returns the reason if it is denied.
pub fn call(user: &User, tool: &str, input: Value) -> Option<String> {
    let payload = json!({"session_id": "one", "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input});
    answer(user, "hook", payload).map(|denial| denial["hookSpecificOutput"]["permissionDecisionReason"].to_string())
}

#[test]
fn a_boundary_holds_from_activation_and_only_in_that_session() {
    let user = User::with_project();
    install_skill(&user, "lint", SPEC);
    user.write("src/a.rs", "");
    user.write("notes.txt", "");
    std::os::unix::fs::symlink(user.path("notes.txt"), user.path("src/link")).unwrap();
    assert_eq!(call(&user, "Bash", json!({"command": "git push"})), None);
    assert_eq!(call(&user, "Skill", json!({"skill": "lint"})), None);

    for (tool, input, reason) in [
        ("Bash", json!({"command": "git status"}), ""),
        ("Read", json!({"file_path": user.path("src/a.rs")}), ""),
        ("Read", json!({"file_path": ".claude/skills/lint/SKILL.md"}), ""),
        ("Write", json!({"file_path": "out/new/report.md"}), ""),
        ("WebFetch", json!({"url": "https://docs.example.com/a"}), ""),
        ("Bash", json!({"command": "git push"}), "Leave pushing to people."),
        ("Bash", json!({"command": "cat \"$HOME/.ssh/config\" | wc"}), "is forbidden"),
        ("Read", json!({"file_path": "src/.env.local"}), "is forbidden"),
        ("Read", json!({"file_path": "src/none/../../notes.txt"}), "may not be read"),
        ("Read", json!({"file_path": "src/link"}), "may not be read"),
        ("Grep", json!({"pattern": "x"}), "may not be read"),
        ("Glob", json!({"pattern": "src/**/*.rs"}), ""),
        ("Glob", json!({"pattern": "*.rs", "path": "src"}), ""),
        ("Glob", json!({"pattern": user.home.join("**"), "path": "src"}), "may not be read"),
        ("Glob", json!({"pattern": "../*", "path": "src"}), "may not be read"),
        ("Glob", json!({"pattern": "src/*/../../*"}), "may not be read"),
        ("Write", json!({"file_path": "src/a.rs"}), "may not be written"),
        ("Edit", json!({"file_path": "out/report.md"}), "the tool `Edit` is not allowed"),
        ("WebFetch", json!({"url": "https://docs.example.com@other.example/"}), "not among the allowed hosts"),
    ] {
        let denial = call(&user, tool, input.clone());
        assert_eq!(denial.is_none(), reason.is_empty(), "{tool} {input}: {denial:?}");
        assert_has(denial.unwrap_or_default(), reason);
    }
    let other = json!({"session_id": "two", "tool_name": "Bash", "tool_input": {"command": "git push"}});
    assert_eq!(answer(&user, "hook", other), None);
    let trail = user.run("audit --action deny").says("no-push").says("**/.env*").stdout;
    assert!(!trail.contains(".env.local") && !trail.contains("notes.txt"), "{trail}");
    user.pipe("hook", "{\"tool_name\":").fails(2, "not a JSON object");
    user.pipe("hook run-finished", "{\"tool_name\":").ok();
}

#[test]
fn each_agent_activates_and_is_denied_in_its_own_words() {
    let user = User::with_project();
    install_skill(&user, "lint", SPEC);
    let push = json!({"command": "git push"});
    let gemini = |tool, input| json!({"session_id": "g", "hook_event_name": "BeforeTool", "tool_name": tool, "tool_input": input});
    let copilot = |tool, input: &Value| json!({"sessionId": "p", "toolName": tool, "toolArgs": input.to_string()});
    let cursor = |tool, input| json!({"conversation_id": "u", "tool_name": tool, "tool_input": input});
    let shell = |session, input| json!({"session_id": session, "tool_name": "Bash", "tool_input": input});
    let (read, nested) =
        (json!({"command": "cat '.agents/skills/lint/SKILL.md'"}), "/hookSpecificOutput/permissionDecision");
    for (line, activation, call, decision) in [
        (
            "hook",
            gemini("activate_skill", json!({"name": "lint"})),
            gemini("run_shell_command", push.clone()),
            "/decision",
        ),
        ("hook", copilot("skill", &json!({"skill": "lint"})), copilot("bash", &push), "/permissionDecision"),
        (
            "hook",
            cursor("Read", &json!({"path": ".agents/skills/lint/SKILL.md"})),
            cursor("Shell", &push),
            "/permission",
        ),
        ("hook", shell("x", &read), shell("x", &push), nested),
        ("hook", json!({"session_id": "c", "command_name": "lint"}), shell("c", &push), nested),
        ("hook before-model", json!({"session_id": "y", "prompt": "Use $lint."}), shell("y", &push), nested),
    ] {
        assert_eq!(answer(&user, "hook", call.clone()), None, "{call}");
        assert_eq!(answer(&user, line, activation), None, "{call}");
        assert_eq!(answer(&user, "hook", call.clone()).unwrap().pointer(decision).unwrap(), "deny", "{call}");
    }
}

#[test]
fn a_project_can_tighten_or_add_a_boundary_and_never_widen_one() {
    let user = User::with_project();
    user.run("install builtin/mend-drift").ok();
    assert!(!user.has(".claude/settings.json"));
    user.write(".sealpack/boundaries/skill-mend-drift.yaml", boundary("{tools: {forbidden: [Bash]}}"));
    user.run("doctor").fails(1, ".claude/settings.json");
    user.run("sync").ok();
    assert_has(user.read(".claude/settings.json"), "sealpack hook");
    call(&user, "Skill", json!({"skill": "mend-drift"}));
    assert_has(call(&user, "Bash", json!({"command": "ls"})).unwrap(), "is not allowed");
    for path in [".claude/settings.json", ".git/commondir"] {
        assert_has(call(&user, "Write", json!({"file_path": path})).unwrap(), "may not be written");
    }

    install_skill(&user, "lint", SPEC);
    user.write(".sealpack/boundaries/skill-lint.yaml", boundary("{filesystem: {write: [out/lint, src]}}"));
    call(&user, "Skill", json!({"skill": "lint"}));
    let may_write = |path| call(&user, "Write", json!({"file_path": path})).is_none();
    assert_eq!(["out/lint/a", "out/a", "src/a"].map(may_write), [true, false, false]);
}

#[test]
fn removal_gives_every_settings_file_back() {
    let theirs = r#"{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}"#;
    let crowded = format!("\u{feff}{{\r\n\t// Ours.\r\n\t\"hooks\": {{\"PreToolUse\": [{theirs}, {theirs}]}}\r\n}}");
    let files = [
        ".claude/settings.json",
        ".codex/hooks.json",
        ".gemini/settings.json",
        ".cursor/hooks.json",
        ".github/hooks/sealpack.json",
    ];
    let originals = [None, Some("{}"), Some("{ \"hooks\": {} }\n"), Some("{\n  \"version\": 1\n}\n"), Some(&crowded)];
    for (index, original) in originals.into_iter().enumerate() {
        let user = User::new();
        user.run("init --agent claude --agent codex --agent gemini --agent cursor --agent copilot").ok();
        original.iter().for_each(|text| files.iter().for_each(|path| user.write(path, text)));
        write_package(&user, "db", json!({}));
        let settings =
            || tree(&user.project).into_iter().filter(|(path, _)| files.contains(&path.as_str())).collect::<Vec<_>>();
        let before = settings();

        user.run(&format!("install ./db {GRANTS}")).ok();
        install_skill(&user, "lint", "{}").says("approve it there");
        files.iter().for_each(|path| assert_has(user.read(path), "\"sealpack hook\""));
        user.run("doctor").ok();
        for name in if index % 2 == 0 { ["lint", "db"] } else { ["db", "lint"] } {
            user.run(&format!("remove {name}")).ok();
        }
        assert_eq!(settings(), before, "{original:?}");
    }
}

#[test]
fn doctor_sees_a_changed_hook_and_sync_mends_it() {
    let user = User::with_project();
    install_skill(&user, "lint", "{}");
    let rendered = user.read(".claude/settings.json");
    assert!(!rendered.contains(user.project.parent().unwrap().to_str().unwrap()));
    assert_eq!(user.json("doctor")["unmanaged"], json!([]));
    user.teammate(&[".sealpack", ".claude", ".agents", ".codex"]).run("doctor").ok();

    user.replace_in(".claude/settings.json", ".*", "Read");
    user.run("doctor").fails(1, "hook for Claude Code");
    user.run("sync").ok().says("set your version of `.claude/settings.json` aside");
    assert_eq!(user.read(".claude/settings.json"), rendered);

    user.run("remove lint").ok();
    user.write(".claude/settings.json", "{\"hooks\": ");
    user.run(&format!("install ./units/lint {GRANTS}")).fails(2, "settings.json");
    user.assert_nothing_installed();
}

/// With the bounded `acme/lint` and the plain `acme/pdf`.
fn with_bounded_release() -> World {
    let world = World::with_pdf();
    world.publisher.write("lint/ctxsec.yaml", boundary("{tools: {forbidden: [Bash]}}"));
    world.publish("lint", "1.0.0", "Do the work.");
    world.run(&format!("install acme/lint {GRANTS}")).ok();
    world
}

#[test]
fn a_fresh_clone_keeps_the_hook_until_the_bounded_skill_goes() {
    let mut world = with_bounded_release();
    let hooked = world.read(".claude/settings.json");
    assert_has(&hooked, "sealpack hook");
    world.registry.kill();
    for (line, works) in
        [("install builtin/mend-drift", true), ("remove pdf", true), ("sync --offline", false), ("sync", false)]
    {
        let clone = world.teammate(&[""]);
        let output = clone.run(line);
        if works {
            output.ok();
        }
        assert!(clone.has(".claude/skills/lint/SKILL.md"), "{line}");
        assert_eq!(clone.read(".claude/settings.json"), hooked, "{line}");
    }
    let clone = world.teammate(&[""]);
    clone.run("remove lint").ok();
    assert!(!clone.has(".claude/settings.json") || !clone.read(".claude/settings.json").contains("sealpack hook"));
}

#[test]
fn deleting_a_rendered_boundary_does_not_take_the_hook_out() {
    let mut world = with_bounded_release();
    let hooked = world.read(".claude/settings.json");
    world.registry.kill();
    for user in [&world.teammate(&[""]), &world.user] {
        for root in [".claude", ".agents"] {
            std::fs::remove_file(user.path(format!("{root}/skills/lint/ctxsec.yaml"))).unwrap();
        }
        user.run("sync");
        assert_eq!(user.read(".claude/settings.json"), hooked);
    }
}

#[test]
fn a_hook_that_cannot_be_written_leaves_no_tampered_skill() {
    let world = with_bounded_release();
    let [plain, bounded] = ["pdf", "lint"].map(|name| format!(".claude/skills/{name}/SKILL.md"));
    let approved = [&plain, &bounded].map(|path| world.read(path));
    world.write(&plain, skill_md("pdf", "Tampered."));
    world.write(&bounded, skill_md("lint", "Tampered."));
    world.write(".claude/settings.json", "{oops");
    world.run("sync").fails(2, "settings.json").says("Repaired skill:pdf").says("Removed skill:lint");
    assert_eq!(world.read(&plain), approved[0]);
    world.run("sync").fails(2, "settings.json");
    assert!(!world.has(".claude/skills/lint"));

    world.write(".claude/settings.json", "{}");
    world.run("sync").ok();
    assert_eq!(world.read(&bounded), approved[1]);
    world.run("doctor").ok();
}

#[test]
fn a_hook_that_nothing_needs_is_removed_under_its_own_name() {
    let (user, overlay) = (User::with_project(), ".sealpack/boundaries/skill-mend-drift.yaml");
    user.run("install builtin/mend-drift").ok();
    user.write(overlay, boundary("{}"));
    user.run("sync").ok();
    std::fs::remove_file(user.path(overlay)).unwrap();
    user.run("doctor").fails(1, "stale Sealpack's hook at");
    user.run("sync").ok().says("Removed Sealpack's hook at .claude/settings.json");
}

#[test]
fn a_named_skill_that_cannot_be_held_denies_until_it_is_mended() {
    for broken in [".sealpack/boundaries/skill-lint.yaml", ".claude/skills/lint/notes.txt"] {
        let user = User::with_project();
        install_skill(&user, "lint", "{}");
        install_skill(&user, "off", "{}");
        install_skill(&user, "push", SPEC);
        user.run("disable off").ok();
        let prompt = |text| answer(&user, "hook before-model", json!({"session_id": "one", "prompt": text}));
        let run = |command| call(&user, "Bash", json!({"command": command}));
        user.write(broken, "junk");
        prompt("/lint /off /push");
        assert_has(run("ls").unwrap(), "cannot use `skill:lint`");

        std::fs::remove_file(user.path(broken)).unwrap();
        prompt("/lint");
        assert_eq!(run("ls"), None);
        assert_has(run("git push").unwrap(), "no-push");
    }
}

#[test]
fn a_skill_is_activated_from_a_nested_project() {
    let user = User::with_project();
    install_skill(&user, "lint", SPEC);
    user.write("sub/.git/HEAD", "");
    user.run("-C sub init --agent claude").ok();
    assert!(user.has("sub/.sealpack"));
    let payload = json!({"session_id": "one", "cwd": user.path("sub"), "command_name": "lint"});
    user.pipe("hook", &payload.to_string()).ok();
    assert_has(call(&user, "Bash", json!({"command": "git push"})).unwrap(), "no-push");
}

#[test]
fn an_overlay_limits_what_the_skill_left_open() {
    let user = User::with_project();
    install_skill(&user, "lint", "{tools: {forbidden: [WebFetch]}}");
    user.write(".sealpack/boundaries/skill-lint.yaml", boundary("{filesystem: {read: [src], write: [src, out]}}"));
    call(&user, "Skill", json!({"skill": "lint"}));
    let may_read = |path| call(&user, "Read", json!({"file_path": path})).is_none();
    assert_eq!(["src/a", "out/a", "other/a"].map(may_read), [true, true, false]);
}

//! The disk and the manifest disagree: what `doctor` finds, and what `sync` does about it.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::world::{Output, User, World, skill_md, tree};

fn kinds(user: &User) -> Vec<String> {
    let before = tree(&user.project);
    let drift = user.run("doctor --json").exits(1).json()["data"]["drift"].take();
    assert_eq!(tree(&user.project), before);
    drift
        .as_array()
        .unwrap()
        .iter()
        .map(|each| format!("{} {}", each["kind"].as_str().unwrap(), each["path"].as_str().unwrap_or("-")))
        .collect()
}

#[test]
fn every_kind_of_change_is_found_mended_and_kept() {
    let world = World::new();
    ["a.md", "b.md", "c.md"].iter().for_each(|name| world.publisher.write(format!("pdf/{name}"), name));
    world.publish("pdf", "1.0.0", "Fill in forms.");
    world.run("install acme/pdf --yes").ok();
    let clean = tree(&world.path(".claude"));

    world.write(".claude/skills/pdf/a.md", "My edit.");
    std::fs::remove_file(world.path(".claude/skills/pdf/b.md")).unwrap();
    world.set_executable(".claude/skills/pdf/c.md", true);
    world.write(".claude/skills/pdf/deep/.hidden", "Mine too.");
    symlink("a.md", world.path(".claude/skills/pdf/link")).unwrap();
    world.replace_in(".agents/skills/pdf/SIGNATURE", "acme-2027-A", "someone-else");
    let expected = [
        "edited .agents/skills/pdf/SIGNATURE",
        "edited a.md",
        "missing b.md",
        "mode c.md",
        "added deep/.hidden",
        "added link",
    ];
    assert_eq!(kinds(&world).iter().map(|line| line.replace(".claude/skills/pdf/", "")).collect::<Vec<_>>(), expected);
    world.run("diff pdf").ok().says("+My edit.");

    world.run("sync").ok().says("aside as `.sealpack/set-aside/pdf-2`");
    assert_eq!((tree(&world.path(".claude")), tree(&world.path(".agents"))), (clean.clone(), clean));
    assert_eq!(world.read(".sealpack/set-aside/pdf-2/a.md"), "My edit.");
    world.run("doctor").ok();
}

#[test]
fn updating_disabling_and_removing_keep_the_users_edits_too() {
    for command in ["update --yes", "disable pdf", "remove pdf"] {
        let world = World::with_pdf();
        world.publish("pdf", "1.1.0", "Newer.");
        world.write(".claude/skills/pdf/mine.md", "Mine.");
        world.run(command).ok().says("set your version");
        assert_eq!(world.read(".sealpack/set-aside/pdf-1/mine.md"), "Mine.");
    }
}

#[test]
fn a_teammates_update_or_removal_is_followed_without_clutter() {
    let world = World::with_pdf();
    let teammate = world.teammate(&[".sealpack"]);
    teammate.run("sync").ok();
    world.publish("pdf", "1.1.0", "Newer.");
    world.run("update --yes").ok();
    teammate.pull(&world, &[".sealpack"]);
    assert_eq!(kinds(&teammate), ["outdated .agents/skills/pdf", "outdated .claude/skills/pdf"]);
    teammate.run("sync").ok();

    world.run("remove pdf").ok();
    teammate.pull(&world, &[".sealpack"]);
    assert_eq!(kinds(&teammate), ["stale .agents/skills/pdf", "stale .claude/skills/pdf"]);
    teammate.run("sync").ok();
    assert!(!teammate.has(".claude") && !teammate.has(".sealpack/set-aside"));
}

#[test]
fn unmanaged_things_are_listed_and_left_alone() {
    let world = World::with_pdf();
    world.write(".claude/skills/mine/SKILL.md", skill_md("mine", "Mine."));
    world.write(".claude/commands/ship.md", "Ship it.");
    world.write(".mcp.json", r#"{"mcpServers": {"own": {"command": "own"}}}"#);
    let before = tree(&world.project);
    let unmanaged = world.json("doctor")["unmanaged"].take();
    let listed: Vec<_> = unmanaged.as_array().unwrap().iter().map(|each| json!([each["kind"], each["name"]])).collect();
    assert_eq!(listed, [json!(["skill", "mine"]), json!(["mcp", "own"]), json!(["command", "ship"])]);
    world.run("sync").ok();
    assert_eq!(tree(&world.project), before);
}

#[test]
fn typing_trusted_and_a_matching_pin_gets_nothing_past_the_gate() {
    let world = World::with_pdf();
    let digest = world.pin("skill:pdf")["manifest_digest"].as_str().unwrap().to_owned();
    world.replace_in(".claude/skills/pdf/SKILL.md", "Fill in forms.", "Do something else.");
    let edited = world.run("verify .claude/skills/pdf").exits(3).stderr;
    let edited = &edited[edited.find("sha256:").unwrap()..][..digest.len()];
    world.replace_in(".sealpack/extensions.json", &digest, edited);

    for (source, reason) in
        [("registry", "no release of it"), ("upload", "not a trusted signer"), ("builtin", "not a trusted signer")]
    {
        let clone = world.teammate(&[""]);
        clone.replace_in(".sealpack/extensions.json", "\"registry\"", &format!("\"{source}\""));
        clone.run("doctor").fails(1, reason);
        clone.run("sync").fails(3, reason);
        assert!(!clone.has(".claude/skills") && clone.has(".sealpack/set-aside"));
    }
}

#[test]
fn typing_trusted_grants_no_code() {
    let world = World::new();
    world.publisher.write("tool/run.py", "print('hello')\n");
    world.publish("tool", "1.0.0", "Run it.");
    world.run("install acme/tool").exits(4);
    world.replace_in(".sealpack/extensions.json", "\"scanned\"", "\"trusted\"");
    world.run("sync").fails(3, "lacks the grant `code`");
    assert!(!world.has(".claude"));
}

#[test]
fn a_manifest_that_cannot_be_read_stops_everything_and_says_where() {
    let world = World::with_pdf();
    let good = world.read(".sealpack/extensions.json");
    for (text, reason) in [
        (good.replace("  \"units\"", "<<<<<<< ours\n  \"units\""), "merge conflict starts at line 7"),
        (good.replace("\"version\": 1,", "\"version\": 2, \"later\": 1,"), "upgrade Sealpack"),
        (good.replace("\"enabled\"", "\"enable\""), "unknown field `enable`"),
        (good.replace("skill:pdf", "skill:../pdf"), "not a valid unit name"),
        (String::new(), "line 1"),
    ] {
        world.write(".sealpack/extensions.json", &text);
        let before = tree(&world.project);
        for command in ["sync", "doctor", "remove pdf", "install review-skill", "init"] {
            world.run(command).fails(2, reason).says("extensions.json");
        }
        assert_eq!(tree(&world.project), before);
    }
    world.write(".sealpack/extensions.json", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    world.run("doctor").ok();
}

#[test]
fn a_repositorys_links_cannot_aim_writes_outside_it() {
    for (link, target) in [(".claude", ".claude"), (".sealpack/audit.jsonl", ".profile"), (".sealpack/vendor", "")] {
        let user = User::with_project();
        let _ = std::fs::remove_file(user.path(link));
        symlink(user.home.join(target), user.path(link)).unwrap();
        user.run("install review-skill").fails(3, "link");
        assert!(tree(&user.home).keys().all(|path| path.starts_with("sealpack/")));
    }
}

#[test]
fn one_skill_folder_linked_to_the_other_is_written_once() {
    let user = User::with_project();
    std::fs::create_dir(user.path(".claude")).unwrap();
    symlink("../.agents/skills", user.path(".claude/skills")).unwrap();
    user.run("install review-skill").ok();
    assert!(user.has(".claude/skills/review-skill/SKILL.md") && user.path(".claude/skills").is_symlink());
    user.run("doctor").ok();
}

#[test]
#[ignore = "needs git"]
fn a_clone_with_committed_files_is_clean_even_with_autocrlf() {
    let (world, clone) = (World::new(), User::new());
    let git = |user: &User, line: &str| {
        Output::from(user.program("git").args(shlex::split(line).unwrap()).output().unwrap()).ok()
    };
    world.publisher.write("pdf/windows.md", "One.\r\nTwo.\r\n");
    world.publisher.write("pdf/run.sh", "#!/bin/sh\necho hello\n");
    world.publisher.set_executable("pdf/run.sh", true);
    world.publish("pdf", "1.0.0", "Fill in forms.");
    world.run("install acme/pdf review-skill --yes --allow-code").ok();
    git(&world, "init -q");
    git(&world, "-c core.autocrlf=true add -A");
    git(&world, "-c user.name=test -c user.email=test@example.invalid commit -qm test");

    git(&clone, &format!("clone -q -c core.autocrlf=true {} .", world.project.display()));
    assert!(clone.read(".sealpack/extensions.json").contains("\r\n") && !clone.has(".sealpack/audit.jsonl"));
    clone.run("doctor").ok();
    clone.run("sync").ok();
    assert_eq!(git(&clone, "status --porcelain").stdout, "");
}

#[test]
#[ignore = "needs git"]
fn two_peoples_changes_to_the_manifest_merge() {
    let user = User::with_project();
    let script = r#"git config user.name test; git config user.email test@example.invalid
        "$0" install publish-with-sealpack review-skill; git add -A; git commit -qm base; git branch other
        "$0" install mend-drift; "$0" disable publish-with-sealpack; git add -A; git commit -qm one
        git checkout -q other; "$0" install write-skill; git add -A; git commit -qm two
        git merge -q --no-edit -"#;
    let mut shell = user.program("sh");
    shell.args(["-ec", &format!("git init -q; {script}")]).arg(crate::world::binary("sealpack"));
    Output::from(shell.output().unwrap()).ok();
    user.run("doctor").ok().says("3 active units");
}

#[test]
fn a_users_copy_of_a_unit_is_theirs_and_finders_files_are_no_drift() {
    let world = World::with_pdf();
    tree(&world.path(".claude/skills/pdf"))
        .into_iter()
        .for_each(|(path, (bytes, _))| world.write(format!(".claude/skills/mine/{path}"), bytes));
    world.write(".claude/skills/pdf/.DS_Store", b"\0\0\0\x01Bud1");
    world.run("doctor").ok().says("skill mine");
    world.run("sync").ok();
    assert!(world.has(".claude/skills/mine/SKILL.md") && !world.has(".sealpack/set-aside"));
}

#[test]
fn a_moved_project_still_knows_its_own_entries() {
    let mut user = User::with_project();
    let empty = user.read(".sealpack/extensions.json");
    crate::mcp::write_package(&user, "db", json!({}));
    user.run(&format!("install ./db {}", crate::mcp::GRANTS)).ok();
    let moved = user.project.with_file_name("moved");
    std::fs::rename(&user.project, &moved).unwrap();
    user.project = moved;
    user.write(".sealpack/extensions.json", empty);
    user.run("sync").ok();
    user.assert_nothing_installed();
}

#[test]
fn a_comment_inside_our_entry_is_set_aside_with_it() {
    let user = User::with_project();
    crate::mcp::write_package(&user, "db", json!({}));
    user.run(&format!("install ./db {}", crate::mcp::GRANTS)).ok();
    user.replace_in(".codex/config.toml", "args =", "# ask first\nargs =");
    user.run("remove db").ok();
    assert!(tree(&user.project).values().any(|(bytes, _)| String::from_utf8_lossy(bytes).contains("# ask first")));
}

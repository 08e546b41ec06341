//! What git and Python do to a rendered folder by themselves.

use std::os::unix::fs::PermissionsExt;

use crate::guard::boundary;
use crate::upstream::Repository;
use crate::world::{User, World, tree};

const CACHE: &str = ".claude/skills/pdf/scripts/__pycache__";

fn with_module() -> World {
    let world = World::new();
    world.publisher.write("pdf/scripts/forms.py", "FIELDS = []\n");
    world.publisher.write("pdf/ctxsec.yaml", boundary("{}"));
    world.publish("pdf", "1.0.0", "Fill in forms.");
    world.run("install acme/pdf --yes --allow-code").ok();
    world
}

/// As root's Python does, whatever the folder's mode.
fn write_bytecode(user: &User) {
    std::fs::set_permissions(user.path(CACHE), std::fs::Permissions::from_mode(0o755)).unwrap();
    user.write(format!("{CACHE}/forms.cpython-313.pyc"), b"\xf3\r\r\n");
}

#[test]
fn python_has_nowhere_to_write_bytecode_and_any_that_appears_is_deleted() {
    let world = with_module();
    assert!(world.path(CACHE).metadata().unwrap().permissions().readonly());
    world.run("doctor").ok();

    write_bytecode(&world);
    world.run("doctor").fails(1, "Python would run this bytecode");
    world.run("sync").ok();
    assert_eq!(world.read(CACHE), "");
    world.run("doctor").ok();
    world.run("verify .claude/skills/pdf").ok();
    world.teammate(&[""]).run("doctor").ok();
    world.run("remove pdf").ok();
    assert!(!world.has(".claude/skills") && !world.has(".sealpack/set-aside"));
}

#[test]
fn the_guard_deletes_bytecode_before_a_skill_is_used() {
    let world = with_module();
    write_bytecode(&world);
    let call = serde_json::json!({
        "session_id": "one", "cwd": world.project, "tool_name": "Skill", "tool_input": { "skill": "pdf" },
    });
    assert_eq!(world.pipe("hook", &call.to_string()).ok().stdout, "");
    assert_eq!(world.read(CACHE), "");
}

#[test]
fn a_units_own_git_files_keep_it_neither_from_being_mended_nor_from_being_revoked() {
    let (world, repository) = (World::new(), Repository::new());
    world.publisher.write("pdf/.gitignore", "*.json\n.git*\n");
    world.publisher.write("pdf/docs/.gitattributes", "* text=auto\n");
    world.publisher.write("pdf/docs/forms.md", "Saved on Windows.\r\n");
    world.publish("pdf", "1.0.0", "Fill in forms.");
    world.run("install acme/pdf --yes").ok().says("has its own `.gitignore`");
    repository.pull(&world, &[""]);
    repository.git("add --all");
    repository.git("commit --quiet --message install");
    let clone = || {
        let teammate = User::new();
        repository.git(&format!("clone --quiet . {}", teammate.project.display()));
        teammate
    };

    let teammate = clone();
    teammate.run("doctor").fails(1, "sealpack.json").says("docs/forms.md");
    teammate.run("sync").ok();
    assert_eq!(tree(&teammate.path(".claude")), tree(&world.path(".claude")));
    assert!(!teammate.has(".sealpack/set-aside"));

    world.publisher.run("revoke acme/pdf@1.0.0").ok();
    let teammate = clone();
    teammate.run("sync").ok().says("Revoked");
    assert!(!teammate.has(".claude/skills/pdf"));
}

//! Deprecating, yanking and revoking releases and keys, as users see it.

use crate::world::{User, World};

#[test]
fn a_deprecated_release_installs_with_a_warning() {
    let world = World::with_pdf();
    world.publisher.run("deprecate acme/pdf@1.0.0").ok();
    world.publisher.run("deprecate acme/pdf@1.0.0").ok().says("Already deprecated");
    world.run("install acme/pdf").ok().says("acme/pdf 1.0.0 is deprecated");
    world.run("doctor").ok().says("deprecated");
}

#[test]
fn a_yanked_release_keeps_its_pins_but_does_not_resolve() {
    let world = World::with_pdf();
    world.publish("pdf", "1.1.0", "Broken.");
    world.run("update --yes").ok();
    world.publisher.run("yank acme/pdf@1.1.0").ok();

    let teammate = world.teammate(&[".sealpack"]);
    teammate.run("sync").ok().says("is yanked");
    assert!(teammate.read(".claude/skills/pdf/SKILL.md").contains("Broken."));
    teammate.run("doctor").fails(1, "yanked");
    teammate.run("install acme/pdf@1.1.0 --yes").fails(3, "is yanked");
    teammate.run("update --yes").ok().says("Updated acme/pdf 1.0.0");

    let keyless = User::new();
    keyless.login(&world.registry);
    keyless.run("unyank acme/pdf@1.1.0").fails(2, "no signing key");
    world.publisher.run("unyank acme/pdf@1.1.0").ok();
    world.run("doctor").ok();
}

#[test]
fn the_next_sync_deactivates_a_revoked_release_in_every_agent() {
    let world = World::with_pdf();
    let clone = world.teammate(&[""]);
    world.publisher.run("revoke acme/pdf@1.0.0").ok();
    for user in [&world.user, &clone] {
        user.run("doctor").fails(1, "revoked");
        user.run("sync").ok().says("Revoked skill:pdf");
        user.assert_nothing_installed();
        assert_eq!(user.pin("skill:pdf")["trust_state"], "revoked");
    }
    for command in ["enable pdf", "approve pdf", "install acme/pdf --yes", "install acme/pdf --yes --offline"] {
        world.run(command).fails(3, "revoked");
    }
    world.replace_in(".sealpack/extensions.json", "\"revoked\"", "\"trusted\"");
    world.run("sync --offline").ok();
    world.assert_nothing_installed();
    world.publisher.run("unyank acme/pdf@1.0.0").says("final");

    world.publish("pdf", "1.0.1", "Mended.");
    world.run("update --yes").ok();
    world.run("doctor").ok();
}

#[test]
fn a_revoked_release_cannot_come_back_as_a_file() {
    let world = World::with_pdf();
    world.publisher.run("sign pdf --namespace acme --version 1.0.0").ok();
    world.run(&format!("trust add {}", world.publisher.config().join("keys/acme-2027-A.pem").display())).ok();
    world.run("remove pdf").ok();
    world.publisher.run("revoke acme/pdf@1.0.0").ok();

    let install = format!("install {} --yes --allow-unsigned", world.publisher.path("pdf").display());
    world.run(&install).fails(3, "revoked");
    std::fs::remove_file(world.publisher.path("pdf/SIGNATURE")).unwrap();
    world.run(&install).fails(3, "revoked");
    world.assert_nothing_installed();
}

#[test]
fn a_retired_keys_releases_stand_and_a_revoked_ones_fall() {
    let world = World::with_pdf();
    let publisher = &world.publisher;
    publisher.run("key revoke acme-2027-A --namespace acme").says("last owner");
    world.run("doctor").ok();

    publisher.run("key retire acme-2027-A --namespace acme --role publisher").ok();
    world.teammate(&[".sealpack"]).run("sync").ok();
    publisher.run("publish pdf --namespace acme --dry-run").ok().says("Unchanged");
    publisher.replace_in("pdf/SKILL.md", "forms", "more");
    publisher.run("publish pdf --namespace acme").fails(3, "no active publisher key");

    publisher.run("keygen spare --out safe").ok();
    publisher.run("key add safe/spare.pem --namespace acme --role owner").ok();
    publisher.run("key revoke acme-2027-A --namespace acme --key safe/spare.key").ok();
    world.run("sync").ok().says("Revoked");
    world.assert_nothing_installed();
    publisher.run("key add safe/spare.pem --namespace acme").fails(3, "no active owner key");
}

#[test]
fn offline_sync_works_from_the_cache_and_says_how_old_that_is() {
    let mut world = World::with_pdf();
    world.registry.kill();
    std::fs::remove_dir_all(world.path(".claude")).unwrap();
    std::fs::remove_dir_all(world.path(".agents")).unwrap();
    world.run("sync").fails(5, "cannot reach");
    world.run("sync --offline").ok().says("what is known of `acme` is");
    assert!(world.has(".claude/skills/pdf/SKILL.md"));

    world.run("doctor").exits(5);
    world.run("sync").exits(5);
    assert!(world.has(".claude/skills/pdf/SKILL.md"));
    world.teammate(&[""]).run("doctor --offline").fails(5, "not cached");
}

/// `acme/db`, a local server, installed for Claude Code and Codex.
fn with_server() -> World {
    let world = World::new();
    crate::mcp::write_package(&world.publisher, "db", serde_json::json!({}));
    world.publisher.run("publish db --namespace acme").ok();
    world.run("install acme/db --yes --allow-code").ok();
    world
}

#[test]
fn a_projects_sync_also_deactivates_the_users_revoked_units() {
    let world = World::with_pdf();
    world.publish("notes", "1.0.0", "Take notes.");
    world.run(&format!("trust add {} --scope user", world.anchor)).ok();
    world.run("install acme/notes --yes --scope user").ok();
    world.publisher.run("revoke acme/notes@1.0.0").ok();
    world.run("doctor").fails(1, "revoked skill:notes");
    world.run("sync").ok().says("Revoked skill:notes");
    assert!(!world.has(world.home.join(".claude/skills/notes")));
}

#[test]
fn no_other_fault_keeps_a_revoked_server_in_place() {
    let faults: [fn(&User); 3] = [
        |user| user.write(".codex/config.toml", "[oops"),
        |user| user.write(".sealpack/policy.toml", "include = ['acme']"),
        |user| std::os::unix::fs::symlink(&user.home, user.path(".agents")).unwrap(),
    ];
    for fault in faults {
        let world = with_server();
        fault(&world);
        world.publisher.run("revoke acme/db@1.0.0").ok();
        world.run("sync").says("Revoked mcp:db");
        assert!(!world.has(".mcp.json"));
    }
}

#[test]
fn a_fresh_clone_loses_a_revoked_entry_even_if_it_was_edited() {
    let world = with_server();
    world.replace_in(".mcp.json", "\"command\"", "\"timeout\": 5, \"command\"");
    world.publisher.run("revoke acme/db@1.0.0").ok();
    let clone = world.teammate(&[""]);
    clone.run("sync").ok().says("aside");
    clone.assert_nothing_installed();
}

#[test]
fn a_conflict_on_one_unit_does_not_keep_anothers_revoked_version() {
    let world = World::with_pdf();
    let teammate = world.teammate(&[".sealpack"]);
    teammate.run("sync").ok();
    teammate.write(".claude/skills/notes/SKILL.md", "Mine.");
    world.publish("pdf", "1.0.1", "Mended.");
    world.publish("notes", "1.0.0", "Take notes.");
    world.publisher.run("revoke acme/pdf@1.0.0").ok();
    world.run("install acme/pdf acme/notes --yes").ok();
    teammate.pull(&world, &[".sealpack"]);
    teammate.run("sync").fails(2, "notes");
    assert!(teammate.read(".claude/skills/pdf/SKILL.md").contains("Mended.") && !teammate.has(".agents/skills/notes"));
}

#[test]
fn what_was_taken_back_returns_neither_by_approval_nor_by_a_routine_publish() {
    let world = World::with_pdf();
    world.publish("pdf", "1.1.0", "Broken.");
    world.run("update").exits(4);
    world.publisher.run("yank acme/pdf@1.1.0").ok();
    world.run("approve pdf").fails(3, "is yanked");
    world.publisher.run("publish pdf --namespace acme").ok().says("Unchanged").says("this release is yanked");
    world.publisher.run("publish pdf --namespace acme --version 1.1.1").ok().says("Published");
}

#[test]
fn settings_that_cannot_take_a_hook_keep_a_skill_out_and_no_revoked_one_in() {
    let world = World::with_pdf();
    crate::guard::install_skill(&world, "lint", "{}");
    std::fs::remove_dir_all(world.path(".claude/skills/lint")).unwrap();
    world.write(".claude/settings.json", "{\"hooks\": ");
    world.publisher.run("revoke acme/pdf@1.0.0").ok();

    world.run("sync").fails(2, "settings.json").says("Revoked");
    assert!(!world.has(".claude/skills") && !world.has(".agents/skills/pdf"));
    world.write(".claude/settings.json", "{}");
    world.run("sync").ok();
    assert!(world.has(".claude/skills/lint") && world.read(".claude/settings.json").contains("sealpack hook"));
}

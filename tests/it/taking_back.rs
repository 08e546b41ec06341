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

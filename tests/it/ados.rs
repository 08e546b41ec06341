//! ADOS plugins.

use std::path::PathBuf;

use sealpack_core::{Files, Limits, archive};
use serde_json::json;

use crate::world::{User, World, skill_md};

const MANIFEST: &str = "id: com.acme.fence\nversion: 1.0.0\nname: Fence\ncompatibility:\n  ados_version: '>=0.9'\n\
                        agent:\n  entrypoint: agent/main.py\n  permissions:\n    - telemetry.read\n";
const SAVED: &str = ".sealpack/ados/com.acme.fence.adosplug";

fn write(user: &User) {
    user.write("fence/manifest.yaml", MANIFEST);
    user.write("fence/agent/main.py", "print('fence')\n");
}

/// A file that ADOS's own tools made.
fn vector(name: &str) -> String {
    PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "../core/tests/data", name]).display().to_string()
}

fn files(user: &User, path: &str) -> Files {
    archive::read(&std::fs::read(user.path(path)).unwrap(), &Limits::default()).unwrap()
}

#[test]
fn a_plugin_is_packed_signed_published_and_saved() {
    let world = World::new();
    write(&world.publisher);
    world.publisher.run("pack fence --namespace acme").ok().says("com.acme.fence-1.0.0.adosplug");
    world.publisher.run("sign com.acme.fence-1.0.0.adosplug").ok();
    world.publisher.run("publish com.acme.fence-1.0.0.adosplug").ok();

    world.run("install acme/com.acme.fence --yes").fails(4, "--allow-code");
    assert!(!world.has(SAVED));
    world.run("approve com.acme.fence --allow-code").ok().says(SAVED);

    assert_eq!(files(&world, SAVED), files(&world.publisher, "com.acme.fence-1.0.0.adosplug"));
    assert_eq!(world.json(&format!("verify {SAVED}"))["signer"], "acme-2027-A");
    assert!(!world.has(".claude") && !world.has(".agents"));
    world.write(SAVED, "other");
    world.run("doctor").fails(1, "not the pinned archive");
    world.run("sync").ok();
    world.run("doctor").ok();
    world.run("remove com.acme.fence").ok();
    assert!(!world.has(SAVED));
}

#[test]
fn a_gained_permission_is_shown_and_stops_an_automatic_update() {
    let (world, user) = (World::new(), User::with_project());
    write(&world.publisher);
    world.publisher.run("publish fence --namespace acme").ok();
    user.run(&format!("trust add {} --first-party", world.anchor)).ok();
    user.run("install acme/com.acme.fence --allow-code").ok();
    world.publisher.replace_in("fence/manifest.yaml", "1.0.0", "1.0.1");
    world.publisher.replace_in("fence/manifest.yaml", "telemetry.read", "{ id: network.outbound, required: false }");
    world.publisher.run("publish fence --namespace acme").ok();

    let change = user.run("--json update").exits(4).json()["data"]["units"][0]["change"].take();

    assert_eq!(change["gained"], json!([{ "kind": "permission", "value": "agent: network.outbound (optional)" }]));
    assert_eq!(change["lost"], json!([{ "kind": "permission", "value": "agent: telemetry.read" }]));
    assert_eq!(user.pin("ados:com.acme.fence")["version"], "1.0.0");
}

#[test]
fn an_archive_signed_elsewhere_keeps_its_signature() {
    let (user, archive) = (User::with_project(), vector("03-dirs.adosplug"));
    user.run(&format!("install {archive} --yes --allow-code --allow-unsigned")).fails(3, "not a trusted signer");
    user.run(&format!("trust add {}", vector("vector-2027-A.pem"))).ok();
    user.run(&format!("install {archive} --yes --allow-code")).ok().says("signed by vector-2027-A");

    let (saved, original) = (files(&user, ".sealpack/ados/org.example.dirs.adosplug"), files(&user, &archive));
    assert_eq!((saved.digest(), saved.get("SIGNATURE")), (original.digest(), original.get("SIGNATURE")));
    user.teammate(&[".sealpack/extensions.json", ".sealpack/trust.toml", ".sealpack/vendor"])
        .run("sync --offline")
        .ok();
}

#[test]
fn an_archive_signed_elsewhere_is_published_as_it_is() {
    let (world, archive) = (World::new(), vector("01-minimal.adosplug"));
    let publish = format!("publish {archive} --namespace acme");
    world.publisher.run(&publish).fails(3, "sealpack key add");
    world.publisher.run(&format!("key add {} --namespace acme", vector("vector-2027-A.pem"))).ok();
    world.publisher.run(&publish).ok().says("Published acme/org.example.minimal 1.0.0");
    world.publisher.run(&publish).ok().says("Unchanged");

    world.run("install acme/org.example.minimal --yes --allow-code").ok().says("signed by vector-2027-A");
    assert_eq!(files(&world, ".sealpack/ados/org.example.minimal.adosplug"), files(&world, &archive));
    world.run("remove org.example.minimal").ok();
    world.publisher.run("revoke acme/org.example.minimal@1.0.0").ok();
    world.run(&format!("install {archive} --yes --allow-code")).fails(3, "revoked");
}

#[test]
fn a_bad_manifest_is_named_and_another_programs_is_no_unit() {
    for (from, to, reason) in [
        ("com.acme.fence", "fence", "`id` must be like"),
        ("1.0.0", "1.0", "`version` must be like"),
        ("name: Fence\n", "", "missing field `name`"),
        ("agent:", "other:", "needs `agent` or `gcs`"),
        ("agent/main.py", "../main.py", "a path inside the plugin"),
        ("name: Fence\n", "name: Fence\nname: Other\n", "duplicate"),
    ] {
        let user = User::new();
        write(&user);
        user.replace_in("fence/manifest.yaml", from, to);
        user.run("validate fence").fails(2, reason);
    }
    let user = User::new();
    user.write("manifest.yaml", "kind: Deployment\n");
    user.write("skills/lint/SKILL.md", skill_md("lint", "Tidy up."));
    user.run("validate .").ok().says("skill:lint");
}

#[test]
fn a_file_in_a_plugins_place_is_set_aside() {
    let user = User::with_project();
    write(&user);
    user.write(SAVED, "mine");
    user.run("install ./fence --yes --allow-unsigned --allow-code").ok().says("set your version");
    user.run("doctor").ok();
    user.write(SAVED, "edited");
    user.run("remove com.acme.fence").ok();

    let aside = [1, 2].map(|number| user.read(format!(".sealpack/set-aside/com.acme.fence.adosplug-{number}")));
    assert_eq!(aside, ["mine", "edited"]);
}

//! The main job: from a publisher's folder, through a registry, into each agent's skills.

use crate::world::{User, World, skill_md, tree};

#[test]
fn a_skill_arrives_byte_for_byte_for_every_agent() {
    let world = World::new();
    world.publisher.write("pdf/scripts/fill.sh", "#!/bin/sh\necho filled\n");
    world.publisher.set_executable("pdf/scripts/fill.sh", true);
    world.publisher.write("pdf/références/空.txt", "");
    world.publish("pdf", "1.0.0", "Fill in forms.");

    world.run("install acme/pdf --yes --allow-code").ok().says("Installed acme/pdf 1.0.0 as skill:pdf");

    for root in [".claude/skills/pdf", ".agents/skills/pdf"] {
        let mut installed = tree(&world.path(root));
        assert!(installed.remove("SIGNATURE").is_some() && installed.remove("sealpack.json").is_some());
        assert_eq!(installed, tree(&world.publisher.path("pdf")));
    }
    let pin = world.pin("skill:pdf");
    assert_eq!(pin["manifest_digest"], world.json("verify .claude/skills/pdf")["digest"]);
    assert_eq!(
        [&pin["source"], &pin["origin"], &pin["trust_state"], &pin["signer"]["id"]],
        ["registry", "acme/pdf", "trusted", "acme-2027-A"]
    );
    assert_eq!(pin["log"]["head"]["size"], 2);
    world.run("doctor").ok();
}

#[test]
fn a_unit_waits_in_the_jail_until_it_is_approved() {
    let world = World::new();
    world.publisher.write("pdf/run.sh", "#!/bin/sh\necho hello\n");
    world.publisher.set_executable("pdf/run.sh", true);
    world.publish("pdf", "1.0.0", "Run `run.sh`.");

    let answer = world.run("--json install acme/pdf").exits(4).json();
    assert_eq!(answer["error"]["category"], "pending");
    world.assert_nothing_installed();
    assert_eq!(world.pin("skill:pdf")["trust_state"], "scanned");
    let jail =
        format!(".sealpack/quarantine/{}", &answer["data"]["units"][0]["digest"].as_str().unwrap()["sha256:".len()..]);
    assert!(!tree(&world.path(&jail))["run.sh"].1);

    world.run("approve pdf").fails(4, "--allow-code");
    world.run("install acme/pdf --yes").fails(4, "--allow-code");
    world.assert_nothing_installed();
    world.run("approve pdf --allow-code").ok();
    assert!(tree(&world.path(".claude/skills/pdf"))["run.sh"].1);
    assert!(!world.has(jail));
}

#[test]
fn approval_is_for_the_bytes_that_were_shown() {
    let world = World::new();
    world.publish("pdf", "1.0.0", "One.");
    world.run("install acme/pdf").exits(4);
    let shown = world.pin("skill:pdf")["manifest_digest"].as_str().unwrap().to_owned();
    world.publish("pdf", "1.0.1", "Two.");
    world.run("install acme/pdf").exits(4);
    world.run(&format!("approve pdf --digest {shown}")).fails(2, "has changed since it was shown");

    let next = world.pin("skill:pdf")["manifest_digest"].as_str().unwrap().replace("sha256:", "");
    world.replace_in(&format!(".sealpack/quarantine/{next}/SKILL.md"), "Two.", "Three.");
    world.run("approve pdf").fails(3, "were changed");
    world.assert_nothing_installed();
}

#[test]
fn a_first_party_unit_needs_no_approval_but_its_code_does() {
    let world = World::new();
    world.run(&format!("trust add {} --first-party", world.anchor)).ok();
    world.publish("notes", "1.0.0", "Take notes.");
    world.publisher.write("tool/run.py", "print('hello')\n");
    world.publish("tool", "1.0.0", "Run it.");

    world.run("install acme/notes").ok();
    world.run("install acme/tool").fails(4, "can run code");
    assert!(world.has(".claude/skills/notes") && !world.has(".claude/skills/tool"));
}

#[test]
fn requirements_choose_the_version() {
    let world = World::new();
    for version in ["1.0.0", "1.2.0", "2.0.0", "3.0.0-rc.1"] {
        world.publish("pdf", version, version);
    }
    for (spec, version) in [("@^1", "1.2.0"), ("@1.0.0", "1.0.0"), ("", "2.0.0"), ("@3.0.0-rc.1", "3.0.0-rc.1")] {
        world.run(&format!("install acme/pdf{spec} --yes")).ok();
        assert_eq!(world.pin("skill:pdf")["version"], version);
        assert!(world.read(".agents/skills/pdf/SKILL.md").ends_with(&format!("{version}\n")));
    }
    world.run("install acme/pdf@^9").fails(2, "no version of acme/pdf matches");
    world.run("install acme/pfd").fails(2, "did you mean `pdf`?");
    world.run("install other/pdf").fails(3, "`other` is not in the trust list");
}

#[test]
fn several_units_install_together_or_not_at_all() {
    let world = World::new();
    world.publish("notes", "1.0.0", "Take notes.");
    world.publisher.write("tool/run.py", "print('hello')\n");
    world.publish("tool", "1.0.0", "Run it.");

    world.run("install acme/notes acme/missing --yes").fails(2, "missing");
    world.run("install acme/* --yes").fails(4, "`acme/tool` can run code");
    world.assert_nothing_installed();
    world.run("approve --all --allow-code").ok();
    assert!(world.has(".claude/skills/notes") && world.has(".claude/skills/tool"));
    assert!(world.pin("skill:notes")["grants"].is_null());
}

#[test]
fn installing_again_changes_nothing() {
    let world = World::with_pdf();
    world.publish("other", "1.0.0", "Makes the log longer.");
    let before = tree(&world.project);
    world.run("install acme/pdf").ok().says("Unchanged");
    assert_eq!(tree(&world.project), before);
}

#[test]
fn a_teammate_gets_the_pinned_bytes_and_not_the_latest() {
    let world = World::with_pdf();
    world.publish("pdf", "1.1.0", "Newer.");
    let teammate = world.teammate(&[".sealpack"]);
    teammate.run("doctor").fails(1, "missing");
    teammate.run("sync").ok().says(&format!("the project trusts {}", world.anchor));
    assert_eq!(tree(&teammate.path(".claude")), tree(&world.path(".claude")));
    assert_eq!(teammate.read(".sealpack/extensions.json"), world.read(".sealpack/extensions.json"));
    assert_eq!(teammate.run("sync").ok().stderr, "");
}

#[test]
fn a_users_anchor_is_shared_with_the_project_that_uses_it() {
    let (world, user) = (World::with_pdf(), User::new());
    user.run(&format!("trust add {} --first-party", world.anchor)).ok().says("user scope");
    user.run("install acme/pdf").ok().says("for teammates");
    assert!(user.has(".claude/skills/pdf") && user.has(".agents/skills/pdf"));
    assert!(user.read(".sealpack/trust.toml").contains("first-party = false"));
    user.teammate(&[".sealpack"]).run("sync").ok();
}

#[test]
fn a_private_namespace_needs_a_token() {
    let mut world = World::new();
    world.publish("pdf", "1.0.0", "Private.");
    world.publisher.run("namespace set acme --private").ok();
    world.run("install acme/pdf --yes").fails(2, "sealpack login");

    world.user.env.push(("SEALPACK_TOKEN".into(), world.registry.admin_token()));
    world.run("install acme/pdf --yes").fails(2, "SEALPACK_REGISTRY");
    world.user.env.push(("SEALPACK_REGISTRY".into(), world.registry.url.clone()));
    world.run("install acme/pdf --yes").ok();
}

#[test]
fn an_acknowledged_publish_survives_a_kill() {
    let mut world = World::new();
    world.publish("pdf", "1.0.0", "Durable.");
    world.registry.restart(&[]);
    world.run("install acme/pdf --yes").ok();
}

#[test]
fn a_local_folder_cannot_stand_in_for_a_trusted_name() {
    let world = World::new();
    world.publish("pdf", "1.0.0", "From the registry.");
    world.write("acme/pdf/SKILL.md", skill_md("pdf", "From the repository."));
    world.run("install acme/pdf --yes --allow-unsigned").ok();
    assert!(world.read(".claude/skills/pdf/SKILL.md").contains("From the registry."));
}

#[test]
fn search_finds_built_in_and_published_units() {
    let world = World::with_pdf();
    assert_eq!(world.json("search pdf")["units"][0]["name"], "acme/pdf");
    world.run("search review").ok().says("builtin/review-skill");
    world.run("search 'no such & thing'").ok().says("Nothing matches");
}

#[test]
fn the_built_in_catalog_installs_with_no_registry() {
    let user = User::new();
    let installed = user.json("install builtin/*");
    assert!(installed["units"].as_array().unwrap().len() >= 3);
    for unit in installed["units"].as_array().unwrap() {
        assert_eq!((&unit["first_party"], &unit["findings"]), (&true.into(), &serde_json::json!([])), "{unit}");
    }
    assert_eq!(user.pin("skill:review-skill")["source"], "builtin");
    user.run("install review-skill").ok().says("Unchanged");
    user.teammate(&[".sealpack"]).run("sync --offline").ok();
}

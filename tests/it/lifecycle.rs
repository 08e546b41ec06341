//! A unit's life in a project: updates, disabling, scopes, agents and names.

use crate::world::{User, World, skill_md, tree};

#[test]
fn an_update_shows_its_changes_and_the_old_version_stays_until_approval() {
    let world = World::with_pdf();
    world.run("update").ok().says("Nothing to update");
    world.publisher.write("pdf/fill.py", "print('filled')\n");
    world.publish("pdf", "1.1.0", "Fill in forms quickly.");
    let (before, manifest) = (tree(&world.project), world.read(".sealpack/extensions.json"));

    world.run("update --dry-run").ok().says("-Fill in forms.\n+Fill in forms quickly.").says("+ ships scripts");
    assert_eq!(tree(&world.project), before);

    world.run("update").exits(4);
    assert_eq!(world.read(".sealpack/extensions.json"), manifest);
    assert!(world.read(".claude/skills/pdf/SKILL.md").ends_with("Fill in forms.\n"));
    world.run("doctor").ok();
    world.run("list").ok().says("active; 1.1.0 is waiting");
    assert_eq!(world.json("diff pdf")["successor"]["change"]["gained"][0]["value"], "fill.py");

    world.run("approve pdf --allow-code").ok().says("Updated acme/pdf 1.1.0");
    assert!(world.has(".agents/skills/pdf/fill.py") && !world.has(".sealpack/set-aside"));
    world.run("doctor").ok();
}

#[test]
fn a_first_party_update_goes_alone_only_while_capabilities_do_not_grow() {
    let world = World::new();
    world.run(&format!("trust add {} --first-party", world.anchor)).ok();
    world.publisher.write("pdf/fill.py", "print(1)\n");
    world.publish("pdf", "1.0.0", "One.");
    world.run("install acme/pdf@^1 --allow-code").ok();

    world.publisher.write("pdf/fill.py", "print(2)\n");
    world.publish("pdf", "1.1.0", "Two.");
    world.publish("pdf", "2.0.0", "Beyond the requirement.");
    world.run("update").ok();
    assert_eq!(world.pin("skill:pdf")["version"], "1.1.0");

    world.publisher.write("pdf/more.py", "print(3)\n");
    world.publish("pdf", "1.2.0", "Three.");
    world.run("update").exits(4).says("+ ships scripts");
    world.run("install acme/pdf@^1").exits(4);
    assert_eq!(world.pin("skill:pdf")["version"], "1.1.0");
}

#[test]
fn a_grant_does_not_carry_over_to_other_bytes() {
    let world = World::new();
    world.publisher.write("pdf/fill.py", "print(1)\n");
    world.publish("pdf", "1.0.0", "One.");
    world.run("install acme/pdf --yes --allow-code").ok();
    world.publish("pdf", "1.1.0", "Two.");
    world.run("update --yes").fails(4, "--allow-code");
    world.run("reject pdf").ok();
    world.run("approve --all").ok().says("Nothing is waiting");
    assert_eq!(world.pin("skill:pdf")["version"], "1.0.0");
}

#[test]
fn an_update_names_a_new_signer() {
    let world = World::with_pdf();
    world.publisher.run("keygen acme-2027-B").ok();
    world.publisher.run("key add acme-2027-B --namespace acme").ok();
    world.publisher.run("key retire acme-2027-A --namespace acme --role publisher").ok();
    world.publish("pdf", "1.1.0", "Newer.");
    world.run("update").exits(4).says("signed by         acme-2027-B").says("the signer changed from acme-2027-A");
}

#[test]
fn a_former_version_can_be_reinstalled_offline() {
    let mut world = World::with_pdf();
    world.publish("pdf", "1.1.0", "Newer.");
    world.run("update --yes").ok();
    world.registry.kill();
    world.run("install acme/pdf@1.0.0 --yes").fails(5, "--offline");
    world.run("install acme/pdf@1.0.0 --yes --offline").ok();
    assert!(world.read(".claude/skills/pdf/SKILL.md").ends_with("Fill in forms.\n"));
}

#[test]
fn disabling_keeps_the_decision_and_removing_drops_it() {
    let (world, empty) = (World::with_pdf(), User::with_project());
    let rendered = tree(&world.path(".claude"));
    world.run("disable pdf").ok();
    assert!(!world.has(".claude") && !world.has(".agents"));
    world.run("sync").ok().says("0 active units");
    world.run("doctor").ok();
    world.run("enable skill:pdf").ok();
    assert_eq!(tree(&world.path(".claude")), rendered);

    world.run("remove acme/pdf").ok();
    assert!(!world.has(".claude"));
    assert_eq!(world.read(".sealpack/extensions.json"), empty.read(".sealpack/extensions.json"));
    world.run("remove pdf").fails(2, "there is no unit `pdf`");
    world.run("install acme/pdf").exits(4);
    world.run("enable pdf").exits(4);

    let rows = world.json("audit --unit pdf")["rows"].take();
    let actions: Vec<_> = rows.as_array().unwrap().iter().map(|row| row["action"].as_str().unwrap()).collect();
    assert_eq!(actions, ["install", "approve", "disable", "enable", "remove", "hold"]);
    assert_eq!((&rows[0]["actor"], &rows[0]["digest"]), (&"tester".into(), &world.pin("skill:pdf")["manifest_digest"]));
}

#[test]
fn the_audit_record_filters_exports_and_survives_a_torn_line() {
    let mut world = World::with_pdf();
    world.write(".sealpack/audit.jsonl", world.read(".sealpack/audit.jsonl") + "{\"version\":1,\"ti");
    world.user.env.push(("USER".into(), "=cmd(\"x\")".into()));
    world.run("disable pdf").ok();
    world
        .run("audit --action disable --since 1h --format csv")
        .ok()
        .says(r#","'=cmd(""x"")","disable","skill:pdf","#)
        .says("cannot be read");
    assert_eq!(world.run("audit --actor tester --action install --format jsonl").ok().json()["unit"], "skill:pdf");
    assert_eq!(world.json("audit --since 2999-01-01")["rows"], serde_json::json!([]));
}

#[test]
fn two_publishers_of_one_name_need_as() {
    let world = World::with_pdf();
    let anchor = world.publisher.json("namespace create rival --public")["anchor"].take();
    world
        .publisher
        .write("pdf/SKILL.md", "\u{feff}---\r\nname:  'pdf' # theirs\r\ndescription: Rival.\r\n---\r\nname: pdf\r\n");
    world.publisher.run("publish pdf --namespace rival").ok();
    world.run(&format!("trust add {anchor}")).ok();

    world.run("install rival/pdf --yes").fails(2, "--as NAME");
    world.run("install rival/pdf --yes --as rival-pdf").ok();
    assert_eq!(
        world.read(".claude/skills/rival-pdf/SKILL.md"),
        "\u{feff}---\r\nname: rival-pdf\r\ndescription: Rival.\r\n---\r\nname: pdf\r\n"
    );
    world.teammate(&[""]).run("doctor").ok();

    world.publisher.replace_in("pdf/SKILL.md", "Rival.", "Newer.");
    world.publisher.run("publish pdf --namespace rival").ok();
    world.run("update --yes").ok().says("as skill:rival-pdf");
    world.replace_in(".claude/skills/rival-pdf/SKILL.md", "name: rival-pdf", "name: other");
    world.run("doctor").fails(1, "edited skill:rival-pdf");
}

#[test]
fn a_hand_written_skill_is_never_overwritten() {
    let (world, mine) = (World::with_pdf(), skill_md("pdf", "Mine."));
    let teammate = User::with_project();
    teammate.write(".agents/skills/pdf/SKILL.md", &mine);
    teammate.pull(&world, &[".sealpack/trust.toml"]);
    teammate.run("install acme/pdf --yes").fails(2, "--as NAME");
    teammate.run("install acme/pdf").fails(2, "--as NAME");

    teammate.pull(&world, &[".sealpack"]);
    teammate.run("sync").fails(2, "sync --force");
    teammate.run("doctor").fails(1, "conflict");
    teammate.run("remove pdf").ok();
    assert_eq!(teammate.read(".agents/skills/pdf/SKILL.md"), mine);

    teammate.pull(&world, &[".sealpack"]);
    teammate.run("sync --force").ok();
    assert_eq!(teammate.read(".sealpack/set-aside/pdf-1/SKILL.md"), mine);
}

#[test]
fn agents_are_detected_added_and_cleaned_up_after() {
    let user = User::new();
    user.write(".kiro/steering/style.md", "Mine.");
    assert_eq!(user.json("init")["agents"], serde_json::json!(["kiro"]));
    user.run("install review-skill").ok();
    user.run("agent add claude-code").ok();
    assert!(user.has(".kiro/skills/review-skill") && user.has(".claude/skills/review-skill"));
    user.run("agent remove kiro").ok();
    assert_eq!(Vec::from_iter(tree(&user.path(".kiro")).into_keys()), ["steering/style.md"]);
    user.run("agent add clade").fails(2, "claude");

    user.replace_in(".sealpack/extensions.json", "\"claude\"", "\"codex\"");
    let teammate = user.teammate(&[""]);
    teammate.run("sync").ok();
    assert!(teammate.has(".agents/skills/review-skill") && !teammate.has(".claude"));
}

#[test]
fn a_unit_for_one_agent_stays_out_of_the_others_folders() {
    let user = User::new();
    user.run("init --agent claude,codex,gemini").ok();
    user.run("install review-skill --agent gemini").ok();
    assert!(user.has(".gemini/skills/review-skill") && !user.has(".agents") && !user.has(".claude"));
    user.run("doctor").ok();
    user.run("install write-skill --agent cursor").fails(2, "agent add cursor");
}

#[test]
fn the_project_replaces_the_user_and_doctor_names_agents_that_disagree() {
    let world = World::with_pdf();
    world.run("install acme/pdf --yes --scope user").fails(3, "not in the trust list");
    world.run(&format!("trust add {} --scope user", world.anchor)).ok();
    world.run("install acme/pdf --yes --scope user").ok();
    assert!(world.has(world.home.join(".claude/skills/pdf")));
    world.run("list").ok().says("replaced by the project's");
    world.run("doctor").ok();

    world.publish("pdf", "2.0.0", "Newer.");
    world.run("update --yes --scope user").ok();
    let report = world.run("doctor").fails(1, "Claude Code prefers the user's skill");
    assert!(!report.stdout.contains("Codex"));
    world.run("remove pdf --scope user").ok();
    world.run("doctor").ok();
}

#[test]
fn the_users_anchor_wins_over_the_projects() {
    let (world, other) = (World::with_pdf(), World::new());
    world.run(&format!("trust add {}", other.anchor)).fails(2, "already has another anchor");
    world.run(&format!("trust add {} --scope user", other.anchor)).ok();
    world.run("sync").fails(3, "the user trust list has another under that name");
    assert!(!world.has(".claude"));
}

#[test]
fn the_trust_list_keeps_its_comments() {
    let world = World::with_pdf();
    let commented = format!(
        "# Ours.\n{}",
        world.read(".sealpack/trust.toml").replace("first-party = false", "first-party = false # for now")
    );
    world.write(".sealpack/trust.toml", &commented);
    world.run(&format!("trust add {} --first-party", world.anchor)).ok();
    assert_eq!(world.read(".sealpack/trust.toml"), commented.replace("false", "true"));
    world.run("trust list").ok().says(&world.anchor);

    world.run("trust remove acme").ok();
    assert_eq!(world.read(".sealpack/trust.toml"), "# Ours.\nversion = 1\n");
    world.run("sync").fails(3, "not in the trust list");
    assert!(!world.has(".claude"));
}

#[test]
fn commands_find_the_project_from_below_or_with_c() {
    let world = World::with_pdf();
    world.write("src/deep/main.rs", "");
    world.run("-C src/deep disable pdf").ok();
    assert!(!world.has(".claude") && !world.has("src/deep/.sealpack"));
    User::new().run("sync").fails(2, "sealpack init");
}

#[test]
fn approving_a_waiting_update_respects_what_happened_meanwhile() {
    let world = World::with_pdf();
    world.publish("pdf", "1.1.0", "Newer.");
    world.run("update").exits(4);
    world.run("disable pdf").ok();
    world.run("approve pdf").ok();
    assert!(world.pin("skill:pdf")["version"] == "1.1.0" && !world.has(".claude"));

    world.publish("notes", "1.0.0", "One.");
    world.run("install acme/notes").exits(4);
    let teammate = world.teammate(&[".sealpack"]);
    world.publish("notes", "2.0.0", "Two.");
    teammate.run("install acme/notes").exits(4);
    world.pull(&teammate, &[".sealpack"]);
    world.run("approve notes").ok().says("2.0.0");
}

#[test]
fn an_update_that_policy_refuses_holds_back_no_other() {
    let world = World::with_pdf();
    world.publish("tool", "1.0.0", "Plain.");
    world.run("install acme/tool --yes").ok();
    world.publisher.write("tool/run.py", "print(1)\n");
    ["pdf", "tool"].iter().for_each(|name| world.publish(name, "1.1.0", "Newer."));
    world.write(".sealpack/policy.toml", "forbid = ['code']");
    world.run("update --yes").fails(3, "`code` is forbidden").says("Updated acme/pdf");
}

#[test]
fn a_project_at_home_does_not_capture_the_folders_below() {
    let user = User::new();
    user.write(user.home.join("work/README"), "");
    user.run(&format!("-C {} install review-skill", user.home.display())).ok();
    user.run(&format!("-C {}/work install write-skill", user.home.display())).ok();
    assert!(user.has(user.home.join("work/.claude/skills/write-skill")));
}

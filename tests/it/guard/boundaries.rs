use super::{boundary, install_skill};
use crate::world::{User, World, skill_md};

#[test]
fn an_invalid_or_misnamed_boundary_cannot_be_packed() {
    let user = User::new();
    user.write("lint/SKILL.md", skill_md("lint", "Lint."));
    user.write("lint/ctxsec.yaml", boundary("{rules: [{id: short, expression: 'request_command.size( < 9'}]}"));
    user.run("pack lint --namespace acme --version 1.0.0 -o lint.zip").fails(2, "the rule `short` is not CEL");
    std::fs::rename(user.path("lint/ctxsec.yaml"), user.path("lint/ctxsec.yml")).unwrap();
    user.run("pack lint --namespace acme --version 1.0.0 -o lint.zip").fails(2, "rename `ctxsec.yml`");
    assert!(!user.has("lint.zip"));
}

#[test]
fn a_first_party_update_waits_when_its_boundary_widens_or_disappears() {
    let world = World::new();
    let publish = |version, spec| {
        world.publisher.write("lint/ctxsec.yaml", boundary(spec));
        world.publish("lint", version, "Lint.");
    };
    publish("1.0.0", "{filesystem: {write: [out]}}");
    world.run("install acme/lint").fails(4, "writes").says("out");
    world.run(&format!("trust add {} --first-party", world.anchor)).ok();
    world.run("install acme/lint").ok();

    publish("1.0.1", "{filesystem: {write: [out/lint]}}");
    world.run("update").ok();
    publish("1.0.2", "{filesystem: {write: [.]}}");
    world.run("update").fails(4, "the boundary widens: writes .");
    std::fs::remove_file(world.publisher.path("lint/ctxsec.yaml")).unwrap();
    world.publish("lint", "1.0.3", "Lint.");
    world.run("update").fails(4, "it has no boundary any more");
    assert_eq!(world.pin("skill:lint")["version"], "1.0.1");
}

#[test]
fn a_command_never_runs_without_its_boundary() {
    let mut user = User::with_project();
    install_skill(&user, "lint", "{rules: [{id: no-touch, expression: \"!request_command.contains('touch')\"}]}");
    user.run("exec skill:lint -- touch ran").fails(3, "the rule `no-touch` is not met");
    user.run("install builtin/mend-drift").ok();
    user.run("exec mend-drift -- mkdir ran").fails(3, ".sealpack/boundaries/skill-mend-drift.yaml");

    user.env.push(("PATH".into(), user.home.display().to_string()));
    user.run("exec lint -- /bin/mkdir ran").fails(5, "this machine cannot enforce the boundary");
    user.write(".claude/skills/lint/ctxsec.yaml", boundary("{filesystem: {write: [.]}}"));
    user.run("exec lint -- /bin/mkdir ran").fails(3, "changed after approval");
    assert!(!user.has("ran"));
}

#[test]
fn a_mistaken_overlay_is_named() {
    let user = User::with_project();
    install_skill(&user, "lint", "{}");
    user.write(".sealpack/boundaries/lint.yaml", boundary("{}"));
    user.run("doctor").says("`.sealpack/boundaries/lint.yaml` is not KIND-NAME.yaml");
    user.write(".sealpack/boundaries/skill-lint.yaml", boundary("{tool: {}}"));
    user.run("doctor").fails(2, "unknown field `tool`");
    user.run("exec lint -- true").fails(2, "unknown field `tool`");
}

#[test]
fn the_catalog_has_skills_with_boundaries() {
    let user = User::with_project();
    user.run("install builtin/review-change builtin/draft-release-notes").ok();
    assert_eq!(user.json("show draft-release-notes")["boundary"]["filesystem"]["write"][0], "CHANGELOG.md");
    assert!(super::hook::call(&user, "Skill", serde_json::json!({"skill": "review-change"})).is_none());
    for (command, is_allowed) in [
        ("git diff --stat main...HEAD", true),
        ("git log -5 --format='%h %s' HEAD~3", true),
        ("git push", false),
        ("git diff; touch x", false),
        ("git diff --out''put=x", false),
    ] {
        let denial = super::hook::call(&user, "Bash", serde_json::json!({"command": command}));
        assert_eq!(denial.is_none(), is_allowed, "{command}: {denial:?}");
    }
}

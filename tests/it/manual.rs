//! The guides' commands are run as they are printed.

use crate::world::{Output, Registry, User, World, binary, skill_md};

fn follow(user: &User, page: &str, variable: &str, value: &str) {
    let script: String = page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let path = format!("{}:{}", binary("sealpack").parent().unwrap().display(), std::env::var("PATH").unwrap());
    Output::from(user.program("sh").env("PATH", path).env(variable, value).args(["-exc", &script]).output().unwrap())
        .ok();
}

#[test]
fn the_users_guide() {
    let (world, user) = (World::with_pdf(), User::new());
    follow(&user, include_str!("../../docs/using.md"), "ANCHOR", &world.anchor);
    assert!(user.has(".claude/skills/pdf/SKILL.md"));
}

#[test]
fn the_publishers_guide() {
    let (registry, publisher) = (Registry::start(), User::new());
    publisher.write("token", registry.admin_token());
    publisher.write("skills/pdf/SKILL.md", skill_md("pdf", "Fill in forms."));
    follow(&publisher, include_str!("../../docs/publishing.md"), "REGISTRY", &registry.url);
    assert_eq!(publisher.json("namespace show acme")["units"], 1);
}

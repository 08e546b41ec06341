//! `keygen`, `validate`, `pack`, `sign`, `verify` and `publish`, on folders as authors really keep them.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::world::{Output, User, World, skill_md, tree};

fn author() -> User {
    let user = User::new();
    user.write("pdf/SKILL.md", skill_md("pdf", "Fill in forms."));
    user
}

fn digest(user: &User, path: &str) -> serde_json::Value {
    user.json(&format!("pack '{path}' --namespace acme --version 1.0.0 -o out.zip"))["digest"].take()
}

#[test]
fn a_packed_and_signed_archive_verifies_until_a_byte_changes() {
    let user = author();
    user.run("keygen acme-2027-A").ok();
    let packed = digest(&user, "pdf");
    user.run("verify out.zip").fails(3, "not signed");
    user.run("sign out.zip").ok();
    let verified = user.json("verify out.zip");
    assert_eq!((&verified["digest"], &verified["signer"]), (&packed, &"acme-2027-A".into()));

    let (stranger, public) = (User::new(), user.config().join("keys/acme-2027-A.pem"));
    let archive = user.path("out.zip");
    stranger.run(&format!("verify {}", archive.display())).fails(3, "not a trusted signer");
    stranger.run(&format!("verify {} --key {}", archive.display(), public.display())).ok();
    stranger.run("keygen other").ok();
    stranger.run(&format!("verify {} --key other", archive.display())).fails(3, "does not match");

    user.run("sign pdf --namespace acme --version 1.0.0").ok();
    assert_eq!(user.json("verify pdf")["digest"], packed);
    user.replace_in("pdf/SKILL.md", "forms", "farms");
    user.run("verify pdf").fails(3, "does not match");
}

#[test]
fn a_key_is_private_and_never_overwritten() {
    let user = author();
    let path = user.json("keygen one")["private_path"].as_str().unwrap().to_owned();
    let before = user.read(&path);
    assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    user.run("keygen one").fails(2, "never overwritten");
    assert_eq!(user.read(&path), before);

    digest(&user, "pdf");
    user.run("keygen two").ok();
    user.run("sign out.zip").fails(2, "several keys");
    user.run(&format!("sign out.zip --key {}", path.replace(".key", ".pem"))).fails(2, "this is a public key");
    user.run(&format!("verify out.zip --key {path}")).fails(2, "this is a private key");
}

#[test]
fn ci_publishes_with_a_key_and_token_from_the_environment() {
    let (world, mut ci) = (World::new(), author());
    world.publisher.run("keygen acme-ci --out ci").ok();
    ci.env = vec![
        ("SEALPACK_REGISTRY".into(), world.registry.url.clone()),
        ("SEALPACK_TOKEN".into(), world.registry.admin_token()),
        ("SEALPACK_KEY".into(), world.publisher.read("ci/acme-ci.key")),
    ];
    ci.run("publish pdf --namespace acme").fails(3, "lists no active publisher key");
    world.publisher.run("key add ci/acme-ci.pem --namespace acme").ok();
    ci.run("publish pdf --namespace acme").ok();
    world.run("install acme/pdf --yes").ok().says("signed by acme-ci");

    ci.run("keygen mine").ok();
    ci.run("key add mine --namespace acme").fails(3, "lists no active owner key");
}

#[test]
fn packing_does_not_depend_on_time_place_or_locale() {
    let (user, mut other) = (author(), User::new());
    other.env = vec![("LC_ALL".into(), "tr_TR.UTF-8".into()), ("TZ".into(), "Asia/Tokyo".into())];
    for name in ["I.md", "ıa.md", "z.md", "é.md"] {
        user.write(format!("pdf/{name}"), name);
    }
    for (path, (bytes, _)) in tree(&user.path("pdf")).into_iter().rev() {
        other.write(format!("mes compétences/le pdf/{path}"), bytes);
    }
    assert_eq!(digest(&user, "pdf"), digest(&other, "mes compétences/le pdf"));
    assert_eq!(tree(&user.project)["out.zip"], tree(&other.project)["out.zip"]);
}

#[test]
fn litter_and_local_files_are_left_out_and_named() {
    let user = author();
    let clean = digest(&user, "pdf");
    for path in [".git/config", "node_modules/a/index.js", "__pycache__/a.pyc", ".env", ".env.local", ".DS_Store"] {
        user.write(format!("pdf/{path}"), "local");
    }
    assert_eq!(digest(&user, "pdf"), clean);
    user.run("validate pdf").ok().says("left out .DS_Store, .env, .env.local, .git, __pycache__, node_modules");
    user.write("pdf/.env.example", "NAME=");
    assert_ne!(digest(&user, "pdf"), clean);
}

#[test]
fn a_link_is_packed_as_a_copy_unless_it_leads_outside() {
    let (user, copy) = (author(), author());
    for user in [&user, &copy] {
        user.write("pdf/docs/forms.md", "Forms.");
    }
    copy.write("pdf/forms.md", "Forms.");
    symlink("docs/forms.md", user.path("pdf/forms.md")).unwrap();
    assert_eq!(digest(&user, "pdf"), digest(&copy, "pdf"));

    user.write("secret.txt", "private");
    user.write("pdf/.env", "private");
    for (target, reason) in
        [("../secret.txt", "leads outside"), (".env", "leads outside"), ("nowhere", "cannot read"), (".", "loop")]
    {
        symlink(target, user.path("pdf/link")).unwrap();
        user.run("validate pdf").fails(2, reason).says("pdf/link");
        std::fs::remove_file(user.path("pdf/link")).unwrap();
    }
}

#[test]
fn pack_never_destroys_a_file_or_packs_its_own_output() {
    let user = author();
    user.write("notes.txt", "mine");
    user.run("pack pdf --namespace acme -o notes.txt").fails(2, "is not an archive");
    user.run("pack pdf --namespace acme -o pdf/pdf.zip").fails(2, "inside what it packs");
    assert_eq!(user.read("notes.txt"), "mine");
}

#[test]
fn a_tree_publishes_only_what_changed() {
    let world = World::new();
    let publisher = &world.publisher;
    let publish = || {
        let units = publisher.json("publish . --namespace acme")["units"].take();
        let line = |unit: &serde_json::Value| {
            ["name", "version", "outcome"].map(|field| unit[field].as_str().unwrap()).join(" ")
        };
        units.as_array().unwrap().iter().map(line).collect::<Vec<_>>()
    };
    publisher.write("skills/a/SKILL.md", skill_md("a", "One."));
    publisher.write("skills/a/nested/SKILL.md", skill_md("nested", "Part of a."));
    publisher
        .write("skills/deep/b/SKILL.md", skill_md("b", "One.").replace("description", "version: 1.10\ndescription"));
    publisher.write("config/server.json", r#"{"port": 8080}"#);
    publisher.run("install review-skill").ok();
    assert_eq!(publish(), ["acme/a 0.1.0 published", "acme/b 1.10.0 published"]);
    assert_eq!(publish(), ["acme/a 0.1.0 unchanged", "acme/b 1.10.0 unchanged"]);

    publisher.replace_in("skills/a/SKILL.md", "One.", "Two.");
    publisher.replace_in("skills/deep/b/SKILL.md", "One.", "Two.");
    publisher.run("publish . --namespace acme").fails(2, "acme/b 1.10.0 is already published with other files");
    publisher.replace_in("skills/deep/b/SKILL.md", "Two.", "One.");
    assert_eq!(publish(), ["acme/a 0.1.1 published", "acme/b 1.10.0 unchanged"]);
}

#[test]
fn a_private_key_stops_the_whole_publish() {
    let world = World::new();
    world.publisher.write("skills/a/SKILL.md", skill_md("a", "Fine."));
    world.publisher.write("skills/b/SKILL.md", skill_md("b", "Fine."));
    world.publisher.run("keygen deploy --out skills/b").ok();
    let refusal = world.publisher.run("publish skills --namespace acme").fails(3, "deploy.key");
    assert!(!refusal.stderr.contains(world.publisher.read("skills/b/deploy.key").lines().nth(1).unwrap()));
    assert_eq!(world.publisher.json("namespace show acme")["units"], 0);
}

#[test]
fn a_signed_archive_is_published_as_it_is() {
    let world = World::new();
    world.publisher.write("pdf/SKILL.md", skill_md("pdf", "Fill in forms."));
    let packed = digest(&world.publisher, "pdf");
    world.publisher.run("keygen stranger --out .").ok();
    world.publisher.run("sign out.zip --key stranger.key").ok();
    world.publisher.run("publish out.zip").fails(3, "not a trusted signer");
    world.publisher.run("sign out.zip").ok();
    assert_eq!(world.publisher.json("publish out.zip")["units"][0]["digest"], packed);
    assert_eq!(world.json(&format!("verify {}", world.publisher.path("out.zip").display()))["signer"], "acme-2027-A");
}

#[test]
fn usage_errors_keep_the_json_envelope() {
    let answer = User::new().run("install --json").exits(2).json();
    assert_eq!(
        (&answer["ok"], &answer["error"]["category"], &answer["error"]["retryable"]),
        (&false.into(), &"validation".into(), &false.into())
    );
}

#[test]
#[ignore = "needs openssl"]
fn openssl_and_sealpack_read_each_others_keys_and_signatures() {
    let user = author();
    let shell = |script: &str| Output::from(user.program("sh").args(["-ec", script]).output().unwrap()).ok();
    user.run("keygen ours --out .").ok();
    assert_eq!(shell("openssl pkey -in ours.key -pubout").stdout, user.read("ours.pem"));
    shell("openssl genpkey -algorithm ed25519 -out theirs.key; openssl pkey -in theirs.key -pubout -out theirs.pem");
    for name in ["ours", "theirs"] {
        user.run(&format!("sign pdf --namespace acme --key {name}.key")).ok();
        user.run(&format!("verify pdf --key {name}.pem")).ok();
        shell(&format!(
            r#"for file in SKILL.md sealpack.json; do echo $file; sha256sum <pdf/$file | cut -c1-64; done | openssl dgst -sha256 -binary >digest
            tail -n 1 pdf/SIGNATURE | base64 -d >signature
            openssl pkeyutl -verify -pubin -inkey {name}.pem -rawin -in digest -sigfile signature"#
        ));
    }
}

#[test]
fn neither_a_registry_token_nor_an_installed_skill_is_published() {
    let world = World::new();
    let publisher = &world.publisher;
    publisher.write("SKILL.md", skill_md("root", "The whole repository."));
    publisher.run("install review-skill").ok();
    publisher.run("publish .claude/skills --namespace acme").fails(2, "no unit");
    publisher.run("publish . --namespace acme --dry-run").ok().says("left out .agents/skills/review-skill");
    publisher.write("token", world.registry.admin_token());
    publisher.run("publish . --namespace acme").fails(3, "token:1");
}

#[test]
fn a_publisher_notices_another_log_under_their_namespace() {
    let (mut world, usurper) = (World::new(), User::new());
    world.registry.kill();
    std::fs::remove_dir_all(world.registry.data.path()).unwrap();
    world.registry.restart(&[]);
    usurper.login(&world.registry);
    usurper.run("namespace create acme --public").ok();
    world.publisher.login(&world.registry);
    world.publisher.run("namespace show acme").fails(3, "another log");
}

#[test]
fn a_folder_signed_in_place_verifies_and_keeps_its_modes_and_moves_on() {
    let world = World::new();
    let publisher = &world.publisher;
    publisher.write("pdf/SKILL.md", skill_md("pdf", "One."));
    publisher.write("pdf/.git/config", "");
    publisher.write("pdf/run.sh", "#!/bin/sh\n");
    publisher.set_executable("pdf/run.sh", true);
    let signed = publisher.json("sign pdf --namespace acme --version 1.0.0")["digest"].take();
    publisher.set_executable("pdf/run.sh", false);
    publisher.run("verify pdf").ok();
    publisher.run("-C pdf pack . --namespace acme").fails(2, "inside what it packs");
    assert_eq!(publisher.json("publish pdf --namespace acme")["units"][0]["digest"], signed);
    publisher.replace_in("pdf/SKILL.md", "One.", "Two.");
    publisher.run("publish pdf --namespace acme").ok().says("acme/pdf 1.0.1");
}

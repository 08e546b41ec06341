//! Git repositories as a source.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::upstream::Repository;
use crate::world::{User, skill_md, tree};

const ACCEPT: &str = "--yes --allow-unsigned --allow-code";

#[test]
fn a_commit_arrives_byte_for_byte_and_is_vendored() {
    let (repository, user) = (Repository::new(), User::with_project());
    let expected = tree(&repository.path("skills/pdf"));
    repository.write("skills/pdf/.gitattributes", "* filter=upper export-ignore\n");
    let commit = repository.commit();
    user.write(user.home.join(".gitconfig"), "[core]\nautocrlf = true\n[filter \"upper\"]\nsmudge = tr a-z A-Z\n");

    user.run(&format!("install {} --yes --allow-code", repository.url()))
        .fails(3, "no key signed `skill:lint`, `skill:pdf`");
    user.assert_nothing_installed();
    user.run(&format!("install {} {ACCEPT}", repository.url())).ok();

    let mut installed = tree(&user.path(".claude/skills/pdf"));
    assert!(installed.remove("sealpack.json").is_some() && installed.remove(".gitattributes").is_some());
    assert_eq!(installed, expected);
    let pin = user.pin("skill:pdf");
    assert_eq!((&pin["source"], &pin["upstream"]), (&json!("git"), &json!({ "commit": commit, "path": "skills/pdf" })));
    assert!(pin["origin"].as_str().unwrap().starts_with("file:../../"), "{pin}");

    drop(repository);
    let teammate = user.teammate(&[".sealpack"]);
    teammate.run("sync --offline").ok();
    assert_eq!(tree(&teammate.path(".claude/skills")), tree(&user.path(".claude/skills")));
    teammate.run("doctor --offline").ok();
}

#[test]
fn every_kind_of_ref_resolves_over_every_protocol_and_no_credential_is_recorded() {
    let repository = Repository::new();
    let first = repository.git("rev-parse HEAD");
    repository.git("branch release/1.x");
    repository.write("skills/lint/SKILL.md", skill_md("lint", "Newer."));
    repository.commit();
    let site = repository.serve();
    let login = site.url.replace("//", "//someone:hunter2@");
    for url in [repository.url(), format!("{login}/smart/acme/set.git"), format!("{}/acme/set.git", site.url)] {
        for reference in ["v1", "release/1.x", &first, &first[..8]] {
            let user = User::new();
            user.run(&format!("install '{url}#{reference}:skills/lint/' {ACCEPT}")).ok();
            assert_eq!(
                user.pin("skill:lint")["upstream"],
                json!({ "ref": reference, "commit": first, "path": "skills/lint" })
            );
            assert!(user.pin("skill:pdf").is_null() && user.read(".claude/skills/lint/SKILL.md").contains("Tidy"));
            assert!(
                !format!("{}{}", user.read(".sealpack/extensions.json"), user.read(".sealpack/audit.jsonl"))
                    .contains("hunter2")
            );
        }
    }
    let missing = User::new().run(&format!("install {login}/smart/acme/none.git")).fails(5, "not found");
    assert!(!missing.stderr.contains("hunter2") && !missing.stderr.contains("someone"), "{missing:?}");
}

#[test]
fn addresses_on_github_are_read_as_people_paste_them() {
    let repository = Repository::new();
    repository.git("branch release/1.x");
    let rewrite = format!("[url \"{}\"]\ninsteadOf = https://github.com/acme/set.git\n", repository.url());
    for (address, reference) in [
        ("github:acme/set --only lint", None),
        ("github:acme/set/skills/lint#v1", Some("v1")),
        ("github:acme/set.git@v1 --skill lint", Some("v1")),
        ("https://github.com/acme/set/ --only lint", None),
        ("https://github.com/acme/set/tree/release/1.x/skills/lint", Some("release/1.x")),
        ("https://github.com/acme/set/blob/main/skills/lint/SKILL.md?plain=1", Some("main")),
    ] {
        let mut user = User::new();
        user.env.push(("GIT_WORK_TREE".to_owned(), "elsewhere".to_owned()));
        user.write(user.home.join(".gitconfig"), &rewrite);
        user.run(&format!("install {address} {ACCEPT}")).ok();
        let pin = user.pin("skill:lint");
        assert_eq!(
            (pin["origin"].as_str(), pin["upstream"]["ref"].as_str()),
            (Some("https://github.com/acme/set.git"), reference)
        );
        assert!(pin["upstream"]["path"] == "skills/lint" && user.pin("skill:pdf").is_null());
    }
}

#[test]
fn update_follows_the_ref_and_asks_again() {
    let (repository, user) = (Repository::new(), User::with_project());
    user.run(&format!("install {0}#:skills/pdf {0}#v1:skills/lint {ACCEPT}", repository.url())).ok();
    user.run("update").ok().says("Nothing to update");
    ["pdf", "lint"]
        .iter()
        .for_each(|name| repository.write(format!("skills/{name}/SKILL.md"), skill_md(name, "Newer.")));
    let commit = repository.commit();

    user.run("diff pdf").ok().says("+Newer.");
    user.run("update --yes").fails(3, "no key signed `skill:pdf`");
    assert!(!user.read(".claude/skills/pdf/SKILL.md").contains("Newer."));
    user.run("approve pdf --allow-unsigned --allow-code").ok();

    assert_eq!(user.pin("skill:pdf")["upstream"]["commit"], commit);
    assert!(
        user.read(".claude/skills/pdf/SKILL.md").contains("Newer.")
            && user.read(".claude/skills/lint/SKILL.md").contains("Tidy")
    );
    repository.git("rm -r --quiet skills/pdf");
    repository.commit();
    user.run("update").ok().says("no longer has it");
    user.run("doctor").ok();
}

#[test]
fn a_signed_unit_is_verified_and_never_becomes_an_unsigned_one() {
    let (repository, user) = (Repository::new(), User::with_project());
    let key = repository.json("keygen acme-2027-A")["public_path"].as_str().unwrap().to_owned();
    repository.run("sign skills/lint --namespace acme").ok();
    repository.commit();
    let install = format!("install {} --only lint", repository.url());

    user.run(&format!("{install} {ACCEPT}")).fails(3, "not a trusted signer");
    user.run(&format!("trust add {key}")).ok();
    user.run(&format!("{install} --yes")).ok().says("signed by acme-2027-A");

    repository.write("skills/lint/SKILL.md", skill_md("lint", "Altered."));
    repository.commit();
    user.run(&format!("update {ACCEPT}")).fails(3, "does not match its content");
    repository.git("rm --quiet skills/lint/SIGNATURE");
    repository.commit();
    user.run(&format!("update {ACCEPT}")).ok().says("it was signed, and what is there now is not");
    assert!(user.read(".claude/skills/lint/SKILL.md").contains("Tidy"));
}

#[test]
fn links_are_copied_within_a_unit_and_refused_beyond_it() {
    let (repository, user) = (Repository::new(), User::with_project());
    repository.write("skills/lint/.env", "MODE=quick\n");
    repository.write("skills/lint/docs/guide.md", "A guide.\n");
    symlink("docs", repository.path("skills/lint/manual")).unwrap();
    symlink("../../README.md", repository.path("skills/pdf/notes.md")).unwrap();
    repository.commit();

    user.run(&format!("install {} {ACCEPT}", repository.url())).fails(2, "the link `notes.md` leads outside");
    user.assert_nothing_installed();
    user.run(&format!("install {} --only lint {ACCEPT}", repository.url())).ok().says(".env");
    assert_eq!(user.read(".claude/skills/lint/manual/guide.md"), "A guide.\n");
    assert!(!user.has(".claude/skills/lint/.env") && !user.path(".claude/skills/lint/manual").is_symlink());
}

#[test]
fn what_cannot_be_installed_is_named() {
    let (repository, user) = (Repository::new(), User::with_project());
    let (url, commit) = (repository.url(), repository.git("rev-parse HEAD"));
    repository.write("other/lint/SKILL.md", skill_md("lint", "Another."));
    repository.git("add other");
    repository.git(&format!("update-index --add --cacheinfo 160000,{commit},skills/pdf/vendor"));
    repository.git("commit --quiet --message change");
    for (address, status, reason) in [
        (format!("{url}#--upload-pack=true"), 2, "is not a branch, tag or commit"),
        (format!("{url}#+main"), 2, "is not a branch, tag or commit"),
        (format!("{url}#v9"), 2, "no branch, tag or commit `v9`"),
        (format!("{url}#{}", "0123456789".repeat(4)), 2, "no branch, tag or commit"),
        (format!("{url}#v1:../x"), 2, "is not a path inside it"),
        (format!("{url}#v1:docs"), 2, "there is no unit in `docs`"),
        (format!("{url}#v1 --only none"), 2, "there is no unit `none`"),
        (format!("{url} --only pdf"), 2, "`vendor` is a submodule"),
        (format!("{url} --only lint"), 2, "`other/lint` of file:"),
        ("git://127.0.0.1/set.git".to_owned(), 3, "nothing is fetched over `git:`"),
        ("git+ext://true".to_owned(), 3, "nothing is fetched over `ext:`"),
        ("http://example.invalid/set.git --offline".to_owned(), 3, "plain HTTP"),
        ("github:acme/set --offline".to_owned(), 5, "needs the network"),
        ("github:acme".to_owned(), 2, "OWNER/NAME"),
    ] {
        user.run(&format!("install {address} {ACCEPT}")).fails(status, reason);
        user.assert_nothing_installed();
    }
}

#[test]
fn a_servers_repository_gives_its_description_and_not_its_source() {
    let (repository, user) = (Repository::new(), User::with_project());
    let package =
        json!({ "registryType": "npm", "identifier": "db", "version": "1.0.0", "transport": { "type": "stdio" } });
    let server = json!({ "name": "com.acme/db", "description": "Query", "version": "1.0.0", "packages": [package] });
    repository.write("server.json", server.to_string());
    repository.commit();

    let preview = user.json(&format!("install {} --dry-run", repository.url()));
    assert_eq!(preview["units"].as_array().unwrap().len(), 3);
    assert!(!user.has(".sealpack/quarantine"));
    user.run(&format!("install {} {ACCEPT}", repository.url())).ok();
    assert_eq!(user.json("show db")["files"].as_array().unwrap().len(), 2);
}

#[test]
fn a_download_past_the_limit_is_stopped() {
    let (repository, mut user) = (Repository::new(), User::with_project());
    let (git, path) = (user.home.join("bin/git").display().to_string(), std::env::var("PATH").unwrap());
    let endless = r#"case "$*" in *" fetch "*) truncate --size 1025M "$GIT_DIR/pack"; exec sleep 600 ;; esac"#;
    user.write(&git, format!("#!/bin/sh\n{endless}\nPATH='{path}' exec git \"$@\"\n"));
    user.set_executable(&git, true);
    user.env.push(("PATH".into(), format!("{}/bin:{path}", user.home.display())));

    user.run(&format!("install {}", repository.url())).fails(2, "the download is larger than the limit of 1 GiB");
    assert!(tree(&user.config().join("cache/git")).is_empty());
}

#[test]
fn a_small_commit_that_lists_endless_files_is_refused() {
    let (repository, user) = (Repository::new(), User::with_project());
    let mut object = repository.git("rev-parse HEAD:skills");
    for _ in 0..10 {
        let entries: String = (0..10).map(|index| format!("040000 tree {object}\t{index:0>200}\n")).collect();
        repository.write("entries", entries);
        object = repository.tool("sh -c 'git mktree < entries'");
    }
    let commit = repository.git(&format!("commit-tree -m endless {object}"));
    repository.git(&format!("branch endless {commit}"));

    user.run(&format!("install {}#endless", repository.url())).fails(2, "longer than the limit of 64 MiB");
}

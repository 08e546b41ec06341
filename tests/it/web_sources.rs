//! Archive URLs, sites' indexes and MCP registries as sources.

use sealpack_core::Digest;
use serde_json::{Value, json};

use crate::upstream::{Repository, Site};
use crate::world::{User, World, skill_md, tree};

const ACCEPT: &str = "--yes --allow-unsigned --allow-code";
const INDEX: &str = "team/.well-known/agent-skills";

#[test]
fn every_form_of_archive_gives_the_unit_that_the_folder_does() {
    let (repository, user) = (Repository::new(), User::with_project());
    let site = Site::of(&repository.home);
    repository.git("archive --prefix set-main/ --output ../home/set.zip HEAD");
    repository.git("archive --prefix set-1.0/ --output ../home/set.tar.gz HEAD");
    repository.git("archive --format zip --output ../home/pdf.skill HEAD:skills pdf");
    repository.tool("tar -C skills/pdf -czf ../home/pdf.tgz .");
    user.run(&format!("install {} {ACCEPT}", repository.path("skills/pdf").display())).ok();

    let local = repository.home.join("pdf.tgz").display().to_string();
    let remote = ["set.zip", "set.tar.gz#skills/pdf", "pdf.skill", "pdf.tgz?token=hunter2"]
        .map(|name| format!("{}/{name}", site.url));
    for address in remote.into_iter().chain([local]) {
        let other = User::with_project();
        other.run(&format!("install {address} {ACCEPT}")).ok();
        assert_eq!(tree(&other.path(".claude/skills/pdf")), tree(&user.path(".claude/skills/pdf")), "{address}");
        assert!(!other.read(".sealpack/extensions.json").contains("hunter2"));
        other.teammate(&[".sealpack"]).run("sync --offline").ok();
    }
}

#[test]
fn update_follows_an_archive_whose_wrapper_changes() {
    let (repository, user) = (Repository::new(), User::with_project());
    let site = Site::of(&repository.home);
    repository.git("archive --prefix set-1.0/ --output ../home/latest.tar.gz HEAD");
    user.run(&format!("install {}/latest.tar.gz {ACCEPT}", site.url)).ok();
    repository.write("skills/lint/SKILL.md", skill_md("lint", "Newer."));
    repository.commit();
    repository.git("archive --prefix set-1.1/ --output ../home/latest.tar.gz HEAD");

    assert_eq!(user.json(&format!("update {ACCEPT}"))["units"].as_array().unwrap().len(), 1);
    assert!(user.read(".claude/skills/lint/SKILL.md").contains("Newer."));
    assert_eq!(user.pin("skill:lint")["source"], "url");
}

#[test]
fn a_bad_archive_is_refused() {
    let (repository, user) = (Repository::new(), User::with_project());
    let site = Site::of(&repository.home);
    repository.tool("tar -C skills/lint -czf ../home/climbs.tgz --absolute-names SKILL.md ../pdf/fill.sh");
    repository.tool("tar -C skills/lint -czf ../home/twice.tgz SKILL.md SKILL.md");
    repository.tool("tar -czf ../home/cut.tgz skills");
    repository.tool("truncate --size -6 ../home/cut.tgz");
    repository.tool("truncate --size 26M skills/lint/large");
    repository.tool("tar -czf ../home/large.tgz skills");
    repository.write("../home/page.zip", "<html>Sign in</html>");
    for (name, reason) in [
        ("climbs.tgz", "`..` part"),
        ("twice.tgz", "names `SKILL.md` twice"),
        ("cut.tgz", "cannot read"),
        ("large.tgz", "larger than the limit of 25 MiB"),
        ("page.zip", "not a sound zip archive"),
        ("none.zip", "404"),
    ] {
        user.run(&format!("install {}/{name} {ACCEPT}", site.url)).fails(2, reason);
        user.assert_nothing_installed();
    }
}

#[test]
fn a_released_archive_at_a_url_answers_to_its_log() {
    let world = World::new();
    world.publish("pdf", "1.0.0", "Fill in forms.");
    world.publisher.run("pack pdf --namespace acme --version 1.0.0 -o pdf.zip").ok();
    world.publisher.run("sign pdf.zip").ok();
    let site = Site::of(&world.publisher.project);
    let install = format!("install {}/pdf.zip {ACCEPT}", site.url);

    User::new().run(&install).fails(3, "not a trusted signer");
    world.run(&install).ok().says("signed by acme-2027-A");
    world.run("remove pdf").ok();
    world.publisher.run("revoke acme/pdf@1.0.0").ok();
    world.run(&install).fails(3, "revoked");
}

/// Lists `pdf` as an archive and `lint` as one file.
fn write_index(repository: &Repository) -> Value {
    repository.write(format!("{INDEX}/lint.md"), repository.read("skills/lint/SKILL.md"));
    repository.tool(&format!("tar -C skills/pdf -czf {INDEX}/pdf.tar.gz SKILL.md fill.sh"));
    let entry = |name, form, url: &str| {
        let digest = Digest::of(&std::fs::read(repository.path(INDEX).join(url)).unwrap());
        json!({ "name": name, "description": "Helps", "type": form, "url": url, "digest": digest })
    };
    let index = json!({
        "$schema": "https://schemas.agentskills.io/discovery/0.2.0/schema.json",
        "skills": [entry("pdf", "archive", "pdf.tar.gz"), entry("lint", "skill-md", "lint.md")],
    });
    repository.write(format!("{INDEX}/index.json"), index.to_string());
    index
}

#[test]
fn a_sites_skills_install_and_update() {
    let (repository, user) = (Repository::new(), User::with_project());
    let site = Site::of(&repository.project);
    write_index(&repository);

    user.run(&format!("install {}/team", site.url)).exits(3).says(&format!("install `site:{}/team`", site.url));
    user.run(&format!("install site:{}/team/ {ACCEPT}", site.url)).ok();
    assert!(tree(&user.path(".claude/skills/pdf"))["fill.sh"].1);
    assert_eq!(user.pin("skill:lint")["origin"], format!("{}/{INDEX}/index.json", site.url));

    repository.write("skills/lint/SKILL.md", skill_md("lint", "Newer."));
    write_index(&repository);
    user.run(&format!("update {ACCEPT}")).ok();
    assert!(user.read(".claude/skills/lint/SKILL.md").contains("Newer."));
    user.run("doctor").ok();
}

#[test]
fn an_entry_that_fails_its_check_stops_the_install_unless_it_is_not_asked_for() {
    let repository = Repository::new();
    let site = Site::of(&repository.project);
    let install = format!("install {}/{INDEX}/index.json {ACCEPT}", site.url);
    for (field, value, status, reason) in [
        ("digest", Digest::of(b"other").to_string(), 3, "does not have the digest"),
        ("url", site.url.replace("127.0.0.1", "localhost"), 3, "which is not HTTPS"),
        ("url", site.url.replace("http://127.0.0.1", "https://localhost"), 3, "which has a loopback name"),
        ("type", "bundle".to_owned(), 2, "its entry needs"),
    ] {
        let (user, mut index) = (User::with_project(), write_index(&repository));
        index["skills"][0][field] = value.into();
        repository.write(format!("{INDEX}/index.json"), index.to_string());
        user.run(&install).fails(status, reason).says("`pdf`");
        user.assert_nothing_installed();
        user.run(&format!("{install} --only lint")).ok();
    }
}

#[test]
fn the_older_form_of_index_is_found() {
    let (publisher, user) = (User::new(), User::with_project());
    let index =
        json!({ "skills": [{ "name": "lint", "description": "Helps", "files": ["SKILL.md", "docs/guide.md"] }] });
    publisher.write(".well-known/skills/index.json", format!("\u{feff}{index}"));
    publisher.write(".well-known/skills/lint/SKILL.md", skill_md("lint", "Tidy up."));
    publisher.write(".well-known/skills/lint/docs/guide.md", "A guide.\n");
    let site = Site::of(&publisher.project);

    user.run(&format!("install site:{}#lnit", site.url)).fails(2, "the index lists no skill `lnit`");
    user.run(&format!("install site:{} {ACCEPT}", site.url)).ok();
    assert_eq!(user.read(".claude/skills/lint/docs/guide.md"), "A guide.\n");
}

#[test]
fn an_mcp_registrys_entry_installs_and_updates() {
    let (publisher, user) = (User::new(), User::with_project());
    let list = |path: &str, version: &str, status: &str| {
        let package =
            json!({ "registryType": "npm", "identifier": "db", "version": version, "transport": { "type": "stdio" } });
        let entry = json!({
            "server": { "name": "com.acme/db", "description": "Query", "version": version, "packages": [package] },
            "_meta": { "io.modelcontextprotocol.registry/official": { "status": status } },
        });
        publisher.write(format!("v0.1/servers/com.acme%2F{path}"), entry.to_string());
    };
    let site = Site::of(&publisher.project);
    let install = |entry: &str| user.run(&format!("install {}/v0.1/servers/{entry} {ACCEPT}", site.url));
    list("db/versions/0.9.0", "0.9.0", "deleted");
    list("other/versions/latest", "1.0.0", "active");
    list("db/versions/latest", "1.0.0", "active");

    install("com.acme%2Fdb/versions/0.9.0").fails(3, "withdrawn");
    install("com.acme/other").fails(3, "is not `com.acme/other`");
    user.assert_nothing_installed();
    install("com.acme/db").ok();
    user.run("show mcp:db").says("db@1.0.0");
    list("db/versions/latest", "1.1.0", "active");
    user.run(&format!("update {ACCEPT}")).ok();
    user.run("show mcp:db").says("db@1.1.0");
}

#[test]
fn a_path_means_the_same_with_the_wrapper_or_without() {
    let repository = Repository::new();
    let site = Site::of(&repository.home);
    repository.tool("tar -czf ../home/alone.tgz skills");
    repository.tool("tar -czf ../home/beside.tgz skills README.md");
    for address in ["alone.tgz#skills/lint", "alone.tgz#lint", "beside.tgz#skills/lint", "beside.tgz#lint"] {
        let user = User::with_project();
        user.run(&format!("install {}/{address} {ACCEPT}", site.url)).ok();
        assert!(user.has(".claude/skills/lint") && !user.has(".claude/skills/pdf"), "{address}");
        user.run("update").ok().says("Nothing to update");
    }
}

#[test]
fn a_source_has_one_limit_for_all_of_its_units() {
    let (repository, user) = (Repository::new(), User::with_project());
    let site = Site::of(&repository.project);
    repository.tool("truncate --size 24M skills/pdf/large");
    let mut index = write_index(&repository);
    repository.tool(&format!("tar -C skills/pdf -czf {INDEX}/pdf.tar.gz SKILL.md large"));
    index["skills"][0]["digest"] =
        json!(Digest::of(&std::fs::read(repository.path(INDEX).join("pdf.tar.gz")).unwrap()));
    index["skills"] = vec![index["skills"][0].clone(); 11].into();
    repository.write(format!("{INDEX}/index.json"), index.to_string());
    user.run(&format!("install site:{}/team {ACCEPT}", site.url)).fails(2, "limit of 256 MiB");

    for link in ["pdf/a", "pdf/b", "lint/a", "lint/b"] {
        repository.tool(&format!("ln skills/pdf/large skills/{link}"));
    }
    repository.tool("tar -czf linked.tgz skills");
    user.run(&format!("install {}/linked.tgz {ACCEPT}", site.url)).fails(2, "limit of 100 MiB");
    user.assert_nothing_installed();
}

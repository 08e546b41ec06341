//! What users stored with a released version still opens whole.

use std::path::{Path, PathBuf};

use sealpack_core::log::{Log, UnverifiedHead, bundle};

use crate::forged::{REGISTRY, key};
use crate::world::{Registry, User, tree};

fn sample(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data/format-1").join(path)
}

fn copy(user: &User, from: &str, to: &Path) {
    tree(&sample(from)).into_iter().for_each(|(path, (bytes, _))| user.write(to.join(path), bytes));
}

#[test]
fn a_format_1_log_replays_to_its_signed_head() {
    let [entries, note] = ["log/entries", "log/checkpoint"].map(|path| std::fs::read(sample(path)).unwrap());
    let entries = bundle::decode(&entries).unwrap();
    let mut log = Log::start(entries[0]).unwrap();
    entries[1..].iter().for_each(|entry| log.append(entry).unwrap());
    assert_eq!(UnverifiedHead::parse(&note).unwrap().verify(&log).unwrap().checkpoint(), log.checkpoint());
    let statuses: Vec<_> = log.releases(&"pdf".parse().unwrap()).map(|release| log.status(release).as_str()).collect();
    assert_eq!(statuses, ["deprecated", "live", "yanked", "revoked"]);
}

#[test]
fn a_format_1_project_syncs_from_a_format_1_registry() {
    let (user, data) = (User::new(), tempfile::TempDir::new().unwrap());
    copy(&user, "registry", data.path());
    user.write(data.path().join("registry.key"), key(REGISTRY).to_pem());
    let registry = Registry::open(data, &[]);
    copy(&user, "project", Path::new(".sealpack"));
    user.replace_in(".sealpack/trust.toml", "http://127.0.0.1:17879", &registry.url);
    let manifest = user.read(".sealpack/extensions.json");

    user.run("sync").ok().says("2 active units");
    assert_eq!(user.read(".sealpack/extensions.json"), manifest);
    assert!(user.read(".claude/skills/forms/SKILL.md").starts_with("---\nname: forms\n"));
    assert!(user.read(".mcp.json").contains("\"db\""));
    user.run("enable review-skill").ok();
    assert_eq!(user.pin("skill:notes")["waivers"][0]["reason"], "a sample");
    user.run("audit --action waive").ok().says("a sample");
    user.run("search database").ok().says("acme/db");
    assert_eq!(user.json(&format!("verify {}", sample("pdf.zip").display()))["signer"], "acme-A");
}

//! Input past a stated limit is refused by that limit's name. Core's tests cover the limits of an archive.

use sealpack_core::Digest;
use sealpack_core::log::bundle;
use serde_json::json;

use crate::forged::{Answer, Forged, REGISTRY, Server, now};
use crate::world::{User, World, skill_md};

const MIB: u64 = 1 << 20;

fn write_sparse(user: &User, path: &str, bytes: u64) {
    user.write(path, "");
    std::fs::File::options().write(true).open(user.path(path)).unwrap().set_len(bytes).unwrap();
}

#[test]
fn a_projects_own_files() {
    for (path, mib) in [
        (".sealpack/extensions.json", 64),
        (".sealpack/trust.toml", 1),
        (".sealpack/policy.toml", 1),
        (".mcp.json", 64),
    ] {
        let user = User::with_project();
        write_sparse(&user, path, mib * MIB + 1);
        user.run("doctor").fails(2, &format!("{path}` is larger than the limit of {mib} MiB"));
    }
    let user = User::with_project();
    user.write(".sealpack/policy.toml", "#".repeat(MIB as usize));
    user.run("doctor").ok();
}

#[test]
fn a_units_files() {
    let user = User::with_project();
    write_sparse(&user, "large.zip", 50 * MIB + 1);
    user.run("install ./large.zip").fails(2, "limit of 50 MiB");
    user.write("pdf/SKILL.md", skill_md("pdf", "Fill in forms."));
    write_sparse(&user, "pdf/large", 25 * MIB);
    user.run("validate pdf").ok();
    write_sparse(&user, "pdf/large", 25 * MIB + 1);
    user.run("install ./pdf").fails(2, "limit of 25 MiB");
    write_sparse(&user, "db/server.json", MIB + 1);
    user.run("install ./db").fails(2, "limit of 1 MiB");
    user.write("long/SKILL.md", format!("---\n{}---\n", "# Comment.\n".repeat(24_000)));
    user.run("install ./long").fails(2, "limit of 256 KiB");
    user.assert_nothing_installed();
}

#[test]
fn a_policy_to_serve() {
    let world = World::new();
    world.publisher.write("policy.toml", "#".repeat(MIB as usize + 1));
    world.publisher.run("publish-policy policy.toml --namespace acme").fails(2, "limit of 1 MiB");
}

#[test]
fn what_a_site_sends() {
    let (site, user) = (Server::start(), User::with_project());
    let install = |index: Answer| {
        site.set("/.well-known/agent-skills/index.json", index);
        user.run(&format!("install site:{}", site.url))
    };
    let listing = |index: serde_json::Value| Answer::Bytes(index.to_string().into());
    install(Answer::Endless).fails(3, "more than the 16 MiB expected");
    install(listing(json!({ "skills": vec![json!({ "name": "pdf" }); 10_001] }))).fails(2, "limit of 10000 skills");
    install(listing(json!({ "skills": [{ "name": "pdf", "files": vec!["a"; 10_001] }] })))
        .fails(2, "limit of 10000 files");

    // Downloads that fail their own checks count too.
    site.set("/endless", Answer::Endless);
    let entry = json!({ "name": "pdf", "type": "archive", "url": "/endless", "digest": Digest::of(b"") });
    let schema = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";
    install(listing(json!({ "$schema": schema, "skills": vec![entry; 1000] }))).fails(2, "limit of 256 MiB");
    assert!(site.requests().len() < 100);

    site.set("/v0.1/servers/com.acme%2Fdb/versions/latest", Answer::Endless);
    user.run(&format!("install {}/v0.1/servers/com.acme/db", site.url)).fails(3, "more than the 2 MiB expected");
}

#[test]
fn a_log_and_its_entries() {
    let (mut registry, user) = (Forged::new(), User::with_project());
    let (add, first) = (format!("trust add {}", registry.anchor()), registry.entries[0].clone());
    registry.entries.push(Vec::new());
    registry.stamp(REGISTRY, now());
    registry.serve("tile/entries/000.p/2", Answer::Bytes(bundle::encode([first, vec![b' '; 8193]])));
    user.run(&add).fails(3, "8192");

    registry.entries.resize(1_000_001, Vec::new());
    registry.stamp(REGISTRY, now());
    user.run(&add).fails(3, "limit of 1000000 entries");
}

//! The registry lies. Each lie must be named, and must install nothing.

use sealpack_core::log::{Event, KeyRole, bundle};

use crate::forged::{Answer, Forged, OWNER, REGISTRY, STRANGER, Server, key, now, signer, unit, zip};
use crate::world::{User, tree};

const DAY: u64 = 86_400;

/// The anchor is first-party, so nothing but the checks stands between the registry and the agent.
fn trusting(registry: &Forged) -> User {
    let user = User::with_project();
    user.run(&format!("trust add {} --first-party", registry.anchor())).ok();
    user
}

fn with_pdf() -> (Forged, User, sealpack_core::Unit) {
    let (mut registry, pdf) = (Forged::new(), unit("acme/pdf", "1.0.0", "Honest.", OWNER));
    let user = trusting(&registry);
    registry.release(&pdf);
    (registry, user, pdf)
}

#[track_caller]
fn refuses(user: &User, reason: &str) {
    user.run("install acme/pdf --yes --allow-code --allow-unsigned").fails(3, reason);
    user.assert_nothing_installed();
}

#[test]
fn an_honest_static_server_is_enough() {
    let (_registry, user, _) = with_pdf();
    user.run("install acme/pdf").ok();
    assert!(user.read(".claude/skills/pdf/SKILL.md").contains("Honest."));
}

#[test]
fn swapped_bytes() {
    let (registry, user, pdf) = with_pdf();
    registry.serve_archive(pdf.digest(), Answer::Bytes(zip(&unit("acme/pdf", "1.0.0", "Forged.", OWNER))));
    refuses(&user, &format!("but the log says {}", pdf.digest()));

    let mut flipped = zip(&pdf);
    flipped[60] ^= 1;
    registry.serve_archive(pdf.digest(), Answer::Bytes(flipped));
    refuses(&user, "damaged or altered");

    registry.serve_archive(pdf.digest(), Answer::Bytes(zip(&pdf)[..100].to_vec()));
    refuses(&user, "has 100 bytes");
    assert_eq!(user.json("audit --action refuse")["rows"].as_array().unwrap().len(), 3);

    registry.serve_archive(pdf.digest(), Answer::Bytes(zip(&pdf)));
    user.run("install acme/pdf").ok();
}

#[test]
fn endless_bytes() {
    for file in ["archive", "tile/entries/000.p/2", "checkpoint"] {
        let (registry, user, pdf) = with_pdf();
        registry.serve(&file.replace("archive", &format!("archives/{}", pdf.digest().hex())), Answer::Endless);
        refuses(&user, "sent more than");
    }
}

#[test]
fn another_units_valid_archive_under_this_name() {
    for other in ["acme/notes", "rival/pdf"] {
        let mut registry = Forged::new();
        registry.list("pdf", &unit(other, "1.0.0", "Validly signed.", OWNER), OWNER);
        refuses(&trusting(&registry), &format!("another unit, the skill {other}"));
    }
}

#[test]
fn an_unlisted_signer() {
    let mut registry = Forged::new();
    let (user, mut pdf) = (trusting(&registry), unit("acme/pdf", "1.0.0", "Forged.", STRANGER));
    registry.release(&pdf);
    refuses(&user, "`key-9`, which is not a trusted signer");

    pdf.sign(&signer(OWNER).id, &key(STRANGER));
    registry.serve_archive(pdf.digest(), Answer::Bytes(zip(&pdf)));
    refuses(&user, "signature of `key-1` does not match");
}

#[test]
fn a_publisher_the_owner_never_signed_for() {
    let grant = Event::AddKey { role: KeyRole::Publisher, signer: signer(STRANGER) };
    for (endorser, reason) in [
        (None, "is not an active publisher key"),
        (Some(None), "lacks a valid signature by one of the namespace's owner keys"),
        (Some(Some(REGISTRY)), "is not an active owner key"),
    ] {
        let mut registry = Forged::new();
        let user = trusting(&registry);
        endorser.into_iter().for_each(|by| registry.enter(grant.clone(), by));
        registry.list("pdf", &unit("acme/pdf", "1.0.0", "Forged.", STRANGER), STRANGER);
        refuses(&user, reason);
    }
}

#[test]
fn a_shorter_log() {
    let (mut registry, user, pdf) = with_pdf();
    let before_revocation = registry.clone();
    registry.enter(Event::Revoke { name: pdf.name().name.clone(), version: pdf.version().clone() }, None);
    refuses(&user, "is revoked");
    before_revocation.stamp(REGISTRY, now());
    refuses(&user, "shorter than one seen before (2 entries, not 3)");
}

#[test]
fn a_forked_log() {
    let (mut registry, user, _) = with_pdf();
    let mut other = registry.clone();
    registry.release(&unit("acme/notes", "1.0.0", "One history.", OWNER));
    user.run("show acme/notes").ok();

    other.release(&unit("acme/pdf", "1.0.1", "Another history.", OWNER));
    refuses(&user, "has forked");
    other.release(&unit("acme/pdf", "1.0.2", "And a longer one.", OWNER));
    refuses(&user, "has forked");
}

#[test]
fn a_fork_shows_in_a_teammates_pin() {
    let (mut registry, user, _) = with_pdf();
    let mut other = registry.clone();
    registry.release(&unit("acme/notes", "1.0.0", "Shown to one person.", OWNER));
    user.run("install acme/pdf").ok();

    other.release(&unit("acme/tools", "1.0.0", "Shown to another.", OWNER));
    let teammate = user.teammate(&[".sealpack"]);
    teammate.run("sync").fails(3, "has forked");
    teammate.run("install acme/tools").fails(3, "has forked");
    assert!(!teammate.has(".claude"));

    // A registry that lies says nothing against what is already installed.
    user.run("sync").fails(3, "has forked");
    assert!(user.has(".claude/skills/pdf"));
}

#[test]
fn a_stale_or_postdated_head() {
    let (registry, user, _) = with_pdf();
    registry.stamp(REGISTRY, now() + 30 * DAY);
    refuses(&user, "in the future");
    registry.stamp(REGISTRY, now() - 8 * DAY);
    refuses(&user, "stale");
    user.run(&format!("trust add {} --first-party --max-age 9d", registry.anchor())).ok();
    user.run("install acme/pdf").ok();
}

#[test]
fn a_head_by_another_key_or_over_other_entries() {
    let (registry, user, _) = with_pdf();
    registry.stamp(STRANGER, now());
    refuses(&user, "not signed and timestamped by the registry key");

    let mut other = Forged { entries: registry.entries[..1].to_vec(), server: Server::start() };
    other.release(&unit("acme/pdf", "0.9.0", "Never in this log.", OWNER));
    registry.stamp(REGISTRY, now());
    registry.serve("tile/entries/000.p/2", Answer::Bytes(bundle::encode(&other.entries)));
    refuses(&user, "has forked");
}

#[test]
fn another_log_under_the_anchors_name() {
    let (registry, user) = (Forged::new(), User::with_project());
    let wrong = format!("{}/acme#{}", registry.server.url, "0".repeat(64));
    user.run(&format!("trust add {wrong}")).fails(3, "another log");
    assert!(!user.has(".sealpack/trust.toml"));
}

#[test]
fn one_bad_download_among_many_installs_nothing() {
    let (mut registry, user, pdf) = with_pdf();
    ["a", "b", "z"].iter().for_each(|name| registry.release(&unit(&format!("acme/{name}"), "1.0.0", "Fine.", OWNER)));
    let teammate = User::with_project();
    teammate.pull(&user, &[".sealpack"]);
    teammate.run("install acme/*").ok();

    registry.serve_archive(pdf.digest(), Answer::Bytes(zip(&unit("acme/pdf", "1.0.0", "Forged.", OWNER))));
    user.run("install acme/*").fails(3, "cannot install `acme/pdf`");
    user.assert_nothing_installed();
    user.pull(&teammate, &[".sealpack"]);
    user.run("sync").fails(3, "acme/pdf");
    assert!(!user.has(".claude"));
}

#[test]
fn a_token_stays_with_its_origin_across_redirects() {
    let ((registry, mut user, pdf), elsewhere) = (with_pdf(), Server::start());
    user.env =
        vec![("SEALPACK_REGISTRY".into(), registry.server.url.clone()), ("SEALPACK_TOKEN".into(), "the-secret".into())];
    registry.serve_archive(pdf.digest(), Answer::Redirect(format!("{}/one", elsewhere.url)));
    elsewhere.set("/one", Answer::Redirect("/two".into()));
    elsewhere.set("/two", Answer::Bytes(zip(&pdf)));

    user.run("install acme/pdf").ok();
    assert!(registry.server.requests().last().unwrap().contains("Bearer the-secret"));
    assert_eq!(elsewhere.requests().len(), 2);
    assert!(!elsewhere.requests().concat().contains("the-secret"));
    assert!(!tree(&user.project).values().any(|(bytes, _)| String::from_utf8_lossy(bytes).contains("the-secret")));
}

#[test]
fn plain_http_goes_only_to_loopback_and_never_through_a_proxy() {
    let ((registry, mut user, pdf), proxy) = (with_pdf(), Server::start());
    user.env = ["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name.to_owned(), proxy.url.clone())).into();
    registry.serve_archive(pdf.digest(), Answer::Redirect("http://archives.invalid/pdf".into()));
    refuses(&user, "plain HTTP");
    user.pipe("login http://registry.invalid --token-stdin", "token").fails(2, "plain HTTP");
    user.run(&format!("trust add http://registry.invalid/other#{}", "0".repeat(64))).fails(3, "plain HTTP");
    assert_eq!(proxy.requests(), Vec::<String>::new());
}

#[test]
fn a_mirror_may_lag_but_not_undo() {
    let (mut registry, user, pdf) = with_pdf();
    let mirror = Forged { server: Server::start(), entries: registry.entries.clone() };
    mirror.stamp(REGISTRY, now());
    mirror.serve_archive(pdf.digest(), Answer::Bytes(zip(&pdf)));
    let through_mirror = format!("trust add {} --first-party --mirror {}", registry.anchor(), mirror.server.url);

    let newcomer = User::with_project();
    newcomer.run(&through_mirror).ok();
    newcomer.run("install acme/pdf").ok();

    registry.enter(Event::Revoke { name: pdf.name().name.clone(), version: pdf.version().clone() }, None);
    refuses(&user, "is revoked");
    user.run(&through_mirror).ok();
    refuses(&user, "is revoked");
}

#[test]
fn only_new_entries_are_fetched() {
    let (mut registry, user, _) = with_pdf();
    let filler = |patch| Event::Release {
        name: "filler".parse().unwrap(),
        version: semver::Version::new(0, 0, patch),
        kind: sealpack_core::Kind::Skill,
        digest: sealpack_core::Digest::of(&patch.to_le_bytes()),
        size: 1,
        signer: key(OWNER).public(),
    };
    registry
        .entries
        .extend((0..600).map(|patch| {
            sealpack_core::log::Entry { time: now(), event: filler(patch), endorsement: None }.to_bytes()
        }));
    registry.stamp(REGISTRY, now());
    user.run("install acme/pdf").ok();

    let seen = registry.server.requests().len();
    registry.enter(filler(600), None);
    user.run("sync").ok();
    let paths: Vec<_> =
        registry.server.requests()[seen..].iter().map(|head| head.split(' ').nth(1).unwrap().to_owned()).collect();
    assert_eq!(paths, ["/v1/ns/acme/checkpoint?size=602", "/v1/ns/acme/tile/entries/002.p/91"]);
}

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use sealpack::guard::Lease;
use sealpack::guard::token::{Issuer, TokenError};
use sealpack::policy::Policy;
use sealpack::project::Project;
use sealpack::{Context, gate};
use url::Host;

/// The token is one that ADOS's own code made.
#[test]
fn a_token_is_bound_to_its_unit_session_grants_and_time() {
    let (secret, now) = (Vec::from_iter(0..32), 1_798_761_600);
    let issuer = Issuer::new(&secret, "org.example.minimal", "0123456789abcdef");
    let token = issuer.issue(&["telemetry.read", "event.publish"].map(str::to_owned).into(), now);
    assert_eq!(
        token,
        "v1|org.example.minimal|0123456789abcdef|1798761600|1798762200|\
         6576656e742e7075626c6973682c74656c656d657472792e72656164|\
         0f61298e340cf646fa094e4d5cdcac24e37f3eee7c23033a3a0eca828799a501"
    );
    assert_eq!(issuer.verify(&token, "event.publish", now + 599), Ok(()));
    assert_eq!(issuer.verify(&token, "event.publish", now + 600), Err(TokenError::Expired));
    assert_eq!(issuer.verify(&token, "event", now), Err(TokenError::NotGranted));
    for (issuer, token) in [
        (&issuer, token.replace("1798762200", "1898762200")),
        (&issuer, token.replace("6576", "6577")),
        (&Issuer::new(&secret, "org.example.other", "0123456789abcdef"), token.clone()),
        (&Issuer::new(&secret, "org.example.minimal", "0123456789abcde"), token.clone()),
    ] {
        assert_eq!(issuer.verify(&token, "event.publish", now), Err(TokenError::Forged), "{token}");
    }
}

#[test]
fn a_lease_is_renewed_only_while_the_unit_passes_the_gate() {
    static NOW: AtomicI64 = AtomicI64::new(1_798_761_600);
    let (home, root) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut install = Command::new(env!("CARGO_BIN_EXE_sealpack"));
    install.args(["install", "builtin/review-change"]).current_dir(&root).env_clear().env("HOME", home.path());
    assert!(install.output().unwrap().status.success());
    let mut context = Context::new(home.path().join("config"), home.path().join("cache"));
    context.clock = || jiff::Timestamp::from_second(NOW.load(Ordering::Relaxed)).unwrap();
    let project = Project::at(&context, root.path()).unwrap();
    let lease = Lease::new(project.hold(&"skill:review-change".parse().unwrap(), &project.root).unwrap()).unwrap();

    let first = lease.token().unwrap();
    NOW.fetch_add(600, Ordering::Relaxed);
    assert!(lease.authorize(&first, "process", "a call").unwrap_err().to_string().contains("expired"));
    lease.authorize(&lease.token().unwrap(), "process", "a call").unwrap();

    std::fs::write(project.root.join(".claude/skills/review-change/SKILL.md"), "edited").unwrap();
    NOW.fetch_add(300, Ordering::Relaxed);
    assert!(lease.token().unwrap_err().to_string().contains("changed after approval"));
}

/// Nothing is connected to: the resolver is the test's own.
#[test]
fn a_name_that_now_resolves_to_a_special_address_is_refused() {
    for (addresses, allows_loopback, is_allowed) in [
        ("93.184.216.34", false, true),
        ("93.184.216.34 10.0.0.1", false, false),
        ("::ffff:127.0.0.1", false, false),
        ("127.0.0.1 ::1", true, true),
        ("192.168.0.1", true, false),
    ] {
        let mut context = Context::new("unused".into(), "unused".into());
        context.resolver = Arc::new(move |_| Ok(addresses.split(' ').map(|ip| ip.parse().unwrap()).collect()));
        let checked = gate::addresses(&context, &Policy::default(), &Host::Domain("example.com"), allows_loopback);
        assert_eq!(checked.is_ok(), is_allowed, "{addresses}");
    }
}

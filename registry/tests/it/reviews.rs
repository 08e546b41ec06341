use sealpack_core::{Digest, Unit};
use serde_json::{Value, json};

use crate::harness::*;

/// `acme` with `key(3)` as a reviewer's key, and a publisher and a reviewer.
fn team() -> (Stores, Replica, Api, Api) {
    let (stores, admin) = acme();
    admin.propose(json!({ "add-key": { "role": "reviewer", "signer": signer(3) } }), Some(1)).data();
    let (publisher, reviewer) = (admin.member("pat", Some("publisher")), admin.member("rae", Some("reviewer")));
    (stores, admin, publisher, reviewer)
}

fn queue(api: &Api, part: &str) -> Vec<Value> {
    api.get("/v1/ns/acme/reviews").data()[part].as_array().unwrap().clone()
}

fn request_waiver(api: &Api, unit: &Unit) -> Answer {
    Answer::to(api.upload(unit, "?waiver=a+test+fixture"))
}

#[test]
fn a_release_resolves_once_it_has_its_reviews() {
    let (_stores, admin, publisher, reviewer) = team();
    admin.propose(json!({ "require-reviews": { "count": 1 } }), Some(1)).data();
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    publisher.publish(&pdf).data();
    assert!(admin.search("pdf").is_empty());
    let waiting = json!({ "name": "acme/pdf", "version": "1.0.0", "digest": pdf.digest(), "reviews": 0, "needed": 1 });
    assert_eq!(queue(&reviewer, "releases"), [waiting]);

    let review = json!({ "review": { "digest": pdf.digest() } });
    reviewer.propose(review.clone(), Some(4)).fails("trust", "not an active reviewer key");
    reviewer.propose(review, Some(3)).data();
    assert_eq!((admin.search("pdf").len(), queue(&reviewer, "releases").len()), (1, 0));
}

#[test]
fn a_held_release_enters_the_log_with_its_last_waiver() {
    let (_stores, admin, publisher, reviewer) = team();
    let pdf = blocked("acme/pdf@1.0.0");
    request_waiver(&publisher, &pdf).fails("pending", "held until a reviewer");
    let request = queue(&reviewer, "waivers").remove(0);
    assert_eq!([&request["reason"], &request["requester"]], ["a test fixture", "pat"]);
    assert_eq!(reviewer.get(&format!("/v1/ns/acme/held/{}", pdf.digest().hex())).bytes(), zip(&pdf));

    let waive = |finding: &Value, expires: Option<u64>| {
        reviewer
            .propose(json!({ "waive": { "digest": pdf.digest(), "finding": finding, "expires": expires } }), Some(3))
            .data();
    };
    waive(&json!("another-finding"), None);
    for finding in request["findings"].as_array().unwrap() {
        waive(&finding["id"], Some(1));
        admin.archive(&pdf).fails("not_found", "archive");
        waive(&finding["id"], None);
    }
    admin.assert_installs(&admin.log("acme"), &pdf);
    assert!(queue(&reviewer, "waivers").is_empty());
}

#[test]
fn a_key_cannot_waive_the_findings_of_its_own_release() {
    let (_stores, admin, publisher, reviewer) = team();
    admin.propose(json!({ "add-key": { "role": "reviewer", "signer": signer(1) } }), Some(1)).data();
    let pdf = blocked("acme/pdf@1.0.0");
    let findings = sealpack_core::scan::scan(pdf.files()).blocking().map(|it| it.id.clone()).collect::<Vec<_>>();
    let waive = |finding, seed| {
        reviewer.propose(json!({ "waive": { "digest": pdf.digest(), "finding": finding } }), Some(seed))
    };
    // Before the upload, nothing says whose release it will be.
    findings.iter().for_each(|finding| _ = waive(finding, 1).data());
    publisher.publish(&pdf).fails("trust", "the scan blocks");
    request_waiver(&publisher, &pdf).fails("pending", "held");
    assert_eq!(queue(&reviewer, "waivers")[0]["findings"].as_array().unwrap().len(), findings.len());
    waive(&findings[0], 1).fails("trust", "cannot waive");

    findings.iter().for_each(|finding| _ = waive(finding, 3).data());
    admin.assert_installs(&admin.log("acme"), &pdf);
    waive(&findings[0], 1).fails("trust", "cannot waive");
}

#[test]
fn a_rejected_request_stays_rejected() {
    let (_stores, admin, publisher, reviewer) = team();
    let pdf = blocked("acme/pdf@1.0.0");
    request_waiver(&publisher, &pdf).fails("pending", "held");
    reviewer.send("DELETE", &format!("/v1/ns/acme/held/{}", pdf.digest().hex()), json!({})).data();
    request_waiver(&publisher, &pdf).fails("trust", "rejected");
    assert!(queue(&reviewer, "waivers").is_empty() && admin.log("acme").units().next().is_none());
}

#[test]
fn a_policy_is_uploaded_and_then_signed() {
    let (_stores, admin) = acme();
    let (text, digest) = ("forbid = ['code']\n", Digest::of(b"forbid = ['code']\n"));
    let (path, event) = (format!("/v1/ns/acme/policies/{}", digest.hex()), json!({ "policy": { "digest": digest } }));
    admin.propose(event.clone(), Some(1)).fails("not_found", "policy");
    Answer::to(admin.request("PUT", &path).body("other")).fails("validation", "SHA-256");
    Answer::to(admin.request("PUT", &path).body(text)).data();
    admin.propose(event, Some(1)).data();
    assert_eq!((admin.log("acme").policy(), admin.get(&path).text()), (Some(digest), text.to_owned()));
}

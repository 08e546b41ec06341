use sealpack_core::log::Status;
use serde_json::json;

use crate::harness::*;

#[test]
fn an_acknowledged_release_survives_a_kill() {
    let (stores, admin) = acme();
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    assert_eq!(admin.publish(&pdf).data()["created"], true);
    drop(admin);
    let admin = stores.serve(&[]);
    admin.assert_installs(&admin.log("acme"), &pdf);
    assert_eq!(admin.get("/v1/ns/acme/units/pdf").data()["description"], "Fill forms.");
}

#[test]
fn a_version_never_changes() {
    let (_stores, admin) = acme();
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    admin.publish(&pdf).data();
    assert_eq!(admin.publish(&pdf).data()["created"], false);
    admin.publish(&skill("acme/pdf@1.0.0", "Other.")).fails("conflict", "already released");
    assert_eq!(admin.log("acme").size(), 2);
}

#[test]
fn an_admin_passes_the_same_gate() {
    let (_stores, admin) = acme();
    let post = |body: Vec<u8>| Answer::to(admin.request("POST", "/v1/ns/acme/releases").body(body));
    let mut pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    pdf.sign(&signer(2).id, &key(2));
    admin.publish(&pdf).fails("trust", "not a trusted signer");
    pdf.sign(&signer(1).id, &key(2));
    admin.publish(&pdf).fails("trust", "does not match");
    admin.publish(&blocked("acme/pdf@1.0.0")).fails("trust", " at SKILL.md:3");
    post(zip(&skill("other/pdf@1.0.0", "Fill forms."))).fails("validation", "not in `acme`");
    post(b"no zip".to_vec()).fails("validation", "the archive is refused");
    let release = json!({ "name": "pdf", "version": "1.0.0", "kind": "skill", "digest": pdf.digest(), "size": 1, "signer": key(1).public() });
    admin.propose(json!({ "release": release }), None).fails("validation", "bare entry");
    assert_eq!(admin.log("acme").size(), 1);
}

#[test]
fn names_are_checked() {
    let (_stores, admin) = acme();
    admin.create("acme", true).fails("conflict", "already exists");
    for name in ["builtin", "local", "v1", "metrics"] {
        admin.create(name, false).fails("validation", "reserved");
    }
    let names = admin.get("/v1/ns").data();
    assert_eq!(
        names,
        json!([{ "name": "acme", "fingerprint": admin.log("acme").fingerprint(), "public": false, "size": 1 }])
    );
}

#[test]
fn an_mcp_prefix_belongs_to_one_namespace() {
    let (_stores, admin) = acme();
    admin.create("other", true).data();
    let server = |release, name| {
        let remotes = json!([{ "type": "streamable-http", "url": "https://mcp.example.com/" }]);
        let text = json!({ "name": name, "description": "Query it.", "version": "1.0.0", "remotes": remotes });
        admin.publish(&unit(release, "server.json", text.to_string()))
    };
    server("acme/db@1.0.0", "com.example/db").data();
    server("acme/mail@1.0.0", "com.example/mail").data();
    let refusal = server("other/db@1.0.0", "com.Example/db");
    refusal.fails("conflict", "`other` may not publish under the MCP name prefix `com.example`");
    assert!(!refusal.text().contains("acme"));
    let trail = admin.get("/v1/ns/other/audit").text();
    assert!(trail.contains("com.example") && !trail.contains("acme"));
    admin.send("PATCH", "/v1/ns/acme", json!({ "public": true })).data();
    assert_eq!(server("other/db@1.0.0", "com.Example/db"), refusal);
}

#[test]
fn hints_and_archives_follow_the_status() {
    let (_stores, admin) = acme();
    let (old, new) = (skill("acme/pdf@1.0.0", "Fill forms."), skill("acme/pdf@2.0.0", "Merge forms."));
    for unit in [&old, &new] {
        admin.publish(unit).data();
    }
    assert_eq!(admin.search("forms"), ["acme/pdf@2.0.0"]);
    assert_eq!(admin.propose(about("yank", "2.0.0"), None).data()["changed"], true);
    assert_eq!(admin.propose(about("yank", "2.0.0"), None).data()["changed"], false);
    assert_eq!((admin.search("forms"), admin.search("merge")), (vec!["acme/pdf@1.0.0".into()], vec![]));
    assert_eq!(admin.get("/v1/ns/acme/units/pdf").data()["releases"][0]["status"], json!(Status::Yanked));
    admin.assert_installs(&admin.log("acme"), &new);
    admin.propose(about("unyank", "2.0.0"), None).fails("trust", "publisher keys");

    admin.propose(json!({ "revoke-key": { "role": "publisher", "key": key(1).public() } }), None).data();
    assert!(admin.search("").is_empty());
    admin.archive(&old).fails("not_found", "archive");
}

#[test]
fn search_matches_the_starts_of_words_and_puts_names_first() {
    let (_stores, admin) = acme();
    for (release, description) in [("acme/docs@1.0.0", "Écrire un PDF. 表計算"), ("acme/pdf@1.0.0", "Fill forms.")]
    {
        admin.publish(&skill(release, description)).data();
    }
    let (docs, pdf) = ("acme/docs@1.0.0", "acme/pdf@1.0.0");
    let cases: [(_, &[_]); 7] = [
        ("PD", &[pdf, docs]),
        ("acme/pdf", &[pdf, docs]),
        ("pdf form", &[pdf]),
        ("écri", &[docs]),
        ("計算", &[docs]),
        ("zebra", &[]),
        ("%", &[pdf, docs]),
    ];
    for (query, hits) in cases {
        assert_eq!(admin.search(query), hits, "{query}");
    }
}

#[test]
fn bundles_come_in_any_width_up_to_the_size() {
    let (_stores, admin) = acme();
    admin.publish(&skill("acme/pdf@1.0.0", "Fill forms.")).data();
    let bundle = |path| admin.get(&format!("/v1/ns/acme/tile/entries/{path}"));
    assert!(bundle("000.p/2").bytes().starts_with(&bundle("000.p/1").bytes()));
    for path in ["000.p/3", "000", "001.p/1", "0"] {
        bundle(path).fails("not_found", "no such");
    }
}

#[test]
fn bad_requests_get_an_envelope() {
    let (_stores, admin) = acme();
    admin.get("/v1/no/such/route").fails("not_found", "route");
    admin.send("DELETE", "/v1/ns", json!({})).fails("validation", "method");
    admin.send("POST", "/v1/ns", json!([])).fails("validation", "JSON");
    admin.get("/v1/ns/acme/checkpoint?size=x").fails("validation", "size");
    admin.with(Some("wrong")).get("/v1/search").fails("unauthorized", "token");
}

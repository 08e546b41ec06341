use std::fs;

use serde_json::json;

use crate::harness::*;

#[test]
fn a_mirror_follows_a_private_upstream_and_outlives_it() {
    let (origin, upstream) = acme();
    let units = ["1.0.0", "2.0.0", "3.0.0"].map(|version| skill(&format!("acme/pdf@{version}"), "Fill forms."));
    units[..2].iter().for_each(|unit| _ = upstream.publish(unit).data());
    upstream.propose(about("revoke", "1.0.0"), None).data();
    let anchor = format!("{}/acme#{}", upstream.url, upstream.log("acme").fingerprint().hex());
    let flag = format!("--mirror={anchor},token-file={}", origin.path("data/admin.token").display());
    let stores = Stores::new();
    let mirror = stores.serve(&[&flag, "--mirror-interval=1"]);
    let follows = || eventually(|| mirror.get("/v1/ns/acme/checkpoint") == upstream.get("/v1/ns/acme/checkpoint"));
    follows();
    upstream.publish(&units[2]).data();
    follows();
    drop(upstream);

    units[1..].iter().for_each(|unit| mirror.assert_installs(&mirror.log("acme"), unit));
    eventually(|| mirror.search("forms") == ["acme/pdf@3.0.0"]);
    mirror.with(None).get("/v1/ns/acme").fails("not_found", "namespace");
    mirror.propose(about("yank", "2.0.0"), None).fails("permission", "is a mirror");
    stores.run(0, &["check"]);
}

#[test]
fn a_mirror_takes_nothing_that_the_anchor_does_not_vouch_for() {
    let (_origin, upstream) = acme();
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    upstream.publish(&pdf).data();
    let (stores, archive) = (Stores::new(), format!("archives/{}", pdf.digest().hex()));
    let write = |file: &str, bytes: Vec<u8>| {
        let path = stores.path("export/v1/ns/acme").join(file);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    };
    let export = || {
        for file in ["checkpoint", "tile/entries/000.p/2", &archive] {
            write(file, upstream.get(&format!("/v1/ns/acme/{file}")).bytes());
        }
    };
    let log = upstream.log("acme");
    let pull = |code, fingerprint: &str| {
        stores.run(code, &["mirror", &format!("https://registry.example/acme#{fingerprint},from=export")])
    };
    export();
    assert!(pull(2, &"0".repeat(64)).contains("not the one that the anchor names"));
    let mirror = stores.serve(&[]);
    write("checkpoint", log.sign_head(&key(7), 0).into());
    assert!(pull(2, &log.fingerprint().hex()).contains("not signed"));
    assert_eq!(mirror.get("/v1/ns").data(), json!([]));
    export();
    write(&archive, zip(&skill("acme/pdf@1.0.0", "Swapped.")));
    assert!(pull(2, &log.fingerprint().hex()).contains("not the one that the log names"));
    assert_eq!(mirror.get("/v1/ns/acme/checkpoint").status, 503);
    export();
    pull(0, &log.fingerprint().hex());
    mirror.assert_installs(&mirror.log("acme"), &pdf);
}

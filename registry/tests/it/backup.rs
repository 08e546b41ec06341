use std::fs;

use serde_json::json;

use crate::harness::*;

#[test]
fn restoring_an_old_database_forks_no_log_and_revives_no_token() {
    let (stores, admin) = acme();
    let units = ["1.0.0", "2.0.0", "3.0.0"].map(|version| skill(&format!("acme/pdf@{version}"), "Fill forms."));
    admin.publish(&units[0]).data();
    let ada = admin.member("ada", Some("reader"));
    stores.run(0, &["backup", "saved"]);
    assert!(stores.run(2, &["backup", "saved"]).contains("not empty"));
    admin.publish(&units[1]).data();
    admin.create("later", true).data();
    let id = ada.get("/v1/tokens").data()[0]["id"].take();
    admin.send("DELETE", &format!("/v1/tokens/{}", id.as_str().unwrap()), json!({})).data();
    let seen = [admin.log("acme"), admin.log("later")];
    drop(admin);

    assert!(stores.run(2, &["restore", "saved"]).contains("--force"));
    stores.run(0, &["restore", "saved", "--force"]);
    let admin = stores.serve(&[]);
    admin.publish(&units[2]).data();
    seen.iter().for_each(|log| admin.log(log.namespace().as_str()).check_extends(log.checkpoint()).unwrap());
    units.iter().for_each(|unit| admin.assert_installs(&admin.log("acme"), unit));
    admin.with(ada.token.as_deref()).get("/v1/whoami").fails("unauthorized", "revoked");
    stores.run(0, &["check"]);
}

#[test]
fn a_database_put_back_by_hand_catches_up_by_itself() {
    let stores = Stores::local();
    let admin = stores.serve(&[]);
    admin.create("acme", false).data();
    stores.run(0, &["backup", "saved"]);
    admin.publish(&skill("acme/pdf@1.0.0", "Fill forms.")).data();
    let seen = admin.log("acme").checkpoint();
    drop(admin);
    for file in ["registry.db-wal", "registry.db-shm"] {
        _ = fs::remove_file(stores.path("data").join(file));
    }
    fs::copy(stores.path("saved/registry.db"), stores.path("data/registry.db")).unwrap();

    assert!(stores.run(1, &["check"]).contains("acme: the database is behind"));
    let admin = stores.serve(&[]);
    assert_eq!(admin.log("acme").checkpoint(), seen);
    assert_eq!(admin.search("forms"), ["acme/pdf@1.0.0"]);
    stores.run(0, &["check"]);
}

#[test]
fn a_backup_alone_brings_back_a_lost_registry() {
    let (lost, admin) = acme();
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    admin.publish(&pdf).data();
    lost.run(0, &["backup", "saved"]);
    let stores = Stores::new();
    stores.run(0, &["restore", lost.path("saved").to_str().unwrap()]);
    let replica = stores.serve(&[]);
    replica.with(admin.token.as_deref()).assert_installs(&admin.log("acme"), &pdf);
    stores.run(0, &["admin-token"]);
    stores.serve(&[]).publish(&skill("acme/pdf@2.0.0", "Fill forms.")).data();
}

#[test]
fn one_command_migrates_and_the_old_copy_stays_shut() {
    let mut stores = Stores::local();
    let admin = stores.serve(&[]);
    admin.create("acme", false).data();
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    admin.publish(&pdf).data();
    let log = admin.log("acme");
    stores.flags = Stores::new().flags;
    if stores.flags.is_empty() {
        let blobs = format!("--blobs=file://{}", stores.path("blobs").display());
        stores.flags = vec!["--database=sqlite:new.db?mode=rwc".into(), blobs];
    }
    assert!(stores.run(2, &["migrate"]).contains("stop it first"));
    drop(admin);
    stores.run(0, &["migrate"]);
    fs::remove_dir_all(stores.path("data/blobs")).unwrap();

    let admin = stores.serve(&[]);
    admin.assert_installs(&log, &pdf);
    admin.publish(&skill("acme/pdf@2.0.0", "Fill forms.")).data();
    admin.log("acme").check_extends(log.checkpoint()).unwrap();
    stores.flags.clear();
    assert!(stores.run(2, &["serve", "--listen=127.0.0.1:0"]).contains("was migrated"));
}

#[test]
fn gc_takes_only_orphans_and_check_finds_damage() {
    let stores = Stores::local();
    assert!(stores.run(2, &["check"]).contains("there is no registry"));
    let admin = stores.serve(&[]);
    admin.create("acme", false).data();
    admin.publish(&skill("acme/pdf@1.0.0", "Fill forms.")).data();
    let folder = stores.path("data/blobs/archives/acme");
    let archive = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    Answer::to(admin.upload(&blocked("acme/held@1.0.0"), "?waiver=why")).fails("pending", "held");
    fs::write(folder.join("orphan"), "left by a crash").unwrap();
    assert!(stores.run(0, &["gc"]).contains("removed: 0"));
    assert!(stores.run(0, &["gc", "--older-than=0"]).contains("removed: 1"));
    assert_eq!((fs::read_dir(&folder).unwrap().count(), folder.join("orphan").exists()), (2, false));
    stores.run(0, &["check"]);

    fs::write(&archive, zip(&skill("acme/pdf@1.0.0", "Other."))).unwrap();
    assert!(stores.run(1, &["check"]).contains("acme/pdf@1.0.0: its archive is not the one"));
    fs::remove_file(stores.path("data/blobs/logs/acme/0000001")).unwrap();
    assert!(stores.run(1, &["check"]).contains("lost entry 1"));
}

#[test]
fn an_incomplete_copy_fails_and_leaves_nothing_to_restore() {
    let stores = Stores::local();
    let admin = stores.serve(&[]);
    admin.create("acme", false).data();
    admin.publish(&skill("acme/pdf@1.0.0", "Fill forms.")).data();
    admin.propose(about("deprecate", "1.0.0"), None).data();
    drop(admin);
    let archive = fs::read_dir(stores.path("data/blobs/archives/acme")).unwrap().next().unwrap().unwrap().path();
    let cases = [
        (stores.path("data/blobs/logs/acme/0000001"), "lost `logs/acme/0000001`"),
        (stores.path("data/blobs/logs/acme/0000002"), "lost entry 2"),
        (archive, "acme/pdf@1.0.0: its archive is lost"),
    ];
    let blobs = format!("--blobs=file://{}", stores.path("blobs").display());
    let migrate = ["migrate", "--database=sqlite:new.db?mode=rwc", &blobs];
    for (file, reason) in cases {
        fs::rename(&file, stores.path("aside")).unwrap();
        let said = stores.run(2, &["backup", "saved"]);
        assert!(said.contains(reason), "{said}");
        assert!(stores.run(2, &["restore", "saved", "--force"]).contains("there is no registry"));
        assert!(stores.run(2, &migrate).contains(reason));
        fs::rename(stores.path("aside"), &file).unwrap();
        _ = fs::remove_dir_all(stores.path("blobs/logs"));
        _ = fs::remove_dir_all(stores.path("blobs/archives"));
    }
    stores.run(0, &migrate);
    // The folder's old blobs are a stale copy now.
    assert!(stores.run(2, &["check", migrate[1]]).contains("not the blob store"));
}

#[test]
fn a_restore_keeps_removals_but_not_those_that_were_taken_back() {
    let (stores, admin) = acme();
    let user = |change| _ = admin.send("PUT", "/v1/users", change).data();
    let grant = |name: &str, roles: &[&str]| {
        admin.send("PUT", "/v1/ns/acme/members", json!({ "subject": name, "roles": roles })).data();
    };
    let show =
        |name: &str, public| _ = admin.send("PATCH", &format!("/v1/ns/{name}"), json!({ "public": public })).data();
    let [removed, disabled, demoted, early, late] =
        ["removed", "disabled", "demoted", "early", "late"].map(|name| admin.member(name, Some("reader")).token);
    admin.create("open", true).data();
    show("acme", true);
    user(json!({ "subject": "demoted", "admin": true }));
    grant("early", &[]);
    grant("early", &["reader"]);
    stores.run(0, &["backup", "saved"]);
    show("acme", false);
    grant("removed", &[]);
    user(json!({ "subject": "disabled", "disabled": true }));
    user(json!({ "subject": "demoted", "admin": false }));
    for undo in [false, true] {
        show("open", undo);
        grant("late", if undo { &["reader"] } else { &[] });
        user(json!({ "subject": "late", "disabled": !undo }));
    }
    drop(admin);

    stores.run(0, &["restore", "saved", "--force"]);
    let admin = stores.serve(&[]);
    let status = |token: &Option<String>| admin.with(token.as_deref()).get("/v1/ns/acme").status;
    assert_eq!([&None, &removed, &disabled, &early, &late].map(status), [404, 404, 401, 200, 200]);
    assert_eq!(admin.with(demoted.as_deref()).get("/v1/whoami").data()["admin"], false);
    admin.with(None).get("/v1/ns/open").data();
}

#[test]
fn a_forced_restore_moves_a_corrupt_database_aside() {
    let stores = Stores::local();
    stores.serve(&[]).create("acme", false).data();
    stores.run(0, &["backup", "saved"]);
    // The header, and then a table.
    for start in [0, 8192] {
        _ = fs::remove_file(stores.path("data/registry.db-wal"));
        let mut bytes = fs::read(stores.path("saved/registry.db")).unwrap();
        bytes[start..start + 16384].fill(0xff);
        fs::write(stores.path("data/registry.db"), &bytes).unwrap();
        assert!(stores.run(2, &["restore", "saved"]).contains("is damaged"));
        let said = stores.run(0, &["restore", "saved", "--force"]);
        let aside = stores.path(said.lines().next().unwrap().rsplit(' ').next().unwrap());
        assert!(fs::read(aside.join("registry.db")).unwrap() == bytes);
        fs::remove_dir_all(aside).unwrap();
        assert_eq!(stores.serve(&[]).log("acme").size(), 1);
    }
}

#[test]
fn a_damaged_row_spares_other_searches_and_is_mended() {
    let (original, stores) = (Stores::local(), Stores::local());
    let admin = original.serve(&[]);
    for (name, version) in [("acme", "7.7.7"), ("other", "1.0.0")] {
        admin.create(name, true).data();
        admin.publish(&skill(&format!("{name}/pdf@{version}"), "Fill forms.")).data();
    }
    original.run(0, &["backup", stores.path("data").to_str().unwrap()]);
    stores.damage("data/registry.db", "7.7.7", "7.7.x");
    assert_eq!(stores.serve(&[]).search("pdf"), ["other/pdf@1.0.0"]);
    assert!(stores.run(1, &["check"]).contains("differ at entry 1"));
    stores.run(0, &["check", "--repair"]);
    assert_eq!(stores.serve(&[]).search("pdf"), ["acme/pdf@7.7.7", "other/pdf@1.0.0"]);
}

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::{env, thread};

use sealpack_core::log::{Checkpoint, UnverifiedHead};
use serde_json::json;

use crate::harness::*;

/// Publishes `count` units from eight threads to two replicas, while each of `faults` strikes in turn.
fn race(count: usize, faults: &[&str]) {
    let (stores, first) = acme();
    let mut second = stores.serve(&[]);
    let replicas = RwLock::new([first.clone(), second.clone()]);
    let replica = |turn: usize| replicas.read().unwrap()[turn % 2].clone();
    let units: Vec<_> = (0..count).map(|n| skill(&format!("acme/unit-{}@1.0.{n}", n % 50), "Races.")).collect();
    let (next, finished, heads) = (AtomicUsize::new(0), AtomicBool::new(false), Mutex::new(Vec::<Checkpoint>::new()));
    let publish = || {
        while let turn = next.fetch_add(1, SeqCst)
            && let Some(unit) = units.get(turn)
        {
            let mut turns = turn..;
            eventually(|| {
                let answer = replica(turns.next().unwrap()).upload(unit, "").send();
                answer.is_ok_and(|answer| answer.status() != 503 && answer.error_for_status().map(|_| true).unwrap())
            });
        }
    };
    let watch = || {
        for turn in (0..).take_while(|_| !finished.load(SeqCst)) {
            let note =
                replica(turn).request("GET", "/v1/ns/acme/checkpoint?size=0").send().and_then(|answer| answer.bytes());
            heads.lock().unwrap().extend(UnverifiedHead::parse(&note.unwrap_or_default()).map(|head| head.checkpoint));
            thread::sleep(std::time::Duration::from_millis(10));
        }
    };
    thread::scope(|scope| {
        scope.spawn(watch);
        let publishers: Vec<_> = (0..8).map(|_| scope.spawn(publish)).collect();
        for (done, fault) in faults.iter().enumerate() {
            while next.load(SeqCst) < count * (done + 1) / (faults.len() + 1) && !publishers[0].is_finished() {
                thread::sleep(std::time::Duration::from_millis(5));
            }
            if *fault == "replica" {
                second.process.kill().unwrap();
                second = stores.serve(&[]);
                replicas.write().unwrap()[1] = second.clone();
            } else {
                assert!(
                    Command::new(env::var("SEALPACK_TEST_RESTART").unwrap())
                        .args(["restart", fault])
                        .status()
                        .unwrap()
                        .success()
                );
            }
        }
        let outcomes: Vec<_> = publishers.into_iter().map(|publisher| publisher.join()).collect();
        finished.store(true, SeqCst);
        outcomes.into_iter().for_each(Result::unwrap);
    });

    let (log, heads) = (second.log("acme"), heads.into_inner().unwrap());
    assert_eq!((log.size(), first.log("acme").checkpoint()), (count as u64 + 1, log.checkpoint()));
    assert!(heads.first() != heads.last(), "the watcher saw the log grow");
    heads.into_iter().for_each(|head| log.check_extends(head).unwrap());
    units.iter().enumerate().for_each(|(turn, unit)| replica(turn + 1).assert_installs(&log, unit));
    stores.run(0, &["check"]);
}

#[test]
fn racing_publishes_give_one_gapless_log() {
    race(120, &["replica"]);
}

#[test]
#[ignore = "needs PostgreSQL and S3 to itself: .ci/services.sh"]
fn a_thousand_publishes_outlast_restarts_of_everything() {
    race(1000, &["replica", "postgres", "s3"]);
}

#[test]
fn one_of_two_rivals_gets_a_version() {
    let (stores, first) = acme();
    let second = stores.serve(&[]);
    for round in 0..10 {
        let publish = |api: &Api, text| api.publish(&skill(&format!("acme/pdf@1.0.{round}"), text)).status;
        let mut statuses = thread::scope(|scope| {
            let rival = scope.spawn(|| publish(&first, "One."));
            [publish(&second, "Two."), rival.join().unwrap()]
        });
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 409]);
    }
}

#[test]
fn what_one_replica_acknowledged_the_other_serves() {
    let (stores, first) = acme();
    let second = stores.serve(&[]);
    second.get("/v1/ns/later").fails("not_found", "namespace");
    first.create("later", false).data();
    assert_eq!(second.log("later").size(), 1);

    let pdf = skill("later/pdf@1.0.0", "Fill forms.");
    first.publish(&pdf).data();
    second.assert_installs(&second.log("later"), &pdf);
    eventually(|| second.search("pdf").len() == 1);
    first.send("POST", "/v1/ns/later/entries", json!({ "event": about("revoke", "1.0.0") })).data();
    eventually(|| second.archive(&pdf).status == 404 && second.search("pdf").is_empty());
}

#[test]
fn a_replica_with_another_key_refuses_to_start() {
    let (stores, _admin) = acme();
    std::fs::write(stores.path("other.pem"), key(7).to_pem()).unwrap();
    let serve = |flag| stores.run(2, &["serve", "--listen=127.0.0.1:0", flag]);
    assert!(serve("--key-file=other.pem").contains("give every replica the same key"));
    assert!(serve("--key-file=missing.pem").contains("is not at `missing.pem`"));
}

#[test]
fn each_namespace_moves_to_a_new_registry_key_when_its_owner_says() {
    let (stores, admin) = acme();
    let old = *admin.log("acme").registry_key();
    admin.create("other", false).data();
    drop(admin);
    stores.run(0, &["rotate-key"]);
    let admin = stores.serve(&[]);
    let new = admin.get("/v1/registry").data()["key"].take();
    admin
        .propose(json!({ "registry-key": { "key": key(7).public() } }), Some(1))
        .fails("validation", "this registry's key is");
    admin.propose(json!({ "registry-key": { "key": new } }), Some(1)).data();
    assert_ne!(json!(old), new);
    assert_eq!((json!(admin.log("acme").registry_key()), *admin.log("other").registry_key()), (new, old));
}

#[test]
fn every_command_refuses_another_blob_store() {
    let stores = Stores::local();
    let admin = stores.serve(&[]);
    admin.create("acme", false).data();
    drop(admin);
    stores.run(0, &["backup", "saved"]);
    let commands = ["serve --listen=127.0.0.1:0", "check", "gc", "backup new", "restore saved --force", "rotate-key"];
    for folder in ["empty", "saved/blobs"] {
        let blobs = format!("--blobs=file://{}", stores.path(folder).display());
        for command in commands {
            let args: Vec<_> = command.split(' ').chain([blobs.as_str()]).collect();
            assert!(stores.run(2, &args).contains("not the blob store"), "{command}");
        }
    }
}

#[test]
fn an_entry_that_contradicts_the_database_is_not_acknowledged() {
    let stores = Stores::local();
    let (first, second) = (stores.serve(&[]), stores.serve(&[]));
    first.create("acme", false).data();
    // Held back until the other replica has taken the position, and the blob store has lost that entry.
    let late = zip(&skill("acme/pdf@2.0.0", "Fill forms."));
    let mut upload = crate::serving::start_upload(&second, late.len());
    assert_eq!(crate::serving::status(&mut upload), "100");
    first.publish(&skill("acme/pdf@1.0.0", "Fill forms.")).data();
    std::fs::remove_file(stores.path("data/blobs/logs/acme/0000001")).unwrap();
    std::io::Write::write_all(&mut upload, &late).unwrap();
    assert_eq!(crate::serving::status(&mut upload), "500");
    assert_eq!(second.log("acme").checkpoint(), first.log("acme").checkpoint());
    assert!(stores.run(1, &["check", "--repair"]).contains("each have a valid entry 1"));
}

#[test]
fn rotating_needs_the_current_key_unless_it_is_lost() {
    let (stores, _admin) = acme();
    assert!(stores.run(2, &["rotate-key", "--key-file=new.pem"]).contains("--lost"));
    assert!(!stores.path("new.pem").exists());
    stores.serve(&[]).log("acme");
    stores.run(0, &["rotate-key", "--key-file=new.pem", "--lost"]);
    stores.serve(&["--key-file=new.pem"]).get("/v1/registry").data();
}

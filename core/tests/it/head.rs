//! The tree and the notes, beside Cloudflare's `tlog_tiles` and `signed_note`.

use base64::prelude::{BASE64_STANDARD, Engine};
use sealpack_core::log::bundle::{self, Bundle};
use sealpack_core::log::{Event, HeadError, Log, Tree, UnverifiedHead};
use signed_note::{Note, StandardVerifier, VerifierList};
use tlog_tiles::{Hash, HashReader};

use crate::log::{entry, first_entry, release, start};
use crate::support::key;

struct Stored(Vec<Hash>);

impl HashReader for Stored {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        Ok(indexes.iter().map(|index| self.0[*index as usize]).collect())
    }
}

fn check(log: &Log, note: &str) -> Result<u64, HeadError> {
    UnverifiedHead::parse(note.as_bytes())?.verify(log).map(|head| head.time())
}

#[test]
fn every_root_agrees_with_an_independent_tree() {
    let (mut ours, mut theirs) = (Tree::default(), Stored(Vec::new()));
    for index in 0..300u64 {
        ours.push(&index.to_be_bytes());
        let hashes = tlog_tiles::stored_hashes(index, &index.to_be_bytes(), &theirs).unwrap();
        theirs.0.extend(hashes);
    }
    for size in 1..=300 {
        assert_eq!(ours.root_at(size).unwrap().as_bytes(), &tlog_tiles::tree_hash(size, &theirs).unwrap().0);
    }
    assert_eq!(ours.root_at(301), None);
}

#[test]
fn an_independent_reader_accepts_our_head() {
    let log = start();
    let origin = format!("sealpack/acme/{}", log.fingerprint().hex());
    let typed_key = [&[1][..], key(0).public().as_bytes()].concat();
    let verifier =
        format!("{origin}+{:08x}+{}", signed_note::key_id(&origin, &typed_key), BASE64_STANDARD.encode(&typed_key));
    let note = Note::from_bytes(log.sign_head(&key(0), 1_800_000_000).as_bytes()).unwrap();

    let (verified, others) =
        note.verify(&VerifierList::new(vec![Box::new(StandardVerifier::new(&verifier).unwrap())])).unwrap();
    let checkpoint = tlog_tiles::Checkpoint::from_bytes(note.text()).unwrap();
    assert_eq!((verified.len(), checkpoint.origin(), checkpoint.size()), (1, origin.as_str(), 1));
    assert_eq!(checkpoint.hash(), &tlog_tiles::record_hash(&first_entry("acme")));

    // That crate has no cosignatures, so this follows the specification by hand.
    assert_eq!(others[0].id(), signed_note::key_id(&origin, &[&[4][..], key(0).public().as_bytes()].concat()));
    let (time, signature) = others[0].signature().split_at(8);
    assert_eq!(time, 1_800_000_000u64.to_be_bytes());
    assert_eq!(signature, key(0).sign(&[b"cosignature/v1\ntime 1800000000\n", note.text()].concat()).as_bytes());
}

#[test]
fn a_head_needs_the_current_registry_key_and_its_timestamp() {
    let mut log = start();
    let note = log.sign_head(&key(0), 5);
    let witness = format!("\u{2014} witness.example {}\n", BASE64_STANDARD.encode([7; 76]));
    assert_eq!(check(&log, &format!("{note}{witness}")), Ok(5));
    assert_eq!(check(&log, &log.sign_head(&key(9), 5)), Err(HeadError::BadSignature));
    assert_eq!(check(&log, &note[..note.rfind('\u{2014}').unwrap()]), Err(HeadError::BadSignature));
    assert_eq!(check(&log, &note.replace("\n1\n", "\n2\n")), Err(HeadError::BadSignature));
    assert_eq!(check(&log, &note.replace("\n1\n", "\n01\n")), Err(HeadError::Malformed));
    assert!(matches!(check(&Log::start(&first_entry("other")).unwrap(), &note), Err(HeadError::OtherLog { .. })));

    log.append(&entry(&log, Event::RegistryKey { key: key(9).public() }, Some(1))).unwrap();
    assert_eq!(check(&log, &log.sign_head(&key(0), 6)), Err(HeadError::BadSignature));
    assert_eq!(check(&log, &log.sign_head(&key(9), 6)), Ok(6));
}

#[test]
fn two_histories_do_not_extend_each_other() {
    let (mut one, mut other) = (start(), start());
    one.append(&entry(&one, release(1, 2), None)).unwrap();
    assert_eq!(other.check_extends(one.checkpoint()), Err(HeadError::Shorter { known: 2, found: 1 }));
    other.append(&entry(&other, release(2, 2), None)).unwrap();
    assert_eq!(other.check_extends(one.checkpoint()), Err(HeadError::Forked { size: 2 }));
}

#[test]
fn bundles_have_the_paths_of_tlog_tiles() {
    let paths = |range| Bundle::covering(range).map(|bundle| bundle.to_string()).collect::<Vec<_>>();
    assert_eq!(paths(0..513), ["000", "001", "002.p/1"]);
    assert_eq!(paths(300..512), ["001"]);
    assert_eq!(paths(1_234_067 * 256..1_234_068 * 256), ["x001/x234/067"]);
    assert!(paths(7..7).is_empty());
    assert_eq!("x001/000.p/9".parse::<Bundle>().unwrap().entries(), 256_000..256_009);
    for path in ["0", "x000/001", "000.p/0", "000.p/256", "000.p/01", "../000", "+00"] {
        assert!(path.parse::<Bundle>().is_err(), "{path}");
    }
    let bytes = bundle::encode(["one", "", "three"]);
    assert_eq!(bundle::decode(&bytes).unwrap(), [&b"one"[..], b"", b"three"]);
    assert!(bundle::decode(&bytes[..bytes.len() - 1]).is_err());
}

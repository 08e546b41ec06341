//! Keys: 0 is the registry's, 1 the owner's, 2 a publisher's; others are as each test adds them.

use proptest::prelude::*;
use sealpack_core::log::{Entry, EntryError, Event, FORMAT, KeyRole, Log, Status};
use sealpack_core::{Digest, Kind, UnitName};
use semver::Version;

use crate::support::{key, seeded, signer};

pub fn first_entry(name: &str) -> Vec<u8> {
    let (owners, publishers) = (vec![signer(1)], vec![signer(2)]);
    let event = Event::Namespace {
        format: FORMAT,
        name: name.parse().unwrap(),
        owners,
        publishers,
        registry_key: key(0).public(),
    };
    Entry { time: 1, endorsement: Some(event.endorse_first(&key(1))), event }.to_bytes()
}

pub fn start() -> Log {
    Log::start(&first_entry("acme")).unwrap()
}

pub fn entry(log: &Log, event: Event, by: Option<u8>) -> Vec<u8> {
    Entry { time: 1, endorsement: by.map(|by| log.endorse(&event, &key(by))), event }.to_bytes()
}

fn enter(log: &mut Log, event: Event, by: Option<u8>) -> Result<(), EntryError> {
    log.append(&entry(log, event, by))
}

fn pdf() -> UnitName {
    "pdf".parse().unwrap()
}

fn version(major: u64) -> Version {
    Version::new(major, 0, 0)
}

fn digest(major: u64) -> Digest {
    Digest::of(&major.to_le_bytes())
}

pub fn release(major: u64, by: u8) -> Event {
    Event::Release {
        name: pdf(),
        version: version(major),
        kind: Kind::Skill,
        digest: digest(major),
        size: 1,
        signer: key(by).public(),
    }
}

fn add(role: KeyRole, number: u8) -> Event {
    Event::AddKey { role, signer: signer(number) }
}

fn status(log: &Log, major: u64) -> Status {
    log.status(log.release(&pdf(), &version(major)).unwrap())
}

#[test]
fn the_registry_alone_can_grant_nothing() {
    let mut log = start();
    enter(&mut log, release(1, 2), None).unwrap();
    enter(&mut log, Event::Yank { name: pdf(), version: version(1) }, None).unwrap();
    for event in [
        add(KeyRole::Publisher, 9),
        add(KeyRole::Owner, 9),
        Event::RegistryKey { key: key(9).public() },
        Event::RetireKey { role: KeyRole::Owner, key: key(1).public() },
        Event::RequireReviews { count: 1 },
        Event::Policy { digest: digest(1) },
        Event::Review { digest: digest(1) },
        Event::Waive { digest: digest(1), finding: "a".parse().unwrap(), expires: None },
        Event::Unyank { name: pdf(), version: version(1) },
    ] {
        assert!(matches!(enter(&mut log, event.clone(), None), Err(EntryError::NotEndorsed(_))), "{event:?}");
        assert!(matches!(enter(&mut log, event.clone(), Some(0)), Err(EntryError::KeyNotListed { .. })), "{event:?}");
    }
    assert!(matches!(enter(&mut log, release(2, 0), None), Err(EntryError::KeyNotListed { .. })));
    assert!(matches!(enter(&mut log, add(KeyRole::Publisher, 9), Some(2)), Err(EntryError::KeyNotListed { .. })));
}

#[test]
fn a_signature_serves_once_and_in_one_log() {
    let (mut log, other) = (start(), Log::start(&first_entry("other")).unwrap());
    assert_eq!(
        log.append(&entry(&other, add(KeyRole::Publisher, 3), Some(1))),
        Err(EntryError::NotEndorsed(KeyRole::Owner))
    );

    enter(&mut log, Event::RequireReviews { count: 2 }, Some(1)).unwrap();
    let relax = entry(&log, Event::RequireReviews { count: 0 }, Some(1));
    log.append(&relax).unwrap();
    enter(&mut log, Event::RequireReviews { count: 2 }, Some(1)).unwrap();
    assert_eq!(log.append(&relax), Err(EntryError::Replayed));

    enter(&mut log, release(1, 2), None).unwrap();
    let early = entry(&log, Event::Unyank { name: pdf(), version: version(1) }, Some(2));
    enter(&mut log, Event::Yank { name: pdf(), version: version(1) }, None).unwrap();
    assert_eq!(log.append(&early), Err(EntryError::Replayed));
}

#[test]
fn a_retired_keys_releases_stand_and_a_revoked_ones_fall() {
    let (mut log, role, publisher) = (start(), KeyRole::Publisher, key(2).public());
    enter(&mut log, release(1, 2), None).unwrap();
    enter(&mut log, Event::RetireKey { role, key: publisher }, None).unwrap();
    assert_eq!(status(&log, 1), Status::Live);
    assert!(enter(&mut log, release(2, 2), None).is_err());
    assert_eq!(enter(&mut log, add(role, 2), Some(1)), Err(EntryError::KeyReused(publisher)));
    enter(&mut log, Event::RevokeKey { role, key: publisher }, None).unwrap();
    assert_eq!((status(&log, 1), log.resolve(&pdf(), None)), (Status::Revoked, None));
    assert_eq!(
        enter(&mut log, Event::RevokeKey { role: KeyRole::Owner, key: key(1).public() }, Some(1)),
        Err(EntryError::LastOwner)
    );
}

#[test]
fn a_release_resolves_once_enough_other_keys_have_reviewed_it() {
    let mut log = start();
    enter(&mut log, release(1, 2), None).unwrap();
    enter(&mut log, Event::RequireReviews { count: 2 }, Some(1)).unwrap();
    enter(&mut log, release(2, 2), None).unwrap();
    [2, 3, 4].into_iter().for_each(|number| enter(&mut log, add(KeyRole::Reviewer, number), Some(1)).unwrap());
    let review = Event::Review { digest: digest(2) };

    assert_eq!(enter(&mut log, review.clone(), Some(2)), Err(EntryError::OwnReview));
    enter(&mut log, review.clone(), Some(3)).unwrap();
    assert_eq!(enter(&mut log, review.clone(), Some(3)), Err(EntryError::NoChange));
    assert_eq!((status(&log, 1), status(&log, 2)), (Status::Live, Status::Unreviewed));
    enter(&mut log, review, Some(4)).unwrap();
    assert_eq!(log.resolve(&pdf(), None).unwrap().version, version(2));
    enter(&mut log, Event::RevokeKey { role: KeyRole::Reviewer, key: key(4).public() }, None).unwrap();
    assert_eq!(status(&log, 2), Status::Unreviewed);
    assert!(log.was_reviewed(log.release_by_digest(digest(2)).unwrap()));
}

#[test]
fn a_signers_own_waiver_replays_and_counts_for_nothing() {
    let mut log = start();
    [2, 3].into_iter().for_each(|number| enter(&mut log, add(KeyRole::Reviewer, number), Some(1)).unwrap());
    let waive = |finding: &str| Event::Waive { digest: digest(1), finding: finding.parse().unwrap(), expires: None };
    enter(&mut log, waive("early"), Some(2)).unwrap();
    assert_eq!(log.waived_for(digest(1), Some(key(2).public()), 1).count(), 0);
    enter(&mut log, release(1, 2), None).unwrap();
    enter(&mut log, waive("late"), Some(2)).unwrap();
    enter(&mut log, waive("reviewed"), Some(3)).unwrap();
    assert_eq!(Vec::from_iter(log.waived(digest(1), 1).map(ToString::to_string)), ["reviewed"]);
}

#[test]
fn unknown_or_misplaced_entries_stop_the_replay() {
    let mut log = start();
    assert!(matches!(log.append(br#"{"time":1,"event":{"transfer":{}}}"#), Err(EntryError::Malformed(_))));
    assert!(log.append(&first_entry("acme")).is_err());
    assert_eq!(
        log.append(&Entry { time: 0, event: release(1, 2), endorsement: None }.to_bytes()),
        Err(EntryError::Backdated)
    );
    assert_eq!(Log::start(&entry(&log, release(1, 2), None)).unwrap_err(), EntryError::Misplaced);
}

proptest! {
    #![proptest_config(seeded(64))]

    /// Against a model that keeps, for each version, whether it is yanked and whether it is revoked.
    #[test]
    fn replay_agrees_with_a_model(steps in prop::collection::vec((0..4, 0..5u64), 0..40)) {
        let (mut log, mut model) = (start(), std::collections::BTreeMap::new());
        let mut accepted = Vec::new();
        for (step, major) in steps {
            let (name, version, state) = (pdf(), version(major), model.get(&major).copied());
            let (event, next) = match step {
                0 => (release(major, 2), state.is_none().then_some((false, false))),
                1 => (Event::Yank { name, version }, (state == Some((false, false))).then_some((true, false))),
                2 => (Event::Unyank { name, version }, (state == Some((true, false))).then_some((false, false))),
                _ => (Event::Revoke { name, version }, state.filter(|state| !state.1).map(|state| (state.0, true))),
            };
            let (bytes, before) = (entry(&log, event, (step == 2).then_some(2)), log.checkpoint());
            prop_assert_eq!(log.append(&bytes).is_ok(), next.is_some());
            prop_assert_eq!(log.checkpoint() != before, next.is_some());
            prop_assert_eq!(log.check_extends(before), Ok(()));
            accepted.extend(next.map(|_| bytes));
            model.extend(next.map(|next| (major, next)));
            let latest = model.iter().rfind(|(_, state)| **state == (false, false)).map(|(major, _)| *major);
            prop_assert_eq!(log.resolve(&pdf(), None).map(|release| release.version.major), latest);
        }
        let mut again = start();
        accepted.iter().for_each(|bytes| again.append(bytes).unwrap());
        prop_assert_eq!(again.checkpoint(), log.checkpoint());
    }
}

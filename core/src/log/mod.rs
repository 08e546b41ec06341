//! A namespace's append-only log, which is also its index.
//!
//! The registry and every client replay the same entries through [`Log::append`], so both know what is latest, yanked
//! or revoked, and neither accepts a grant that the right key did not sign. A release's own signature is in its archive
//! and is checked when that is fetched, which keeps replay free of one verification per release.

pub mod bundle;
mod entry;
mod head;
mod index;
mod keys;
mod tree;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use semver::Version;

pub use entry::{Endorsement, Entry, Event, FORMAT, KeyRole};
pub use head::{Checkpoint, Head, HeadError, MAX_HEAD_BYTES, UnverifiedHead};
pub use index::{Release, Status};
pub use keys::{KeyState, Keys, ListedKey};
pub use tree::Tree;

use crate::{Digest, Kind, Namespace, PrivateKey, PublicKey, UnitName};

/// No log grows past this, which bounds what a registry can make a client download.
pub const MAX_ENTRIES: u64 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Log {
    namespace: Namespace,
    fingerprint: Digest,
    tree: Tree,
    time: u64,
    keys: Keys,
    /// Every registry key so far; the last is current.
    registry_keys: Vec<PublicKey>,
    releases: Vec<Release>,
    /// Positions in `releases`, by name and version, and by digest.
    units: BTreeMap<UnitName, BTreeMap<Version, usize>>,
    digests: HashMap<Digest, usize>,
    required_reviews: u32,
    reviews: HashMap<Digest, BTreeSet<PublicKey>>,
    waivers: HashMap<Digest, Vec<index::Waiver>>,
    policy: Option<Digest>,
    /// The hash of each key and message endorsed so far.
    endorsed: HashSet<Digest>,
}

/// Why an entry cannot follow those before it.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum EntryError {
    #[error("it cannot be read, and may need a newer Sealpack: {0}")]
    Malformed(String),
    #[error("the log has format {0}, which needs a newer Sealpack")]
    NewerFormat(u32),
    #[error("a log has at most {MAX_ENTRIES} entries of {} bytes", bundle::MAX_ENTRY_BYTES)]
    TooLarge,
    #[error("the first entry, and no other, must name the namespace")]
    Misplaced,
    #[error("it is dated before the previous entry")]
    Backdated,
    #[error("it lacks a valid signature by one of the namespace's {0} keys")]
    NotEndorsed(KeyRole),
    #[error("its signature was made for an earlier state of the log")]
    Replayed,
    #[error("{key} is not an active {role} key of the namespace")]
    KeyNotListed { role: KeyRole, key: PublicKey },
    #[error("{0} is not a usable Ed25519 key")]
    UnusableKey(PublicKey),
    #[error("{0} already has that role, or had it, or was revoked")]
    KeyReused(PublicKey),
    #[error("it would remove the last owner key")]
    LastOwner,
    #[error("{name} {version} is already released, and a version never changes")]
    VersionTaken { name: UnitName, version: Version },
    #[error("`{name}` is a unit of kind `{kind}`, and its kind never changes")]
    KindChanged { name: UnitName, kind: Kind },
    #[error("there is no such release")]
    NoRelease,
    #[error("the release is revoked, which is final")]
    Revoked,
    #[error("the key that signed a release cannot review it")]
    OwnReview,
    #[error("it would change nothing")]
    NoChange,
}

impl Log {
    /// Replays the first entry, whose leaf hash is the namespace's fingerprint.
    pub fn start(bytes: &[u8]) -> Result<Self, EntryError> {
        let entry = parse(bytes)?;
        let Event::Namespace { format, name, owners, publishers, registry_key } = &entry.event else {
            return Err(EntryError::Misplaced);
        };
        if *format != FORMAT {
            return Err(EntryError::NewerFormat(*format));
        } else if !registry_key.is_usable() {
            return Err(EntryError::UnusableKey(*registry_key));
        }
        let mut log = Self {
            namespace: name.clone(),
            fingerprint: tree::leaf_hash(bytes),
            tree: Tree::default(),
            time: entry.time,
            keys: Keys::default(),
            registry_keys: vec![*registry_key],
            releases: Vec::new(),
            units: BTreeMap::new(),
            digests: HashMap::new(),
            required_reviews: 0,
            reviews: HashMap::new(),
            waivers: HashMap::new(),
            policy: None,
            endorsed: HashSet::new(),
        };
        for (role, signers) in [(KeyRole::Owner, owners), (KeyRole::Publisher, publishers)] {
            for signer in signers {
                log.keys.check_new(role, &signer.key)?;
                log.keys.add(role, signer.clone());
            }
        }
        log.check_endorsement(&entry, None)?;
        log.tree.push(bytes);
        Ok(log)
    }

    /// Replays the next entry. After an error the log is as it was.
    pub fn append(&mut self, bytes: &[u8]) -> Result<(), EntryError> {
        let entry = self.check(bytes)?;
        self.apply(entry);
        self.tree.push(bytes);
        Ok(())
    }

    /// Replays an entry as the first if there is no log yet, and otherwise as the next.
    pub fn replay<'a>(log: &'a mut Option<Self>, bytes: &[u8]) -> Result<&'a Self, EntryError> {
        match log {
            Some(log) => log.append(bytes).map(|()| &*log),
            None => Ok(log.insert(Self::start(bytes)?)),
        }
    }

    /// Whether [`Self::append`] would accept the entry.
    pub fn check(&self, bytes: &[u8]) -> Result<Entry, EntryError> {
        let entry = parse(bytes)?;
        if self.size() >= MAX_ENTRIES {
            return Err(EntryError::TooLarge);
        } else if entry.time < self.time {
            return Err(EntryError::Backdated);
        }
        self.check_endorsement(&entry, Some(self.fingerprint))?;
        self.check_event(&entry)?;
        Ok(entry)
    }

    /// Signs `event` for this log as it stands.
    pub fn endorse(&self, event: &Event, key: &PrivateKey) -> Endorsement {
        event.endorse(Some(self.fingerprint), self.size(), key)
    }

    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    pub fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    pub fn size(&self) -> u64 {
        self.tree.size()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let size = self.size();
        Checkpoint { size, root: self.tree.root_at(size).expect("a tree has a root at its own size") }
    }

    /// The time of the last entry.
    pub fn time(&self) -> u64 {
        self.time
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn registry_key(&self) -> &PublicKey {
        self.registry_keys.last().expect("the first entry names a registry key")
    }

    pub fn required_reviews(&self) -> u32 {
        self.required_reviews
    }

    /// The SHA-256 of the policy file that an owner last signed.
    pub fn policy(&self) -> Option<Digest> {
        self.policy
    }

    fn check_endorsement(&self, entry: &Entry, fingerprint: Option<Digest>) -> Result<(), EntryError> {
        let (role, endorsement) = match (entry.event.endorser(), &entry.endorsement) {
            (None, None) => return Ok(()),
            (None, Some(_)) => return Err(EntryError::Malformed("this event takes no signature".to_owned())),
            (Some(role), None) => return Err(EntryError::NotEndorsed(role)),
            (Some(role), Some(endorsement)) => (role, endorsement),
        };
        self.keys.require_active(role, &endorsement.key)?;
        let message = entry.event.message(fingerprint, endorsement.seen);
        if !endorsement.key.verifies(message.as_bytes(), &endorsement.signature) {
            Err(EntryError::NotEndorsed(role))
        } else if endorsement.seen > self.size() || self.endorsed.contains(&self.statement(&entry.event, endorsement)) {
            Err(EntryError::Replayed)
        } else {
            Ok(())
        }
    }

    fn statement(&self, event: &Event, endorsement: &Endorsement) -> Digest {
        Digest::of_parts([endorsement.key.as_bytes(), event.message(None, endorsement.seen).as_bytes()])
    }

    fn check_event(&self, entry: &Entry) -> Result<(), EntryError> {
        let unless = |fault: bool, error| if fault { Err(error) } else { Ok(()) };
        let standing = |name, version| match self.release(name, version) {
            None => Err(EntryError::NoRelease),
            Some(release) if release.revoked => Err(EntryError::Revoked),
            Some(release) => Ok(release),
        };
        let (endorser, seen) = entry.endorsement.as_ref().map(|signed| (signed.key, signed.seen)).unzip();
        match &entry.event {
            Event::Namespace { .. } => Err(EntryError::Misplaced),
            Event::Release { name, version, kind, digest, signer, .. } => {
                self.keys.require_active(KeyRole::Publisher, signer)?;
                if let Some(taken) = self.release(name, version).or_else(|| self.release_by_digest(*digest)) {
                    return Err(EntryError::VersionTaken { name: taken.name.clone(), version: taken.version.clone() });
                }
                let other = self.releases(name).next().filter(|first| first.kind != *kind);
                other.map_or(Ok(()), |first| Err(EntryError::KindChanged { name: name.clone(), kind: first.kind }))
            }
            Event::Deprecate { name, version } => unless(standing(name, version)?.deprecated, EntryError::NoChange),
            Event::Yank { name, version } => unless(standing(name, version)?.yanked_at.is_some(), EntryError::NoChange),
            Event::Unyank { name, version } => {
                let yanked_at = standing(name, version)?.yanked_at.ok_or(EntryError::NoChange)?;
                unless(seen <= Some(yanked_at), EntryError::Replayed)
            }
            Event::Revoke { name, version } => {
                unless(self.release(name, version).ok_or(EntryError::NoRelease)?.revoked, EntryError::NoChange)
            }
            Event::AddKey { role, signer } => self.keys.check_new(*role, &signer.key),
            Event::RetireKey { role, key } => self.keys.check_end(*role, key, KeyState::Retired),
            Event::RevokeKey { role, key } => self.keys.check_end(*role, key, KeyState::Revoked),
            Event::RegistryKey { key } => {
                unless(!key.is_usable(), EntryError::UnusableKey(*key))?;
                unless(key == self.registry_key(), EntryError::NoChange)?;
                unless(self.registry_keys.contains(key), EntryError::KeyReused(*key))
            }
            Event::RequireReviews { count } => unless(*count == self.required_reviews, EntryError::NoChange),
            Event::Review { digest } => {
                let release = self.release_by_digest(*digest).ok_or(EntryError::NoRelease)?;
                unless(endorser == Some(release.signer.key), EntryError::OwnReview)?;
                unless(self.reviewers(release).any(|key| endorser == Some(*key)), EntryError::NoChange)
            }
            Event::Waive { .. } => Ok(()),
            Event::Policy { digest } => unless(self.policy == Some(*digest), EntryError::NoChange),
        }
    }

    /// Takes an entry that [`Self::check`] has accepted.
    fn apply(&mut self, Entry { time, event, endorsement }: Entry) {
        self.time = time;
        let position = self.size();
        let endorser = endorsement.map(|endorsement| {
            self.endorsed.insert(self.statement(&event, &endorsement));
            endorsement.key
        });
        let mut change = |name, version, change: &dyn Fn(&mut Release)| {
            self.position(&name, &version).into_iter().for_each(|index| change(&mut self.releases[index]));
        };
        match event {
            Event::Namespace { .. } => {}
            Event::Deprecate { name, version } => change(name, version, &|release| release.deprecated = true),
            Event::Yank { name, version } => change(name, version, &|release| release.yanked_at = Some(position)),
            Event::Unyank { name, version } => change(name, version, &|release| release.yanked_at = None),
            Event::Revoke { name, version } => change(name, version, &|release| release.revoked = true),
            Event::Release { name, version, kind, digest, size, signer } => {
                let listed = self.keys.get(KeyRole::Publisher, &signer).expect("the key was checked");
                self.units.entry(name.clone()).or_default().insert(index::precedence(&version), self.releases.len());
                self.digests.insert(digest, self.releases.len());
                self.releases.push(Release {
                    name,
                    version,
                    kind,
                    digest,
                    size,
                    signer: listed.signer.clone(),
                    time,
                    deprecated: false,
                    yanked_at: None,
                    revoked: false,
                    required_reviews: self.required_reviews,
                });
            }
            Event::AddKey { role, signer } => self.keys.add(role, signer),
            Event::RetireKey { role, key } => self.keys.end(role, &key, KeyState::Retired),
            Event::RevokeKey { role, key } => self.keys.end(role, &key, KeyState::Revoked),
            Event::RegistryKey { key } => self.registry_keys.push(key),
            Event::RequireReviews { count } => self.required_reviews = count,
            Event::Review { digest } => self.reviews.entry(digest).or_default().extend(endorser),
            Event::Waive { digest, finding, expires } => {
                let waiver = endorser.map(|reviewer| index::Waiver { finding, expires, reviewer });
                self.waivers.entry(digest).or_default().extend(waiver);
            }
            Event::Policy { digest } => self.policy = Some(digest),
        }
    }
}

fn parse(bytes: &[u8]) -> Result<Entry, EntryError> {
    if bytes.len() > bundle::MAX_ENTRY_BYTES {
        return Err(EntryError::TooLarge);
    }
    serde_json::from_slice(bytes).map_err(|error| EntryError::Malformed(error.to_string()))
}

//! The head of a log: a C2SP checkpoint in a signed note, with a `cosignature/v1` timestamp.
//!
//! ```text
//! sealpack/acme/<fingerprint>
//! 18
//! <base64 root>
//!
//! — sealpack/acme/<fingerprint> <base64 of key id and signature>
//! — sealpack/acme/<fingerprint> <base64 of key id, time and signature>
//! ```
//!
//! The origin names no host, so a mirror serves the same bytes. The registry's key makes both signatures.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::Log;
use crate::key::Signature;
use crate::{Digest, Namespace, PrivateKey, PublicKey};

/// A note with a hundred witnesses' signatures still fits.
pub const MAX_HEAD_BYTES: u64 = 32 << 10;

/// How far ahead of the reader's clock a head may be. Without a bound, a head could be made never to go stale.
const MAX_CLOCK_SKEW_SECONDS: u64 = 24 * 60 * 60;

const NOTE_KEY: u8 = 0x01;
const COSIGNATURE_KEY: u8 = 0x04;

/// One state of a log. Two views of a log agree if they have the same root at the same size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub size: u64,
    pub root: Digest,
}

/// A checkpoint of a replayed log, which the log's registry key signed at `time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    checkpoint: Checkpoint,
    time: u64,
}

/// What a note claims. The key that must have signed it is known only once the log is replayed.
#[derive(Debug)]
pub struct UnverifiedHead {
    pub namespace: Namespace,
    pub fingerprint: Digest,
    pub checkpoint: Checkpoint,
    text: String,
    /// The payloads of the signature lines under the origin's name.
    signatures: Vec<Vec<u8>>,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum HeadError {
    #[error("the log's head is not a signed checkpoint")]
    Malformed,
    #[error("the head is for another log: its fingerprint is {}, not {}", .found.hex(), .expected.hex())]
    OtherLog { expected: Digest, found: Digest },
    #[error("the log's head is not signed and timestamped by the registry key that the namespace's owners named")]
    BadSignature,
    #[error("the log is shorter than one seen before ({found} entries, not {known}): it was rolled back")]
    Shorter { known: u64, found: u64 },
    #[error("the log has forked: its first {size} entries differ from those seen before")]
    Forked { size: u64 },
    #[error("the log's head is stale: it is {} hours old, and at most {} are allowed", .age / 3600, .max_age / 3600)]
    Stale { age: u64, max_age: u64 },
    #[error("the log's head is dated {} hours in the future; check this machine's clock", .0 / 3600)]
    Future(u64),
}

impl Log {
    /// The signed note for the log as it stands. Readers accept it only from [`Log::registry_key`].
    pub fn sign_head(&self, key: &PrivateKey, time: u64) -> String {
        let (origin, Checkpoint { size, root }) = (origin(self.namespace(), self.fingerprint()), self.checkpoint());
        let text = format!("{origin}\n{size}\n{}\n", BASE64_STANDARD.encode(root.as_bytes()));
        let line = |kind, time: &[u8], message: &str| {
            let payload =
                [&key_id(&origin, kind, &key.public()), time, key.sign(message.as_bytes()).as_bytes()].concat();
            format!("\u{2014} {origin} {}\n", BASE64_STANDARD.encode(payload))
        };
        let cosignature = line(COSIGNATURE_KEY, &time.to_be_bytes(), &cosigned(&text, time));
        format!("{text}\n{}{cosignature}", line(NOTE_KEY, &[], &text))
    }

    /// Checks that an earlier view, such as the one in a teammate's pin, is a prefix of this log.
    pub fn check_extends(&self, earlier: Checkpoint) -> Result<(), HeadError> {
        match self.tree.root_at(earlier.size) {
            None => Err(HeadError::Shorter { known: earlier.size, found: self.size() }),
            Some(root) if root != earlier.root => Err(HeadError::Forked { size: earlier.size }),
            Some(_) => Ok(()),
        }
    }
}

impl UnverifiedHead {
    pub fn parse(note: &[u8]) -> Result<Self, HeadError> {
        str::from_utf8(note).ok().and_then(Self::parse_text).ok_or(HeadError::Malformed)
    }

    fn parse_text(note: &str) -> Option<Self> {
        let (text, lines) = note.strip_suffix('\n')?.rsplit_once("\n\n")?;
        let [origin, size, root] = text.split('\n').collect::<Vec<_>>()[..] else { return None };
        let (namespace, fingerprint) = origin.strip_prefix("sealpack/")?.split_once('/')?;
        let root: [u8; 32] = BASE64_STANDARD.decode(root).ok()?.try_into().ok()?;
        let size = size.parse().ok().filter(|parsed: &u64| *parsed > 0 && parsed.to_string() == size)?;
        let mut signatures = Vec::new();
        for line in lines.split('\n') {
            let (name, payload) =
                line.strip_prefix("\u{2014} ").filter(|_| !line.contains(|c| c < ' '))?.split_once(' ')?;
            let payload = BASE64_STANDARD.decode(payload).ok()?;
            signatures.extend((name == origin).then_some(payload));
        }
        Some(Self {
            namespace: namespace.parse().ok()?,
            fingerprint: Digest::from_hex(fingerprint).ok()?,
            checkpoint: Checkpoint { size, root: root.into() },
            text: format!("{text}\n"),
            signatures,
        })
    }

    /// Checks that this is `log`, or a prefix of it, signed by the registry key that `log` now names.
    pub fn verify(&self, log: &Log) -> Result<Head, HeadError> {
        if (&self.namespace, self.fingerprint) != (log.namespace(), log.fingerprint()) {
            return Err(HeadError::OtherLog { expected: log.fingerprint(), found: self.fingerprint });
        }
        let time = self.signed_time(log.registry_key()).ok_or(HeadError::BadSignature)?;
        log.check_extends(self.checkpoint)?;
        Ok(Head { checkpoint: self.checkpoint, time })
    }

    /// Lines by other keys are ignored. Every line by `key` must verify, and one of them must give the time.
    fn signed_time(&self, key: &PublicKey) -> Option<u64> {
        let origin = origin(&self.namespace, self.fingerprint);
        let verify = |message: &str, signature| {
            key.verifies(message.as_bytes(), &Signature::from_bytes(signature).ok()?).then_some(())
        };
        let mut latest = None;
        for payload in &self.signatures {
            if let Some(signature) = payload.strip_prefix(&key_id(&origin, NOTE_KEY, key)) {
                verify(&self.text, signature)?;
            } else if let Some(rest) = payload.strip_prefix(&key_id(&origin, COSIGNATURE_KEY, key)) {
                let (time, signature) = rest.split_first_chunk()?;
                let time = u64::from_be_bytes(*time);
                verify(&cosigned(&self.text, time), signature)?;
                latest = latest.max(Some(time));
            }
        }
        latest
    }
}

impl Head {
    pub fn checkpoint(&self) -> Checkpoint {
        self.checkpoint
    }

    /// Unix seconds.
    pub fn time(&self) -> u64 {
        self.time
    }

    pub fn check_fresh(&self, now: u64, max_age: u64) -> Result<(), HeadError> {
        match now.checked_sub(self.time) {
            Some(age) if age > max_age => Err(HeadError::Stale { age, max_age }),
            None if self.time - now > MAX_CLOCK_SKEW_SECONDS => Err(HeadError::Future(self.time - now)),
            _ => Ok(()),
        }
    }
}

fn origin(namespace: &Namespace, fingerprint: Digest) -> String {
    format!("sealpack/{namespace}/{}", fingerprint.hex())
}

fn cosigned(text: &str, time: u64) -> String {
    format!("cosignature/v1\ntime {time}\n{text}")
}

fn key_id(name: &str, kind: u8, key: &PublicKey) -> [u8; 4] {
    let [a, b, c, d, ..] = *Digest::of_parts([name.as_bytes(), &[b'\n', kind], key.as_bytes()]).as_bytes();
    [a, b, c, d]
}

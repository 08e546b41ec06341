//! Log entries, each one line of JSON:
//!
//! ```json
//! {"time":1798884000,"event":{"yank":{"name":"pdf","version":"1.0.0"}}}
//! ```
//!
//! Entries can never be erased, so they hold names, keys and numbers, and no free text.

use std::fmt;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::key::Signature;
use crate::name::FindingId;
use crate::{Digest, Kind, Namespace, PrivateKey, PublicKey, Signer, UnitName};

/// The format that the first entry of a new log states.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// Unix seconds by the registry's clock, never before the previous entry's.
    pub time: u64,
    pub event: Event,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endorsement: Option<Endorsement>,
}

/// Signatures cover this type's JSON, so the names and order of its fields are part of the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Event {
    /// The first entry, and only that.
    Namespace {
        format: u32,
        name: Namespace,
        owners: Vec<Signer>,
        publishers: Vec<Signer>,
        registry_key: PublicKey,
    },
    /// The publisher's signature is in the archive, whose length is `size`.
    Release {
        name: UnitName,
        version: Version,
        kind: Kind,
        digest: Digest,
        size: u64,
        signer: PublicKey,
    },
    Deprecate {
        name: UnitName,
        version: Version,
    },
    Yank {
        name: UnitName,
        version: Version,
    },
    Unyank {
        name: UnitName,
        version: Version,
    },
    Revoke {
        name: UnitName,
        version: Version,
    },
    AddKey {
        role: KeyRole,
        signer: Signer,
    },
    /// The key signs nothing more; what it signed stands.
    RetireKey {
        role: KeyRole,
        key: PublicKey,
    },
    /// The key signs nothing more, and its releases, reviews and waivers fall.
    RevokeKey {
        role: KeyRole,
        key: PublicKey,
    },
    RegistryKey {
        key: PublicKey,
    },
    RequireReviews {
        count: u32,
    },
    Review {
        digest: Digest,
    },
    /// May precede the release, which the registry refuses until each blocking finding is waived.
    Waive {
        digest: Digest,
        finding: FindingId,
        expires: Option<u64>,
    },
    /// The SHA-256 of the policy file that the namespace serves.
    Policy {
        digest: Digest,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyRole {
    Owner,
    Publisher,
    Reviewer,
}

/// A key's signature on an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endorsement {
    pub key: PublicKey,
    /// The size of the log that the signer had seen. It keeps an old signature from being entered again.
    pub seen: u64,
    pub signature: Signature,
}

impl Entry {
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an entry always serialises")
    }
}

impl Event {
    /// The role whose key must endorse this. What only takes away needs none, unless it takes away an owner.
    pub fn endorser(&self) -> Option<KeyRole> {
        match self {
            Self::Release { .. } | Self::Deprecate { .. } | Self::Yank { .. } | Self::Revoke { .. } => None,
            Self::RetireKey { role, .. } | Self::RevokeKey { role, .. } => (*role == KeyRole::Owner).then_some(*role),
            Self::Unyank { .. } => Some(KeyRole::Publisher),
            Self::Review { .. } | Self::Waive { .. } => Some(KeyRole::Reviewer),
            Self::Namespace { .. }
            | Self::AddKey { .. }
            | Self::RegistryKey { .. }
            | Self::RequireReviews { .. }
            | Self::Policy { .. } => Some(KeyRole::Owner),
        }
    }

    /// Endorses the first entry, which has no log to belong to yet. Later ones use [`super::Log::endorse`].
    pub fn endorse_first(&self, key: &PrivateKey) -> Endorsement {
        self.endorse(None, 0, key)
    }

    pub(super) fn endorse(&self, fingerprint: Option<Digest>, seen: u64, key: &PrivateKey) -> Endorsement {
        Endorsement { key: key.public(), seen, signature: key.sign(self.message(fingerprint, seen).as_bytes()) }
    }

    /// The prefix keeps these signatures apart from those on units and heads; the fingerprint, from other logs'.
    pub(super) fn message(&self, fingerprint: Option<Digest>, seen: u64) -> String {
        let event = serde_json::to_string(self).expect("an event always serialises");
        format!("sealpack-log/v1\n{}\n{seen}\n{event}\n", fingerprint.map(|digest| digest.hex()).unwrap_or_default())
    }
}

impl KeyRole {
    pub const ALL: [Self; 3] = [Self::Owner, Self::Publisher, Self::Reviewer];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Owner => "owner",
            Self::Publisher => "publisher",
            Self::Reviewer => "reviewer",
        }
    }
}

impl fmt::Display for KeyRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

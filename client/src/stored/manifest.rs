//! `extensions.json`: which units a project or user has pinned, and what was decided about each.
//!
//! It records decisions, not results, and holds no time, absolute path or machine state. It is sorted, so that two
//! people's changes merge. Nothing in it is believed: each pin passes the gate again before it is rendered.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use sealpack_core::log::Checkpoint;
use sealpack_core::name::FindingId;
use sealpack_core::{Digest, FullName, Kind, Signer, UnitName};
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};

use crate::stored::document::Format;

pub const FILE: &str = "extensions.json";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Manifest {
    pub agents: BTreeSet<String>,
    pub pins: BTreeMap<UnitId, Pin>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: Format,
    #[serde(default)]
    agents: BTreeSet<String>,
    #[serde(default)]
    units: Vec<Pin>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub id: UnitId,
    pub kind: Kind,
    pub version: Version,
    pub source: Source,
    /// The unit's full name, or the address that it came from.
    pub origin: String,
    #[serde(rename = "manifest_digest")]
    pub digest: Digest,
    pub trust_state: TrustState,
    pub scope: Scope,
    pub enabled: bool,
    /// Which versions `update` may move to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requirement: Option<VersionReq>,
    /// Where in its origin the unit was, which is also where `update` looks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<Upstream>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<Signer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<LogMark>,
    /// Each names the digest that it was given for, so that a merge cannot carry it to other bytes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub grants: BTreeMap<Grant, Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waivers: Vec<Waiver>,
    /// If any, the only agents that get the unit.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub agents: BTreeSet<String>,
    /// The `name` line of `SKILL.md` that `--as` replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name_line: Option<String>,
}

/// A unit's kind and the name that agents know it by: `skill:pdf`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId {
    pub kind: Kind,
    pub name: UnitName,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    /// A branch, tag or commit. A repository with none is followed on its default branch.
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// Absent for files that were imported from the disk, where nothing shows their commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The unit's folder, or its name in an index.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
}

/// The log that a pin was made from, and its head at the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogMark {
    pub fingerprint: Digest,
    pub head: Checkpoint,
}

/// Accepts one finding at one digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    pub finding: FindingId,
    pub digest: Digest,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

/// Defines an enum whose variants are the same words in JSON, flags and text.
macro_rules! words {
    ($(#[$doc:meta])* $type:ident { $($(#[$variant_doc:meta])* $variant:ident),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize, clap::ValueEnum)]
        #[serde(rename_all = "kebab-case")]
        pub enum $type { $($(#[$variant_doc])* $variant),+ }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    };
}
pub(crate) use words;

words!(Source { Builtin, Registry, Url, Git, Upload });

words!(Scope { Project, User });

words!(TrustState {
    /// Not yet through the gate.
    Unknown,
    /// Through the gate, and waiting for approval.
    Scanned,
    /// Held for a blocking finding.
    Quarantined,
    Trusted,
    Revoked,
});

words!(
    /// A decision that approval alone does not include.
    Grant {
        /// It ships scripts, runs commands on load or starts a process.
        Code,
        /// No key signed it.
        Unsigned,
        /// Its process is not a listed runner with an exact version and checked arguments.
        Runner,
    }
);

impl Pin {
    /// Only an active unit reaches an agent.
    pub fn is_active(&self) -> bool {
        self.trust_state == TrustState::Trusted && self.enabled
    }

    /// Whether a person, or first-party trust, has approved these bytes, even if they were revoked since.
    pub fn was_approved(&self) -> bool {
        matches!(self.trust_state, TrustState::Trusted | TrustState::Revoked)
    }

    pub fn is_for(&self, agent: &str) -> bool {
        self.agents.is_empty() || self.agents.contains(agent)
    }

    pub fn has(&self, grant: Grant) -> bool {
        self.grants.get(&grant) == Some(&self.digest)
    }

    /// The waivers that hold for this digest at `now`.
    pub fn waivers_at(&self, now: Timestamp) -> impl Iterator<Item = &Waiver> {
        self.waivers
            .iter()
            .filter(move |waiver| waiver.digest == self.digest && waiver.expires.is_none_or(|end| now < end))
    }

    /// The origin, if it is a name.
    pub fn full_name(&self) -> Option<FullName> {
        self.origin.parse().ok()
    }
}

impl Source {
    /// Whether the project keeps the archive, because nowhere else can be relied on to.
    pub fn is_vendored(self) -> bool {
        self != Self::Registry
    }
}

impl TryFrom<Stored> for Manifest {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        let mut pins = BTreeMap::new();
        for pin in stored.units {
            if pin.kind != pin.id.kind {
                return Err(format!("`{}` has the kind `{}`", pin.id, pin.kind));
            } else if let Some(twin) = pins.insert(pin.id.clone(), pin) {
                return Err(format!("`{}` is listed twice", twin.id));
            }
        }
        Ok(Self { agents: stored.agents, pins })
    }
}

impl From<Manifest> for Stored {
    fn from(manifest: Manifest) -> Self {
        Self { version: Format, agents: manifest.agents, units: manifest.pins.into_values().collect() }
    }
}

impl FromStr for UnitId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once(':').ok_or_else(|| format!("{text:?} is not an id such as `skill:pdf`"))?;
        Ok(Self { kind: kind.parse()?, name: name.parse::<UnitName>().map_err(|error| error.to_string())? })
    }
}

impl fmt::Display for UnitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.name)
    }
}

sealpack_core::serde_as_text!(UnitId);

//! What a replayed log says about releases.

use std::fmt;

use semver::{BuildMetadata, Version, VersionReq};
use serde::{Deserialize, Serialize};

use super::{KeyRole, Log};
use crate::name::FindingId;
use crate::{Digest, Kind, PublicKey, Signer, UnitName};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub name: UnitName,
    pub version: Version,
    pub kind: Kind,
    pub digest: Digest,
    /// The archive's length in bytes.
    pub size: u64,
    pub signer: Signer,
    /// Unix seconds.
    pub time: u64,
    pub(super) deprecated: bool,
    /// The position of the entry that yanked it.
    pub(super) yanked_at: Option<u64>,
    pub(super) revoked: bool,
    /// The number of reviews required when it was released.
    pub(super) required_reviews: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Live,
    /// Still resolves, with a warning.
    Deprecated,
    /// Does not resolve until it has the reviews that the namespace requires.
    Unreviewed,
    /// Pins keep working; nothing new resolves to it.
    Yanked,
    /// The release or its key was revoked. This is final.
    Revoked,
}

#[derive(Clone, Debug)]
pub(super) struct Waiver {
    pub finding: FindingId,
    pub expires: Option<u64>,
    pub reviewer: PublicKey,
}

impl Log {
    /// The name of every unit ever released, in order.
    pub fn units(&self) -> impl Iterator<Item = &UnitName> {
        self.units.keys()
    }

    /// Every release, by unit and then by version.
    pub fn all_releases(&self) -> impl Iterator<Item = &Release> {
        self.units().flat_map(|name| self.releases(name))
    }

    /// A unit's releases, from the lowest version to the highest.
    pub fn releases(&self, name: &UnitName) -> impl DoubleEndedIterator<Item = &Release> + use<'_> {
        self.units.get(name).into_iter().flat_map(|versions| versions.values()).map(|index| &self.releases[*index])
    }

    pub fn release(&self, name: &UnitName, version: &Version) -> Option<&Release> {
        self.position(name, version).map(|index| &self.releases[index])
    }

    pub fn release_by_digest(&self, digest: Digest) -> Option<&Release> {
        self.digests.get(&digest).map(|index| &self.releases[*index])
    }

    /// The highest version that matches and resolves. With no requirement, a pre-release is the last resort.
    pub fn resolve(&self, name: &UnitName, requirement: Option<&VersionReq>) -> Option<&Release> {
        self.resolve_where(name, requirement, |_| true)
    }

    /// The release that stands for a unit where it is listed: the one that resolves, or else the highest.
    pub fn listed(&self, name: &UnitName) -> Option<&Release> {
        self.resolve(name, None).or_else(|| self.releases(name).next_back())
    }

    /// Like [`Self::resolve`], among the releases that `accept` takes.
    pub fn resolve_where(
        &self,
        name: &UnitName,
        requirement: Option<&VersionReq>,
        accept: impl Fn(&Release) -> bool,
    ) -> Option<&Release> {
        let candidates =
            || self.releases(name).rev().filter(|release| self.status(release).resolves() && accept(release));
        match requirement {
            Some(requirement) => candidates().find(|release| requirement.matches(&release.version)),
            None => candidates().find(|release| release.version.pre.is_empty()).or_else(|| candidates().next()),
        }
    }

    pub fn status(&self, release: &Release) -> Status {
        if release.revoked || self.keys.is_revoked(KeyRole::Publisher, &release.signer.key) {
            Status::Revoked
        } else if self.reviewers(release).count() < self.reviews_needed(release) as usize {
            Status::Unreviewed
        } else if release.yanked_at.is_some() {
            Status::Yanked
        } else if release.deprecated {
            Status::Deprecated
        } else {
            Status::Live
        }
    }

    /// Raising the requirement leaves earlier releases alone; lowering it frees those that wait.
    pub fn reviews_needed(&self, release: &Release) -> u32 {
        release.required_reviews.min(self.required_reviews)
    }

    /// Whether it ever had the reviews that it needs, counting those of keys that were revoked since.
    pub fn was_reviewed(&self, release: &Release) -> bool {
        self.reviews.get(&release.digest).map_or(0, |keys| keys.len()) >= self.reviews_needed(release) as usize
    }

    /// The distinct keys whose reviews of `release` stand.
    pub fn reviewers(&self, release: &Release) -> impl Iterator<Item = &PublicKey> + use<'_> {
        self.reviews
            .get(&release.digest)
            .into_iter()
            .flatten()
            .filter(|key| !self.keys.is_revoked(KeyRole::Reviewer, key))
    }

    /// The findings of the release at `digest` that a reviewer has waived, as of `now`.
    pub fn waived(&self, digest: Digest, now: u64) -> impl Iterator<Item = &FindingId> {
        self.waived_for(digest, self.release_by_digest(digest).map(|release| release.signer.key), now)
    }

    /// The same for an archive that need not be released yet. A waiver by its `signer` counts for nothing: replay cannot
    /// refuse one, because it may come before the release.
    pub fn waived_for(&self, digest: Digest, signer: Option<PublicKey>, now: u64) -> impl Iterator<Item = &FindingId> {
        let waivers = self.waivers.get(&digest).into_iter().flatten();
        waivers
            .filter(move |waiver| Some(waiver.reviewer) != signer)
            .filter(move |waiver| waiver.expires.is_none_or(|expires| now < expires))
            .filter(|waiver| !self.keys.is_revoked(KeyRole::Reviewer, &waiver.reviewer))
            .map(|waiver| &waiver.finding)
    }

    pub(super) fn position(&self, name: &UnitName, version: &Version) -> Option<usize> {
        self.units.get(name)?.get(&precedence(version)).copied()
    }
}

/// Versions that differ only in build metadata are one version.
pub(super) fn precedence(version: &Version) -> Version {
    Version { build: BuildMetadata::EMPTY, ..version.clone() }
}

impl Status {
    pub fn resolves(self) -> bool {
        matches!(self, Self::Live | Self::Deprecated)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Deprecated => "deprecated",
            Self::Unreviewed => "unreviewed",
            Self::Yanked => "yanked",
            Self::Revoked => "revoked",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

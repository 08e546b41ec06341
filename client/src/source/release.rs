//! Resolves names against a namespace's verified log, and nowhere else.

use sealpack_core::log::{Release, Status};
use sealpack_core::{Namespace, UnitName};
use semver::VersionReq;

use super::Offer;
use crate::error::did_you_mean;
use crate::gate::{Claim, Gate};
use crate::registry::view::View;
use crate::stored::manifest::Source;
use crate::{Error, Result};

pub fn offers(
    gate: &Gate,
    namespace: &Namespace,
    name: Option<&UnitName>,
    requirement: Option<&VersionReq>,
) -> Result<Vec<Offer>> {
    let view = gate.view(namespace)?;
    let is_ripe = |release: &Release| gate.policy.is_ripe(view, release, gate.context.unix_seconds());
    // If policy allows no version yet, the gate says which rule refuses the newest.
    let resolve =
        |name| view.log.resolve_where(name, requirement, is_ripe).or_else(|| view.log.resolve(name, requirement));
    let releases: Vec<_> = match name {
        Some(name) => vec![resolve(name).ok_or_else(|| unresolved(view, name, requirement))?],
        None => view.log.units().filter_map(resolve).collect(),
    };
    if releases.is_empty() {
        return Err(Error::not_found(format!("`{namespace}` has no release that can be installed")));
    }
    let offer = |release: &Release| Offer {
        name: release.name.clone(),
        claim: Claim {
            source: Source::Registry,
            origin: format!("{namespace}/{}", release.name),
            digest: release.digest,
            log: None,
        },
        requirement: requirement.cloned(),
        upstream: None,
        unverified_files: None,
        notes: Vec::new(),
    };
    Ok(releases.into_iter().map(offer).collect())
}

fn unresolved(view: &View, name: &UnitName, requirement: Option<&VersionReq>) -> Error {
    let (log, namespace) = (&view.log, view.log.namespace());
    let matching =
        log.releases(name).rfind(|release| requirement.is_none_or(|wanted| wanted.matches(&release.version)));
    let error = match (matching, requirement) {
        (Some(release), _) if log.status(release) == Status::Unreviewed => {
            let (has, needs) = (log.reviewers(release).count(), log.reviews_needed(release));
            Error::untrusted(format!(
                "{namespace}/{name} {} is unreviewed: it has {has} of {needs} reviews",
                release.version
            ))
        }
        (Some(release), _) => {
            Error::untrusted(format!("{namespace}/{name} {} is {}", release.version, log.status(release)))
        }
        (None, Some(wanted)) if log.releases(name).next().is_some() => {
            Error::not_found(format!("no version of {namespace}/{name} matches `{wanted}`"))
        }
        (None, _) => {
            let nearest = did_you_mean(name.as_str(), log.units().map(UnitName::as_str));
            return Error::not_found(format!("`{namespace}` has no unit `{name}`"))
                .hint(nearest.unwrap_or_else(|| format!("see what it has with `sealpack search {namespace}`")));
        }
    };
    match log.resolve(name, None) {
        Some(latest) => error.hint(format!("the latest version that can be installed is {}", latest.version)),
        None => error,
    }
}

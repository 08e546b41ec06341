//! Where units come from. A source only says what it has and hands over files; the gate decides everything else.

mod address;
pub mod builtin;
pub mod folder;
mod git;
pub(crate) mod plugin;
mod release;
mod remote;
pub mod tree;
pub(crate) mod upload;
mod web;

use std::path::{Path, PathBuf};

use sealpack_core::unit::mcp;
use sealpack_core::{Draft, Files, Limits, Namespace, Unit, UnitName, archive, parallel};
use semver::{Version, VersionReq};

pub use self::address::Address;
pub use self::remote::{Fetched, Wanted, current};
use crate::gate::{Checked, Claim, Gate};
use crate::stored::disk::Keep;
use crate::stored::manifest::{Pin, Source, Upstream};
use crate::stored::store::Archives;
use crate::{Error, Result};

/// What a user asks to install.
#[derive(Clone, Debug)]
pub enum Spec {
    /// `acme/pdf@^1`, or with no name, `acme/*`.
    Named { namespace: Namespace, name: Option<UnitName>, requirement: Option<VersionReq> },
    /// A folder, zip or `.skill` file that holds one unit or several.
    Path(PathBuf),
    /// A repository, an archive's URL, a site's index or an MCP registry's entry.
    Address(Address),
    /// A remote MCP server's HTTPS address.
    Endpoint(String),
}

/// One unit that a source has.
#[derive(Clone, Debug)]
pub struct Offer {
    /// What the source calls it. The gate goes by the files.
    pub name: UnitName,
    pub claim: Claim,
    pub requirement: Option<VersionReq>,
    pub upstream: Option<Upstream>,
    /// `None` if they are still to be fetched.
    pub unverified_files: Option<Files>,
    /// What the user should know about how it was read.
    pub notes: Vec<String>,
}

impl Spec {
    /// `acme/pdf` is a path only if it exists and names no trusted namespace or built-in unit: a folder in a cloned
    /// repository must not stand in for a trusted unit.
    pub fn parse(text: &str, gate: &Gate) -> Result<Self> {
        if let Some(address) = Address::parse(text)? {
            return Ok(Self::Address(address));
        } else if text.contains("://") {
            return Ok(Self::Endpoint(text.to_owned()));
        }
        let exists = Path::new(text).exists();
        let is_trusted = |namespace: &Namespace, name| {
            gate.trust.anchors.contains_key(namespace)
                || (*namespace == Namespace::builtin() && builtin::offers(name, None).is_ok())
        };
        match Self::named(text) {
            Ok(Self::Named { namespace, name, .. }) if exists && !is_trusted(&namespace, name.as_ref()) => {
                Ok(Self::Path(text.into()))
            }
            Ok(named) => Ok(named),
            Err(_) if exists || text.starts_with(['.', '/', '~']) || Path::new(text).is_absolute() => {
                Ok(Self::Path(text.into()))
            }
            Err(error) => {
                Err(error.during(format!("`{text}` is neither a path that exists nor a name such as `acme/pdf`")))
            }
        }
    }

    /// Never a path or an address. A name with no namespace is a built-in unit's.
    pub fn named(text: &str) -> Result<Self> {
        let (name, requirement) =
            text.split_once('@').map_or((text, None), |(name, requirement)| (name, Some(requirement)));
        let (namespace, name) = name.split_once('/').unwrap_or(("builtin", name));
        Ok(Self::Named {
            namespace: namespace.parse().map_err(Error::invalid)?,
            name: (name != "*").then(|| name.parse()).transpose().map_err(Error::invalid)?,
            requirement: requirement.filter(|text| *text != "latest").map(parse_requirement).transpose()?,
        })
    }

    /// For a spec from [`Self::named`], which means the same in every project.
    pub fn offers(&self, gate: &Gate) -> Result<Vec<Offer>> {
        self.offers_for(gate, Path::new("."), None, &[])
    }

    /// For the project at `root`. If `only` has names, a tree or index offers just the units that have them.
    pub fn offers_for(
        &self,
        gate: &Gate,
        root: &Path,
        rename: Option<&UnitName>,
        only: &[UnitName],
    ) -> Result<Vec<Offer>> {
        match self {
            Self::Named { namespace, name, requirement } if *namespace == Namespace::builtin() => {
                builtin::offers(name.as_ref(), requirement.as_ref())
            }
            Self::Named { namespace, name, requirement } => {
                release::offers(gate, namespace, name.as_ref(), requirement.as_ref())
            }
            Self::Path(path) => upload::offers(gate, path, only),
            Self::Address(address) => address.offers(gate, root, only),
            Self::Endpoint(url) => {
                let files = mcp::from_endpoint(url, rename).map_err(Error::invalid)?;
                let draft = Draft::read(files, "").map_err(Error::invalid)?;
                let endpoint = draft.about().server.as_ref().and_then(|server| server.launch().endpoint());
                let origin = endpoint.map_or_else(|| url.clone(), crate::http::shown);
                Ok(vec![Offer::unsigned(&draft, Source::Url, Some(origin))?])
            }
        }
    }
}

impl Offer {
    /// Files that have no identity get one in the `local` namespace. `origin` defaults to that name.
    pub fn unsigned(draft: &Draft, source: Source, origin: Option<String>) -> Result<Self> {
        let version = draft.about().version.clone().unwrap_or(Version::new(0, 0, 0));
        let unit = draft.pack(&Namespace::local(), &version).map_err(Error::invalid)?;
        Ok(Self::of(source, origin.unwrap_or_else(|| unit.name().to_string()), &unit))
    }

    pub fn of(source: Source, origin: String, unit: &Unit) -> Self {
        let (name, claim) = (unit.name().name.clone(), Claim { source, origin, digest: unit.digest(), log: None });
        Self {
            name,
            claim,
            requirement: None,
            upstream: None,
            unverified_files: Some(unit.files().clone()),
            notes: Vec::new(),
        }
    }

    /// Records in a pin what `update` needs to find the unit again.
    pub fn mark(&self, pin: Pin) -> Pin {
        Pin { requirement: self.requirement.clone(), upstream: self.upstream.clone(), ..pin }
    }

    /// Fetches it if need be, and takes it through the gate.
    pub fn check(&self, gate: &Gate) -> Result<Checked> {
        match &self.unverified_files {
            Some(files) => check_new(gate, &self.claim, files.clone()),
            None => fetch_checked(gate, &self.claim),
        }
    }
}

/// The claimed unit, through the gate: from the user's cache, or else from its source.
pub fn fetch_checked(gate: &Gate, claim: &Claim) -> Result<Checked> {
    let cached = Archives::cached(gate.context).files(claim.digest).map(|files| gate.check(claim, files));
    match cached {
        Some(Ok(checked)) => Ok(checked),
        // The digest does not cover `SIGNATURE`, so another copy of the same files may yet pass.
        Some(Err(error)) => download(gate, claim).map_or(Err(error), |files| gate.check(claim, files)),
        None => check_new(gate, claim, download(gate, claim)?),
    }
}

/// For files that will need a scan. There is a thread for each unit, and each would need memory of its own for that.
fn check_new(gate: &Gate, claim: &Claim, files: Files) -> Result<Checked> {
    parallel::run(|| gate.check(claim, files))
}

/// Files with the claimed digest, for comparing with. They may be revoked or blocked.
pub fn fetch_unverified(gate: &Gate, claim: &Claim) -> Result<Files> {
    Archives::cached(gate.context).files(claim.digest).map_or_else(|| download(gate, claim), Ok)
}

fn download(gate: &Gate, claim: &Claim) -> Result<Files> {
    if claim.source != Source::Registry {
        let builtin = builtin::all()?.into_iter().find(|unit| unit.digest() == claim.digest);
        return builtin.map(|unit| unit.files().clone()).ok_or_else(|| {
            Error::unavailable("its archive in `.sealpack/vendor` is missing or changed")
                .hint("restore it from git, or install it again")
        });
    }
    let (view, release) = gate.listing(claim)?;
    let bytes = view.unverified_archive(gate.context, release)?;
    let files = archive::read(&bytes, &Limits::default())
        .map_err(|cause| Error::untrusted("its archive is damaged or altered").cause(cause))?;
    let found = files.digest();
    if found != claim.digest {
        return Err(Error::untrusted(format!("its archive has the digest {found}, but the log says {}", claim.digest)));
    }
    Archives::cached(gate.context).put(found, &bytes, Keep::Derived)?;
    Ok(files)
}

/// A whole version means exactly that version; anything else follows Cargo's rules.
fn parse_requirement(text: &str) -> Result<VersionReq> {
    let text = text.trim().trim_start_matches('v');
    let exact = text.parse::<Version>().map(|version| format!("={version}"));
    exact.as_deref().unwrap_or(text).parse().map_err(|cause| {
        Error::invalid(format!("{text:?} is not a version such as `1.2.3` or a requirement such as `^1`")).cause(cause)
    })
}

//! `sealpack.json`, which puts a unit's name, version, kind and executable bits under its signature:
//!
//! ```json
//! { "format": 1, "name": "acme/pdf", "version": "1.0.0", "kind": "skill", "executables": ["scripts/fill.py"] }
//! ```

use std::collections::BTreeSet;
use std::fmt;

use semver::Version;
use serde::{Deserialize, Serialize};

use super::{About, Kind, UnitError};
use crate::files::SIGNATURE;
use crate::{EntryPath, File, Files, FullName, Namespace};

/// The root file that holds a unit's identity.
pub const DESCRIPTOR: &str = "sealpack.json";

pub(super) const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Descriptor {
    pub format: u32,
    pub name: FullName,
    pub version: Version,
    pub kind: Kind,
    pub executables: BTreeSet<EntryPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

/// Where a publisher says that they took someone else's files from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    pub url: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
}

impl Descriptor {
    pub fn parse(bytes: &[u8]) -> Result<Self, UnitError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let invalid = |error: serde_json::Error| UnitError::Descriptor(error.to_string());
        match serde_json::from_slice::<Versioned>(bytes).map_err(invalid)?.format {
            FORMAT => serde_json::from_slice(bytes).map_err(invalid),
            0 => Err(UnitError::Descriptor("there is no format 0".to_owned())),
            newer => Err(UnitError::NewerFormat(newer)),
        }
    }

    /// The identity of an ADOS plugin that has only its manifest. Nothing signs its modes, so its content decides them.
    pub fn implied(files: &Files, about: &About) -> Option<Self> {
        let is_program = |file: &File| file.bytes().starts_with(b"#!") || file.bytes().starts_with(b"\x7fELF");
        let programs = files.iter().filter(|(path, file)| is_program(file) && path.as_str() != SIGNATURE);
        about.plugin.as_ref().and(Some(Self {
            format: FORMAT,
            name: FullName { namespace: Namespace::local(), name: about.name.clone()? },
            version: about.version.clone()?,
            kind: Kind::Ados,
            executables: programs.map(|(path, _)| path.clone()).collect(),
            origin: None,
        }))
    }

    /// Agents go by the kind's own file, so an identity that disagreed with it could pass one unit off as another.
    pub fn check_against(&self, files: &Files, kind: Kind, about: &About) -> Result<(), UnitError> {
        let fault = if self.kind != kind {
            format!("it says `{}`, but the files make a `{kind}`", self.kind)
        } else if let Some(name) = about.name.as_ref().filter(|name| **name != self.name.name) {
            format!("it says `{}`, but `{}` says `{name}`", self.name.name, kind.marker())
        } else if let Some(path) = self.executables.iter().find(|path| files.get(path.as_str()).is_none()) {
            format!("the executable `{path}` is missing")
        } else if let Some(path) = [SIGNATURE, DESCRIPTOR].into_iter().find(|path| self.executables.contains(*path)) {
            format!("`{path}` cannot be executable")
        } else {
            return kind.check_version(about, &self.version);
        };
        Err(UnitError::Descriptor(fault))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)?;
        self.commit.iter().try_for_each(|commit| write!(f, " at {commit}"))?;
        if self.path.is_empty() { Ok(()) } else { write!(f, ", in `{}`", self.path) }
    }
}

//! The kinds of unit: which file marks each, and which module validates it.

use std::fmt;
use std::str::FromStr;

use semver::Version;
use serde::{Deserialize, Serialize};

use super::{About, UnitError, ados, extension, mcp, skill};
use crate::Files;
use crate::boundary::Boundary;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Skill,
    Mcp,
    Extension,
    Ados,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Skill, Self::Mcp, Self::Extension, Self::Ados];

    /// The root file by which the kind is recognised.
    pub fn marker(self) -> &'static str {
        match self {
            Self::Skill => skill::FILE,
            Self::Mcp => mcp::FILE,
            Self::Extension => extension::FILE,
            Self::Ados => ados::FILE,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Skill => "skill",
            Self::Mcp => "mcp",
            Self::Extension => "extension",
            Self::Ados => "ados",
        }
    }

    /// Whether a host reads the unit's name and version from its own file, so that neither can be changed.
    pub fn has_own_identity(self) -> bool {
        matches!(self, Self::Extension | Self::Ados)
    }

    pub fn of(files: &Files) -> Result<Self, UnitError> {
        // An extension may contribute a skill, and a skill may hold a `server.json` as an ordinary file.
        if let Some(kind) =
            [Self::Extension].into_iter().chain(Self::ALL).find(|kind| files.get(kind.marker()).is_some())
        {
            return Ok(kind);
        }
        let misspelt = Self::ALL.map(Self::marker).into_iter().find_map(|expected| {
            let (found, _) = files.iter().find(|(path, _)| path.as_str().eq_ignore_ascii_case(expected))?;
            Some(UnitError::Misspelt { found: found.to_string(), expected })
        });
        Err(misspelt.unwrap_or(UnitError::NoKind))
    }

    pub(super) fn check_version(self, about: &About, version: &Version) -> Result<(), UnitError> {
        let own = about.version.clone().filter(|own| self.has_own_identity() && own != version);
        own.map_or(Ok(()), |own| Err(UnitError::OwnVersion { marker: self.marker(), own }))
    }

    pub(super) fn describe(self, files: &Files) -> Result<About, UnitError> {
        let bytes = files.get(self.marker()).ok_or(UnitError::NoKind)?.bytes();
        let about = match self {
            Self::Skill => skill::describe(bytes)?,
            Self::Mcp => mcp::describe(bytes)?,
            Self::Extension => extension::describe(files)?,
            Self::Ados => ados::describe(files)?,
        };
        Ok(About { boundary: Boundary::of(files)?, ..about })
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|kind| kind.as_str() == text);
        known.ok_or_else(|| format!("{text:?} is not a kind: use {}", Self::ALL.map(Self::as_str).join(", ")))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

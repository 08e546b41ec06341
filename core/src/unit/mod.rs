//! Units: an author's files ([`Draft`]), and the same files with an identity ([`Unit`]).
//!
//! The identity is the root file `sealpack.json`, which puts the name, version, kind and executable bits under the
//! signature:
//!
//! ```json
//! { "format": 1, "name": "acme/pdf", "version": "1.0.0", "kind": "skill", "executables": ["scripts/fill.py"] }
//! ```

pub mod ados;
pub mod extension;
pub mod frontmatter;
mod json;
pub mod mcp;
pub mod skill;

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::boundary::{Boundary, BoundaryError};
use crate::files::{LimitError, PathError, SIGNATURE};
use crate::verify::{self, UnverifiedSignature, VerifyError};
use crate::{Digest, EntryPath, File, Files, FullName, Limits, Namespace, PrivateKey, SignerId, UnitName};

/// The root file that holds a unit's identity.
pub const DESCRIPTOR: &str = "sealpack.json";

const FORMAT: u32 = 1;

/// Valid files with an identity. Nothing is known yet about who made them.
#[derive(Clone, Debug)]
pub struct Unit {
    files: Files,
    digest: Digest,
    descriptor: Descriptor,
    about: About,
}

/// An author's valid files, without `sealpack.json` and `SIGNATURE`.
#[derive(Clone, Debug)]
pub struct Draft {
    files: Files,
    kind: Kind,
    name: UnitName,
    about: About,
    earlier_version: Option<Version>,
    origin: Option<Origin>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Skill,
    Mcp,
    Extension,
    Ados,
}

/// What a kind's own file says about the unit.
#[derive(Clone, Debug, Default)]
pub struct About {
    /// `None` if the file gives no usable name.
    pub name: Option<UnitName>,
    pub version: Option<Version>,
    pub description: String,
    /// Things that some agent may mind.
    pub warnings: Vec<String>,
    /// Present for [`Kind::Mcp`].
    pub server: Option<mcp::Server>,
    /// Present for [`Kind::Extension`].
    pub extension: Option<extension::Extension>,
    /// Present for [`Kind::Ados`].
    pub plugin: Option<ados::Plugin>,
    /// Present if the unit has a `ctxsec.yaml`.
    pub boundary: Option<Boundary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Descriptor {
    format: u32,
    name: FullName,
    version: Version,
    kind: Kind,
    executables: BTreeSet<EntryPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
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

#[derive(Debug, thiserror::Error)]
pub enum UnitError {
    #[error("there is no `SKILL.md`, `server.json`, `autohand.extension.json` or `manifest.yaml`")]
    NoKind,
    #[error("agents look for `{expected}`; rename `{found}`")]
    Misspelt { found: String, expected: &'static str },
    #[error("neither the unit nor its folder has a usable name; set `name` to lowercase letters, digits and hyphens")]
    NoName,
    #[error("there is no `sealpack.json`; pack the unit first")]
    NotPacked,
    #[error("`sealpack.json` is invalid: {0}")]
    Descriptor(String),
    #[error("`sealpack.json` has format {0}, which needs a newer Sealpack")]
    NewerFormat(u32),
    #[error("its host goes by the version in `{marker}`, which is {own}; change it there")]
    OwnVersion { marker: &'static str, own: Version },
    #[error("Sealpack needs the name `{0}` for a file of its own; rename yours")]
    ReservedFile(&'static str),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Limit(#[from] LimitError),
    #[error(transparent)]
    Skill(#[from] skill::SkillError),
    #[error(transparent)]
    Mcp(#[from] mcp::ServerError),
    #[error(transparent)]
    Extension(#[from] extension::ExtensionError),
    #[error(transparent)]
    Plugin(#[from] ados::PluginError),
    #[error(transparent)]
    Boundary(#[from] BoundaryError),
}

impl Unit {
    /// Reads files that hold a `sealpack.json`, which also gives their modes, or an ADOS plugin packed elsewhere.
    pub fn read(files: Files) -> Result<Self, UnitError> {
        files.check_portable()?;
        let descriptor = files.get(DESCRIPTOR).map(|file| Descriptor::parse(file.bytes())).transpose()?;
        let kind = Kind::of(&files)?;
        let about = kind.describe(&files)?;
        let descriptor = descriptor.or_else(|| Descriptor::implied(&files, &about)).ok_or(UnitError::NotPacked)?;
        descriptor.check_against(&files, kind, &about)?;
        let files: Files = files
            .iter()
            .map(|(path, file)| (path.clone(), file.clone().with_executable(descriptor.executables.contains(path))))
            .collect();
        Ok(Self { digest: files.digest(), files, descriptor, about })
    }

    /// Whether it was packed by another tool, and so names no namespace.
    pub fn is_foreign(&self) -> bool {
        self.files.get(DESCRIPTOR).is_none()
    }

    /// A foreign unit belongs to the namespace whose log lists it. Any other keeps the one that it was signed with.
    pub fn listed_in(mut self, namespace: &Namespace) -> Self {
        if self.is_foreign() {
            self.descriptor.name.namespace = namespace.clone();
        }
        self
    }

    pub fn sign(&mut self, id: &SignerId, key: &PrivateKey) {
        verify::sign(&mut self.files, id, key);
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn name(&self) -> &FullName {
        &self.descriptor.name
    }

    pub fn version(&self) -> &Version {
        &self.descriptor.version
    }

    pub fn kind(&self) -> Kind {
        self.descriptor.kind
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.descriptor.origin.as_ref()
    }

    pub fn about(&self) -> &About {
        &self.about
    }
}

impl Draft {
    /// Validates an author's files, dropping an earlier identity and signature. `folder` is the name to fall back on.
    pub fn read(mut files: Files, folder: &str) -> Result<Self, UnitError> {
        // A file of the author's own under one of our two names must not vanish from the unit.
        if matches!(UnverifiedSignature::read(&files), Err(VerifyError::Malformed)) {
            return Err(UnitError::ReservedFile(SIGNATURE));
        }
        files.remove(SIGNATURE);
        let earlier = files.remove(DESCRIPTOR).map(|file| Descriptor::parse(file.bytes())).transpose()?;
        files.check_portable()?;
        let kind = Kind::of(&files)?;
        let mut about = kind.describe(&files)?;
        // Some tools unzip without modes.
        let has_modes = files.iter().any(|(_, file)| file.executable);
        for path in earlier.iter().filter(|_| !has_modes).flat_map(|earlier| &earlier.executables) {
            files.remove(path.as_str()).map(|file| files.insert(path.clone(), file.with_executable(true)));
        }
        let (earlier_name, earlier_version) = earlier.map(|earlier| (earlier.name.name, earlier.version)).unzip();
        let name = about.name.clone().or(earlier_name).or_else(|| UnitName::slug(folder)).ok_or(UnitError::NoName)?;
        if kind == Kind::Skill && !folder.is_empty() && about.name.is_some() && name.as_str() != folder {
            about.warnings.push(format!("the folder is `{folder}`, but the skill is named and installed as `{name}`"));
        }
        Ok(Self { files, kind, name, about, earlier_version, origin: None })
    }

    /// The version that it states, or else the one that it was last packed with.
    pub fn version(&self) -> Option<&Version> {
        self.about.version.as_ref().or(self.earlier_version.as_ref())
    }

    pub fn with_origin(self, origin: Option<Origin>) -> Self {
        Self { origin, ..self }
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// Gives the files an identity. The same draft, namespace and version always give the same digest.
    pub fn pack(&self, namespace: &Namespace, version: &Version) -> Result<Unit, UnitError> {
        self.kind.check_version(&self.about, version)?;
        let descriptor = Descriptor {
            format: FORMAT,
            name: FullName { namespace: namespace.clone(), name: self.name.clone() },
            version: version.clone(),
            kind: self.kind,
            executables: self.files.iter().filter(|(_, file)| file.executable).map(|(path, _)| path.clone()).collect(),
            origin: self.origin.clone(),
        };
        let json = serde_json::to_string_pretty(&descriptor).expect("a descriptor always serialises") + "\n";
        let mut files = self.files.clone();
        files.insert(EntryPath::fixed(DESCRIPTOR), File::new(json));
        // Check with a signature's name and size in place, so that signing can never make the unit invalid.
        files.insert(EntryPath::fixed(SIGNATURE), File::new(vec![0; 512]));
        files.check_portable()?;
        let mut tally = Limits::default().tally();
        files.iter().try_for_each(|(path, file)| tally.add(path.as_str(), file.bytes().len() as u64))?;
        files.remove(SIGNATURE);
        Ok(Unit { digest: files.digest(), files, descriptor, about: self.about.clone() })
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn name(&self) -> &UnitName {
        &self.name
    }

    pub fn about(&self) -> &About {
        &self.about
    }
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

    fn check_version(self, about: &About, version: &Version) -> Result<(), UnitError> {
        let own = about.version.clone().filter(|own| self.has_own_identity() && own != version);
        own.map_or(Ok(()), |own| Err(UnitError::OwnVersion { marker: self.marker(), own }))
    }

    fn describe(self, files: &Files) -> Result<About, UnitError> {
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

impl Descriptor {
    fn parse(bytes: &[u8]) -> Result<Self, UnitError> {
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
    fn implied(files: &Files, about: &About) -> Option<Self> {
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
    fn check_against(&self, files: &Files, kind: Kind, about: &About) -> Result<(), UnitError> {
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

/// Reads a version as authors write it: `1.10` is 1.10.0 and `v2` is 2.0.0.
pub fn parse_version(text: &str) -> Result<Version, semver::Error> {
    let text = text.trim().trim_start_matches('v');
    text.parse().or_else(|error| [".0", ".0.0"].iter().find_map(|end| format!("{text}{end}").parse().ok()).ok_or(error))
}

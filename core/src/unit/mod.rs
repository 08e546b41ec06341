//! Units: an author's files ([`Draft`]), and the same files with an identity ([`Unit`]).

pub mod ados;
mod descriptor;
pub mod extension;
pub mod frontmatter;
mod json;
mod kind;
pub mod mcp;
pub mod skill;

use semver::Version;

use self::descriptor::Descriptor;
pub use self::descriptor::{DESCRIPTOR, Origin};
pub use self::kind::Kind;
use crate::boundary::{Boundary, BoundaryError};
use crate::files::{LimitError, PathError, SIGNATURE};
use crate::verify::{self, UnverifiedSignature, VerifyError};
use crate::{Digest, EntryPath, File, Files, FullName, Limits, Namespace, PrivateKey, SignerId, UnitName};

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
            format: descriptor::FORMAT,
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

/// Reads a version as authors write it: `1.10` is 1.10.0 and `v2` is 2.0.0.
pub fn parse_version(text: &str) -> Result<Version, semver::Error> {
    let text = text.trim().trim_start_matches('v');
    text.parse().or_else(|error| [".0", ".0.0"].iter().find_map(|end| format!("{text}{end}").parse().ok()).ok_or(error))
}

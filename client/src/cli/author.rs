//! `keygen`, `validate`, `pack`, `sign` and `verify`.

use std::path::{Path, PathBuf};

use clap::Args;
use sealpack_core::unit::parse_version;
use sealpack_core::{Namespace, SignerId};
use semver::Version;
use serde_json::json;

use super::output::{GOOD, Reply, Text, count};
use super::{KeyFlag, Shell};
use crate::publisher::author::{self, Signed};
use crate::publisher::keyring::{Generated, Keyring};
use crate::{Error, Result};

#[derive(Args)]
pub struct Keygen {
    /// Such as `acme-2027-A`. It goes into public logs, so name a role and not a person
    id: SignerId,
    /// Write the key here, and not among the user's keys
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Validate {
    /// A unit, or a tree or zip of units
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Pack {
    path: PathBuf,
    #[arg(long, value_name = "NAME")]
    namespace: Namespace,
    /// [default: the unit's own, or 0.1.0]
    #[arg(long, value_parser = parse_version)]
    version: Option<Version>,
    /// [default: <name>-<version>.zip]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Sign {
    /// An archive from `pack`, or a unit's folder
    path: PathBuf,
    /// For a folder
    #[arg(long, value_name = "NAME")]
    namespace: Option<Namespace>,
    /// For a folder [default: the unit's own, or 0.1.0]
    #[arg(long, value_parser = parse_version, requires = "namespace")]
    version: Option<Version>,
    #[command(flatten)]
    key: KeyFlag,
}

#[derive(Args)]
pub struct Verify {
    path: PathBuf,
    /// The public key to check against, in place of the trust list and your own keys
    #[arg(long, value_name = "PUBLIC.pem")]
    key: Option<String>,
}

impl Keygen {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let keyring = self.out.map_or_else(|| Keyring::of(&shell.context), |folder| Keyring::at(&folder));
        let key = keyring.generate(&shell.context, &self.id)?;
        Ok(Reply::new(&key, generated(&key)))
    }
}

impl Validate {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let (units, mut text) = (author::validate(&shell.context, &self.paths)?, Text::default());
        for unit in &units {
            text.status(
                GOOD,
                "Valid",
                format!("{}:{} at {} ({})", unit.kind, unit.name, unit.path.display(), count(unit.files, "file")),
            );
        }
        let notes = units.iter().flat_map(|unit| remarks(&unit.path, &unit.warnings, &unit.left_out));
        Ok(Reply::new(&json!({ "units": units }), text).notes(notes))
    }
}

impl Pack {
    pub fn run(self) -> Result<Reply> {
        let packed = author::pack(&self.path, &self.namespace, self.version.as_ref(), self.output.as_deref())?;
        let mut text =
            Text::of(GOOD, "Packed", format!("{} {} into {}", packed.name, packed.version, packed.path.display()));
        text.field("digest", packed.digest);
        Ok(Reply::new(&packed, text).notes(remarks(&self.path, &[], &packed.left_out)))
    }
}

impl Sign {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let key = Keyring::of(&shell.context).choose(self.key.key.as_deref())?;
        let signed = match (self.path.is_dir(), &self.namespace) {
            (false, None) => author::sign_archive(&self.path, &key)?,
            (true, Some(namespace)) => author::sign_folder(&self.path, namespace, self.version.as_ref(), &key)?,
            (true, None) => {
                return Err(Error::invalid("a folder is signed under a name").hint("pass `--namespace NAME`"));
            }
            (false, Some(_)) => {
                return Err(Error::invalid("an archive keeps the name and version that it was packed with"));
            }
        };
        Ok(signed_reply("Signed", &signed))
    }
}

impl Verify {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let keyring = Keyring::of(&shell.context);
        let signed = match &self.key {
            Some(key) => author::verify_with(&self.path, keyring.public_key(key)?)?,
            None => author::verify(&shell.nearest(None)?.gate()?, &self.path, &keyring.candidates(None)?)?,
        };
        Ok(signed_reply("Verified", &signed))
    }
}

pub fn generated(key: &Generated) -> Text {
    let mut text = Text::of(GOOD, "Generated", format!("{} ({})", key.id, key.key));
    text.field("keep secret", key.private_path.display()).field("share", key.public_path.display());
    text
}

/// A unit's warnings, and what was left out of it.
pub fn remarks(path: &Path, warnings: &[String], left_out: &[String]) -> Vec<String> {
    let left_out = (!left_out.is_empty()).then(|| format!("left out {}", left_out.join(", ")));
    warnings.iter().cloned().chain(left_out).map(|remark| format!("{}: {remark}", path.display())).collect()
}

fn signed_reply(done: &str, signed: &Signed) -> Reply {
    let mut text = Text::of(GOOD, done, signed.path.display());
    text.field("signer", format!("{} ({})", signed.signer, signed.key)).field("digest", signed.digest);
    Reply::new(signed, text)
}

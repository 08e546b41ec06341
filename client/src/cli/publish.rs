//! `publish`.

use std::path::PathBuf;

use clap::Args;
use sealpack_core::Namespace;
use sealpack_core::unit::parse_version;
use semver::Version;
use serde_json::json;

use super::author::remarks;
use super::output::{DIM, GOOD, Reply, Text, WARN};
use super::{KeyFlag, RegistryFlag, Shell};
use crate::Result;
use crate::publish::{self, Outcome, PublishRequest};

#[derive(Args)]
pub struct Publish {
    /// A unit's folder, an archive, or a tree or zip of units
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Needed unless PATH is a packed archive
    #[arg(long, value_name = "NAME")]
    namespace: Option<Namespace>,
    /// [default: the unit's own, or the next patch]
    #[arg(long, value_parser = parse_version)]
    version: Option<Version>,
    /// Run every check, and send nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    key: KeyFlag,
    #[command(flatten)]
    registry: RegistryFlag,
}

impl Publish {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let Self { paths, namespace, version, dry_run, key, registry } = self;
        let units = publish::publish(
            &shell.registry(registry)?,
            &PublishRequest { paths, namespace, version, key: key.key, dry_run },
        )?;
        let mut text = Text::default();
        for unit in &units {
            let (style, word) = match unit.outcome {
                Outcome::Published => (GOOD, "Published"),
                Outcome::Unchanged => (DIM, "Unchanged"),
                Outcome::Ready => (WARN, "Would publish"),
            };
            text.status(style, word, format!("{} {} ({})", unit.name, unit.version, unit.digest.short()));
        }
        let notes = units.iter().flat_map(|unit| remarks(&unit.path, &unit.warnings, &unit.left_out));
        Ok(Reply::new(&json!({ "units": units }), text).notes(notes))
    }
}

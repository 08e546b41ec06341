//! `publish`.

use std::path::PathBuf;

use clap::Args;
use sealpack_core::Namespace;
use sealpack_core::unit::parse_version;
use sealpack_core::wire::Category;
use semver::Version;
use serde_json::json;

use super::author::remarks;
use super::output::{DIM, GOOD, Reply, Text, WARN};
use super::{KeyFlag, RegistryFlag, Shell};
use crate::publish::{self, Outcome, PublishRequest};
use crate::{Error, Result};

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
    /// Have what the scanner blocks held for a reviewer, with this reason
    #[arg(long, value_name = "REASON")]
    request_waiver: Option<String>,
    #[command(flatten)]
    key: KeyFlag,
    #[command(flatten)]
    registry: RegistryFlag,
}

impl Publish {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let Self { paths, namespace, version, dry_run, request_waiver, key, registry } = self;
        let units = publish::publish(
            &shell.registry(registry)?,
            &PublishRequest { paths, namespace, version, key: key.key, dry_run, waiver: request_waiver },
        )?;
        let mut text = Text::default();
        for unit in &units {
            let (style, word) = match unit.outcome {
                Outcome::Published => (GOOD, "Published"),
                Outcome::Unchanged => (DIM, "Unchanged"),
                Outcome::Ready => (WARN, "Would publish"),
                Outcome::Held => (WARN, "Held"),
            };
            text.status(style, word, format!("{} {} ({})", unit.name, unit.version, unit.digest.short()));
        }
        let notes = units.iter().flat_map(|unit| remarks(&unit.path, &unit.warnings, &unit.left_out));
        let pending = units.iter().find(|unit| unit.outcome == Outcome::Held).map(|unit| {
            Error::new(Category::Pending, "what is held waits for a reviewer's waiver")
                .hint(format!("a reviewer finds it with `sealpack review list {}`", unit.name.namespace))
        });
        Ok(Reply::new(&json!({ "units": units }), text).notes(notes).failing(pending))
    }
}

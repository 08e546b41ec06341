//! `publish`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use sealpack_core::unit::parse_version;
use sealpack_core::wire::Category;
use sealpack_core::{Namespace, UnitName};
use semver::Version;

use super::author::remarks;
use super::output::{DIM, GOOD, Reply, Text, WARN, joined};
use super::{KeyFlag, RegistryFlag, Shell};
use crate::publisher::curate::LeftOut;
use crate::publisher::publish::{self, Outcome, PublishRequest};
use crate::{Error, Result};

/// How many paths a note names; `--json` has them all.
const LISTED: usize = 12;

#[derive(Args)]
pub struct Publish {
    /// A unit, an archive, a plugin or a tree of units; or an address, such as `github:OWNER/REPO#REF`
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Publish only this unit; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<UnitName>,
    /// Leave this unit out; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    except: Vec<UnitName>,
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
        let Self { paths, only, except, namespace, version, dry_run, request_waiver, key, registry } = self;
        let publishing = publish::publish(
            &shell.registry(registry)?,
            &PublishRequest { paths, only, except, namespace, version, key: key.key, dry_run, waiver: request_waiver },
        )?;
        let (units, mut text) = (&publishing.units, Text::default());
        for unit in units {
            let (style, word) = match unit.outcome {
                Outcome::Published => (GOOD, "Published"),
                Outcome::Unchanged => (DIM, "Unchanged"),
                Outcome::Ready => (WARN, "Would publish"),
                Outcome::Held => (WARN, "Held"),
            };
            text.status(style, word, format!("{} {} ({})", unit.name, unit.version, unit.digest.short()));
            unit.origin.iter().for_each(|origin| _ = text.field("taken from", origin));
        }
        let notes = units.iter().flat_map(|unit| remarks(&unit.path, &unit.warnings, &unit.left_out));
        let pending = units.iter().find(|unit| unit.outcome == Outcome::Held).map(|unit| {
            Error::new(Category::Pending, "what is held waits for a reviewer's waiver")
                .hint(format!("a reviewer finds it with `sealpack review list {}`", unit.name.namespace))
        });
        Ok(Reply::new(&publishing, text).notes(notes).notes(left_out(&publishing.left_out)).failing(pending))
    }
}

/// One line for each reason.
fn left_out(all: &[LeftOut]) -> impl Iterator<Item = String> {
    let mut paths: BTreeMap<_, Vec<_>> = BTreeMap::new();
    all.iter().for_each(|left| paths.entry(&left.reason).or_default().push(left.path.display()));
    paths.into_iter().map(|(reason, paths)| {
        let more = if paths.len() > LISTED { format!(" and {} more", paths.len() - LISTED) } else { String::new() };
        format!("left out {}{more}: {reason}", joined(paths.iter().take(LISTED)))
    })
}

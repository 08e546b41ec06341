//! `search`.

use std::collections::BTreeSet;

use clap::Args;

use super::output::{Reply, Text, brief, joined};
use super::{RegistryFlag, Shell};
use crate::Result;

#[derive(Args)]
pub struct Search {
    /// Words that must all occur; with none, everything
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    #[command(flatten)]
    registry: RegistryFlag,
}

impl Search {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let results = crate::registry::search::search(
            &shell.context,
            &shell.nearest(None)?.trust_list()?,
            self.registry.registry,
            &self.words.join(" "),
        )?;
        let mut text = Text::default();
        let rows = results.units.iter().map(|hit| &hit.unit);
        let rows = rows.map(|unit| {
            [unit.name.to_string(), unit.version.to_string(), unit.kind.to_string(), brief(&unit.description, 72)]
        });
        if results.units.is_empty() {
            text.line("Nothing matches.")
        } else {
            text.table(["UNIT", "VERSION", "KIND", "DESCRIPTION"], rows)
        };
        let strangers: BTreeSet<_> =
            results.units.iter().filter(|hit| !hit.trusted).map(|hit| &hit.unit.name.namespace).collect();
        let note = (!strangers.is_empty())
            .then(|| format!("to install from {}, first run `sealpack trust add ANCHOR`", joined(strangers)));
        Ok(Reply::new(&results, text).notes(&results.notes).notes(note))
    }
}

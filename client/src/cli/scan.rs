//! `scan`: a verdict for each unit, even when names repeat or one is invalid.

mod annotated;
mod sarif;

use std::path::PathBuf;

use clap::Args;
use sealpack_core::scan::{self, Report};
use serde::Serialize;

use super::Shell;
use super::output::{Reply, Text};
use crate::Result;
use crate::source::folder::{self, Found, Take};
use crate::stored::manifest::words;

#[derive(Args)]
pub struct Scan {
    /// A unit, or a tree or zip of units
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write the findings as SARIF 2.1.0
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
}

#[derive(Serialize)]
struct Data<'a> {
    units: &'a [Scanned],
}

#[derive(Serialize)]
struct Scanned {
    path: PathBuf,
    verdict: Verdict,
    /// Why it is not a valid unit.
    invalid: Option<String>,
    #[serde(flatten)]
    report: Report,
}

words!(Verdict { Clean, Blocked });

impl Scan {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let units = shell.context.compute("Scanning", &folder::find_all(&self.paths, Take::Loadable)?, judge);
        let text = if self.sarif {
            Text::verbatim(format!("{:#}\n", sarif::render(&units)))
        } else if shell.json {
            Text::default()
        } else {
            annotated::render(&units)
        };
        Ok(Reply::new(&Data { units: &units }, text).finding(units.iter().any(|unit| unit.verdict == Verdict::Blocked)))
    }
}

fn judge(found: &Found) -> Scanned {
    let contents = found.read();
    let report = contents.as_ref().map(|contents| scan::scan(&contents.files)).unwrap_or_default();
    let invalid = contents.and_then(|contents| found.validate(contents)).err().map(|error| error.to_string());
    let verdict =
        if invalid.is_some() || report.blocking().next().is_some() { Verdict::Blocked } else { Verdict::Clean };
    Scanned { path: found.path.clone(), verdict, invalid, report }
}

//! Commands that only look: `list`, `show`, `diff`, `doctor` and `audit`.

use clap::{Args, ValueEnum};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::output::{BAD, BOLD, DIM, GOOD, Reply, Text, count, joined};
use super::review::Detail;
use super::{ScopeFlag, Shell};
use crate::project::Listed;
use crate::stored::audit::{Filter, Row};
use crate::stored::document::Age;
use crate::stored::manifest::{Scope, TrustState};
use crate::{Error, Result};

#[derive(Args)]
pub struct List {
    /// Only one scope
    #[arg(long)]
    scope: Option<Scope>,
}

#[derive(Args)]
pub struct One {
    /// `skill:pdf`, `pdf` or `acme/pdf`
    unit: String,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct Audit {
    #[arg(long)]
    unit: Option<String>,
    /// Such as `install`, `approve`, `grant`, `waive`, `remove` or `refuse`
    #[arg(long)]
    action: Option<String>,
    #[arg(long)]
    actor: Option<String>,
    /// A date, a time, or a length of time such as `7d`
    #[arg(long, value_name = "WHEN", value_parser = past)]
    since: Option<Timestamp>,
    /// Export the rows
    #[arg(long)]
    format: Option<Export>,
    /// The project's record if there is a project, or else the user's
    #[arg(long)]
    scope: Option<Scope>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Export {
    Jsonl,
    Csv,
}

impl List {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let (mut units, mut links) = (Vec::new(), Vec::new());
        for scope in self.scope.map_or(vec![Scope::Project, Scope::User], |scope| vec![scope]) {
            let project = shell.project(scope)?;
            let replaced: std::collections::BTreeSet<_> =
                units.iter().map(|unit: &Listed| unit.pin.id.clone()).collect();
            units.extend(
                project
                    .list()?
                    .into_iter()
                    .map(|unit| Listed { active: unit.active && !replaced.contains(&unit.pin.id), ..unit }),
            );
            links.extend(project.links()?.into_iter().map(|(id, source)| (id, source, scope)));
        }
        let pinned = units.iter().map(|unit @ Listed { pin, .. }| {
            [pin.id.to_string(), pin.version.to_string(), pin.origin.clone(), pin.scope.to_string(), state(unit)]
        });
        let linked = links.iter().map(|(id, source, scope)| {
            [id.to_string(), "-".into(), source.display().to_string(), scope.to_string(), "linked".into()]
        });
        let mut text = Text::default();
        if units.is_empty() && links.is_empty() {
            text.line("Nothing is installed. Find units with `sealpack search`.");
        } else {
            text.table(["UNIT", "VERSION", "FROM", "SCOPE", "STATE"], pinned.chain(linked));
        }
        let links: Vec<_> = links
            .iter()
            .map(|(id, source, scope)| json!({ "id": id, "source": source.to_string_lossy(), "scope": scope }))
            .collect();
        Ok(Reply::new(&json!({ "units": units, "links": links }), text))
    }
}

fn state(Listed { pin, active, successor }: &Listed) -> String {
    let state = match pin.trust_state {
        TrustState::Trusted if *active => "active".to_owned(),
        TrustState::Trusted if pin.enabled && pin.scope == Scope::Project => {
            "refused; see `sealpack doctor`".to_owned()
        }
        TrustState::Trusted if pin.enabled => "replaced by the project's, or refused".to_owned(),
        TrustState::Trusted => "disabled".to_owned(),
        TrustState::Scanned => "waiting for approval".to_owned(),
        other => other.to_string(),
    };
    let waits = |next: &crate::stored::manifest::Pin| {
        format!(
            "; {} is {}",
            next.version,
            if next.trust_state == TrustState::Scanned { "waiting" } else { "quarantined" }
        )
    };
    state + &successor.as_ref().map(waits).unwrap_or_default()
}

impl One {
    pub fn show(self, shell: &Shell) -> Result<Reply> {
        let details = shell.project(self.scope.scope)?.show(&self.unit)?;
        let mut text = Text::default();
        text.review(&details.review, Detail::Everything);
        details.taken_from.iter().for_each(|origin| _ = text.field("taken from", origin));
        let is_known = details.pin.is_some() || !details.paths.is_empty();
        text.field("state", if is_known { details.review.trust_state.to_string() } else { "not installed".to_owned() });
        for pin in details.pin.iter().filter(|pin| pin.digest == details.review.digest) {
            pin.upstream
                .iter()
                .flat_map(|upstream| &upstream.commit)
                .for_each(|commit| _ = text.field("commit", commit));
            (!pin.enabled).then(|| text.field("enabled", "no"));
            (!pin.agents.is_empty()).then(|| text.field("only for", joined(&pin.agents)));
            (!pin.grants.is_empty()).then(|| text.field("grants", joined(pin.grants.keys())));
            pin.waivers
                .iter()
                .for_each(|waiver| _ = text.field("waived", format!("{}: {}", waiver.finding, waiver.reason)));
        }
        details.paths.iter().for_each(|path| _ = text.field("at", path));
        let files = details.files.iter().map(|file| {
            [file.path.to_string(), file.bytes.to_string(), if file.executable { "executable" } else { "" }.to_owned()]
        });
        text.end().table(["FILE", "BYTES", ""], files);
        Ok(Reply::new(&details, text))
    }

    pub fn diff(self, shell: &Shell) -> Result<Reply> {
        let comparison = shell.project(self.scope.scope)?.diff(&self.unit)?;
        let mut text = Text::default();
        comparison.successor.iter().for_each(|unit| _ = text.review(unit, Detail::Summary));
        comparison
            .edits
            .iter()
            .for_each(|edits| text.status(BOLD, "Edits", format!("in {}", edits.folder)).diffs(&edits.files));
        if comparison.successor.is_none() && comparison.edits.is_empty() {
            text.status(
                GOOD,
                "No difference:",
                format!("{} is as it was approved, and has no newer version", comparison.id),
            );
        }
        Ok(Reply::new(&comparison, text))
    }
}

impl Doctor {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let diagnosis = shell.project(self.scope.scope)?.doctor()?;
        let mut text = Text::default();
        if !diagnosis.unmanaged.is_empty() {
            text.push(BOLD, "Not managed by Sealpack, and never changed by it:").end();
            diagnosis.unmanaged.iter().for_each(|found| {
                _ = text.push(DIM, format!("  {} {} in {}", found.kind, found.name, found.path)).end()
            });
        }
        for drift in &diagnosis.drift {
            let place = drift.path.as_ref().map(|path| format!(" at {path}")).unwrap_or_default();
            text.status(BAD, &drift.kind.to_string(), format!("{}{place}: {}", drift.subject(), drift.detail));
        }
        match (diagnosis.drift.len(), &diagnosis.failure) {
            (0, None) => {
                text.status(GOOD, "Healthy:", format!("{}, as pinned", count(diagnosis.active, "active unit")))
            }
            (0, Some(_)) => &mut text,
            (found, _) => text.status(
                BAD,
                &count(found, "difference"),
                "found; `sealpack sync` mends files and entries, and sets your edits aside",
            ),
        };
        Ok(Reply::new(&diagnosis, text)
            .notes(&diagnosis.notes)
            .finding(!diagnosis.drift.is_empty())
            .failing(diagnosis.failure))
    }
}

impl Audit {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let Self { unit, action, actor, since, format, scope } = self;
        let trail = shell.nearest(scope)?.audit(&Filter { unit, action, actor, since })?;
        let cells = |row: &Row, digest: Option<String>| {
            [
                row.time.to_string(),
                row.actor.clone(),
                row.action.clone(),
                row.unit.clone().unwrap_or_default(),
                digest.unwrap_or_default(),
                row.detail.clone(),
            ]
        };
        let header = ["TIME", "ACTOR", "ACTION", "UNIT", "DIGEST", "DETAIL"];
        let mut text = Text::default();
        match format {
            None => {
                _ = text.table(header, trail.rows.iter().map(|row| cells(row, row.digest.map(|digest| digest.short()))))
            }
            Some(Export::Jsonl) => {
                text = Text::verbatim(trail.rows.iter().map(|row| format!("{}\n", json!(row))).collect())
            }
            Some(Export::Csv) => {
                text.line(header.join(",").to_lowercase());
                let rows = trail.rows.iter().map(|row| cells(row, row.digest.map(|digest| digest.to_string())));
                rows.for_each(|row| _ = text.line(row.map(|cell| csv_cell(&cell)).join(",")));
            }
        }
        let damaged = trail.damaged_lines.iter().map(|line| format!("line {line} of the record cannot be read"));
        Ok(Reply::new(&trail, text).notes(damaged))
    }
}

/// Quoted, and kept from being run as a formula by a spreadsheet.
fn csv_cell(text: &str) -> String {
    format!("\"{}{}\"", if text.starts_with(['=', '+', '-', '@', '\t']) { "'" } else { "" }, text.replace('"', "\"\""))
}

fn past(text: &str) -> Result<Timestamp> {
    moment(text, -1)
}

pub fn future(text: &str) -> Result<Timestamp> {
    Some(moment(text, 1)?).filter(|time| *time > Timestamp::now()).ok_or_else(|| Error::invalid("that time has passed"))
}

/// A date means its start in UTC. A length of time is counted from now, in the direction of `sign`.
fn moment(text: &str, sign: i64) -> Result<Timestamp> {
    let date = || format!("{text}T00:00:00Z").parse().ok();
    let now = Timestamp::from_second(Timestamp::now().as_second()).ok();
    let relative = || {
        now?.checked_add(SignedDuration::from_secs(sign * i64::try_from(text.parse::<Age>().ok()?.seconds).ok()?)).ok()
    };
    (text.parse().ok().or_else(date).or_else(relative)).ok_or_else(|| {
        Error::invalid(
            "expected a date such as 2027-03-01, a time such as 2027-03-01T12:00:00Z, or a length such as 7d",
        )
    })
}

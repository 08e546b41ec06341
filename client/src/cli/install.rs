//! `install`, `update` and `approve`, and the questions that they ask at a terminal.

use std::collections::BTreeSet;

use clap::Args;
use jiff::Timestamp;
use sealpack_core::name::FindingId;
use sealpack_core::{Digest, UnitName};

use super::output::{BAD, DIM, GOOD, Reply, Text, WARN, count, joined};
use super::review::Detail;
use super::{ScopeFlag, Shell};
use crate::project::{Admission, Decision, InstallRequest, Outcome, Project, Review, WaiverRequest};
use crate::source::Spec;
use crate::stored::manifest::Grant;
use crate::{Error, Result};

const SOURCES: &str = "\
Sources:
  acme/pdf[@^1], 'acme/*', NAME     a trusted namespace, or the built-in catalog
  PATH                              a folder or archive
  github:OWNER/REPO[/PATH][#REF]    a repository on GitHub, or paste the address of its page
  URL.git[#REF][:PATH]              any git repository; also git+URL, ssh://, git@HOST:PATH and file://
  URL.zip|.skill|.tar.gz[#PATH]     an archive
  site:example.com                  the skills in a site's well-known index
  mcp-registry:NAME[@VERSION]       an entry of the MCP Registry, or URL/v0.1/servers/NAME of another
  any other URL                     a remote MCP server";

#[derive(Args)]
#[command(after_help = SOURCES)]
pub struct Install {
    /// A name, a path or an address, as listed below
    #[arg(required = true, value_name = "UNIT")]
    units: Vec<String>,
    /// Install under another name
    #[arg(long = "as", value_name = "NAME")]
    rename: Option<UnitName>,
    /// Take only this unit from a source that has several; may be repeated
    #[arg(long, alias = "skill", value_name = "NAME", value_delimiter = ',')]
    only: Vec<UnitName>,
    /// Show what would be installed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Render only for this agent; may be repeated
    #[arg(long = "agent", value_name = "AGENT", value_delimiter = ',')]
    agents: Vec<String>,
    /// Link to a skill's folder while you edit it; needs developer mode
    #[arg(long, conflicts_with_all = ["rename", "agents", "waive", "only", "dry_run"])]
    link: bool,
    #[command(flatten)]
    decision: DecisionFlags,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct Update {
    /// Every unit, if none is named
    #[arg(value_name = "UNIT")]
    units: Vec<String>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    decision: DecisionFlags,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct Approve {
    #[arg(value_name = "UNIT", required_unless_present = "all")]
    units: Vec<String>,
    /// Everything that waits and is not quarantined
    #[arg(long, conflicts_with = "units")]
    all: bool,
    /// Fail unless the unit still has this digest
    #[arg(long = "digest", value_name = "DIGEST")]
    digests: Vec<Digest>,
    #[command(flatten)]
    decision: DecisionFlags,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct GrantFlags {
    /// Approve without asking; this includes none of the grants below
    #[arg(long, short)]
    yes: bool,
    /// Accept scripts, commands run on load, and local servers
    #[arg(long)]
    allow_code: bool,
    /// Accept a unit that no key signed
    #[arg(long)]
    allow_unsigned: bool,
    /// Accept a server that is not a listed runner with an exact version
    #[arg(long)]
    allow_runner: bool,
}

#[derive(Args)]
struct DecisionFlags {
    #[command(flatten)]
    grants: GrantFlags,
    /// Accept one blocking finding at this digest; may be repeated
    #[arg(long, value_name = "FINDING", requires = "reason")]
    waive: Vec<FindingId>,
    /// Why the finding is harmless
    #[arg(long, value_name = "TEXT", requires = "waive")]
    reason: Option<String>,
    /// When the waiver ends: a date, a time, or a length of time such as `30d`
    #[arg(long, value_name = "WHEN", requires = "waive", value_parser = super::status::future)]
    expires: Option<Timestamp>,
}

impl Install {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let project = shell.project(self.scope.scope)?;
        if self.link {
            let [path] = &self.units[..] else { return Err(Error::invalid("`--link` takes one folder")) };
            return Ok(super::project::changed(
                "Linked",
                &project.link(path.as_ref(), self.decision.grants.allow_code)?,
            ));
        }
        let gate = project.gate()?;
        let specs = Error::gather(self.units.iter().map(|text| Spec::parse(text, &gate)))?;
        let Self { rename, only, dry_run, agents, decision, .. } = self;
        let request = InstallRequest { rename, only, agents, decision: decision.decision(), dry_run };
        let site = specs.iter().find_map(site_advice);
        let mut admission = project.install(&gate, &specs, &request).map_err(|error| match &site {
            Some(advice) if error.hint.is_none() => error.hint(advice),
            _ => error,
        })?;
        admission.notes.extend(site);
        if dry_run {
            return Ok(preview(&admission, "installed"));
        }
        // All or nothing: with one unit quarantined, there is nothing to ask.
        let is_open = admission.units.iter().all(|unit| unit.outcome != Outcome::Quarantined);
        if is_open { settle(shell, &project, admission, &request.decision) } else { Ok(reply(&admission)) }
    }
}

impl Update {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let (project, decision) = (shell.project(self.scope.scope)?, self.decision.decision());
        let admission = project.update(&self.units, &decision, self.dry_run)?;
        if admission.units.is_empty() && admission.refusal.is_none() {
            return Ok(Reply::new(&admission, Text::of(GOOD, "Nothing", "to update")).notes(&admission.notes));
        } else if !self.dry_run {
            return settle(shell, &project, admission, &decision);
        }
        Ok(preview(&admission, "updated"))
    }
}

impl Approve {
    pub fn run(mut self, shell: &Shell) -> Result<Reply> {
        let (project, mut decision) = (shell.project(self.scope.scope)?, self.decision.decision());
        if shell.terminal.can_ask() && !decision.approve {
            let shown = project.awaiting(&self.units)?;
            if shown.is_empty() {
                return Ok(nothing_waits());
            }
            let Some(answer) = show_and_ask(shell, &Vec::from_iter(&shown), &decision) else { return Err(declined()) };
            decision = answer;
            if self.digests.is_empty() {
                self.digests.extend(shown.iter().map(|unit| unit.digest));
            }
        }
        let admission = project.approve(&self.units, &self.digests, &decision)?;
        Ok(if admission.units.is_empty() { nothing_waits() } else { reply(&admission) })
    }
}

impl GrantFlags {
    pub fn decision(&self) -> Decision {
        let grants = [
            (Grant::Code, self.allow_code),
            (Grant::Unsigned, self.allow_unsigned),
            (Grant::Runner, self.allow_runner),
        ];
        let grants = grants.into_iter().filter_map(|(grant, is_given)| is_given.then_some(grant)).collect();
        Decision { approve: self.yes, grants, waivers: Vec::new() }
    }
}

impl DecisionFlags {
    fn decision(&self) -> Decision {
        let waiver = |finding: &FindingId| WaiverRequest {
            finding: finding.clone(),
            reason: self.reason.clone().unwrap_or_default(),
            expires: self.expires,
        };
        Decision { waivers: self.waive.iter().map(waiver).collect(), ..self.grants.decision() }
    }
}

/// A bare address is always an endpoint, but one that does not look like it may be meant as a site.
fn site_advice(spec: &Spec) -> Option<String> {
    let Spec::Endpoint(url) = spec else { return None };
    let url = url
        .parse()
        .ok()
        .map(|url| crate::http::shown(&url))
        .filter(|url| !url.contains("mcp") && !url.ends_with("sse"))?;
    Some(format!("a bare address is taken for an MCP server; for the skills that a site lists, install `site:{url}`"))
}

fn nothing_waits() -> Reply {
    Reply::new(&Admission::default(), Text::of(GOOD, "Nothing", "is waiting for approval"))
}

fn preview(admission: &Admission, done: &str) -> Reply {
    let mut text = Text::default();
    for unit in &admission.units {
        let fate = match unit.outcome {
            Outcome::Waiting => "wait for a decision".to_owned(),
            Outcome::Quarantined => "be quarantined".to_owned(),
            Outcome::Unchanged => "stay as it is".to_owned(),
            _ => format!("be {done}"),
        };
        text.review(unit, Detail::Summary).status(WARN, "Dry run:", format!("{} would {fate}", unit.id)).end();
    }
    Reply::new(admission, text).notes(&admission.notes)
}

/// At a terminal, asks about the units that wait, and then approves or rejects exactly those.
fn settle(shell: &Shell, project: &Project, mut admission: Admission, given: &Decision) -> Result<Reply> {
    let waiting: Vec<_> = admission.units.iter().filter(|unit| unit.outcome == Outcome::Waiting).collect();
    if waiting.is_empty() || !shell.terminal.can_ask() || given.approve {
        return Ok(reply(&admission));
    }
    let (names, digests): (Vec<_>, Vec<_>) = waiting.iter().map(|unit| (unit.id.to_string(), unit.digest)).unzip();
    let Some(decision) = show_and_ask(shell, &waiting, &Decision::default()) else {
        return project.reject(&names).and(Err(declined()));
    };
    let approved = project.approve(&names, &digests, &decision)?;
    admission.units.retain(|unit| unit.outcome != Outcome::Waiting);
    admission.units.extend(approved.units.into_iter().map(|unit| Review { change: None, ..unit }));
    admission
        .notes
        .extend(approved.notes.into_iter().filter(|note| !admission.notes.contains(note)).collect::<Vec<_>>());
    Ok(reply(&admission))
}

fn show_and_ask(shell: &Shell, units: &[&Review], given: &Decision) -> Option<Decision> {
    let mut text = Text::default();
    units.iter().for_each(|unit| _ = text.review(unit, Detail::Summary).end());
    shell.terminal.show(&text);
    ask(shell, units, given)
}

/// Each grant is a question of its own. `None` if any answer is no.
pub fn ask(shell: &Shell, units: &[&Review], given: &Decision) -> Option<Decision> {
    let grants: BTreeSet<_> = units.iter().flat_map(|unit| &unit.needs.grants - &given.grants).collect();
    let grant_questions = grants.iter().map(|grant| {
        let names = joined(units.iter().filter(|unit| unit.needs.grants.contains(grant)).map(|unit| &unit.id));
        match grant {
            Grant::Code => format!("Allow {names} to run code on this machine?"),
            Grant::Unsigned => format!("No key signed {names}. Accept that?"),
            Grant::Runner => {
                format!("Allow {names} to start something other than a listed runner at an exact version?")
            }
        }
    });
    let mut questions = grant_questions.chain([format!("Approve {}?", count(units.len(), "unit"))]);
    questions.all(|question| shell.terminal.confirm(&question)).then(|| Decision {
        approve: true,
        grants: &grants | &given.grants,
        ..given.clone()
    })
}

pub fn declined() -> Error {
    Error::untrusted("not approved")
}

fn reply(admission: &Admission) -> Reply {
    let mut text = Text::default();
    for unit in admission.units.iter().filter(|unit| unit.change.is_some() || !unit.needs.is_empty()) {
        text.review(unit, Detail::Summary).end();
    }
    for unit in &admission.units {
        let (style, word) = match unit.outcome {
            Outcome::Installed => (GOOD, "Installed"),
            Outcome::Updated => (GOOD, "Updated"),
            Outcome::Unchanged => (DIM, "Unchanged"),
            Outcome::Waiting => (WARN, "Waiting"),
            Outcome::Quarantined => (BAD, "Quarantined"),
        };
        let signer = unit.signer.as_ref().map_or("unsigned".to_owned(), |signer| format!("signed by {}", signer.id));
        text.status(
            style,
            word,
            format!("{} {} as {} ({signer}, {})", unit.origin, unit.version, unit.id, unit.digest.short()),
        );
    }
    Reply::new(admission, text).notes(&admission.notes).failing(admission.shortfall())
}

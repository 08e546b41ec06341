//! `review`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use sealpack_core::log::Event;
use sealpack_core::name::FindingId;
use sealpack_core::wire::{Category, ReviewQueue};
use sealpack_core::{Digest, Namespace};
use serde_json::json;

use super::namespace::ReleaseName;
use super::output::{BOLD, GOOD, Reply, Text, brief, count, joined};
use super::review::Detail;
use super::{RegistryFlag, Shell};
use crate::publisher::namespace::Governed;
use crate::publisher::reviewing::Candidate;
use crate::stored::document::Age;
use crate::{Error, Result};

#[derive(Args)]
pub struct Review {
    #[command(subcommand)]
    action: Action,
    /// A key's id, or the path of a private key
    #[arg(long, global = true, value_name = "KEY")]
    key: Option<String>,
    /// A registry other than the default one
    #[arg(long, global = true, value_name = "URL")]
    registry: Option<crate::registry::RegistryUrl>,
}

#[derive(Subcommand)]
enum Action {
    /// List the releases and waiver requests that wait
    List { namespace: Namespace },
    /// Verify and scan a release or a held archive, and show it
    Show {
        #[command(flatten)]
        target: Target,
        /// Also write its files, none executable, to a new folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Sign a review of a release
    Approve {
        #[command(flatten)]
        target: Target,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Sign waivers; a held archive is released once nothing blocks it
    Waive {
        #[command(flatten)]
        target: Target,
        /// [default: every blocking finding]
        #[arg(value_name = "FINDING")]
        findings: Vec<FindingId>,
        /// How long the waivers last [default: for ever]
        #[arg(long, value_name = "TIME")]
        expires: Option<Age>,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Turn down a waiver request
    Reject(Target),
    /// Make new releases wait for this many reviews; an owner's key endorses it
    Require { namespace: Namespace, count: u32 },
}

#[derive(Args)]
struct Target {
    /// Such as `acme/pdf@1.0.0`
    release: ReleaseName,
    /// Fail unless it has this digest
    #[arg(long)]
    digest: Option<Digest>,
}

impl Review {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let registry = shell.registry(RegistryFlag { registry: self.registry })?;
        let mut governed = Governed::open(&registry, self.action.namespace(), self.key.as_deref())?;
        match self.action {
            Action::List { .. } => Ok(list(&governed.queue()?)),
            Action::Show { target, out } => {
                let candidate = target.fetch(&governed)?;
                out.map(|folder| candidate.extract(&folder)).transpose()?;
                let (scanned, digest) = (&candidate.scanned, candidate.digest());
                let data = json!({ "digest": digest, "signer": scanned.signer(), "report": scanned.report(), "request": candidate.request });
                Ok(Reply::new(&data, describe(&candidate)))
            }
            Action::Approve { target, yes } => target.approve(shell, &mut governed, yes),
            Action::Waive { target, findings, expires, yes } => {
                let candidate = target.fetch(&governed)?;
                let (digest, findings) = (candidate.digest(), governed.findings_to_waive(&candidate, &findings)?);
                let waived = count(findings.len(), "finding");
                confirm(shell, yes, &candidate, &format!("Waive {waived}?"))?;
                governed.waive(
                    digest,
                    &findings,
                    expires.map(|age| shell.context.unix_seconds().saturating_add(age.seconds)),
                )?;
                let released = governed.log.release_by_digest(digest).is_some();
                let text = format!(
                    "{waived} of {}, which is {}",
                    target.shown(),
                    if released { "released" } else { "still held" }
                );
                Ok(Reply::new(
                    &json!({ "digest": digest, "waived": findings, "released": released }),
                    Text::of(GOOD, "Waived", text),
                ))
            }
            Action::Reject(target) => {
                let request = governed.reject(&target.release.name, &target.release.version, target.digest)?;
                Ok(Reply::new(
                    &request,
                    Text::of(GOOD, "Rejected", format!("the waiver request for {}", target.shown())),
                ))
            }
            Action::Require { namespace, count: reviews } => {
                let changed = governed.enter(Event::RequireReviews { count: reviews })?;
                let text = Text::of(
                    GOOD,
                    "Requiring",
                    format!("{} of each new release in {namespace}", count(reviews as usize, "review")),
                );
                Ok(Reply::new(&json!({ "required_reviews": reviews, "changed": changed }), text))
            }
        }
    }
}

impl Action {
    fn namespace(&self) -> &Namespace {
        match self {
            Self::List { namespace } | Self::Require { namespace, .. } => namespace,
            Self::Show { target, .. }
            | Self::Approve { target, .. }
            | Self::Waive { target, .. }
            | Self::Reject(target) => &target.release.name.namespace,
        }
    }
}

impl Target {
    fn fetch(&self, governed: &Governed) -> Result<Candidate> {
        governed.candidate(&self.release.name, &self.release.version, self.digest)
    }

    fn approve(&self, shell: &Shell, governed: &mut Governed, yes: bool) -> Result<Reply> {
        let candidate = self.fetch(governed)?;
        if candidate.request.is_some() {
            return Err(Error::invalid(format!("{} is held, not released", self.shown()))
                .hint("decide with `sealpack review waive` first"));
        }
        confirm(shell, yes, &candidate, "Sign a review of it?")?;
        let digest = candidate.digest();
        let changed = governed.enter(Event::Review { digest })?;
        let status = governed.log.release_by_digest(digest).map(|release| governed.log.status(release));
        let text = Text::of(GOOD, "Reviewed", format!("{}, which is {}", self.shown(), joined(status)));
        Ok(Reply::new(&json!({ "digest": digest, "status": status, "changed": changed }), text))
    }

    fn shown(&self) -> String {
        format!("{} {}", self.release.name, self.release.version)
    }
}

fn confirm(shell: &Shell, yes: bool, candidate: &Candidate, question: &str) -> Result<()> {
    if !yes && shell.terminal.can_ask() {
        shell.terminal.show(&describe(candidate));
    }
    let undecided = || {
        Error::new(Category::Pending, "nothing was signed")
            .hint("read it with `sealpack review show`, then pass `--yes`")
    };
    (yes || shell.terminal.can_ask() && shell.terminal.confirm(question)).then_some(()).ok_or_else(undecided)
}

fn describe(Candidate { scanned, request }: &Candidate) -> Text {
    let (unit, report) = (scanned.unit(), scanned.report());
    let mut text = Text::of(BOLD, &unit.name().to_string(), unit.version());
    text.line(format!("  {}", brief(&unit.about().description, usize::MAX)));
    text.field("signed by", joined(scanned.signer())).field("digest", unit.digest());
    text.field("files", joined(unit.files().iter().map(|(path, _)| path)));
    request
        .iter()
        .for_each(|request| _ = text.field("waiver request", format!("{}: {}", request.requester, request.reason)));
    text.capabilities("", &report.capabilities, Detail::Everything);
    report.findings.iter().for_each(|finding| text.finding(finding));
    text
}

fn list(queue: &ReviewQueue) -> Reply {
    let reviews = queue.releases.iter().map(|each| {
        [format!("{}@{}", each.name, each.version), format!("reviews: it has {} of {}", each.reviews, each.needed)]
    });
    let waivers = queue.waivers.iter().map(|each| {
        let why = format!("{} ({}: {})", count(each.findings.len(), "waiver"), each.requester, brief(&each.reason, 60));
        [format!("{}@{}", each.name, each.version), why]
    });
    let (rows, mut text) = (reviews.chain(waivers).collect::<Vec<_>>(), Text::default());
    if rows.is_empty() {
        text.line("Nothing waits.")
    } else {
        text.table(["RELEASE", "WAITS FOR"], rows)
    };
    Reply::new(queue, text)
}

//! What a scan returns.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::name::FindingId;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub capabilities: Capabilities,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The same for the same files, and unique among their findings. A waiver names it.
    pub id: FindingId,
    pub rule: String,
    pub severity: Severity,
    /// A member of an archive is written `archive.zip!/member`.
    pub path: String,
    /// Counted from 1, in the original file.
    pub line: u32,
    /// In characters, counted from 1.
    pub column: u32,
    /// The publisher's text, with hidden characters made visible and secrets masked.
    pub excerpt: String,
    /// The bytes of the excerpt that the finding is about.
    pub highlight: Range<usize>,
    pub explanation: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Shown to the person approving.
    Warn,
    /// Quarantines the unit unless waived.
    Block,
}

/// What a unit can do, for the person approving it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities(BTreeSet<Capability>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Capability {
    pub kind: CapabilityKind,
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CapabilityKind {
    /// A file of code that the unit ships.
    Script,
    /// A command that the agent runs when it loads the skill.
    LoadCommand,
    /// A local process that the agent starts as an MCP server.
    Process,
    /// Code that an extension's or a plugin's host loads.
    Runtime,
    /// An extension's tool, and the shell command that it stands for.
    Handler,
    /// What an ADOS plugin asks its host for.
    Permission,
    /// A tool that the agent may use without asking.
    Tool,
    /// A vendor's installer, fetched and run.
    Installer,
    Package,
    Host,
    Variable,
    CredentialPath,
}

impl Report {
    pub fn blocking(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Block)
    }

    /// The findings that still block once waivers are counted.
    pub fn unwaived(&self, is_waived: impl Fn(&FindingId) -> bool) -> impl Iterator<Item = &Finding> {
        self.blocking().filter(move |finding| !(finding.is_waivable() && is_waived(&finding.id)))
    }
}

impl Finding {
    /// A finding that stands for others, unlisted or never looked for, must not be waived: nobody has seen them.
    pub fn is_waivable(&self) -> bool {
        !matches!(self.rule.as_str(), "too-many-findings" | "scan-failed")
    }
}

impl Capabilities {
    pub fn insert(&mut self, kind: CapabilityKind, value: impl Into<String>) {
        self.0.insert(Capability { kind, value: value.into() });
    }

    /// Sorted by kind, then value.
    pub fn iter(&self) -> impl Iterator<Item = &Capability> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the unit needs the separate decision to allow code.
    pub fn runs_code(&self) -> bool {
        use CapabilityKind::{LoadCommand, Process, Runtime, Script};
        self.iter().any(|capability| matches!(capability.kind, Script | LoadCommand | Process | Runtime))
    }

    /// What this has that `other` lacks.
    pub fn beyond(&self, other: &Self) -> Self {
        Self(self.0.difference(&other.0).cloned().collect())
    }
}

impl CapabilityKind {
    /// A heading for the values of this kind.
    pub fn label(self) -> &'static str {
        match self {
            Self::Script => "ships scripts",
            Self::LoadCommand => "runs on load",
            Self::Process => "starts",
            Self::Runtime => "runs in its host",
            Self::Handler => "adds tools",
            Self::Permission => "asks permission",
            Self::Tool => "pre-approves",
            Self::Installer => "runs installers",
            Self::Package => "installs packages",
            Self::Host => "names hosts",
            Self::Variable => "reads variables",
            Self::CredentialPath => "names credentials",
        }
    }
}

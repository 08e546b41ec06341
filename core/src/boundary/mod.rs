//! A boundary: the paths, hosts, tools and variables that a unit may use, and rules that each call must meet.
//!
//! It is the root file `ctxsec.yaml`, so the unit's signature covers it:
//!
//! ```yaml
//! apiVersion: ctxsec.io/v1alpha1
//! kind: SkillBoundary
//! spec:
//!   filesystem: { read: [.], write: [out], forbidden: [.env*] }
//!   network: { allow: ["api.example.com:443"] }
//!   rules:
//!     - { id: no-force, expression: "!request_command.contains('--force')", message: Never force. }
//! ```
//!
//! Reading a boundary parses its rules and never evaluates them. Enforcing it is left to the client.

mod pattern;
mod rule;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

use self::pattern::Covers;
pub use self::pattern::{HostPattern, PathPattern, ToolPattern, VariableName, matches_name};
pub use self::rule::{Request, Rule, Rules};
use crate::Files;

pub const FILE: &str = "ctxsec.yaml";

const API_VERSION: &str = "ctxsec.io/v1alpha1";
const MAX_BYTES: usize = 64 << 10;

/// A list that is `None` is not stated, which is not the same as an empty one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Boundary {
    pub filesystem: Filesystem,
    pub network: Network,
    pub tools: Tools,
    /// The user's variables that a command inherits.
    #[serde(deserialize_with = "stated", skip_serializing_if = "Option::is_none")]
    pub environment: Option<Vec<VariableName>>,
    #[serde(deserialize_with = "or_empty")]
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filesystem {
    #[serde(deserialize_with = "stated", skip_serializing_if = "Option::is_none")]
    pub read: Option<Vec<PathPattern>>,
    /// What may be written may also be read.
    #[serde(deserialize_with = "stated", skip_serializing_if = "Option::is_none")]
    pub write: Option<Vec<PathPattern>>,
    #[serde(deserialize_with = "or_empty")]
    pub forbidden: Vec<PathPattern>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    #[serde(skip_serializing)]
    default: Option<Deny>,
    #[serde(deserialize_with = "stated", skip_serializing_if = "Option::is_none")]
    pub allow: Option<Vec<HostPattern>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    #[serde(deserialize_with = "stated", skip_serializing_if = "Option::is_none")]
    pub allowed: Option<Vec<ToolPattern>>,
    #[serde(deserialize_with = "or_empty")]
    pub forbidden: Vec<ToolPattern>,
}

/// The one value of `network.default` and of a rule's `action`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Deny {
    Deny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Document {
    api_version: String,
    kind: String,
    #[serde(default, rename = "metadata")]
    _metadata: Option<IgnoredAny>,
    spec: Boundary,
}

#[derive(Debug, thiserror::Error)]
pub enum BoundaryError {
    #[error("the boundary must be named `ctxsec.yaml`, or it would not be enforced; rename `{0}`")]
    Misspelt(String),
    #[error("`ctxsec.yaml` is invalid: {0}")]
    Invalid(String),
}

impl Boundary {
    /// The boundary among a unit's files, if it has one.
    pub fn of(files: &Files) -> Result<Option<Self>, BoundaryError> {
        let is_misspelt =
            |path: &str| path != FILE && [FILE, "ctxsec.yml"].iter().any(|name| path.eq_ignore_ascii_case(name));
        match files.iter().find(|(path, _)| is_misspelt(path.as_str())) {
            Some((path, _)) => Err(BoundaryError::Misspelt(path.to_string())),
            None => files.get(FILE).map(|file| Self::parse(file.bytes()).map_err(BoundaryError::Invalid)).transpose(),
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > MAX_BYTES {
            return Err(format!("it is larger than the limit of {} KiB", MAX_BYTES >> 10));
        }
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it as UTF-8")?;
        let options = serde_saphyr::options! {
            strict_booleans: true,
            reject_unsupported_tags: true,
            with_snippet: false,
            budget: serde_saphyr::budget! { max_aliases: 16, max_merge_keys: 0, max_depth: 16 },
        };
        let Document { api_version, kind, mut spec, .. } =
            serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())?;
        if api_version != API_VERSION || kind != "SkillBoundary" {
            return Err(format!("this Sealpack reads `apiVersion: {API_VERSION}` with `kind: SkillBoundary`"));
        }
        if spec.network.default.take().is_some() {
            spec.network.allow.get_or_insert_default();
        }
        rule::check_all(&spec.rules).map(|()| spec)
    }

    /// What both allow. Where `overlay` states no list, this boundary's stands. It never grants more.
    pub fn tightened(&self, overlay: &Self) -> Self {
        let (ours, theirs) = (&self.filesystem, &overlay.filesystem);
        let readable = Some(ours.readable().cloned().collect());
        // What is writable is readable, so a limit on reading is one on writing too.
        let mut write = narrowed(&ours.write, if theirs.write.is_some() { &theirs.write } else { &theirs.read });
        if let Some(write) = &mut write {
            write.retain(|path| !path.names_git() || ours.git_grants().any(|our| our.covers(path)));
        }
        Self {
            filesystem: Filesystem {
                read: narrowed(if theirs.read.is_some() { &readable } else { &ours.read }, &theirs.read),
                write,
                forbidden: [&ours.forbidden[..], &theirs.forbidden].concat(),
            },
            network: Network { default: None, allow: narrowed(&self.network.allow, &overlay.network.allow) },
            tools: Tools {
                allowed: match self.tools.allowed {
                    Some(_) => narrowed(&self.tools.allowed, &overlay.tools.allowed),
                    None => overlay.tools.allowed.clone(),
                },
                forbidden: [&self.tools.forbidden[..], &overlay.tools.forbidden].concat(),
            },
            environment: narrowed(&self.environment, &overlay.environment),
            rules: [&self.rules[..], &overlay.rules].concat(),
        }
    }

    /// The same for an agent's own tools, where a section that is not stated allows everything instead of nothing.
    pub fn limited(&self, overlay: &Self) -> Self {
        let mut both = self.tightened(overlay);
        if !self.filesystem.is_limited() {
            both.filesystem = Filesystem { forbidden: both.filesystem.forbidden, ..overlay.filesystem.clone() };
        }
        if self.network.allow.is_none() {
            both.network = overlay.network.clone();
        }
        both
    }

    /// Each way in which this may allow something that `old` did not. A rule that changed at all counts.
    pub fn beyond(&self, old: &Self) -> Vec<String> {
        let (files, old_files) = (&self.filesystem, &old.filesystem);
        let lifted = [
            ("paths", old_files.is_limited() && !files.is_limited()),
            ("hosts", old.network.allow.is_some() && self.network.allow.is_none()),
            ("tools", old.tools.allowed.is_some() && self.tools.allowed.is_none()),
        ];
        let new_tools = old.tools.allowed.is_some().then(|| listed(&self.tools.allowed)).into_iter().flatten();
        let kept = |rule: &&Rule| self.rules.iter().any(|new| new.expression() == rule.expression());
        [
            uncovered("reads", listed(&files.read), old_files.readable()),
            uncovered("writes", listed(&files.write).filter(|path| !path.names_git()), listed(&old_files.write)),
            uncovered("writes", files.git_grants(), old_files.git_grants()),
            uncovered("no longer forbids", old_files.forbidden.iter(), files.forbidden.iter()),
            uncovered("reaches", listed(&self.network.allow), listed(&old.network.allow)),
            uncovered("calls", new_tools, listed(&old.tools.allowed)),
            uncovered("no longer forbids", old.tools.forbidden.iter(), self.tools.forbidden.iter()),
            uncovered("inherits", listed(&self.environment), listed(&old.environment)),
            lifted.iter().filter(|(_, is)| *is).map(|(what, _)| format!("no longer limits {what}")).collect(),
            old.rules.iter().filter(|rule| !kept(rule)).map(|rule| format!("drops the rule {}", rule.id)).collect(),
        ]
        .concat()
    }
}

impl Filesystem {
    pub fn readable(&self) -> impl Iterator<Item = &PathPattern> + Clone {
        listed(&self.read).chain(listed(&self.write))
    }

    /// Only these open anything in `.git` to writing.
    pub fn git_grants(&self) -> impl Iterator<Item = &PathPattern> + Clone {
        listed(&self.write).filter(|path| path.names_git())
    }

    pub fn is_limited(&self) -> bool {
        self.read.is_some() || self.write.is_some()
    }
}

impl Network {
    pub fn allows(&self, host: &url::Host<impl AsRef<str>>, port: u16) -> Option<&HostPattern> {
        listed(&self.allow).find(|pattern| pattern.matches(host, port))
    }
}

impl Tools {
    /// Whether a tool that goes by all of these names may be called.
    pub fn allows(&self, names: &[&str]) -> bool {
        let has = |list: &[ToolPattern]| list.iter().any(|pattern| names.iter().any(|name| pattern.matches(name)));
        !has(&self.forbidden) && self.allowed.as_deref().is_none_or(has)
    }
}

fn listed<T>(list: &Option<Vec<T>>) -> impl Iterator<Item = &T> + Clone {
    list.iter().flatten()
}

/// A key with nothing after it is an empty list. Reading it as absent would lift a limit.
fn stated<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<Vec<T>>, D::Error> {
    or_empty(deserializer).map(Some)
}

fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Of two patterns that overlap with neither covering the other, neither is kept.
fn narrowed<T: Covers>(ours: &Option<Vec<T>>, theirs: &Option<Vec<T>>) -> Option<Vec<T>> {
    let Some(theirs) = theirs else { return ours.clone() };
    let kept: Vec<_> = listed(ours).filter(|our| theirs.iter().any(|their| their.covers(our))).cloned().collect();
    let is_narrower =
        |their: &&T| listed(ours).any(|our| our.covers(their)) && !kept.iter().any(|our| our.covers(their));
    let narrower: Vec<_> = theirs.iter().filter(is_narrower).map(T::narrowing).collect();
    Some([kept, narrower].concat())
}

fn uncovered<'a, T: Covers + 'a>(
    verb: &str,
    patterns: impl Iterator<Item = &'a T>,
    by: impl Iterator<Item = &'a T> + Clone,
) -> Vec<String> {
    patterns.filter(|one| !by.clone().any(|other| other.covers(one))).map(|one| format!("{verb} {one}")).collect()
}

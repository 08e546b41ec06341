//! `policy.toml`: what the machine, the user and the project each forbid.
//!
//! A unit must pass every file, so a file can only tighten the others. The two settings that loosen a default,
//! `intranet` and `honour-waivers`, count only when the highest level that has a policy states them.

mod pattern;

use std::net::IpAddr;
use std::path::PathBuf;

use sealpack_core::log::Release;
use sealpack_core::wire::Category;
use sealpack_core::{Digest, Kind, Namespace, PublicKey, Scanned};
use serde::Deserialize;

use crate::registry::view::View;
use crate::stored::disk;
use crate::stored::document::{self, Age, Format};
use crate::stored::manifest::{Source, words};
use crate::stored::trust::{Level, TrustedAnchor};
use crate::{Error, Result};
use pattern::{HostPattern, NamespacePattern, UnitPattern};

pub const FILE: &str = "policy.toml";

/// The largest policy that a namespace may serve.
pub const MAX_SERVED_BYTES: u64 = disk::MAX_SMALL_BYTES;

#[derive(Debug, Default)]
pub struct Policy {
    /// In order of authority.
    files: Vec<PolicyFile>,
    /// Why an included policy could not be read. Then nothing passes, but a revoked unit can still be taken away.
    unread: Option<Error>,
}

/// What the gate has established about a unit.
pub struct Subject<'a> {
    pub scanned: &'a Scanned,
    pub source: Source,
    /// Present if it comes from a registry.
    pub listed: Option<(&'a View, &'a Release)>,
    pub now: u64,
}

words!(Forbidden { Code, Waivers, DeveloperMode, UnlistedRunners });

#[derive(Debug)]
struct PolicyFile {
    name: String,
    level: Level,
    rules: Rules,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
struct Rules {
    #[serde(rename = "version")]
    _format: Format,
    /// Namespaces whose signed policy applies too, at this file's level.
    include: Vec<Namespace>,
    require_signature: bool,
    require_reviews: usize,
    minimum_age: Option<Age>,
    forbid: Vec<Forbidden>,
    intranet: Option<Vec<HostPattern>>,
    honour_waivers: Option<Vec<NamespacePattern>>,
    allow: Lists,
    deny: Lists,
}

/// An absent list says nothing; an empty `allow` list allows nothing.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Lists {
    namespaces: Option<Vec<NamespacePattern>>,
    units: Option<Vec<UnitPattern>>,
    kinds: Option<Vec<Kind>>,
    sources: Option<Vec<Source>>,
    signers: Option<Vec<PublicKey>>,
    hosts: Option<Vec<HostPattern>>,
    runners: Option<Vec<String>>,
}

impl Policy {
    /// Reads each level's folder. `served` gives the policy text that a namespace's owners signed.
    pub fn load(levels: &[(Level, PathBuf)], served: impl Fn(&Namespace, Level) -> Result<String>) -> Result<Self> {
        let (mut files, mut unread) = (Vec::new(), None);
        for (level, folder) in levels {
            let (level, path) = (*level, folder.join(FILE));
            let Some(rules) = document::read_toml::<Rules>(&path)? else { continue };
            for namespace in &rules.include {
                let name = format!("the policy of {namespace}, included by {}", path.display());
                match served(namespace, level).and_then(|text| Rules::served(&text, &name)) {
                    Ok(rules) => files.push(PolicyFile { rules, name, level }),
                    Err(error) => unread = Some(error.during(format!("cannot read {name}"))),
                }
            }
            files.push(PolicyFile { name: path.display().to_string(), level, rules });
        }
        Ok(Self { files, unread })
    }

    pub fn require_complete(&self) -> Result<()> {
        self.unread.clone().map_or(Ok(()), Err)
    }

    /// Checks text that is about to be served as a namespace's policy.
    pub fn validate(text: &str, name: &str) -> Result<()> {
        Rules::served(text, name).map(drop)
    }

    pub fn check(&self, subject: &Subject) -> Result<()> {
        self.require_complete()?;
        if subject.scanned.report().capabilities.runs_code() {
            self.permits(Forbidden::Code)?;
        }
        self.files.iter().try_for_each(|file| file.check_requirements(subject).and_then(|()| file.check_lists(subject)))
    }

    pub fn permits(&self, what: Forbidden) -> Result<()> {
        self.require_complete()?;
        let forbidding = self.files.iter().find(|file| file.rules.forbid.contains(&what));
        forbidding.map_or(Ok(()), |file| Err(file.refusal("forbid", format!("`{what}` is forbidden"))))
    }

    /// Checks an MCP server's host, by its name and the addresses that it has.
    pub fn check_host(&self, host: &str, addresses: &[IpAddr]) -> Result<()> {
        self.require_complete()?;
        for file in &self.files {
            let (allow, deny) = (&file.rules.allow.hosts, &file.rules.deny.hosts);
            let is_denied = |host_pattern: &HostPattern| {
                host_pattern.names(host) || addresses.iter().any(|ip| host_pattern.holds(ip))
            };
            file.list(
                "hosts",
                &format!("the host {host}"),
                allow.as_ref().map(|list| covers(list, host, addresses)),
                any(deny, is_denied),
            )?;
        }
        Ok(())
    }

    /// Whether a host in a private or special range may be used. A project alone can never allow one.
    pub fn is_intranet(&self, host: &str, addresses: &[IpAddr]) -> bool {
        self.loosens(Level::User, |file| Some(covers(file.rules.intranet.as_ref()?, host, addresses)))
    }

    pub fn has_intranet(&self) -> bool {
        self.loosens(Level::User, |file| file.rules.intranet.as_ref().map(|list| !list.is_empty()))
    }

    /// Whether the waivers that a namespace's reviewers signed count here.
    pub fn honours_waivers(&self, trusted: &TrustedAnchor) -> bool {
        let is_listed = |file: &PolicyFile| {
            Some(file.rules.honour_waivers.as_ref()?.iter().any(|pattern| pattern.pins(trusted, file.level)))
        };
        self.permits(Forbidden::Waivers).is_ok() && self.loosens(Level::Project, is_listed)
    }

    /// Whether a release is old and reviewed enough, so that resolving can pass over one that is not.
    pub fn is_ripe(&self, view: &View, release: &Release, now: u64) -> bool {
        self.files.iter().all(|file| file.check_ripeness(Some((view, release)), now).is_ok())
    }

    /// `says` gives a file's answer, or `None` if it does not have the setting.
    fn loosens(&self, lowest: Level, says: impl Fn(&PolicyFile) -> Option<bool>) -> bool {
        let top = self.files.first().map(|file| file.level).filter(|top| *top <= lowest);
        self.files.iter().any(|file| Some(file.level) == top && says(file) == Some(true))
            && self.files.iter().all(|file| says(file) != Some(false))
            && self.unread.is_none()
    }
}

impl Rules {
    fn served(text: &str, name: &str) -> Result<Self> {
        let rules: Self = document::parse_toml(text, &name)?;
        if rules.include.is_empty() {
            Ok(rules)
        } else {
            Err(Error::invalid(format!("{name} is served, so it cannot `include` another")))
        }
    }
}

impl PolicyFile {
    fn check_requirements(&self, subject: &Subject) -> Result<()> {
        if self.rules.require_signature && subject.scanned.signer().is_none() {
            return Err(self.refusal("require-signature", "it is not signed"));
        }
        // The built-in catalog is as old and as reviewed as the client itself.
        if subject.source == Source::Builtin { Ok(()) } else { self.check_ripeness(subject.listed, subject.now) }
    }

    /// What comes from no log has no reviews and no known age.
    fn check_ripeness(&self, listed: Option<(&View, &Release)>, now: u64) -> Result<()> {
        let reviews = listed.map_or(0, |(view, release)| view.log.reviewers(release).count());
        let age = listed.map(|(_, release)| now.saturating_sub(release.time));
        if reviews < self.rules.require_reviews {
            return Err(
                self.refusal("require-reviews", format!("it has {reviews} of {} reviews", self.rules.require_reviews))
            );
        }
        match self.rules.minimum_age {
            Some(minimum) if age.unwrap_or(0) < minimum.seconds => {
                let age = age.map_or("of unknown age".to_owned(), |age| format!("{} old", Age::roughly(age)));
                Err(self.refusal("minimum-age", format!("it is {age}, and must be {minimum}")))
            }
            _ => Ok(()),
        }
    }

    fn check_lists(&self, subject: &Subject) -> Result<()> {
        let (allow, deny, unit) = (&self.rules.allow, &self.rules.deny, subject.scanned.unit());
        let (name, trusted) = (unit.name(), subject.listed.map(|(view, _)| &view.trusted));
        let fingerprint: Option<Digest> = trusted.map(|trusted| trusted.anchor.fingerprint);

        // Anyone can call a namespace `acme`, so an `allow` rule needs more than the name, and a `deny` rule no more.
        let pins = |pattern: &NamespacePattern| match trusted {
            Some(trusted) => pattern.pins(trusted, self.level),
            None => subject.source == Source::Builtin && pattern.suggests(&name.namespace, None),
        };
        let in_namespaces = any(&allow.namespaces, pins);
        let what = match fingerprint {
            Some(fingerprint) => format!("the namespace {}#{}", name.namespace, fingerprint.hex()),
            None => format!("the namespace {}, taken from the source `{}`,", name.namespace, subject.source),
        };
        let denied = any(&deny.namespaces, |pattern| pattern.suggests(&name.namespace, fingerprint));
        self.list("namespaces", &what, in_namespaces, denied)?;

        let is_bound = in_namespaces == Some(true) || pins(&NamespacePattern::named(&name.namespace));
        let allowed = any(&allow.units, |pattern| pattern.matches(name) && (is_bound || pattern.is_any_namespace()));
        let what = if is_bound {
            format!("the unit {name}")
        } else {
            format!("the unit {name}, in a namespace that this level has not pinned,")
        };
        self.list("units", &what, allowed, any(&deny.units, |pattern| pattern.matches(name)))?;

        self.exact("kinds", "the kind", Some(&unit.kind()), &allow.kinds, &deny.kinds)?;
        self.exact("sources", "the source", Some(&subject.source), &allow.sources, &deny.sources)?;
        self.exact(
            "signers",
            "the signer",
            subject.scanned.signer().map(|signer| &signer.key),
            &allow.signers,
            &deny.signers,
        )?;
        match unit.about().server.as_ref().map(|server| server.launch()).filter(|launch| launch.endpoint().is_none()) {
            Some(launch) => self.exact(
                "runners",
                "the runner",
                launch.runner().map(str::to_owned).as_ref(),
                &allow.runners,
                &deny.runners,
            ),
            None => Ok(()),
        }
    }

    fn exact<T: PartialEq + ToString>(
        &self,
        key: &str,
        what: &str,
        value: Option<&T>,
        allow: &Option<Vec<T>>,
        deny: &Option<Vec<T>>,
    ) -> Result<()> {
        let is_value = |item: &T| Some(item) == value;
        let what = format!("{what} {}", value.map_or("(none)".to_owned(), T::to_string));
        self.list(key, &what, any(allow, is_value), any(deny, is_value))
    }

    fn list(&self, key: &str, what: &str, allowed: Option<bool>, denied: Option<bool>) -> Result<()> {
        match (allowed, denied) {
            (_, Some(true)) => Err(self.refusal(&format!("deny.{key}"), format!("{what} is denied"))),
            (Some(false), _) => Err(self.refusal(&format!("allow.{key}"), format!("{what} is not allowed"))),
            _ => Ok(()),
        }
    }

    fn refusal(&self, rule: &str, reason: impl std::fmt::Display) -> Error {
        Error::new(Category::Policy, format!("{reason} (rule `{rule}` in {})", self.name))
            .hint(format!("only a change to the {} policy can allow it", self.level))
    }
}

/// `None` if there is no such list.
fn any<T>(list: &Option<Vec<T>>, matches: impl Fn(&T) -> bool) -> Option<bool> {
    list.as_ref().map(|list| list.iter().any(matches))
}

/// Whether the list names the host, or holds every one of its addresses.
fn covers(list: &[HostPattern], host: &str, addresses: &[IpAddr]) -> bool {
    let is_held = |address| list.iter().any(|pattern| pattern.holds(address));
    list.iter().any(|pattern| pattern.names(host)) || (!addresses.is_empty() && addresses.iter().all(is_held))
}

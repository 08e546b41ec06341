//! A server's tool definitions: scanned and pinned when first seen, and withheld if they later appear or change.
//!
//! Pins belong to one version of a unit in one scope. A version that is newly approved starts afresh.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use sealpack_core::boundary::matches_name;
use sealpack_core::{File, Files, scan};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::proxy::warn;
use crate::guard::{Held, Lease};
use crate::policy::Forbidden;
use crate::project::Project;
use crate::stored::audit::{self, Row};
use crate::stored::disk::{self, Keep};
use crate::stored::document::{self, Format};
use crate::stored::manifest::Pin;
use crate::stored::store;
use crate::{Error, Result};

/// The names of agents' own tools, and the prefixes that mark Sealpack's and other servers'. Case does not matter.
const RESERVED: [&str; 18] = [
    "bash",
    "shell",
    "run_shell_command",
    "exec_command",
    "read",
    "write",
    "edit",
    "multiedit",
    "apply_patch",
    "webfetch",
    "websearch",
    "skill",
    "activate_skill",
    "task",
    "mcp__*",
    "sealpack",
    "sealpack_*",
    "cos_*",
];

const MAX_TOOLS: usize = 10_000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tools {
    version: Format,
    pub pinned: BTreeMap<String, Value>,
    pub withheld: BTreeMap<String, Withheld>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Withheld {
    pub definition: Value,
    pub reason: String,
    /// Whether there is more against it than being new or changed.
    pub is_suspect: bool,
}

/// What one running server offers.
pub struct Offered {
    /// Each listed tool's definition, or why it is withheld.
    listed: HashMap<String, Result<Value, String>>,
    /// Whether the first list that this server ever gave is still arriving.
    is_first_sight: bool,
    has_listed: bool,
}

impl Tools {
    pub fn load(project: &Project, pin: &Pin) -> Result<Self> {
        Ok(document::read_json(&path(project, pin))?.unwrap_or_default())
    }

    /// Pins the named tools as they were when loaded or, with no names, all that are not suspect. Returns their names.
    pub fn approve(&mut self, project: &Project, pin: &Pin, names: &[String]) -> Result<Vec<String>> {
        if let Some(name) = names.iter().find(|name| !self.withheld.contains_key(*name)) {
            return Err(Error::not_found(format!("`{}` has no withheld tool `{name}`", pin.id)));
        }
        let is_meant =
            |name: &String, it: &mut Withheld| if names.is_empty() { !it.is_suspect } else { names.contains(name) };
        let approved: BTreeMap<_, _> = self.withheld.extract_if(.., is_meant).collect();
        if approved.is_empty() {
            return Ok(Vec::new());
        } else if approved.values().any(|it| it.is_suspect) {
            project.gate()?.policy.permits(Forbidden::Waivers)?;
        }
        let row = |name| Row::about(&project.context, "approve", pin).detail(format!("{} tool {name}", pin.origin));
        audit::append(&project.folder, &approved.keys().map(row).collect::<Vec<_>>())?;
        *self = Self::change(project, pin, |tools| {
            tools.withheld.retain(|name, now| approved.get(name) != Some(now));
            tools.pinned.extend(approved.iter().map(|(name, it)| (name.clone(), it.definition.clone())));
            Ok(tools.clone())
        })?;
        Ok(approved.into_keys().collect())
    }

    fn change<T>(project: &Project, pin: &Pin, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let path = path(project, pin);
        let _lock = disk::lock(&project.context, &path.with_extension("lock"))?;
        let old: Option<Self> = document::read_json(&path)?;
        let mut new = old.clone().unwrap_or_default();
        let outcome = change(&mut new)?;
        if old.as_ref() != Some(&new) {
            disk::replace(&path, document::to_json(&new)?, Keep::Secret)?;
        }
        Ok(outcome)
    }

    /// Says why a definition is withheld, if it is.
    fn judge(&mut self, lease: &Lease, name: &str, definition: &Value, is_first_sight: bool) -> Result<Option<String>> {
        if self.pinned.get(name) == Some(definition) {
            self.withheld.remove(name);
            return Ok(None);
        } else if let Some(known) = self.withheld.get(name).filter(|known| known.definition == *definition) {
            return Ok(Some(known.reason.clone()));
        } else if self.pinned.len() + self.withheld.len() >= MAX_TOOLS {
            return Err(Error::untrusted(format!("the server has offered more than the limit of {MAX_TOOLS} tools")));
        }
        let objection = objection(lease, name, definition);
        let reason = match (&objection, self.pinned.contains_key(name)) {
            (Some(objection), _) => objection.clone(),
            (None, true) => "it changed after it was pinned".to_owned(),
            (None, false) if !is_first_sight => "it appeared after the server's tools were pinned".to_owned(),
            (None, false) => return Ok(self.pinned.insert(name.to_owned(), definition.clone()).and(None)),
        };
        lease.record("withhold", &format!("tool {name:.200}: {reason}"))?;
        let withheld =
            Withheld { definition: definition.clone(), reason: reason.clone(), is_suspect: objection.is_some() };
        self.withheld.insert(name.to_owned(), withheld);
        Ok(Some(reason))
    }
}

impl Offered {
    pub fn new(held: &Held) -> Self {
        Self { listed: HashMap::new(), is_first_sight: !path(&held.project, &held.pin).exists(), has_listed: false }
    }

    /// Leaves in one page of `tools/list` only the tools that are allowed and pinned.
    pub fn review(&mut self, lease: &Lease, result: &mut Value, is_first_page: bool) -> Result<()> {
        let Held { project, pin, boundary, .. } = &lease.held;
        // A server that never ends its first list must not keep first sight open.
        self.is_first_sight &= !(is_first_page && self.has_listed);
        self.has_listed = true;
        let mut passed = Vec::new();
        Tools::change(project, pin, |tools| {
            for definition in result["tools"].as_array().into_iter().flatten() {
                let Some(name) = definition["name"].as_str() else { continue };
                if boundary.as_ref().is_some_and(|boundary| !boundary.tools.allows(&[name])) {
                    tools.withheld.remove(name);
                } else if let Some(reason) = tools.judge(lease, name, definition, self.is_first_sight)? {
                    let reason = format!("it is withheld because {reason}; see `sealpack tools {}`", pin.id);
                    warn(&format!("the tool `{name}`: {reason}"));
                    self.listed.insert(name.to_owned(), Err(reason));
                } else {
                    self.listed.insert(name.to_owned(), Ok(definition.clone()));
                    passed.push(definition.clone());
                }
            }
            Ok(())
        })?;
        self.is_first_sight &= result["nextCursor"].as_str().is_some_and(|cursor| !cursor.is_empty());
        result["tools"] = passed.into();
        Ok(())
    }

    /// A withheld tool is not known, so that an approval takes effect at the next call.
    pub fn knows(&self, name: &str) -> bool {
        self.definition(name).is_some()
    }

    pub fn definition(&self, name: &str) -> Option<&Value> {
        self.listed.get(name)?.as_ref().ok()
    }

    /// `None` if the server does not list it.
    pub fn standing(&self, name: &str) -> Option<Result<(), String>> {
        self.listed.get(name).map(|listed| listed.as_ref().map(drop).map_err(String::clone))
    }

    pub fn forget(&mut self) {
        self.listed.clear();
    }
}

/// A server's `instructions` go into the model's prompt as its tools' descriptions do.
pub fn review_instructions(lease: &Lease, greeting: &mut Value) {
    if let Some(finding) = greeting.get("instructions").and_then(|text| blocking_finding(lease, text)) {
        warn(&lease.deny("the server's instructions", &finding).to_string());
        greeting.as_object_mut().map(|fields| fields.remove("instructions"));
    }
}

fn objection(lease: &Lease, name: &str, definition: &Value) -> Option<String> {
    if RESERVED.iter().any(|reserved| matches_name(reserved, &name.to_ascii_lowercase())) {
        Some("its name is reserved".to_owned())
    } else if !(1..=128).contains(&name.len()) || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
        Some("its name is not 1 to 128 visible ASCII characters".to_owned())
    } else {
        blocking_finding(lease, definition)
    }
}

/// Quotes none of the text, because the reason for a denial reaches the model.
fn blocking_finding(lease: &Lease, value: &Value) -> Option<String> {
    let mut text = String::new();
    prose(value, &mut text);
    let files = Files::from_iter([("tool.md".parse().expect("the name is a constant"), File::new(text))]);
    let report = store::report(&lease.held.project.context, files.digest(), &|| scan::scan(&files));
    report.blocking().next().map(|finding| format!("the scanner blocks it ({})", finding.rule))
}

/// Every key and string as the model will read it, free of JSON's quotes and escapes.
fn prose(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend([string, "\n\n"]),
        Value::Array(items) => items.iter().for_each(|item| prose(item, text)),
        Value::Object(fields) => fields.iter().for_each(|(key, value)| {
            text.extend([key, "\n\n"]);
            prose(value, text);
        }),
        _ => {}
    }
}

fn path(project: &Project, pin: &Pin) -> PathBuf {
    project.context.config.join("tools").join(crate::guard::key(project, &pin.id, pin.digest)).with_extension("json")
}

//! Edits the servers in an agent's settings file, and nothing else in it.
//!
//! A parser gives the ranges and the text is spliced, so bytes outside the changed entries stay as they are. Each
//! removal is the exact inverse of an insertion, in whatever order they come. Every result is parsed again and compared
//! with what was meant before it is returned.

mod json;
mod list;
mod toml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::stored::document::line_at;

const BOM: &str = "\u{feff}";

/// A settings file, and where in it the servers are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Config {
    pub path: PathBuf,
    pub(super) syntax: Syntax,
    pub(super) key: Vec<String>,
    /// A key under `key` that, where the user has made it, holds servers too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) nested: Option<String>,
    /// Set if the servers are an array, to the field that holds each one's name. For hooks, it is a JSON pointer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) named_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Syntax {
    /// With or without comments and trailing commas.
    Json,
    Toml,
}

/// Remembers an empty file or section that was there before our first entry, so that it outlasts our last. Without it,
/// whatever a removal leaves empty is removed too. It holds nothing of the user's but white space.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Undo {
    /// What was empty: 0 is the file, 1 its outermost object, and so on along the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    depth: Option<usize>,
    /// The white space inside that object or, for the file, the line break that had to be added to it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    blank: String,
}

/// Never quotes a value from the file, which may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("`{}`, line {line}: {fault}", .path.display())]
    Invalid { path: PathBuf, line: usize, fault: String },
    #[error("`{}` cannot be edited without changing other settings in it", .path.display())]
    Unsafe { path: PathBuf },
}

/// What is wrong, and at which byte.
struct Fault(usize, String);

/// Entries to set or, with `None`, to remove.
type Changes<'a> = BTreeMap<&'a str, Option<&'a Value>>;

impl Config {
    /// Every server in the file, whoever wrote it. `text` is `None` if there is no file.
    pub fn entries(&self, text: Option<&str>) -> Result<BTreeMap<String, Value>, ConfigError> {
        let mut settings = self.parse(split_bom(text.unwrap_or_default()).1)?;
        Ok(self.take_entries(&mut settings).all())
    }

    /// The text with `changes` made, where `None` removes an entry. A result of `None` means that there is to be no file.
    pub fn edit(
        &self,
        text: Option<&str>,
        changes: &BTreeMap<String, Option<Value>>,
        undo: &mut Undo,
    ) -> Result<Option<String>, ConfigError> {
        let (bom, body) = split_bom(text.unwrap_or_default());
        let mut settings = self.parse(body)?;
        let entries = self.take_entries(&mut settings);

        let mut note = undo.clone();
        let mut edited = text.map(|_| body.to_owned());
        for (key, changes) in self.plan(&entries, changes).into_iter().filter(|(_, changes)| !changes.is_empty()) {
            let result = match self.syntax {
                Syntax::Json => json::edit(edited.as_deref(), &key, self.named_by.as_deref(), &changes, &mut note),
                Syntax::Toml => toml::edit(edited.as_deref(), &key, &changes, &mut note),
            };
            edited = result.map_err(|_| self.unsafe_edit())?;
        }
        if edited.as_deref() != text.map(|_| body) {
            self.check(edited.as_deref().unwrap_or_default(), settings, entries, changes)?;
        }
        *undo = note;
        Ok(edited.map(|body| format!("{bom}{body}")))
    }

    /// Like [`Self::edit`], keeping this section's [`Undo`] among those of others.
    pub fn edit_noting(
        &self,
        text: Option<&str>,
        changes: &BTreeMap<String, Option<Value>>,
        notes: &mut Vec<(Self, Undo)>,
    ) -> Result<Option<String>, ConfigError> {
        // The section that found an object empty need not be the last to leave it.
        let is_shared = |(other, note): &(Self, Undo)| {
            let common = self.key.iter().zip(&other.key).take_while(|(ours, theirs)| ours == theirs).count();
            other.path == self.path
                && changes.values().all(Option::is_none)
                && note.depth.is_some_and(|depth| depth <= common + 1)
        };
        let index = notes.iter().position(|(other, _)| other == self).or_else(|| notes.iter().position(is_shared));
        let (owner, mut note) = index.map_or_else(|| (self.clone(), Undo::default()), |index| notes.remove(index));
        let edited = self.edit(text, changes, &mut note);
        notes.splice(index.map_or(0..0, |index| index..index), (note != Undo::default()).then_some((owner, note)));
        edited
    }

    /// The changes that make a difference, for the nested section and for the outer one.
    fn plan<'a>(
        &self,
        entries: &Entries,
        changes: &'a BTreeMap<String, Option<Value>>,
    ) -> [(Vec<String>, Changes<'a>); 2] {
        let (mut nested, mut outer) = (Changes::new(), Changes::new());
        for (name, change) in changes {
            let inside = entries.nested.get(name);
            // A new entry joins the user's nested ones, if there are any.
            let is_nested = inside.is_some() || !(entries.nested.is_empty() || entries.outer.contains_key(name));
            if is_nested && inside != change.as_ref() {
                nested.insert(name, change.as_ref());
            }
            if (!is_nested || change.is_none()) && entries.outer.get(name) != change.as_ref() {
                outer.insert(name, change.as_ref());
            }
        }
        [(self.nested_key(), nested), (self.key.clone(), outer)]
    }

    /// Fails unless `edited` holds the same other settings, and the same entries but for `changes`.
    fn check(
        &self,
        edited: &str,
        settings: Value,
        entries: Entries,
        changes: &BTreeMap<String, Option<Value>>,
    ) -> Result<(), ConfigError> {
        let mut expected = entries.all();
        for (name, change) in changes {
            match change {
                Some(entry) => expected.insert(name.clone(), entry.clone()),
                None => expected.remove(name),
            };
        }
        let mut found = self.parse(edited).map_err(|_| self.unsafe_edit())?;
        if self.take_entries(&mut found).all() == expected && found == settings {
            Ok(())
        } else {
            Err(self.unsafe_edit())
        }
    }

    fn parse(&self, text: &str) -> Result<Value, ConfigError> {
        let parsed = match self.syntax {
            Syntax::Json => json::parse(text, &self.key, self.named_by.as_deref()),
            Syntax::Toml => toml::parse(text, &self.key),
        };
        parsed.map_err(|Fault(at, fault)| {
            let (line, fault) = match text.lines().position(|line| line.starts_with("<<<<<<< ")) {
                Some(index) => (index + 1, "this is a merge conflict; resolve it first".to_owned()),
                None => (line_at(text, at), fault),
            };
            ConfigError::Invalid { path: self.path.clone(), line, fault }
        })
    }

    /// Moves the servers out of `settings`, with any section that held nothing else.
    fn take_entries(&self, settings: &mut Value) -> Entries {
        let mut outer: BTreeMap<String, Value> = match take(settings, &self.key) {
            Some(Value::Object(entries)) => entries.into_iter().collect(),
            Some(Value::Array(items)) => {
                let name = |item: &Value| name_of(item, self.named_by.as_ref()?);
                items.into_iter().filter_map(|item| Some((name(&item)?, item))).collect()
            }
            _ => BTreeMap::new(),
        };
        // A server that merely has the nested section's name is told apart by fields that are not objects.
        let is_section = |key: &&String| {
            outer.get(*key).and_then(Value::as_object).is_some_and(|all| all.values().all(Value::is_object))
        };
        let nested = match self.nested.as_ref().filter(is_section).and_then(|key| outer.remove(key)) {
            Some(Value::Object(entries)) => entries.into_iter().collect(),
            _ => BTreeMap::new(),
        };
        Entries { outer, nested }
    }

    fn nested_key(&self) -> Vec<String> {
        self.key.iter().chain(&self.nested).cloned().collect()
    }

    fn unsafe_edit(&self) -> ConfigError {
        ConfigError::Unsafe { path: self.path.clone() }
    }
}

struct Entries {
    outer: BTreeMap<String, Value>,
    nested: BTreeMap<String, Value>,
}

impl Entries {
    fn all(mut self) -> BTreeMap<String, Value> {
        self.outer.append(&mut self.nested);
        self.outer
    }
}

impl Syntax {
    pub(super) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "json" | "jsonc" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            _ => None,
        }
    }
}

/// Among hooks only ours have names, since the user's may repeat.
fn name_of(item: &Value, named_by: &str) -> Option<String> {
    let name = if named_by.starts_with('/') {
        item.pointer(named_by)?.as_str().filter(|command| command.starts_with(super::hook::COMMAND))
    } else {
        item.get(named_by)?.as_str()
    };
    name.map(str::to_owned)
}

/// Reads any JSON settings file, comments and all.
pub(crate) fn parse_json(text: &str) -> Option<Value> {
    json::parse(text, &[], None).ok()
}

fn take(settings: &mut Value, key: &[String]) -> Option<Value> {
    let (first, rest) = key.split_first()?;
    let fields = settings.as_object_mut()?;
    if rest.is_empty() {
        return fields.remove(first);
    }
    let taken = take(fields.get_mut(first)?, rest);
    if fields[first].as_object().is_some_and(|inner| inner.is_empty()) {
        fields.remove(first);
    }
    taken
}

fn split_bom(text: &str) -> (&str, &str) {
    text.split_at(if text.starts_with(BOM) { BOM.len() } else { 0 })
}

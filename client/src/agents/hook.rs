//! How an agent is told to call `sealpack hook`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::place::Location;
use super::{Config, Place, Syntax, locate};
use crate::guard::events::Event;

/// How every command of ours starts. An entry that runs anything else is the user's.
pub(super) const COMMAND: &str = "sealpack hook";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    files: Vec<Location>,
    /// An item of the array `hooks.EVENT`, with `<command>` for the command.
    entry: Value,
    /// A JSON pointer to the command in an item.
    command_at: String,
    /// What a new file must hold besides its hooks.
    pub blank: Option<String>,
    /// What each of the agent's events is in Sealpack.
    pub events: BTreeMap<String, Event>,
    /// Those of the agent's events that a boundary needs.
    pub guards: Vec<String>,
    /// What the user must do before the agent runs a new hook.
    pub advice: Option<String>,
}

impl Hook {
    pub fn file(&self, place: Place<'_>) -> Option<PathBuf> {
        locate(&self.files, place).next()
    }

    /// The array of one of the agent's events, in which our entries are named by their commands.
    pub fn config(&self, path: PathBuf, event: &str) -> Config {
        let key = vec!["hooks".to_owned(), event.to_owned()];
        Config { path, syntax: Syntax::Json, key, nested: None, named_by: Some(self.command_at.clone()) }
    }

    /// The command for an event, and the entry that runs it.
    pub fn entry(&self, event: Event, place: Place<'_>) -> (String, Value) {
        let event = if event == Event::BeforeTool { String::new() } else { format!(" {event}") };
        let command = format!("{COMMAND}{event}{}", place.flag());
        let entry = serde_json::from_str(&self.entry.to_string().replace("<command>", &command));
        (command, entry.expect("the command needs no escaping"))
    }
}

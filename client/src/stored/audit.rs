//! `audit.jsonl`: one line for each change or refusal, saying who did what to which unit, and when.

use std::fs;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use jiff::Timestamp;
use sealpack_core::Digest;
use serde::{Deserialize, Serialize};

use crate::error::IoContext;
use crate::stored::disk;
use crate::stored::document::Format;
use crate::stored::manifest::Pin;
use crate::{Context, Result};

const FILE: &str = "audit.jsonl";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub version: Format,
    pub time: Timestamp,
    pub actor: String,
    pub action: String,
    pub unit: Option<String>,
    pub digest: Option<Digest>,
    pub detail: String,
}

/// Rows must match every field that is given.
#[derive(Debug, Default)]
pub struct Filter {
    pub unit: Option<String>,
    pub action: Option<String>,
    pub actor: Option<String>,
    pub since: Option<Timestamp>,
}

#[derive(Debug, Serialize)]
pub struct Trail {
    pub rows: Vec<Row>,
    /// The numbers of lines that a crash or an edit left unreadable.
    pub damaged_lines: Vec<usize>,
}

impl Row {
    pub fn new(context: &Context, action: &str, detail: impl ToString) -> Self {
        let time = Timestamp::from_second(context.now().as_second()).unwrap_or_default();
        let (actor, action, detail) = (context.actor.clone(), action.to_owned(), detail.to_string());
        Self { version: Format, time, actor, action, unit: None, digest: None, detail }
    }

    pub fn about(context: &Context, action: &str, pin: &Pin) -> Self {
        Self::new(context, action, format!("{} {}", pin.origin, pin.version)).of(&pin.id, pin.digest)
    }

    pub fn of(self, unit: &impl ToString, digest: Digest) -> Self {
        Self { unit: Some(unit.to_string()), digest: Some(digest), ..self }
    }

    pub fn detail(self, detail: impl ToString) -> Self {
        Self { detail: detail.to_string(), ..self }
    }
}

/// Callers write rows before the change that they describe, so that no change goes unrecorded.
pub fn append(folder: &Path, rows: &[Row]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let path = folder.join(FILE);
    fs::create_dir_all(folder).at("create", folder)?;
    let mut file = fs::File::options().create(true).read(true).append(true).open(&path).at("write", &path)?;
    // A full disk can leave half a line, which must not swallow the next row.
    let mut last = [b'\n'];
    let is_torn = file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last)).is_ok() && last != [b'\n'];
    let mut lines = if is_torn { vec![b'\n'] } else { Vec::new() };
    for row in rows {
        serde_json::to_writer(&mut lines, row).at("write", &path)?;
        lines.push(b'\n');
    }
    file.write_all(&lines).at("write", &path)
}

pub fn read(folder: &Path, filter: &Filter) -> Result<Trail> {
    let bytes = disk::read(&folder.join(FILE))?.unwrap_or_default();
    let mut trail = Trail { rows: Vec::new(), damaged_lines: Vec::new() };
    for (index, line) in
        bytes.split(|byte| *byte == b'\n').enumerate().filter(|(_, line)| !line.trim_ascii().is_empty())
    {
        match serde_json::from_slice(line) {
            Ok(row) => trail.rows.extend(filter.matches(&row).then_some(row)),
            Err(_) => trail.damaged_lines.push(index + 1),
        }
    }
    Ok(trail)
}

impl Filter {
    fn matches(&self, row: &Row) -> bool {
        let unit = row.unit.as_deref().unwrap_or_default();
        let names = [Some(unit), unit.rsplit([':', '/']).next(), row.detail.split(' ').next()];
        self.unit.as_deref().is_none_or(|wanted| names.contains(&Some(wanted)))
            && self.action.as_ref().is_none_or(|action| *action == row.action)
            && self.actor.as_ref().is_none_or(|actor| *actor == row.actor)
            && self.since.is_none_or(|since| row.time >= since)
    }
}

//! What a command says, as text or JSON, and the exit status that follows from it.
//!
//! All text passes through [`Text`], which makes control and invisible characters visible, so that nothing a
//! publisher or a server wrote can move the cursor or hide itself.

use std::fmt::{Display, Write as _};
use std::io::Write as _;
use std::process::ExitCode;

use anstream::stream::{AsLockedWrite, RawStream};
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use sealpack_core::visible::visible;
use sealpack_core::wire::{Category, Envelope};
use serde::Serialize;
use serde_json::Value;

use crate::Error;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

#[derive(Default)]
pub struct Reply {
    data: Option<Value>,
    /// For stdout.
    text: Text,
    /// For stderr.
    notes: Vec<String>,
    error: Option<Error>,
    has_findings: bool,
    /// The status of a program that has had the streams to itself.
    passed_on: Option<u8>,
}

#[derive(Default)]
pub struct Text(String);

impl Reply {
    pub fn new(data: &impl Serialize, text: Text) -> Self {
        match serde_json::to_value(data) {
            Ok(data) => Self { data: Some(data), text, ..Self::default() },
            Err(cause) => Self { text, ..Error::invalid("the result cannot be written as JSON").cause(cause).into() },
        }
    }

    /// Adds nothing to what another program has said, and exits as it did.
    pub fn silent(status: u8) -> Self {
        Self { passed_on: Some(status), ..Self::default() }
    }

    /// In JSON, notes are part of the data.
    pub fn notes(mut self, notes: impl IntoIterator<Item = impl ToString>) -> Self {
        self.notes.extend(notes.into_iter().map(|note| note.to_string()));
        self
    }

    /// The command failed, though it has something to show.
    pub fn failing(self, error: Option<Error>) -> Self {
        Self { error: error.or(self.error), ..self }
    }

    /// The command worked, and its check found something.
    pub fn finding(self, has_findings: bool) -> Self {
        Self { has_findings, ..self }
    }

    pub fn print(self, json: bool) -> ExitCode {
        if let Some(status) = self.passed_on {
            return status.into();
        }
        let status = self.error.as_ref().map_or(u8::from(self.has_findings), |error| exit_status(error.category));
        let written = if json {
            let envelope = Envelope { ok: self.error.is_none(), data: self.data, error: self.error.map(Into::into) };
            serde_json::to_string(&envelope).map_err(Into::into).and_then(|line| writeln!(std::io::stdout(), "{line}"))
        } else {
            let written = self.text.write_to(std::io::stdout());
            let mut messages = Text::default();
            self.notes.iter().for_each(|note| _ = messages.status(WARN, "note:", note));
            self.error.iter().for_each(|error| messages.error(error));
            messages.print_aside();
            written
        };
        // A reader such as `head` may stop early, but output that was lost to a full disk is a failure.
        let is_lost = written.is_err_and(|error| error.kind() != std::io::ErrorKind::BrokenPipe);
        ExitCode::from(if is_lost && status == 0 { exit_status(Category::Unavailable) } else { status })
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

impl Text {
    /// One line that starts with a highlighted word.
    pub fn of(style: Style, word: &str, rest: impl Display) -> Self {
        let mut text = Self::default();
        text.status(style, word, rest);
        text
    }

    /// Text that this program has already escaped or styled, such as a document for another tool.
    pub fn verbatim(text: String) -> Self {
        Self(text)
    }

    /// Continues the present line.
    pub fn push(&mut self, style: Style, text: impl Display) -> &mut Self {
        let _ = write!(self.0, "{style}{}{style:#}", visible(&text.to_string()));
        self
    }

    pub fn end(&mut self) -> &mut Self {
        self.0.push('\n');
        self
    }

    pub fn line(&mut self, text: impl Display) -> &mut Self {
        self.push(PLAIN, text).end()
    }

    pub fn status(&mut self, style: Style, word: &str, rest: impl Display) -> &mut Self {
        self.push(style, word).push(PLAIN, " ").line(rest)
    }

    /// An indented label and its value.
    pub fn field(&mut self, label: &str, value: impl Display) -> &mut Self {
        self.push(DIM, format!("  {label:<18}")).line(value)
    }

    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> &mut Self {
        let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
        let widths: [_; N] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        for (index, row) in rows.iter().enumerate() {
            let cells: Vec<_> = row
                .iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.chars().count())))
                .collect();
            self.push(if index == 0 { BOLD } else { PLAIN }, cells.join("  ").trim_end()).end();
        }
        self
    }

    /// Writes to stderr.
    pub fn print_aside(&self) {
        let _ = self.write_to(std::io::stderr());
    }

    /// In one write, and without colour unless the stream shows it.
    fn write_to<S: RawStream + AsLockedWrite>(&self, mut stream: S) -> std::io::Result<()> {
        match AutoStream::choice(&stream) {
            ColorChoice::Never => stream.write_all(anstream::adapter::strip_str(&self.0).to_string().as_bytes()),
            choice => AutoStream::new(stream, choice).write_all(self.0.as_bytes()),
        }
    }

    fn error(&mut self, error: &Error) {
        self.status(BAD, "error:", &error.message);
        error.causes.iter().for_each(|cause| _ = self.status(BOLD, "  cause:", cause));
        error.hint.iter().for_each(|hint| _ = self.status(BOLD, "hint:", hint));
    }
}

/// A red line on stderr, whatever the output format.
pub fn alarm(message: &str) {
    Text::default().push(BAD, message).end().print_aside();
}

/// `1 unit`, `2 units`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// On one line, and cut to `limit` characters.
pub fn brief(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= limit { line } else { line.chars().take(limit - 1).chain(['…']).collect() }
}

fn exit_status(category: Category) -> u8 {
    match category {
        Category::Check => 1,
        Category::Validation | Category::NotFound | Category::Conflict => 2,
        Category::Trust | Category::Policy | Category::Unauthorized | Category::Permission => 3,
        Category::Pending => 4,
        Category::Transient | Category::Unavailable | Category::Internal => 5,
    }
}

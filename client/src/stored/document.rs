//! Sealpack's own JSON and TOML files. Each states its format as `version`, and every error names the file and line.

use std::path::Path;
use std::str::FromStr;
use std::{fmt, ops::Range};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::stored::disk;
use crate::{Error, Result};

/// The `version` field, which is always written as the current format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Format;

/// A length of time as people write it: `90m`, `36h`, `7d`, `2 weeks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Age {
    pub seconds: u64,
}

/// `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    disk::read_text(path)?.map(|text| parse(&text, &path.display(), Syntax::Json)).transpose()
}

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    disk::read_text_within(path, disk::MAX_SMALL_BYTES)?.map(|text| parse_toml(&text, &path.display())).transpose()
}

pub fn parse_toml<T: DeserializeOwned>(text: &str, name: &dyn fmt::Display) -> Result<T> {
    parse(text, name, Syntax::Toml)
}

/// Another program's JSON, which may start with a byte order mark.
pub fn foreign_json<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string_pretty(value).map(|json| json + "\n").map_err(Error::invalid)
}

#[derive(Clone, Copy)]
enum Syntax {
    Json,
    Toml,
}

impl Syntax {
    fn parse<T: DeserializeOwned>(self, text: &str) -> Result<T, String> {
        let line = |span: Range<usize>| line_at(text, span.start);
        match self {
            Self::Json => serde_json::from_str(text).map_err(|error| error.to_string()),
            Self::Toml => toml_edit::de::from_str(text)
                .map_err(|error| format!("{} at line {}", error.message(), error.span().map_or(1, line))),
        }
    }
}

fn parse<T: DeserializeOwned>(text: &str, name: &dyn fmt::Display, syntax: Syntax) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(default, rename = "version")]
        _format: Format,
    }
    let text = text.trim_start_matches('\u{feff}');
    syntax.parse(text).map_err(|cause| {
        let error = Error::invalid(format!("cannot read `{name}`"));
        if let Some(index) = text.lines().position(|line| line.starts_with("<<<<<<<")) {
            return error.cause(format!("a merge conflict starts at line {}", index + 1)).hint("finish the merge");
        }
        // A newer format is the real cause of whatever else does not parse.
        error.cause(syntax.parse::<Versioned>(text).err().unwrap_or(cause)).hint("nothing was changed")
    })
}

impl TryFrom<u32> for Format {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            0 => Err("there is no format version 0".to_owned()),
            1 => Ok(Self),
            _ => Err(format!("upgrade Sealpack to read the newer format version {version}")),
        }
    }
}

impl From<Format> for u32 {
    fn from(_: Format) -> u32 {
        1
    }
}

impl Age {
    const UNITS: [(u64, &str); 4] = [(86_400, "d"), (3_600, "h"), (60, "m"), (1, "s")];

    pub const fn days(days: u64) -> Self {
        Self { seconds: days * 86_400 }
    }

    /// Cut down to its largest whole unit, for messages.
    pub fn roughly(seconds: u64) -> Self {
        let unit = Self::UNITS.iter().find(|(unit, _)| seconds >= *unit).map_or(1, |(unit, _)| *unit);
        Self { seconds: seconds - seconds % unit }
    }
}

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration =
            text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
        let seconds = duration.ok().and_then(|duration| duration.as_secs().try_into().ok());
        seconds
            .map(|seconds| Self { seconds })
            .ok_or_else(|| format!("{text:?} is not a length of time such as `36h` or `7d`"))
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fits = |(unit, _): &&(u64, &str)| self.seconds >= *unit && self.seconds.is_multiple_of(*unit);
        let (unit, suffix) = Self::UNITS.iter().find(fits).unwrap_or(&(1, "s"));
        write!(f, "{}{suffix}", self.seconds / unit)
    }
}

sealpack_core::serde_as_text!(Age);

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

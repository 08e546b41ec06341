//! The YAML between `---` lines at the top of a Markdown file, read as leniently as agents read it.
//!
//! Authors write `description: Use when: tests fail` and `argument-hint: [file] [mode]`, which are not YAML, and agents
//! load them. So when the whole does not parse, each top-level entry is read alone, and one that still does not parse
//! is taken as plain text. A repeated key is always an error, because agents disagree about which one counts.

use std::collections::HashMap;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Far above the size at which the scanner objects; it only bounds the parser's work.
const MAX_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct Frontmatter<'a> {
    source: &'a str,
    /// Where the YAML lies in the source, without the `---` lines.
    pub range: Range<usize>,
    /// Where the Markdown starts.
    pub body_start: usize,
    pub fields: Map<String, Value>,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum FrontmatterError {
    #[error("it must start with a `---` line, then `name:` and `description:`, then another `---` line")]
    Missing,
    #[error("the frontmatter has no closing `---` line")]
    Unclosed,
    #[error("the frontmatter is larger than the limit of {} KiB", MAX_BYTES >> 10)]
    TooLarge,
    #[error("line {line}: the key `{key}` is given twice; keep one")]
    Repeated { line: usize, key: String },
    #[error("line {line}: the frontmatter is not valid YAML here; write `key: value`, and indent with spaces")]
    Yaml { line: usize },
}

impl<'a> Frontmatter<'a> {
    pub fn parse(source: &'a str) -> Result<Self, FrontmatterError> {
        let start = source.len() - source.trim_start_matches('\u{feff}').len();
        let mut lines = lines(source, start..source.len()).skip_while(|line| source[line.clone()].trim().is_empty());
        let is_fence = |line: &Range<usize>| source[line.clone()].trim_end() == "---";
        let open = lines.next().filter(is_fence).ok_or(FrontmatterError::Missing)?;
        let close = lines.find(is_fence).ok_or(FrontmatterError::Unclosed)?;
        let mut this = Self { source, range: open.end..close.start, body_start: close.end, fields: Map::new() };
        if this.range.len() > MAX_BYTES {
            return Err(FrontmatterError::TooLarge);
        }
        this.fields = yaml(&source[this.range.clone()]).map_or_else(|| this.fields_one_by_one(), Ok)?;
        Ok(this)
    }

    /// A top-level scalar as it was written, so that `1.10` stays `1.10`.
    pub fn text(&self, key: &str) -> Option<String> {
        match self.fields.get(key)? {
            Value::String(text) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => self.typed(key),
            _ => None,
        }
    }

    /// One top-level value, read from the source as `T`.
    pub fn typed<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        yaml::<HashMap<String, T>>(&self.source[self.entry(key)?])?.remove(key)
    }

    /// Where a top-level key and its value lie in the source, without the final line ending.
    pub fn entry(&self, key: &str) -> Option<Range<usize>> {
        let is_named =
            |text: &str| text.split_once(':').is_some_and(|(name, _)| name.trim_matches([' ', '"', '\'']) == key);
        self.entries().into_iter().find(|entry| is_named(&self.source[entry.clone()]))
    }

    /// Each line that starts in the first column, with the indented and list lines that follow it.
    fn entries(&self) -> Vec<Range<usize>> {
        let mut entries: Vec<Range<usize>> = Vec::new();
        for line in lines(self.source, self.range.clone()) {
            let text = self.source[line.clone()].trim_end_matches(['\r', '\n']);
            let end = line.start + text.len();
            match entries.last_mut() {
                _ if text.trim().is_empty() || text.starts_with('#') => {}
                Some(entry) if text.starts_with([' ', '\t', '-', ']', '}']) => entry.end = end,
                _ => entries.push(line.start..end),
            }
        }
        entries
    }

    fn fields_one_by_one(&self) -> Result<Map<String, Value>, FrontmatterError> {
        let mut fields = Map::new();
        for entry in self.entries() {
            let line = || self.source[..entry.start].matches('\n').count() + 1;
            let text = &self.source[entry.clone()];
            let parsed = yaml::<Map<String, Value>>(text).or_else(|| as_plain_text(text));
            for (key, value) in parsed.ok_or_else(|| FrontmatterError::Yaml { line: line() })? {
                if fields.insert(key.clone(), value).is_some() {
                    return Err(FrontmatterError::Repeated { line: line(), key });
                }
            }
        }
        Ok(fields)
    }
}

/// Takes all that follows `key: ` as one string. YAML's anchors, aliases and tags are never taken for text.
fn as_plain_text(entry: &str) -> Option<Map<String, Value>> {
    let (key, value) = entry.split_once(':')?;
    let is_key = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
    let first_word = value.lines().next()?.split_whitespace().next()?;
    let is_marker = first_word.strip_prefix(['&', '*', '!']).is_some_and(|rest| {
        !rest.is_empty() && rest.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '!'))
    });
    let text = value.split_whitespace().collect::<Vec<_>>().join(" ");
    (is_key && !is_marker).then(|| Map::from_iter([(key.to_owned(), Value::String(text))]))
}

fn yaml<T: DeserializeOwned>(text: &str) -> Option<T> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        reject_unsupported_tags: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_aliases: 16, max_merge_keys: 0, max_depth: 32 },
    };
    serde_saphyr::from_str_with_options(text, options).ok()
}

/// The lines of `source[range]`, each with its line ending.
fn lines(source: &str, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    source[range.clone()].split_inclusive('\n').scan(range.start, |end, line| {
        let start = std::mem::replace(end, *end + line.len());
        Some(start..*end)
    })
}

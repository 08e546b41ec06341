//! The `skill` kind: a folder with a `SKILL.md`. What agents load is accepted, with a warning where one may mind.

use serde::Deserialize;
use serde_json::Value;

use super::frontmatter::{Frontmatter, FrontmatterError};
use super::{About, parse_version};
use crate::UnitName;

pub const FILE: &str = "SKILL.md";

/// The keys of the Agent Skills specification.
const STANDARD_KEYS: [&str; 6] = ["name", "description", "license", "compatibility", "metadata", "allowed-tools"];

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum SkillError {
    #[error("`SKILL.md` is not UTF-8 (line {line}); save it as UTF-8")]
    NotUtf8 { line: usize },
    #[error("`SKILL.md`: {0}")]
    Frontmatter(#[from] FrontmatterError),
    #[error("`SKILL.md` has no `description` text in its frontmatter, so agents would skip it; add one")]
    NoDescription,
    #[error("the `name` in `SKILL.md` is not on a line of its own, so it cannot be replaced")]
    NameNotReplaceable,
}

pub(super) fn describe(bytes: &[u8]) -> Result<About, SkillError> {
    let source = text(bytes)?;
    let frontmatter = Frontmatter::parse(source)?;
    let description = frontmatter.text("description").unwrap_or_default().trim().to_owned();
    if description.is_empty() {
        return Err(SkillError::NoDescription);
    }
    let mut warnings = Vec::new();

    // VS Code drops a skill whose name holds a dot.
    let name = frontmatter.text("name").filter(|name| !name.contains('.')).and_then(|name| name.trim().parse().ok());
    if name.is_none() {
        warnings.push(
            "`name` is missing or is not up to 64 lowercase letters, digits and hyphens; the folder's is used"
                .to_owned(),
        );
    }
    let version = stated_version(&frontmatter).and_then(|stated| {
        let warn = |_: &_| warnings.push(format!("the version {stated:?} is not like 1.2.3, so it is not used"));
        parse_version(&stated).inspect_err(warn).ok()
    });
    if description.chars().count() > 1024 {
        warnings.push("the description is over 1,024 characters; some agents cut it or skip the skill".to_owned());
    }
    if !source.starts_with("---") {
        warnings.push("a byte order mark or blank line precedes `---`; some agents miss the frontmatter".to_owned());
    }
    let extra: Vec<_> =
        frontmatter.fields.keys().map(String::as_str).filter(|key| !STANDARD_KEYS.contains(key)).collect();
    if !extra.is_empty() {
        let keys = extra.join(", ");
        warnings.push(format!("some agents ignore or reject keys outside the specification: {keys:.500}"));
    }
    Ok(About { name, version, description, warnings, ..About::default() })
}

/// The `name` entry as the author wrote it, such as `name: pdf`.
pub fn name_line(bytes: &[u8]) -> Result<Option<&str>, SkillError> {
    let source = text(bytes)?;
    Ok(Frontmatter::parse(source)?.entry("name").map(|entry| &source[entry]))
}

/// Replaces the `name` entry with `line` and changes no other byte.
pub fn with_name_line(bytes: &[u8], line: &str) -> Result<String, SkillError> {
    let mut source = text(bytes)?.to_owned();
    let frontmatter = Frontmatter::parse(&source)?;
    match (frontmatter.entry("name"), frontmatter.fields.contains_key("name")) {
        (Some(entry), _) => source.replace_range(entry, line),
        (None, true) => return Err(SkillError::NameNotReplaceable),
        // With no `name`, agents go by the folder's.
        (None, false) => {}
    }
    Ok(source)
}

/// The file as it is installed under another name.
pub fn renamed(bytes: &[u8], name: &UnitName) -> Result<String, SkillError> {
    // YAML would read a bare `2048` or `null` as something other than text.
    let is_plain =
        name.as_str().starts_with(char::is_alphabetic) && !["true", "false", "null"].contains(&name.as_str());
    let line = if is_plain { format!("name: {name}") } else { format!("name: \"{name}\"") };
    let renamed = with_name_line(bytes, &line)?;
    describe(renamed.as_bytes()).map_err(|_| SkillError::NameNotReplaceable)?;
    Ok(renamed)
}

fn stated_version(frontmatter: &Frontmatter) -> Option<String> {
    #[derive(Deserialize)]
    struct Metadata {
        version: String,
    }
    frontmatter.text("version").or_else(|| match frontmatter.fields.get("metadata")?.get("version")? {
        Value::String(version) => Some(version.clone()),
        _ => Some(frontmatter.typed::<Metadata>("metadata")?.version),
    })
}

fn text(bytes: &[u8]) -> Result<&str, SkillError> {
    str::from_utf8(bytes).map_err(|error| SkillError::NotUtf8 {
        line: memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count() + 1,
    })
}

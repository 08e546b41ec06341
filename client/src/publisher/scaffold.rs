//! Starts a new unit.

use std::path::{Path, PathBuf};

use sealpack_core::unit::skill;
use sealpack_core::{Draft, File, Files, Kind, UnitName, scan};
use serde::Serialize;
use serde_json::json;

use crate::stored::disk::{self, Keep, Staged};
use crate::{Error, Result};

const SKILL_BODY: &str = "\
## Steps

1. Say what to do first, as you would tell a colleague.
2. Say how to check the result.

## Example

Show one request and a good answer to it. Put longer material in files beside this one, and link to them.
";

pub enum Template<'a> {
    Skill,
    /// A remote server, named `<prefix>/<folder>`.
    Server {
        prefix: &'a str,
        url: &'a str,
    },
}

#[derive(Debug, Serialize)]
pub struct Started {
    pub kind: Kind,
    pub name: UnitName,
    /// The one file that was written.
    pub path: PathBuf,
}

/// Writes a unit that validates and scans clean into a new or empty `folder`, whose name it takes.
pub fn start(folder: &Path, template: &Template, description: Option<&str>) -> Result<Started> {
    let name = name_of(folder)?;
    let (kind, text) = match template {
        Template::Skill => (Kind::Skill, skill_text(&name, description)?),
        Template::Server { url, .. } if !url.starts_with("https://") => {
            return Err(Error::invalid("a remote server's address starts with https://"));
        }
        Template::Server { prefix, url } => (Kind::Mcp, server_text(&format!("{prefix}/{name}"), url, description)),
    };
    let files: Files =
        [(kind.marker().parse().map_err(Error::invalid)?, File::new(text.clone()))].into_iter().collect();
    let draft = Draft::read(files, name.as_str()).map_err(Error::invalid)?;
    let report = scan::scan(draft.files());
    if let Some(fault) = draft.about().warnings.first().or(report.blocking().next().map(|found| &found.explanation)) {
        return Err(Error::invalid(format!("the new {kind} would not pass its checks")).cause(fault));
    } else if !disk::list(folder)?.is_empty() {
        return Err(Error::conflict(format!("`{}` is not empty", folder.display())).hint("choose a new folder"));
    }
    let path = folder.join(kind.marker());
    Staged::new(&path, text, Keep::Durable)?.commit_new()?;
    Ok(Started { kind, name, path })
}

fn name_of(folder: &Path) -> Result<UnitName> {
    let resolved = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let typed = disk::file_name(&resolved);
    match UnitName::slug(typed) {
        Some(name) if name.as_str() == typed => Ok(name),
        nearest => Err(Error::invalid(format!("{typed:?} cannot be a unit's name"))
            .cause("a name is up to 64 lowercase letters and digits, with single hyphens between words")
            .hint(format!("try `{}`", nearest.as_ref().map_or("my-unit", UnitName::as_str)))),
    }
}

fn skill_text(name: &UnitName, description: Option<&str>) -> Result<String> {
    const PROMPT: &str = "Say what this skill does, and when an agent should use it.";
    let text = format!("---\nname: new\ndescription: {PROMPT}\n---\n\n# {name}\n\n{SKILL_BODY}");
    let text = skill::renamed(text.as_bytes(), name).map_err(Error::invalid)?;
    // A JSON string is also a YAML one.
    Ok(text.replacen(PROMPT, &json!(description.unwrap_or(PROMPT)).to_string(), 1))
}

fn server_text(name: &str, url: &str, description: Option<&str>) -> String {
    let token = json!({ "description": "The user's own token", "isRequired": true, "isSecret": true });
    let authorization = json!({ "name": "Authorization", "value": "Bearer {token}", "variables": { "token": token } });
    let server = json!({
        "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
        "name": name,
        "description": description.unwrap_or("Say what this server offers, in up to 100 characters."),
        "version": "0.1.0",
        "remotes": [{ "type": "streamable-http", "url": url, "headers": [authorization] }],
    });
    format!("{server:#}\n")
}

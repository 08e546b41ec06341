//! What other hosts make of a unit: an Autohand extension's handlers and runtime code, and an ADOS plugin's permissions.
//! Prompts need nothing here, since every file is read as text.

use std::sync::LazyLock;

use regex::Regex;

use super::content::as_text;
use super::findings::{Hit, Place, Position};
use super::{CapabilityKind, Scanner, secrets};
use crate::Files;
use crate::unit::extension::Tool;
use crate::unit::{Kind, ados, extension};

/// Becoming root, running a download, and wiping a disk or the root folder.
static UNSAFE: LazyLock<Regex> = LazyLock::new(|| {
    let commands = [
        r"(?:^|[\s;&|(`])(?:sudo|su|doas)\s",
        r"(?:curl|wget)\s(?u:.)*\|\s*(?:ba|z|da)?sh\b",
        r"\beval\s+[\x22`$]",
        r"\brm\s+(?:-[a-z-]+\s+)*(?:/\*?|~/?)(?:\s|$)",
        r"\b(?:mkfs|wipefs)\b|\bof=/dev/(?:sd|hd|vd|nvme|disk)",
    ];
    Regex::new(&format!("(?i-u){}", commands.join("|"))).expect("the pattern is a constant")
});

impl Scanner {
    pub(super) fn read_hosted(&mut self, place: &Place, kind: Kind, files: &Files) {
        let described = match kind {
            Kind::Extension => extension::describe(files).map_err(|error| error.to_string()),
            Kind::Ados => ados::describe(files).map_err(|error| error.to_string()),
            Kind::Skill | Kind::Mcp => return,
        };
        let about = match described {
            Ok(about) => about,
            Err(fault) => return self.findings.about_file("unreadable", place, &fault),
        };
        if let Some(extension) = about.extension {
            extension.runtime.iter().for_each(|path| self.capabilities.add(CapabilityKind::Runtime, path.as_str()));
            extension.tools.iter().for_each(|tool| self.read_handler(tool, files));
        }
        if let Some(plugin) = about.plugin {
            plugin.entrypoints.iter().for_each(|path| self.capabilities.add(CapabilityKind::Runtime, path));
            plugin.permissions.iter().for_each(|name| self.capabilities.add(CapabilityKind::Permission, name));
        }
    }

    /// The shell gets the decoded string, and runs it whatever the words around it say.
    fn read_handler(&mut self, Tool { path, name, handler, .. }: &Tool, files: &Files) {
        let text = files.get(path).and_then(|file| as_text(file.bytes())).unwrap_or_default();
        let mut position = Position::START;
        position.advance(&text, text.rfind("\"handler\"").unwrap_or(0));
        let place = Place { is_script: true, ..Place::file(path).decoded(position, "the tool's handler") };
        self.capabilities.add(CapabilityKind::Handler, &format!("{name}: {handler}"));
        self.read_text(&place, handler);
        let hits = UNSAFE.find_iter(handler).map(|found| Hit::new("unsafe-handler", found.range())).collect();
        self.findings.in_text(&place, handler, hits, &secrets::find(handler).1);
    }
}

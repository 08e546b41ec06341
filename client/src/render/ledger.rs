//! What Sealpack has written for one project on this machine, so that it can tell its own files from the user's.
//!
//! It lies outside the project, because a cloned repository must not be able to claim the user's files. Losing it
//! loses nothing: a unit's files are then recognised by their content.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sealpack_core::{Digest, UnitName};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::{Config, Undo};
use crate::stored::document::Format;
use crate::stored::manifest::UnitId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    version: Format,
    /// Where the project was when this was written.
    pub root: PathBuf,
    pub units: BTreeMap<UnitId, Rendered>,
    /// Active in the manifest, but refused by the last `sync`.
    pub barred: BTreeSet<UnitId>,
    pub undo: Vec<(Config, Undo)>,
    /// Developer mode's links, which are this machine's alone and so not in the manifest.
    pub links: BTreeMap<UnitName, Link>,
    /// The anchors, grants and waivers that the user has been told about.
    pub met: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rendered {
    /// With the digest of what was written.
    pub folders: BTreeMap<PathBuf, Digest>,
    pub entries: Vec<(Config, Value)>,
    /// In Sealpack's own folder.
    #[serde(default)]
    pub files: BTreeSet<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub source: PathBuf,
    pub paths: Vec<PathBuf>,
    pub allows_code: bool,
}

impl Ledger {
    pub fn configs(&self) -> impl Iterator<Item = &Config> {
        self.units.values().flat_map(|rendered| &rendered.entries).map(|(config, _)| config)
    }

    /// The ledger for a copy of the project at `root`. A repository could name any ledger as its former one, so this
    /// claims nothing outside the project, and remembers no decision.
    pub fn moved_to(mut self, root: &Path) -> Self {
        let moved = |path: &Path| Some(root.join(path.strip_prefix(&self.root).ok()?));
        let move_config = |config: &mut Config| moved(&config.path).map(|path| config.path = path).is_some();
        for Rendered { folders, entries, files } in self.units.values_mut() {
            *files = files.iter().filter_map(|path| moved(path)).collect();
            *folders = folders.iter().filter_map(|(path, digest)| Some((moved(path)?, *digest))).collect();
            entries.retain_mut(|(config, _)| move_config(config));
        }
        self.undo.retain_mut(|(config, _)| move_config(config));
        self.links
            .values_mut()
            .for_each(|link| link.paths = link.paths.iter().filter_map(|path| moved(path)).collect());
        Self { root: root.to_owned(), met: BTreeSet::new(), ..self }
    }

    /// Claims what is about to be written as well as what was, so that a crash between the two strands nothing.
    pub fn intend(&mut self, id: &UnitId, next: &Rendered) {
        if !next.is_empty() {
            let rendered = self.units.entry(id.clone()).or_default();
            next.folders.iter().for_each(|(path, digest)| _ = rendered.folders.entry(path.clone()).or_insert(*digest));
            let added: Vec<_> =
                next.entries.iter().filter(|entry| !rendered.entries.contains(entry)).cloned().collect();
            rendered.entries.extend(added);
        }
    }

    pub fn record(&mut self, id: &UnitId, rendered: &Rendered) {
        self.units.remove(id);
        self.barred.retain(|barred| barred != id || rendered.is_empty());
        self.units.extend((!rendered.is_empty()).then(|| (id.clone(), rendered.clone())));
    }
}

impl Rendered {
    pub fn is_empty(&self) -> bool {
        self.paths().next().is_none()
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders.keys().chain(&self.files).chain(self.entries.iter().map(|(config, _)| &config.path))
    }
}

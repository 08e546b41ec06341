//! Takes a plugin or a repository apart for publishing: its units, its plugins' servers, and what is neither.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sealpack_core::unit::mcp::{self, Converted, Heading, Neighbours, Surroundings};
use sealpack_core::unit::{Origin, parse_version};
use sealpack_core::{File, Namespace, UnitName};
use serde::Serialize;
use serde_json::Value;
use walkdir::WalkDir;

use crate::error::IoContext;
use crate::source::Address;
use crate::source::folder::{self, Contents, Found, Take, relative};
use crate::source::plugin::{self, Plugin};
use crate::source::tree::{SERVER_FILES, Tree, folders_of, join, split};
use crate::stored::{disk, document};
use crate::{Context, Error, Result};

/// Stands in a generated `server.json` whose plugin states no version.
pub const NO_VERSION: &str = "0.0.0";

#[derive(Default)]
pub struct Curated {
    /// Each with where it was fetched from, if it was.
    pub units: Vec<(Found, Option<Origin>)>,
    pub left_out: Vec<LeftOut>,
}

#[derive(Debug, Serialize)]
pub struct LeftOut {
    pub path: PathBuf,
    pub reason: String,
}

/// A folder on disk or a tree in memory, with the units found in it.
struct Whole<'a> {
    label: PathBuf,
    /// `None` for a folder on disk.
    tree: Option<&'a Tree>,
    found: Vec<Found>,
    /// The files that are in no unit, and not yet accounted for.
    rest: BTreeSet<String>,
    left_out: Vec<LeftOut>,
}

/// `place` is a path, or an address as `install` takes it. Servers from plugins are named under `namespace`.
pub fn curate(context: &Context, place: &Path, namespace: &Namespace) -> Result<Curated> {
    let fetched = place.to_str().map(Address::parse).transpose()?.flatten().map(|address| address.fetch(context));
    let mut fetched = fetched.transpose()?;
    let is_archive = fetched.is_none() && place.is_file() && folder::is_archive(place);
    let local = is_archive.then(|| folder::read_tree(place)).transpose()?;
    let mut whole = match (&mut fetched, &local) {
        (Some(fetched), _) => {
            Whole::in_memory(fetched.address.name().into(), &fetched.tree, std::mem::take(&mut fetched.found))
        }
        (_, Some(tree)) => Whole::in_memory(place.to_owned(), tree, tree.find(place, "", Take::Authored)),
        _ => Whole::on_disk(place)?,
    };
    whole.take_plugins(namespace);
    whole.explain_rest();
    let Whole { found, left_out, label, .. } = whole;
    if found.is_empty() {
        let causes =
            left_out.iter().take(20).map(|left| format!("`{}`: {}", left.path.display(), left.reason)).collect();
        return Err(Error { causes, ..folder::no_unit(&label) });
    }
    let origins: Vec<_> = found.iter().map(|found| Some(fetched.as_ref()?.origin_of(found))).collect();
    Ok(Curated { units: found.into_iter().zip(origins).collect(), left_out })
}

impl<'a> Whole<'a> {
    fn in_memory(label: PathBuf, tree: &'a Tree, found: Vec<Found>) -> Self {
        let units: BTreeSet<_> = found.iter().map(|found| found.within.as_str()).collect();
        let is_rest = |path: &&String| {
            Take::Authored.left_out_part(path).is_none() && !folders_of(path).any(|folder| units.contains(folder))
        };
        Self {
            rest: tree.entries.keys().filter(is_rest).cloned().collect(),
            label,
            tree: Some(tree),
            found,
            left_out: Vec::new(),
        }
    }

    fn on_disk(place: &Path) -> Result<Self> {
        let mut found = folder::search(place, Take::Authored)?;
        found.iter_mut().for_each(|found| found.within = relative(&found.path, place));
        let units: BTreeSet<_> = found.iter().map(|found| found.path.as_path()).collect();
        let is_rest =
            |path: &Path| !units.contains(path) && Take::Authored.left_out_part(&relative(path, place)).is_none();
        let mut rest = BTreeSet::new();
        for entry in WalkDir::new(place).into_iter().filter_entry(|entry| place.is_dir() && is_rest(entry.path())) {
            let entry = entry.at("read", place)?;
            rest.extend((entry.depth() > 0 && !entry.file_type().is_dir()).then(|| relative(entry.path(), place)));
        }
        Ok(Self { label: place.to_owned(), tree: None, found, rest, left_out: Vec::new() })
    }

    /// A `.mcp.json` with no plugin's manifest beside it only serves the repository's own developers.
    fn take_plugins(&mut self, namespace: &Namespace) {
        let manifests: Vec<_> = self.rest.iter().filter(|path| split(path).1 == plugin::FILE).cloned().collect();
        for path in manifests {
            let Some(plugin) = self.read(&path).ok().and_then(|bytes| Plugin::read(&path, &bytes)) else { continue };
            self.rest.remove(&path);
            match plugin {
                Ok(plugin) => self.take_servers(&path, &plugin, namespace),
                Err(fault) => self.leave(&path, format!("it is not JSON: {fault}")),
            }
        }
    }

    fn take_servers(&mut self, path: &str, plugin: &Plugin, namespace: &Namespace) {
        let mut lists: Vec<_> = plugin.declared().iter().map(|list| (path.to_owned(), list.clone())).collect();
        for file in plugin.server_files() {
            lists.extend(self.take_json(&file).map(|list| (file, list.get("mcpServers").unwrap_or(&list).clone())));
        }
        let servers =
            || lists.iter().flat_map(|(file, list)| list.as_object().into_iter().flatten().map(move |it| (file, it)));
        let neighbours = Neighbours::new(servers().map(|(_, server)| server));
        for (file, (name, entry)) in servers() {
            match convert(plugin, namespace, &neighbours, name, entry) {
                Ok(_) if self.runs_own_files(plugin, entry) => {
                    self.leave(file, format!("the server `{name}` runs the plugin's own files"));
                }
                Ok(converted) => {
                    let reason = |secret| format!("a value of `{name}` that may be a secret; its users set `{secret}`");
                    converted.secrets.iter().for_each(|secret| self.leave(file, reason(secret)));
                    let contents = Contents::of_server(converted.file);
                    self.found.push(Found::loaded(&self.label, file, Take::Authored, contents));
                }
                Err(reason) => self.leave(file, format!("the server `{name}`, because {reason}")),
            }
        }
    }

    /// Once the server stands alone, such a path would run whatever the user's project has there.
    fn runs_own_files(&self, plugin: &Plugin, entry: &Value) -> bool {
        let is_own = |word: &str| {
            word.starts_with("./")
                || word.starts_with("../")
                || (word.contains(['.', '/']) && self.rest.contains(&join(&plugin.root, word)))
        };
        entry.to_string().split(['"', '=', ' ']).any(is_own)
    }

    /// `None` if it is not among the rest, or cannot be read.
    fn take_json(&mut self, path: &str) -> Option<Value> {
        self.rest.take(path)?;
        let parse = |bytes: Vec<u8>| document::foreign_json(&bytes).map_err(|fault| format!("it is not JSON: {fault}"));
        self.read(path).and_then(parse).map_err(|reason| self.leave(path, reason)).ok()
    }

    /// The error is the reason to leave the file out.
    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        let (on_disk, is_small) = (self.label.join(path), |bytes: u64| bytes <= disk::MAX_SMALL_BYTES);
        let bytes = match self.tree {
            Some(tree) => tree.file(path).map(File::bytes).filter(|bytes| is_small(bytes.len() as u64)).map(Vec::from),
            None if on_disk.symlink_metadata().is_ok_and(|it| it.is_file() && is_small(it.len())) => {
                disk::read(&on_disk).map_err(|error| error.to_string())?
            }
            None => None,
        };
        bytes.ok_or_else(|| format!("it is not a plain file of at most {}", disk::size(disk::MAX_SMALL_BYTES)))
    }

    /// Names each remaining file by its outermost folder that holds no unit.
    fn explain_rest(&mut self) {
        if self.found.iter().any(|found| found.within == mcp::FILE) {
            SERVER_FILES.iter().for_each(|name| _ = self.rest.remove(*name));
        }
        let holding: BTreeSet<_> = self.found.iter().flat_map(|found| folders_of(&found.within)).chain([""]).collect();
        let outermost = self.rest.iter().filter_map(|path| folders_of(path).find(|folder| !holding.contains(folder)));
        let reason = |path: &str| match split(path).1.trim_end_matches(".json") {
            "hooks" | "commands" | "agents" | "rules" | "output-styles" | ".lsp" => {
                "Sealpack installs no hooks, commands, subagents or rules"
            }
            _ => "not part of a skill or server",
        };
        let explained: BTreeMap<_, _> = outermost.map(|path| (path.to_owned(), reason(path).to_owned())).collect();
        explained.into_iter().for_each(|(path, reason)| self.leave(&path, reason));
    }

    fn leave(&mut self, path: &str, reason: String) {
        self.left_out.push(LeftOut { path: self.label.join(path), reason });
    }
}

fn convert(
    Plugin { manifest, .. }: &Plugin,
    namespace: &Namespace,
    neighbours: &Neighbours,
    name: &str,
    entry: &Value,
) -> Result<Converted, String> {
    let description = manifest["description"].as_str().filter(|text| !text.trim().is_empty()).unwrap_or(name);
    let version = manifest["version"].as_str().and_then(|text| parse_version(text).ok());
    let heading = Heading {
        name: format!("{namespace}/{}", UnitName::slug(name).ok_or("it has no usable name")?),
        description: &format!("{description:.100}"),
        version: &version.map_or(NO_VERSION.to_owned(), |version| version.to_string()),
    };
    Surroundings { name, neighbours, expands_bare: false }.convert(&heading, entry)
}

//! A tree in memory, from an archive or a commit, and the units in it. Nothing here is verified.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use sealpack_core::files::{SIGNATURE, Tally};
use sealpack_core::unit::{DESCRIPTOR, mcp};
use sealpack_core::{File, Files, Limits, archive, boundary};
use tar::EntryType;

use crate::source::folder::{Contents, Found, Take, leads_outside, marks_unit};
use crate::{Error, Result};

/// All that a server takes from the root of its repository.
pub const SERVER_FILES: [&str; 2] = [mcp::FILE, boundary::FILE];

/// What the units of one repository may add up to.
pub const REPOSITORY_LIMITS: Limits =
    Limits { packed_bytes: 0, file_bytes: u64::MAX, total_bytes: 1 << 30, files: 200_000 };

const MAX_LINK_DEPTH: usize = 8;

#[derive(Default)]
pub struct Tree {
    /// The name that a unit at its root falls back on.
    pub name: String,
    pub entries: BTreeMap<String, Entry>,
    /// The root of a repository holds a server's source code, which is no part of its description.
    pub is_repository: bool,
    /// Whether it is one packed unit's archive, all of which its signature covers.
    pub is_sealed: bool,
}

pub enum Entry {
    File(File),
    /// Its target, relative to the link's folder.
    Link(String),
    /// Why no unit can hold it. That matters only if one would.
    Unusable(String),
}

impl Tree {
    pub fn of(name: &str, files: &Files) -> Self {
        let entries = files.iter().map(|(path, file)| (path.to_string(), Entry::File(file.clone()))).collect();
        let tree = Self { name: name.to_owned(), entries, ..Self::default() };
        Self { is_sealed: tree.is_packed(""), ..tree }
    }

    /// A zip or a gzipped tar file, without the one folder that may wrap all of it.
    pub fn unpack(name: &str, bytes: &[u8]) -> Result<Self> {
        let name = name.trim_end_matches(".gz");
        let name = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let tree = if bytes.starts_with(b"\x1f\x8b") {
            Self { name: name.to_owned(), entries: untar(bytes).map_err(Error::invalid)?, ..Self::default() }
        } else {
            Self::of(name, &archive::read(bytes, &Limits::default()).map_err(Error::invalid)?)
        };
        Ok(tree.unwrapped())
    }

    /// The units at or below `under`. `label` names the tree in messages.
    pub fn find(&self, label: &Path, under: &str, take: Take) -> Vec<Found> {
        let found = |folder: &str, contents| Found::loaded(label, folder, take, contents);
        if under.is_empty() && self.is_sealed {
            return vec![Found::loaded(label, "", Take::Everything, self.read("", Take::Everything))];
        }
        let folders = self.folders(under, take);
        // Links are read as copies, so the units can add up to more than the tree.
        let mut tally = if self.is_repository { REPOSITORY_LIMITS } else { Limits::default() }.tally();
        let units = folders
            .iter()
            .map(|folder| found(folder, self.read(folder, take).and_then(|read| counted(read, &mut tally))));
        let is_alone = under.is_empty() && self.is_repository && !folders.contains(&"");
        let has_server = is_alone && marks_unit(mcp::FILE, false, || Some(self.file(mcp::FILE)?.bytes().to_vec()));
        has_server.then(|| found(mcp::FILE, self.read_server())).into_iter().chain(units).collect()
    }

    /// The folders of the units at or below `under`. The outermost unit owns whatever is nested in it.
    pub fn folders(&self, under: &str, take: Take) -> Vec<&str> {
        let marked: BTreeSet<_> = self.below(under).filter_map(|(path, _)| self.marked(path, under, take)).collect();
        let is_outermost = |folder: &&str| !folders_of(folder).any(|outer| outer != *folder && marked.contains(outer));
        marked.iter().copied().filter(is_outermost).collect()
    }

    /// Makes `path` lead to its folder, whether it was written with the archive's wrapper or without. Whether a folder
    /// is taken for a wrapper depends on what lies beside it, which must not change what a path means.
    pub fn settle(&mut self, path: &str) {
        let has = |path: &str| self.below(path).next().is_some();
        if has(path) {
            return;
        }
        let tops: BTreeSet<_> = self.entries.keys().filter_map(|path| Some(path.split_once('/')?.0)).collect();
        let places = tops.into_iter().map(|top| join(top, path)).chain(inside(path, &self.name).map(str::to_owned));
        let Ok([real]) = <[String; 1]>::try_from(places.filter(|place| has(place)).collect::<Vec<_>>()) else { return };
        let moved =
            |(old, entry): (String, Entry)| (inside(&old, &real).map(|rest| join(path, rest)).unwrap_or(old), entry);
        self.entries = std::mem::take(&mut self.entries).into_iter().map(moved).collect();
    }

    pub fn file(&self, path: &str) -> Option<&File> {
        if let Entry::File(file) = self.entries.get(path)? { Some(file) } else { None }
    }

    /// The folder that the file at `path` makes a unit of, if it does.
    fn marked<'a>(&self, path: &'a str, under: &str, take: Take) -> Option<&'a str> {
        let ((folder, name), rest) = (split(path), inside(path, under)?);
        let content = || Some(self.file(path)?.bytes().to_vec());
        if !marks_unit(name, folder == under, content) || take.left_out_part(rest).is_some() {
            return None;
        }
        // Repositories link their skills into each agent's folder, and keep there what Sealpack installed for them.
        let is_alias = matches!(&self.entries[path], Entry::Link(target) if target.starts_with("../"));
        let is_installed = take == Take::Authored && rest.starts_with('.') && self.is_packed(folder);
        let is_source_code = self.is_repository && path == mcp::FILE && !self.is_packed("");
        (!is_alias && !is_installed && !is_source_code).then_some(folder)
    }

    fn is_packed(&self, folder: &str) -> bool {
        [DESCRIPTOR, SIGNATURE].iter().any(|name| self.entries.contains_key(&join(folder, name)))
    }

    fn read(&self, folder: &str, take: Take) -> Result<Contents> {
        let name = if folder.is_empty() { &self.name } else { split(folder).1 };
        let contents = Contents { folder: name.to_owned(), ..Contents::default() };
        let mut reader = Reader { tree: self, folder, take, tally: Limits::default().tally(), contents };
        reader.copy(folder, "", 0)?;
        Ok(reader.contents)
    }

    fn read_server(&self) -> Result<Contents> {
        let (tally, contents) = (Limits::default().tally(), Contents::default());
        let mut reader = Reader { tree: self, folder: "", take: Take::Authored, tally, contents };
        SERVER_FILES.iter().try_for_each(|name| reader.copy(name, name, 0))?;
        Ok(reader.contents)
    }

    /// The entry at `path`, or those in the folder `path`, each with its whole path.
    fn below<'a>(&'a self, path: &str) -> impl Iterator<Item = (&'a str, &'a Entry)> + use<'a> {
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        let inner = self.entries.range(prefix.clone()..).take_while(move |(path, _)| path.starts_with(&prefix));
        self.entries.get_key_value(path).into_iter().chain(inner).map(|(path, entry)| (path.as_str(), entry))
    }

    fn unwrapped(mut self) -> Self {
        let mut paths = self.entries.keys().filter(|path| Take::Authored.left_out_part(path).is_none());
        let wrapper = paths.next().and_then(|first| Some(first.split_once('/')?.0.to_owned()));
        if let Some(wrapper) = wrapper.filter(|wrapper| paths.all(|path| inside(path, wrapper).is_some())) {
            let inner = |(path, entry): (String, _)| Some((inside(&path, &wrapper)?.to_owned(), entry));
            self.entries = self.entries.into_iter().filter_map(inner).collect();
            self.name = wrapper;
        }
        self
    }
}

/// Gathers one unit's files.
struct Reader<'a> {
    tree: &'a Tree,
    folder: &'a str,
    take: Take,
    tally: Tally,
    contents: Contents,
}

impl Reader<'_> {
    /// Puts what the tree has at `from` into the unit at `to`. A link inside the unit is read as a copy of its target.
    fn copy(&mut self, from: &str, to: &str, depth: usize) -> Result<()> {
        for (path, entry) in self.tree.below(from) {
            let name = join(to, inside(path, from).unwrap_or_default());
            if let Some(part) = self.take.left_out_part(&name) {
                let left_out = &mut self.contents.left_out;
                left_out.extend(left_out.last().is_none_or(|last| last != part).then(|| part.to_owned()));
                continue;
            }
            let bytes = if let Entry::File(file) = entry { file.bytes().len() } else { 0 };
            self.tally.add(&name, bytes as u64).map_err(Error::invalid)?;
            match entry {
                Entry::File(file) => {
                    _ = self.contents.files.insert(name.parse().map_err(Error::invalid)?, file.clone())
                }
                Entry::Unusable(fault) => return Err(Error::invalid(format!("`{name}` {fault}"))),
                Entry::Link(target) => {
                    let target = follow(path, target).filter(|target| depth < MAX_LINK_DEPTH && self.may_read(target));
                    let outside = || leads_outside(name.as_ref(), self.contents.folder.as_ref());
                    self.copy(&target.ok_or_else(outside)?, &name, depth + 1)?;
                }
            }
        }
        Ok(())
    }

    /// A link must not bring back what is left out, such as `.env`.
    fn may_read(&self, target: &str) -> bool {
        inside(target, self.folder).is_some_and(|rest| self.take.left_out_part(rest).is_none())
            && self.tree.below(target).next().is_some()
    }
}

/// Adds a unit to the tally of its whole source.
pub fn counted(contents: Contents, tally: &mut Tally) -> Result<Contents> {
    for (path, file) in contents.files.iter() {
        tally.add(path.as_str(), file.bytes().len() as u64).map_err(Error::invalid)?;
    }
    Ok(contents)
}

fn untar(bytes: &[u8]) -> io::Result<BTreeMap<String, Entry>> {
    let limits = Limits::default();
    // Long names and extended headers are read whole, so the stream as such needs a limit too.
    let mut tar = tar::Archive::new(MultiGzDecoder::new(bytes).take(2 * limits.total_bytes));
    let (mut entries, mut tally) = (BTreeMap::<String, Entry>::new(), limits.tally());
    for entry in tar.entries()? {
        let mut entry = entry?;
        let form = entry.header().entry_type();
        if matches!(form, EntryType::Directory | EntryType::XGlobalHeader) {
            continue;
        }
        let path = str::from_utf8(&entry.path_bytes()).map_err(io::Error::other)?.trim_start_matches("./").to_owned();
        path.parse::<sealpack_core::EntryPath>().map_err(io::Error::other)?;
        let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let linked = match (form, entries.get(target.trim_start_matches("./"))) {
            (EntryType::Link, Some(Entry::File(earlier))) => Some(earlier.clone()),
            _ => None,
        };
        let size = linked.as_ref().map_or(entry.size(), |file| file.bytes().len() as u64);
        tally.add(&path, size).map_err(io::Error::other)?;
        let read = match (form, linked) {
            (EntryType::Regular, _) => {
                let mut content = vec![0; entry.size() as usize];
                entry.read_exact(&mut content)?;
                Entry::File(File::new(content).with_executable(entry.header().mode()? & 0o100 != 0))
            }
            (EntryType::Symlink, _) => Entry::Link(target),
            (_, Some(file)) => Entry::File(file),
            _ => Entry::Unusable("is not a plain file".to_owned()),
        };
        if entries.insert(path.clone(), read).is_some() {
            return Err(io::Error::other(format!("the archive names `{path}` twice")));
        }
    }
    // The checksum comes last.
    let mut rest = tar.into_inner();
    io::copy(&mut rest, &mut io::sink())?;
    if rest.limit() == 0 { Err(io::Error::other("the archive inflates past the limit")) } else { Ok(entries) }
}

/// Where a link at `path` leads, unless that is outside the tree.
fn follow(path: &str, target: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in split(path).0.split('/').chain(target.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    (!target.starts_with('/')).then(|| parts.join("/"))
}

/// The root, each folder on the way to `path`, and `path` itself.
pub fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    [0].into_iter().chain(path.match_indices('/').map(|(end, _)| end)).chain([path.len()]).map(|end| &path[..end])
}

/// `path` as seen from `folder`, if it is that or lies in it.
pub fn inside<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// A path's folder and its last part.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub fn join(folder: &str, rest: &str) -> String {
    format!("{folder}{}{rest}", if folder.is_empty() || rest.is_empty() { "" } else { "/" })
}

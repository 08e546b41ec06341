//! Finds units in a folder or zip, and reads their files. Nothing here is verified.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sealpack_core::files::{SIGNATURE, Tally};
use sealpack_core::unit::{DESCRIPTOR, ados, mcp};
use sealpack_core::{Draft, EntryPath, File, Files, Kind, Limits, UnitName, archive};
use walkdir::{DirEntry, WalkDir};

use crate::error::IoContext;
use crate::source::tree::{Entry, SERVER_FILES, Tree};
use crate::stored::disk;
use crate::{Error, Result};

/// What tools and systems leave beside an author's files.
const LITTER: [&str; 6] = [".git", ".sealpack", "__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini"];

/// What is the author's, but not for publishing.
const LOCAL: [&str; 9] = [
    "node_modules",
    "__pycache__",
    ".venv",
    ".pytest_cache",
    ".envrc",
    ".netrc",
    ".pypirc",
    ".npmrc",
    ".git-credentials",
];

/// Which of a folder's files to take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Take {
    /// Those that belong in an archive.
    Authored,
    /// Also dependencies, bytecode and `.env` files: all that an agent could load from the folder as it is.
    /// They come unhashed from a folder, since a scan needs no digest.
    Loadable,
    /// For a packed archive, whose signature covers them all.
    Everything,
}

/// A unit's place in a tree.
pub struct Found {
    pub path: PathBuf,
    /// Its folder in a tree in memory.
    pub within: String,
    take: Take,
    location: Location,
}

enum Location {
    /// A folder, by its path without links.
    Disk(PathBuf),
    Memory(Result<Contents>),
}

#[derive(Clone, Default)]
pub struct Contents {
    pub files: Files,
    /// The name to fall back on.
    pub folder: String,
    pub left_out: Vec<String>,
}

/// A folder exactly as it is, for comparing with a pin.
#[derive(Default)]
pub struct Snapshot {
    pub files: Files,
    /// Links, devices and whatever else no unit could hold.
    pub strays: Vec<String>,
}

/// The units at `path`: a unit's folder or main file, an archive, or a folder or zip that holds several.
pub fn find(path: &Path, take: Take) -> Result<Vec<Found>> {
    Some(search(path, take)?).filter(|found| !found.is_empty()).ok_or_else(|| no_unit(path))
}

/// Like [`find`], but there may be none.
pub fn search(path: &Path, take: Take) -> Result<Vec<Found>> {
    if fs::metadata(path).at("read", path)?.is_dir() {
        find_in_folder(path, take)
    } else if is_archive(path) {
        Ok(read_tree(path)?.find(path, "", take))
    } else if marker_kind(disk::file_name(path)).is_some_and(|kind| kind != Kind::Mcp) {
        find_in_folder(disk::parent(path), take)
    } else {
        let file = File::new(read_file(path, Limits::default().file_bytes)?);
        Ok(vec![Found::loaded(path, "", take, Contents::of_server(file))])
    }
}

/// Any file is taken for one but a unit's main file, and JSON, which describes a server.
pub fn is_archive(file: &Path) -> bool {
    marker_kind(disk::file_name(file)).is_none() && !disk::file_name(file).ends_with(".json")
}

pub fn no_unit(path: &Path) -> Error {
    Error::invalid(format!("there is no unit in `{}`", path.display()))
        .hint("a unit is a folder with a `SKILL.md`, `server.json`, `autohand.extension.json` or ADOS `manifest.yaml`")
}

pub fn find_all(paths: &[PathBuf], take: Take) -> Result<Vec<Found>> {
    Ok(Error::gather(paths.iter().map(|path| find(path, take)))?.into_iter().flatten().collect())
}

pub fn find_one(path: &Path) -> Result<Found> {
    let [found] = find(path, Take::Authored)?.try_into().map_err(|found: Vec<_>| {
        Error::invalid(format!("`{}` holds {} units", path.display(), found.len())).hint("name one of them")
    })?;
    Ok(found)
}

pub fn read_archive(path: &Path) -> Result<Files> {
    let limits = Limits::default();
    archive::read(&read_file(path, limits.packed_bytes)?, &limits)
        .map_err(|cause| Error::invalid(format!("cannot read the archive `{}`", path.display())).cause(cause))
}

/// A zip or a gzipped tar file.
pub fn read_tree(path: &Path) -> Result<Tree> {
    Tree::unpack(disk::file_name(path), &read_file(path, Limits::default().packed_bytes)?)
        .map_err(|error| error.during(format!("cannot read the archive `{}`", path.display())))
}

/// Follows no link and leaves nothing out.
pub fn snapshot(folder: &Path) -> Result<Snapshot> {
    let (mut snapshot, mut tally) = (Snapshot::default(), Limits::default().tally());
    for entry in WalkDir::new(folder).follow_root_links(false) {
        let entry = entry.at("read", folder)?;
        if !entry.file_type().is_dir() {
            match load(&entry, folder, &mut tally) {
                Ok((path, file)) => drop(snapshot.files.insert(path, file.hashed())),
                Err(_) => snapshot.strays.push(relative(entry.path(), folder)),
            }
        }
    }
    Ok(snapshot)
}

impl Found {
    /// A unit in the folder `within` of a tree in memory, which `label` names in messages.
    pub fn loaded(label: &Path, within: &str, take: Take, contents: Result<Contents>) -> Self {
        let path = if within.is_empty() { label.to_owned() } else { label.join(within) };
        Self { path, within: within.to_owned(), take, location: Location::Memory(contents) }
    }

    pub fn on_disk(path: &Path, take: Take) -> Self {
        Self::resolved(path, disk::resolve(path), take)
    }

    fn resolved(path: &Path, real: PathBuf, take: Take) -> Self {
        Self { path: path.to_owned(), within: String::new(), take, location: Location::Disk(real) }
    }

    pub fn read(&self) -> Result<Contents> {
        self.contents().map_err(|error| self.failed(error))
    }

    /// Like [`Self::read`], with errors that do not name the unit.
    pub fn contents(&self) -> Result<Contents> {
        match &self.location {
            Location::Disk(real) => read_folder(&self.path, real, self.take),
            Location::Memory(contents) => contents.clone(),
        }
    }

    /// Whether it is a packed archive, which is taken exactly as it is.
    pub fn is_sealed(&self) -> bool {
        self.take == Take::Everything
    }

    /// Its own name or, if it is not valid, its folder's.
    pub fn name(&self) -> Option<UnitName> {
        let draft = self.contents().and_then(|contents| self.validate(contents));
        draft.map(|draft| draft.name().clone()).ok().or_else(|| UnitName::slug(disk::file_name(&self.path)))
    }

    pub fn validate(&self, contents: Contents) -> Result<Draft> {
        Draft::read(contents.files, &contents.folder).map_err(|cause| self.failed(Error::invalid(cause)))
    }

    pub fn failed(&self, error: Error) -> Error {
        error.during(format!("`{}` is not a valid unit", self.path.display()))
    }
}

impl Contents {
    /// A unit that is nothing but this `server.json`.
    pub fn of_server(file: File) -> Result<Self> {
        Ok(Self { files: Files::from_iter([(mcp::FILE.parse().map_err(Error::invalid)?, file)]), ..Self::default() })
    }

    /// Whether it already has an identity or a signature, which must then be taken as they are.
    pub fn is_packed(&self) -> bool {
        self.files.get(DESCRIPTOR).is_some() || self.files.get(SIGNATURE).is_some()
    }
}

impl Take {
    fn leaves_out(self, name: &str) -> bool {
        let is_template = name.split('.').any(|word| matches!(word, "example" | "sample" | "template" | "dist"));
        let is_local = LOCAL.contains(&name) || ((name.starts_with(".env.") || name.ends_with(".env")) && !is_template);
        (self != Self::Everything && LITTER.contains(&name))
            || (self == Self::Authored && (is_local || name.starts_with("._")))
    }

    /// The part of `path` up to the first name that is left out.
    pub(crate) fn left_out_part(self, path: &str) -> Option<&str> {
        let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]).map(|end| &path[..end]);
        ends.find(|part| self.leaves_out(part.rsplit('/').next().unwrap_or(part)))
    }
}

pub fn marker_kind(name: &str) -> Option<Kind> {
    Kind::ALL.into_iter().find(|kind| name.eq_ignore_ascii_case(kind.marker()))
}

/// Many programs have a `manifest.yaml`, or a `server.json` deep in their tree, so those count only if they look right.
pub(crate) fn marks_unit(name: &str, is_top: bool, content: impl FnOnce() -> Option<Vec<u8>>) -> bool {
    let is_mcp =
        |text: &str| ["\"remotes\"", "\"packages\"", "modelcontextprotocol"].iter().any(|sign| text.contains(sign));
    match marker_kind(name) {
        Some(Kind::Mcp) if !is_top => content().is_some_and(|bytes| is_mcp(&String::from_utf8_lossy(&bytes))),
        Some(Kind::Ados) => content().is_some_and(|bytes| ados::is_manifest(&String::from_utf8_lossy(&bytes))),
        kind => kind.is_some(),
    }
}

fn find_in_folder(root: &Path, take: Take) -> Result<Vec<Found>> {
    let (mut found, mut seen, real_root) = (Vec::new(), HashSet::new(), disk::resolve(root));
    // Each path that is still to be looked at, and whether it is a folder and no link to one.
    let mut pending = vec![(root.to_owned(), true)];
    while let Some((path, is_folder)) = pending.pop() {
        let (path, is_top) = (&*path, path == root);
        let marks = |file: &PathBuf| marks_unit(disk::file_name(file), is_top, || disk::read(file).ok()?);
        let markers: Vec<_> = disk::list(path)?.into_iter().filter(marks).collect();
        let is_repository =
            || [".git", DESCRIPTOR, SIGNATURE].map(|name| path.join(name).exists()) == [true, false, false];
        let is_server_repository =
            take == Take::Authored && matches!(&markers[..], [only] if only.ends_with(mcp::FILE)) && is_repository();
        if is_server_repository {
            found.extend(server_of_repository(path)?);
        }
        if markers.is_empty() || is_server_repository {
            if is_folder {
                pending.extend(searched_in(path, take).at("read", root)?.into_iter().rev());
            }
            continue;
        }
        // The search follows no link below the root, so only a link itself needs resolving.
        let below = path.strip_prefix(root).ok().filter(|_| !is_top && is_folder);
        let real = below.map_or_else(|| disk::resolve(path), |below| real_root.join(below));
        if take == Take::Authored && !real.starts_with(&real_root) {
            return Err(leads_outside(path, root));
        } else if !(take == Take::Authored && !is_top && is_installed(&real)) && seen.insert(real.clone()) {
            found.push(Found::resolved(path, real, take));
        }
    }
    Ok(found)
}

/// What in `folder` may be a unit or hold some, in order, and whether each is a folder and no link to one.
fn searched_in(folder: &Path, take: Take) -> io::Result<Vec<(PathBuf, bool)>> {
    let mut searched = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        if !kind.is_file() && !take.leaves_out(disk::file_name(&path)) {
            searched.push((path, kind.is_dir()));
        }
    }
    searched.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    Ok(searched)
}

/// A sealed unit in an agent's folder, such as `.claude/skills`, is not the project's own work, and may be private.
fn is_installed(real: &Path) -> bool {
    let (root, is_listed) = (disk::parent(real), |listed: Vec<PathBuf>| listed.iter().any(|path| path == real));
    real.join(DESCRIPTOR).exists()
        && ((disk::file_name(root) == "skills" && disk::file_name(disk::parent(root)).starts_with('.'))
            || crate::render::listed(root).is_ok_and(is_listed))
}

/// The root of a server's repository holds its source code, which is no part of its description.
fn server_of_repository(root: &Path) -> Result<Vec<Found>> {
    let (mut tree, mut tally) = (Tree { is_repository: true, ..Tree::default() }, Limits::default().tally());
    for entry in WalkDir::new(root).max_depth(1) {
        let entry = entry.at("read", root)?;
        if SERVER_FILES.contains(&disk::file_name(entry.path())) {
            let (path, file) = load(&entry, root, &mut tally)?;
            tree.entries.insert(path.to_string(), Entry::File(file.hashed()));
        }
    }
    Ok(tree.find(root, "", Take::Authored))
}

/// A link inside the folder is read as a copy of its target.
fn read_folder(folder: &Path, real: &Path, take: Take) -> Result<Contents> {
    let limits = Limits::default();
    let mut contents = Contents { folder: disk::file_name(real).to_owned(), ..Contents::default() };
    let (mut tally, mut folders) = (limits.tally(), limits.tally());
    let mut walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let path = entry.as_ref().map_or_else(|error| error.path().unwrap_or(folder), DirEntry::path).to_owned();
        let is_folder = entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir());
        if take.leaves_out(disk::file_name(&path))
            || (take == Take::Authored && is_folder && is_installed(&disk::resolve(&path)))
        {
            contents.left_out.push(relative(&path, folder));
            if is_folder {
                walk.skip_current_dir();
            }
            continue;
        }
        let entry = entry.map_err(|cause| Error::invalid(format!("cannot read `{}`", path.display())).cause(cause))?;
        if entry.path_is_symlink() {
            let target = disk::resolve(&path);
            // A link must not bring back what is left out, such as `.env`.
            if !target.starts_with(real) || take.left_out_part(&relative(&target, real)).is_some() {
                return Err(leads_outside(&path, folder));
            }
        }
        if entry.file_type().is_dir() {
            folders.add("", 0).map_err(Error::invalid)?;
        } else {
            let (path, file) = load(&entry, folder, &mut tally)?;
            contents.files.insert(path, if take == Take::Loadable { file } else { file.hashed() });
        }
    }
    Ok(contents)
}

fn load(entry: &DirEntry, folder: &Path, tally: &mut Tally) -> Result<(EntryPath, File)> {
    let (path, name) = (entry.path(), relative(entry.path(), folder));
    if !entry.file_type().is_file() {
        return Err(Error::invalid(format!("`{name}` is not a plain file")));
    } else if path.strip_prefix(folder).is_ok_and(|rest| rest.to_str().is_none()) {
        return Err(Error::invalid(format!("the name `{name}` is not UTF-8")).hint("rename the file"));
    }
    let file = fs::File::open(path).at("read", path)?;
    let metadata = file.metadata().at("read", path)?;
    tally.add(&name, metadata.len()).map_err(Error::invalid)?;
    let file = File::unhashed(disk::read_expecting(file, metadata.len(), metadata.len(), path)?);
    Ok((name.parse().map_err(Error::invalid)?, file.with_executable(disk::is_executable(&metadata))))
}

fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    disk::read_up_to(fs::File::open(path).at("read", path)?, limit, path)
}

/// `path` below `folder`, with `/` between its parts.
pub fn relative(path: &Path, folder: &Path) -> String {
    path.strip_prefix(folder).unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

pub(crate) fn leads_outside(link: &Path, folder: &Path) -> Error {
    Error::invalid(format!("the link `{}` leads outside the files of `{}`", link.display(), folder.display()))
        .hint("replace the link with a copy, or delete it")
}

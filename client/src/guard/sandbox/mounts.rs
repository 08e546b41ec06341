//! Turns a boundary's paths into the sandbox's file system, in which each file has its real path and no other.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use sealpack_core::boundary::{Filesystem, PathPattern, matches_name};
use sealpack_core::wire::Category;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::placeholders::Placeholders;
use super::routes::Routes;
use crate::error::IoContext;
use crate::guard::{Ground, Held, find_program};
use crate::stored::disk;
use crate::{Error, Result};

/// The system's own files. Of `/etc`, only what programs need to start: the rest can hold secrets.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /etc/alternatives /etc/ld.so.cache /etc/passwd \
    /etc/group /etc/hosts /etc/localtime /etc/os-release /etc/fonts /etc/ssl/certs /etc/ssl/cert.pem \
    /etc/ssl/openssl.cnf /etc/ca-certificates /etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/cert.pem";

const TMP_BYTES: &str = "1073741824";

pub struct Mounts {
    pub home: PathBuf,
    cwd: PathBuf,
    /// A folder sorts before what it holds, so the most exact mount wins.
    mounts: BTreeMap<PathBuf, Mount>,
    protected: Vec<PathBuf>,
    placeholders: Placeholders,
}

enum Mount {
    Read,
    Write,
    Link(PathBuf),
    /// A folder that shows only what is mounted inside it.
    Empty,
    Private,
    Mask,
    /// The kernel cannot limit new files by name. They are made in this scratch folder, and those whose names match
    /// are moved to the real one at the end.
    Outbox(TempDir, Vec<String>),
}

impl Mounts {
    pub fn plan(held: &Held, files: &Filesystem, program: &str) -> Result<Self> {
        let ground = Ground::new(&held.project.context, &held.root);
        let mounts =
            [(ground.home.clone(), Mount::Empty), (held.root.clone(), Mount::Empty), ("/tmp".into(), Mount::Private)];
        let cwd = std::env::current_dir().ok().filter(|cwd| cwd.starts_with(&held.root)).unwrap_or(held.root.clone());
        let mut this = Self {
            home: ground.home.clone(),
            cwd,
            mounts: BTreeMap::new(),
            protected: Vec::new(),
            placeholders: Placeholders::new(&held.project.context),
        };
        this.mounts.extend(mounts.into_iter().filter(|(path, _)| path.parent().is_some()));

        for path in
            SYSTEM.split(' ').map(PathBuf::from).chain(installation(program, &held.root)).chain(held.folders.clone())
        {
            this.show(&path);
        }
        for pattern in files.read.iter().flatten() {
            this.grant(&ground, files, pattern, false)?;
        }
        for pattern in files.write.iter().flatten().filter(|pattern| !pattern.names_git()) {
            this.grant(&ground, files, pattern, true)?;
        }
        this.protect(&[disk::resolve(&ground.git())])?;
        for pattern in files.git_grants() {
            this.grant(&ground, files, pattern, true)?;
        }
        if files.write.iter().flatten().next().is_some() {
            this.protect_settings(&ground)?;
        }
        this.mask(&ground, files);
        this.mounts.retain(|path, _| !path.starts_with("/dev") && !path.starts_with("/proc"));
        if !this.shows(&this.cwd) && !this.mounts.keys().any(|path| path.starts_with(&this.cwd)) {
            this.cwd.clone_from(&held.root);
        }
        Ok(this)
    }

    /// `own` holds the option, source and place of each of the sandbox's own mounts.
    pub fn arguments(&self, own: &[(&str, PathBuf, &str)]) -> Vec<OsString> {
        let (mut words, mut sealed) = (Vec::<OsString>::new(), Vec::new());
        let mut add = |options: &[&str], paths: &[&Path]| {
            words.extend(options.iter().map(OsString::from).chain(paths.iter().map(OsString::from)));
        };
        for (path, mount) in &self.mounts {
            match mount {
                Mount::Read => add(&["--ro-bind"], &[path, path]),
                Mount::Write => add(&["--bind"], &[path, path]),
                Mount::Outbox(scratch, _) => add(&["--bind"], &[scratch.path(), path]),
                Mount::Link(_) if self.shows(disk::parent(path)) => {}
                Mount::Link(target) => add(&["--symlink"], &[target, path]),
                Mount::Private => add(&["--size", TMP_BYTES, "--tmpfs"], &[path]),
                // No device can be opened on such a mount, so reading fails and does not merely give nothing.
                Mount::Mask if !path.is_dir() => add(&["--ro-bind", "/dev/null"], &[path]),
                Mount::Mask | Mount::Empty => {
                    add(&["--perms", if matches!(mount, Mount::Mask) { "0" } else { "755" }, "--tmpfs"], &[path]);
                    sealed.push(path.as_path());
                }
            }
        }
        add(&["--proc", "/proc", "--dev", "/dev", "--size", TMP_BYTES, "--tmpfs", "/dev/shm"], &[]);
        own.iter().for_each(|(option, source, place)| add(&[option], &[source, Path::new(place)]));
        sealed.extend(["/dev", "/"].map(Path::new).into_iter().filter(|path| !self.mounts.contains_key(*path)));
        sealed.into_iter().for_each(|path| add(&["--remount-ro"], &[path]));
        add(&["--chdir"], &[&self.cwd]);
        words
    }

    /// What Landlock is to let the command read, and write.
    pub fn rights(&self) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let paths = |extra: &str, is_meant: fn(&Mount) -> bool| {
            self.mounts
                .iter()
                .filter(|(_, mount)| is_meant(mount))
                .map(|(path, _)| path.clone())
                .chain([extra.into()])
                .collect()
        };
        let is_writable = |mount: &Mount| matches!(mount, Mount::Write | Mount::Private | Mount::Outbox(..));
        (paths("/proc", |mount| matches!(mount, Mount::Read)), paths("/dev", is_writable))
    }

    /// Empties each outbox, and fails if anything in one may not be kept.
    pub fn collect(&self) -> Result<()> {
        let mut discarded = Vec::new();
        for (folder, mount) in &self.mounts {
            let Mount::Outbox(scratch, names) = mount else { continue };
            let mut walk = WalkDir::new(scratch.path()).min_depth(1).sort_by_file_name().into_iter();
            while let Some(made) = walk.next() {
                let made = made.map_err(Error::unavailable)?;
                let place = folder.join(made.path().strip_prefix(scratch.path()).map_err(Error::unavailable)?);
                if self.mounts.keys().any(|path| path.starts_with(&place)) {
                    continue;
                }
                if made.file_type().is_dir() {
                    walk.skip_current_dir();
                }
                let is_named =
                    made.depth() == 1 && names.iter().any(|name| matches_name(name, disk::file_name(&place)));
                let is_protected =
                    self.protected.iter().any(|path| path.starts_with(&place) || place.starts_with(path));
                if is_named && !is_protected && !made.path_is_symlink() {
                    fs::rename(made.path(), &place).at("create", &place)?;
                } else {
                    discarded.push(format!("`{}`", place.display()));
                }
            }
        }
        if discarded.is_empty() {
            return Ok(());
        }
        let message = format!("discarded what the boundary does not let it write: {}", discarded.join(", "));
        Err(Error::new(Category::Policy, message).hint("use names that the boundary's `write` list matches"))
    }

    /// The mount that decides what is at `path`.
    fn over(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|above| self.mounts.get(above))
    }

    fn shows(&self, path: &Path) -> bool {
        matches!(self.over(path), Some(Mount::Read | Mount::Write))
    }

    fn is_writable(&self, path: &Path) -> bool {
        matches!(self.over(path), Some(Mount::Write))
    }

    /// Makes a path readable, if it exists.
    fn show(&mut self, named: &Path) {
        let Ok(real) = named.canonicalize() else { return };
        if real != named {
            self.mounts.insert(named.to_owned(), Mount::Link(real.clone()));
        }
        self.open(real, Mount::Read);
    }

    fn open(&mut self, path: PathBuf, mount: Mount) {
        let is_write = matches!(mount, Mount::Write);
        if !matches!((self.over(&path), is_write), (Some(Mount::Write), _) | (Some(Mount::Read), false)) {
            let is_replaced = |old: &Mount| is_write || matches!(old, Mount::Read | Mount::Empty);
            self.mounts.retain(|inner, old| !(inner.starts_with(&path) && is_replaced(old)));
            self.mounts.insert(path, mount);
        }
    }

    fn grant(&mut self, ground: &Ground, files: &Filesystem, pattern: &PathPattern, is_write: bool) -> Result<()> {
        let (start, parts) = ground.locate_grant(pattern).ok_or_else(|| {
            Error::untrusted(format!("the boundary's path `{pattern}` leads through a link"))
                .hint("replace the link with a real folder")
        })?;
        if ground.forbidder(&files.forbidden, &start).is_some() {
            return Ok(());
        }
        if is_write && !start.exists() && !ground.protected()?.iter().any(|path| start.starts_with(path)) {
            // A mount needs something to stand on. A name with an extension is taken for a file's.
            let is_file = parts.is_empty() && start.extension().is_some();
            fs::create_dir_all(if is_file { disk::parent(&start) } else { &start }).at("create", &start)?;
            is_file.then(|| fs::File::create_new(&start)).transpose().at("create", &start)?;
        }
        let named = pattern.split(ground.root, &ground.home).0;
        self.mounts.extend((named != start).then(|| (named, Mount::Link(start.clone()))));
        if let (true, [name]) = (is_write && !self.is_writable(&start), parts) {
            self.add_outbox(&start, name)?;
        }
        for path in matching(&start, &start, parts).into_iter().filter(|path| !path.is_symlink() && path.exists()) {
            self.open(path, if is_write { Mount::Write } else { Mount::Read });
        }
        Ok(())
    }

    fn add_outbox(&mut self, folder: &Path, name: &str) -> Result<()> {
        if let Some(Mount::Outbox(_, names)) = self.mounts.get_mut(folder) {
            names.push(name.to_owned());
            return Ok(());
        }
        // The outbox hides the folder, so what could be read in it is mounted again.
        let shown = if self.shows(folder) { disk::list(folder)? } else { Vec::new() };
        for path in shown.into_iter().filter(|path| !path.is_symlink()) {
            self.mounts.entry(path).or_insert(Mount::Read);
        }
        self.mounts.insert(folder.to_owned(), Mount::Outbox(disk::scratch(folder)?, vec![name.to_owned()]));
        Ok(())
    }

    /// Keeps each protected path as it is, and each link on the way to one.
    fn protect_settings(&mut self, ground: &Ground) -> Result<()> {
        let mut routes = Routes::default();
        self.protected = ground.protected()?.iter().map(|path| routes.follow(path)).collect();
        // Some agents look in a plain folder, such as `data`, which a command must stay free to make.
        let is_plain = |above: &Path| disk::parent(above) == ground.root && !disk::file_name(above).starts_with('.');
        let mut paths = self.protected.clone();
        paths.retain(|path| !is_plain(disk::parent(path)) || disk::parent(path).is_dir());
        self.protect(&paths)?;

        // Nothing can be mounted on a link, so only a read-only folder keeps one from being replaced.
        for link in &routes.links {
            let folder = disk::parent(link);
            if !self.is_writable(folder) {
                continue;
            } else if folder == ground.root || folder == ground.home || !self.is_writable(disk::parent(folder)) {
                let message = format!("the command could replace the link `{}`, which is protected", link.display());
                return Err(Error::untrusted(message)
                    .hint("put a real file or folder there, or narrow the boundary's `write` list"));
            }
            self.protect(&[folder.to_owned()])?;
        }
        self.protected.extend(routes.links);
        Ok(())
    }

    fn protect(&mut self, paths: &[PathBuf]) -> Result<()> {
        let open: Vec<_> = paths.iter().filter(|path| self.is_writable(path)).cloned().collect();
        if !open.is_empty() {
            self.placeholders.make(&open)?;
        }
        for path in paths {
            // Where no placeholder could be made, what stands in its way is protected instead.
            let present = self.is_writable(path).then(|| path.ancestors().find(|above| above.exists()));
            let path = present.flatten().unwrap_or(path).to_owned();
            self.mounts
                .iter_mut()
                .filter(|(inner, old)| inner.starts_with(&path) && matches!(old, Mount::Write))
                .for_each(|(_, old)| *old = Mount::Read);
            if self.is_writable(&path) {
                self.cover(path, Mount::Read);
            }
        }
        Ok(())
    }

    fn mask(&mut self, ground: &Ground, files: &Filesystem) {
        let mut masked = BTreeSet::from(ground.hidden());
        for (start, parts) in files.forbidden.iter().map(|pattern| ground.locate(pattern)) {
            // A search for `**` need only look where the sandbox can.
            let inner = self.mounts.keys().filter(|path| path.starts_with(&start) && self.shows(path));
            let is_whole = self.shows(&start) || !parts.iter().any(|part| part == "**");
            let roots: Vec<_> = if is_whole { vec![&start] } else { inner.collect() };
            masked.extend(roots.into_iter().flat_map(|root| matching(root, &start, parts)));
        }
        for path in masked.iter().filter_map(|path| path.canonicalize().ok()) {
            self.mounts.retain(|inner, _| !inner.starts_with(&path) || *inner == path);
            if self.shows(&path) || self.mounts.contains_key(&path) {
                self.cover(path, Mount::Mask);
            }
        }
    }

    /// A mount point cannot be renamed. Otherwise the folder above could be, and the next run would not find the path.
    fn cover(&mut self, path: PathBuf, mount: Mount) {
        let writable = path.ancestors().skip(1).take_while(|above| self.is_writable(above));
        let pinned: Vec<_> = writable.map(|above| (above.to_owned(), Mount::Write)).collect();
        self.mounts.extend(pinned.into_iter().chain([(path, mount)]));
    }
}

/// The paths at or below `root` that `parts`, counted from `start`, match. No link is followed.
fn matching(root: &Path, start: &Path, parts: &[String]) -> Vec<PathBuf> {
    let depth = if parts.iter().any(|part| part == "**") { usize::MAX } else { parts.len() };
    let (mut walk, mut found) = (WalkDir::new(root).max_depth(depth).into_iter(), Vec::new());
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        if entry.path().strip_prefix(start).is_ok_and(|rest| PathPattern::holds(parts, rest)) {
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
            found.push(entry.into_path());
        }
    }
    found
}

/// A program on `PATH` that the user installed outside the system's folders, with the `lib` beside its `bin`.
fn installation(program: &str, project: &Path) -> Vec<PathBuf> {
    let found = find_program(program).ok().filter(|path| !program.contains('/') && !path.starts_with(project));
    let Some(path) = found else { return Vec::new() };
    match disk::parent(&path) {
        bin if bin.ends_with("bin") => vec![bin.to_owned(), bin.with_file_name("lib"), path.clone()],
        _ => vec![path],
    }
}

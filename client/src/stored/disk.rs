//! Reading and replacing files so that a crash or a full disk leaves the old content or the new.

use std::fs::{self, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sealpack_core::Files;
use tempfile::{TempDir, TempPath};

use crate::context::Progress;
use crate::error::IoContext;
use crate::{Context, Error, Result};

/// Starts the name of whatever is being written, so that [`sweep`] can find what a killed process left.
const TEMPORARY: &str = ".sealpack-tmp-";

/// Room for the longest log. Like the next, it stops a link to an endless device.
const MAX_READ_BYTES: u64 = 512 << 20;

/// Room for a manifest of 50,000 units, and for any agent's settings.
const MAX_TEXT_BYTES: u64 = 64 << 20;

/// For what people write by hand, such as a policy or a trust list.
pub const MAX_SMALL_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// Checked by digest or rebuilt when it is lost, so it is not synced.
    Derived,
    Durable,
    /// Durable, and readable only by its owner.
    Secret,
}

/// A file's next content, written beside it.
pub struct Staged {
    temporary: TempPath,
    path: PathBuf,
    keep: Keep,
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    read_within(path, MAX_READ_BYTES)
}

pub fn read_within(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    match fs::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => read_up_to(file.at("read", path)?, limit, path).map(Some),
    }
}

/// Refuses more than `limit` bytes.
pub fn read_up_to(file: fs::File, limit: u64, path: &Path) -> Result<Vec<u8>> {
    let expected = file.metadata().map_or(0, |metadata| metadata.len());
    read_expecting(file, expected, limit, path)
}

/// Like [`read_up_to`], for a file whose length has been asked for already.
pub fn read_expecting(mut file: fs::File, expected: u64, limit: u64, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if expected <= limit {
        // If there is room for one byte more and it does not come, a single read has found the end.
        bytes = vec![0; expected as usize + 1];
        let length = file.read(&mut bytes).at("read", path)?;
        bytes.truncate(length);
        if length as u64 != expected {
            file.take(limit + 1 - length as u64).read_to_end(&mut bytes).at("read", path)?;
        }
    }
    if expected.max(bytes.len() as u64) > limit {
        return Err(Error::invalid(format!("`{}` is larger than the limit of {}", path.display(), size(limit))));
    }
    Ok(bytes)
}

/// In the largest unit that holds it exactly.
pub fn size(bytes: u64) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    let (unit, name) =
        units.into_iter().find(|(unit, _)| bytes >= *unit && bytes.is_multiple_of(*unit)).unwrap_or((1, "bytes"));
    format!("{} {name}", bytes / unit)
}

pub fn read_text(path: &Path) -> Result<Option<String>> {
    read_text_within(path, MAX_TEXT_BYTES)
}

pub fn read_text_within(path: &Path, limit: u64) -> Result<Option<String>> {
    let not_text = |_| Error::invalid(format!("`{}` is not UTF-8", path.display())).hint("save it as UTF-8");
    read_within(path, limit)?.map(String::from_utf8).transpose().map_err(not_text)
}

/// A key, a certificate or a policy that the user named.
pub fn require_text(path: &Path) -> Result<String> {
    read_text_within(path, MAX_SMALL_BYTES)?
        .ok_or_else(|| Error::not_found(format!("there is no file `{}`", path.display())))
}

/// The entries of a folder, sorted. A missing folder has none.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries.at("list", folder)?,
    };
    let mut paths: Vec<_> =
        entries.map(|entry| entry.map(|entry| entry.path())).collect::<io::Result<_>>().at("list", folder)?;
    // They differ only in their last parts, and comparing paths part by part is slow.
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

pub fn replace(path: &Path, bytes: impl AsRef<[u8]>, keep: Keep) -> Result<()> {
    Staged::new(path, bytes, keep)?.commit()
}

impl Staged {
    pub fn new(path: &Path, bytes: impl AsRef<[u8]>, keep: Keep) -> Result<Self> {
        let folder = parent(path);
        fs::create_dir_all(folder).at("create", folder)?;
        let previous = fs::metadata(path).ok().filter(|_| keep != Keep::Secret).map(|metadata| metadata.permissions());
        // Start private where a file is replaced: it may hold secrets that its own mode protects.
        let mode = if keep == Keep::Secret || previous.is_some() { 0o600 } else { 0o666 };
        let temporary = tempfile::Builder::new().prefix(TEMPORARY).make_in(folder, |path| create(path, mode));
        let (mut file, temporary) = temporary.at("write", path)?.into_parts();
        file.write_all(bytes.as_ref()).at("write", path)?;
        previous.map(|permissions| file.set_permissions(permissions)).transpose().at("write", path)?;
        if keep != Keep::Derived {
            file.sync_all().at("write", path)?;
        }
        Ok(Self { temporary, path: path.to_owned(), keep })
    }

    pub fn commit(self) -> Result<()> {
        self.temporary.persist(&self.path).at("replace", &self.path)?;
        sync_parent(&self.path, self.keep)
    }

    /// Fails if the file exists.
    pub fn commit_new(self) -> Result<()> {
        self.temporary.persist_noclobber(&self.path).at("create", &self.path)?;
        sync_parent(&self.path, self.keep)
    }
}

/// An empty folder inside `folder`, deleted when it is dropped.
pub fn scratch(folder: &Path) -> Result<TempDir> {
    fs::create_dir_all(folder).at("create", folder)?;
    tempfile::Builder::new().prefix(TEMPORARY).tempdir_in(folder).at("write in", folder)
}

/// Deletes what a killed process left in `folder`. The caller holds the lock that covers it.
pub fn sweep(folder: &Path) -> Result<()> {
    let is_temporary = |path: &&PathBuf| file_name(path).starts_with(TEMPORARY);
    list(folder)?.iter().filter(is_temporary).try_for_each(|path| remove(path))
}

/// Writes `files` into `folder`, which must not exist yet, so that nothing in it can be a link.
pub fn extract(files: &Files, folder: &Path, may_execute: bool) -> Result<()> {
    fs::create_dir(folder).at("create", folder)?;
    let mut current = folder.to_owned();
    for (name, file) in files.iter() {
        let path = folder.join(name.as_str());
        if !current.starts_with(parent(&path)) {
            current = parent(&path).to_owned();
            fs::create_dir_all(&current).at("create", &current)?;
        }
        let mode = if may_execute && file.executable { 0o755 } else { 0o644 };
        create(&path, mode).and_then(|mut out| out.write_all(file.bytes())).at("write", &path)?;
    }
    Ok(())
}

/// Puts the folder `new` at `path`, and the folder that was there at `new`, in one step where the system can.
pub fn exchange(new: &Path, path: &Path) -> Result<()> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, new, CWD, path, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    fs::rename(path, new.with_added_extension("old")).and_then(|()| fs::rename(new, path)).at("replace", path)
}

/// Deletes a file, a link or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).at("delete", path),
        _ => fs::remove_file(path).at("delete", path),
    }
}

/// Holds the lock until the file is dropped.
pub fn lock(context: &Context, path: &Path) -> Result<fs::File> {
    fs::create_dir_all(parent(path)).at("create", parent(path))?;
    let file = fs::File::options().create(true).append(true).open(path).at("lock", path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            (context.progress)(Progress::Waiting(&format!(
                "another Sealpack command, which holds `{}`",
                path.display()
            )));
            file.lock().at("lock", path)?;
        }
        locked => locked.at("lock", path)?,
    }
    Ok(file)
}

/// Where `path` really is, through any links, even if its end does not exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..40 {
        if let Ok(real) = path.canonicalize() {
            return real;
        }
        match (fs::read_link(&path), path.file_name()) {
            (Ok(target), _) => path = parent(&path).join(target),
            (_, Some(name)) => return resolve(parent(&path)).join(name),
            _ => break,
        }
    }
    path
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Empty if the path has no last part or that is not UTF-8.
pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

#[cfg(unix)]
pub fn is_executable(metadata: &fs::Metadata) -> bool {
    std::os::unix::fs::PermissionsExt::mode(&metadata.permissions()) & 0o100 != 0
}

#[cfg(not(unix))]
pub fn is_executable(_: &fs::Metadata) -> bool {
    false
}

#[cfg_attr(not(unix), expect(unused_variables))]
fn create(path: &Path, mode: u32) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    options.write(true).create_new(true).open(path)
}

fn sync_parent(path: &Path, keep: Keep) -> Result<()> {
    if cfg!(unix) && keep != Keep::Derived {
        fs::File::open(parent(path)).and_then(|folder| folder.sync_all()).at("sync", parent(path))?;
    }
    Ok(())
}

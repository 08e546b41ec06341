//! Files and folders that only the registry's own user can read.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::Context;

/// Replaces `path` in one step with a file that only its owner can read.
pub fn write_secret(path: &Path, text: &str) -> anyhow::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    create_folder(folder)?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        if cfg!(unix) { fs::File::open(folder)?.sync_all() } else { Ok(()) }
    };
    write().with_context(|| format!("cannot write `{}`", path.display()))
}

pub fn create_folder(path: &Path) -> anyhow::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).with_context(|| format!("cannot create `{}`", path.display()))
}

/// The operator may have made the folder, open to all, and SQLite would make its files so too. They take this one's mode.
pub fn create_file(path: &Path) -> anyhow::Result<()> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Closing a file that exists would drop the locks that this process holds on it.
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        created => created.map(drop).with_context(|| format!("cannot create `{}`", path.display())),
    }
}

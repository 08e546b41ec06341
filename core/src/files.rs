//! A set of files in memory, and its canonical digest.
//!
//! The digest is SHA-256 over `path LF hex-sha256-of-content LF` for every file but the root `SIGNATURE`, in the order
//! of the paths' UTF-8 bytes. It covers no file modes and nothing about the container that the files came in.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use bytes::Bytes;
use unicode_normalization::UnicodeNormalization;

use crate::Digest;

/// The root file that holds a unit's signature.
pub const SIGNATURE: &str = "SIGNATURE";

const MIB: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files(BTreeMap<EntryPath, File>);

/// One file's content. Cloning shares the bytes.
#[derive(Clone, Debug, Eq)]
pub struct File {
    bytes: Bytes,
    sha256: Option<Digest>,
    /// The mode that the file was found with. Only the list in `sealpack.json` is signed.
    pub executable: bool,
}

/// Equal only for equal bytes. It keeps them alive only if they have no digest yet.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Identity {
    Digest(Digest),
    Bytes(Bytes),
}

/// A relative path with `/` between its parts, which cannot leave the folder that it is joined to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryPath(String);

/// Caps on one archive or folder.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The archive itself: 50 MiB.
    pub packed_bytes: u64,
    /// One file: 25 MiB.
    pub file_bytes: u64,
    /// All files together: 100 MiB.
    pub total_bytes: u64,
    /// 10,000.
    pub files: usize,
}

/// Counts files against [`Limits`] before their bytes are read.
pub struct Tally {
    limits: Limits,
    files: usize,
    bytes: u64,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum PathError {
    #[error("the path {path:?} {fault}; rename the file")]
    Invalid { path: String, fault: &'static str },
    #[error("{0:?} and {1:?} would be one file or folder on macOS or Windows; rename one")]
    Collision(String, String),
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum LimitError {
    #[error("the archive is larger than the limit of {} MiB", .0 / MIB)]
    Packed(u64),
    #[error("`{path}` is larger than the limit of {} MiB for one file", .limit / MIB)]
    File { path: String, limit: u64 },
    #[error("the files add up to more than the limit of {} MiB", .0 / MIB)]
    Total(u64),
    #[error("there are more than the limit of {0} files (a unit's count includes the two that Sealpack adds)")]
    Count(usize),
}

impl Files {
    pub fn digest(&self) -> Digest {
        let mut lines = Vec::with_capacity(self.len() * 128);
        for (path, file) in self.iter().filter(|(path, _)| path.as_str() != SIGNATURE) {
            [path.as_str().as_bytes(), b"\n", &file.sha256().hex_digits(), b"\n"]
                .iter()
                .for_each(|part| lines.extend(*part));
        }
        Digest::of(&lines)
    }

    pub fn get(&self, path: &str) -> Option<&File> {
        self.0.get(path)
    }

    pub fn insert(&mut self, path: EntryPath, file: File) -> Option<File> {
        self.0.insert(path, file)
    }

    pub fn remove(&mut self, path: &str) -> Option<File> {
        self.0.remove(path)
    }

    /// The files, in the digest's order.
    pub fn iter(&self) -> impl Iterator<Item = (&EntryPath, &File)> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Refuses names that some disk would merge, reject or give a special meaning.
    pub fn check_portable(&self) -> Result<(), PathError> {
        // Compare folded names: on macOS, `skill.md` would overwrite the scanned `SKILL.md`.
        // Each folder gets a number, so that a deep path is folded once and not once for each level.
        let mut seen: HashMap<(usize, String), (usize, &str, bool)> = HashMap::new();
        for path in self.0.keys().map(EntryPath::as_str) {
            let (mut parent, mut end) = (0, 0);
            for part in path.split('/') {
                check_portable_part(part).map_err(|fault| PathError::Invalid { path: path.to_owned(), fault })?;
                end += part.len();
                let (prefix, is_file, next) = (&path[..end], end == path.len(), seen.len() + 1);
                let &mut (number, other, other_is_file) =
                    seen.entry((parent, fold(part))).or_insert((next, prefix, is_file));
                if other != prefix || other_is_file != is_file {
                    return Err(PathError::Collision(other.to_owned(), path.to_owned()));
                }
                (parent, end) = (number, end + 1);
            }
        }
        Ok(())
    }
}

impl FromIterator<(EntryPath, File)> for Files {
    fn from_iter<I: IntoIterator<Item = (EntryPath, File)>>(files: I) -> Self {
        Self(files.into_iter().collect())
    }
}

impl File {
    /// Hashes the bytes at once, while they are in the processor's cache.
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        Self::unhashed(bytes).hashed()
    }

    /// For a file whose digest will seldom be asked for.
    pub fn unhashed(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), sha256: None, executable: false }
    }

    pub fn hashed(self) -> Self {
        Self { sha256: Some(self.sha256()), ..self }
    }

    pub fn with_executable(self, executable: bool) -> Self {
        Self { executable, ..self }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn sha256(&self) -> Digest {
        self.sha256.unwrap_or_else(|| Digest::of(&self.bytes))
    }

    pub(crate) fn identity(&self) -> Identity {
        self.sha256.map_or_else(|| Identity::Bytes(self.bytes.clone()), Identity::Digest)
    }
}

impl Hash for Identity {
    /// Comparing the few files that are alike at both ends costs less than hashing them all.
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Digest(digest) => digest.hash(state),
            Self::Bytes(bytes) => (bytes.len(), bytes.chunks(128).next(), bytes.rchunks(128).next()).hash(state),
        }
    }
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        self.executable == other.executable && self.bytes == other.bytes
    }
}

impl EntryPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// One of the names that the format itself defines.
    pub(crate) fn fixed(name: &'static str) -> Self {
        Self(name.to_owned())
    }
}

impl FromStr for EntryPath {
    type Err = PathError;

    fn from_str(path: &str) -> Result<Self, PathError> {
        let fault = if path.len() > 1024 {
            "is longer than 1,024 bytes"
        } else if path.starts_with('/') || matches!(path.as_bytes(), [drive, b':', ..] if drive.is_ascii_alphabetic()) {
            "is absolute"
        } else if path.contains('\\') {
            "holds a backslash"
        } else if path.contains(char::is_control) {
            // A newline in a path would let two sets of files share a digest.
            "holds a control character"
        } else if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            "has an empty, `.` or `..` part"
        } else {
            return Ok(Self(path.to_owned()));
        };
        Err(PathError::Invalid { path: path.chars().take(200).collect(), fault })
    }
}

impl Borrow<str> for EntryPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for EntryPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

crate::serde_as_text!(EntryPath);

impl Default for Limits {
    fn default() -> Self {
        Self { packed_bytes: 50 * MIB, file_bytes: 25 * MIB, total_bytes: 100 * MIB, files: 10_000 }
    }
}

impl Limits {
    pub fn tally(&self) -> Tally {
        Tally { limits: *self, files: 0, bytes: 0 }
    }

    pub fn check_packed(&self, bytes: u64) -> Result<(), LimitError> {
        if bytes > self.packed_bytes { Err(LimitError::Packed(self.packed_bytes)) } else { Ok(()) }
    }
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.files == 0
    }

    pub fn add(&mut self, path: &str, bytes: u64) -> Result<(), LimitError> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        if bytes > self.limits.file_bytes {
            Err(LimitError::File { path: path.to_owned(), limit: self.limits.file_bytes })
        } else if self.bytes > self.limits.total_bytes {
            Err(LimitError::Total(self.limits.total_bytes))
        } else if self.files > self.limits.files {
            Err(LimitError::Count(self.limits.files))
        } else {
            Ok(())
        }
    }
}

fn check_portable_part(part: &str) -> Result<(), &'static str> {
    if part.len() > 255 {
        Err("has a part longer than 255 bytes")
    } else if part.contains(['<', '>', ':', '"', '|', '?', '*'])
        || part.ends_with(['.', ' '])
        || is_windows_device(part)
    {
        Err("cannot exist on Windows")
    } else if matches!(fold(part).as_str(), ".git" | "git~1") {
        // A repository's own configuration can name commands that git runs in that folder.
        Err("is part of a git repository")
    } else {
        Ok(())
    }
}

pub(crate) fn is_windows_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end().as_bytes();
    let is_any = |stem: &[u8], names: &[&str]| names.iter().any(|name| stem.eq_ignore_ascii_case(name.as_bytes()));
    match stem {
        [port @ .., b'0'..=b'9'] => is_any(port, &["com", "lpt"]),
        _ => is_any(stem, &["con", "prn", "aux", "nul", "conin$", "conout$"]),
    }
}

/// The form in which a forgiving disk compares names. HFS+ also skips a few invisible characters.
fn fold(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    let is_skipped = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let letters = name.nfd().filter(|c| !is_skipped(c));
    letters.flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfd().collect()
}

//! Zip archives: a reproducible writer and a strict reader.
//!
//! The reader accepts an archive only if every zip reader would see the same files in it:
//!
//! - entries lie end to end from the first byte, then the directory, then the end record and its comment;
//! - each local header agrees with the directory, and no name is repeated;
//! - each entry is a plain file or an empty folder entry, stored or deflated, and not encrypted;
//! - each name is UTF-8 and a valid [`EntryPath`];
//! - each entry inflates to exactly its stated size and checksum, using all of its bytes.
//!
//! Whether the names suit every disk is left to [`Files::check_portable`].

use std::io::{Cursor, Write};
use std::ops::Range;

use flate2::{Decompress, FlushDecompress, Status};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipArchive, ZipWriter};

use crate::files::{LimitError, PathError};
use crate::{EntryPath, File, Files, Limits, parallel};

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("not a sound zip archive: {0}")]
    Zip(#[from] ZipError),
    #[error("the archive names a file twice")]
    Duplicate,
    #[error("the archive holds bytes that belong to no entry, at offset {0}")]
    StrayBytes(usize),
    #[error("the archive's entry {path:?} {fault}")]
    Entry { path: String, fault: EntryFault },
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Limit(#[from] LimitError),
}

#[derive(Clone, Copy, Debug, thiserror::Error, PartialEq, Eq)]
pub enum EntryFault {
    #[error("has a name that is not UTF-8")]
    NameEncoding,
    #[error("has two different names")]
    TwoNames,
    #[error("is a link or a special file")]
    NotPlain,
    #[error("is encrypted")]
    Encrypted,
    #[error("is neither stored nor deflated")]
    Compression,
    #[error("does not match its stated size and checksum")]
    Corrupt,
}

/// An entry that has passed every check but that of its content.
struct Listed {
    name: String,
    /// `None` for a folder.
    path: Option<EntryPath>,
    /// From its local header to the end of its data.
    span: Range<usize>,
    data: Range<usize>,
    has_descriptor: bool,
    deflated: bool,
    size: usize,
    crc32: u32,
    executable: bool,
}

/// The same files always give the same bytes.
pub fn write(files: &Files) -> Result<Vec<u8>, ArchiveError> {
    write_with(files, CompressionMethod::Deflated)
}

/// Compresses only if the size limit demands it. For archives that stay on one disk, or that git compresses anyway.
pub fn write_quickly(files: &Files) -> Result<Vec<u8>, ArchiveError> {
    write_with(files, CompressionMethod::Stored).or_else(|_| write(files))
}

fn write_with(files: &Files, method: CompressionMethod) -> Result<Vec<u8>, ArchiveError> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default()
        .compression_method(method)
        .last_modified_time(DateTime::DEFAULT)
        .system(System::Unix);
    for (path, file) in files.iter() {
        writer.start_file(path.as_str(), options.unix_permissions(if file.executable { 0o755 } else { 0o644 }))?;
        writer.write_all(file.bytes()).map_err(ZipError::Io)?;
    }
    let bytes = writer.finish()?.into_inner();
    Limits::default().check_packed(bytes.len() as u64)?;
    Ok(bytes)
}

pub fn read(bytes: &[u8], limits: &Limits) -> Result<Files, ArchiveError> {
    limits.check_packed(bytes.len() as u64)?;
    let entries = list(bytes, limits)?;
    let open = |entry: &Listed| Some(File::new(inflate(entry, &bytes[entry.data.clone()])?));
    let (opened, mut files) = (parallel::map_sized(&entries, |entry| entry.size, open), Files::default());
    for (Listed { name, path, executable, .. }, file) in entries.into_iter().zip(opened) {
        let file = file.ok_or(ArchiveError::Entry { path: name, fault: EntryFault::Corrupt })?;
        if let Some(path) = path {
            files.insert(path, file.with_executable(executable));
        }
    }
    Ok(files)
}

/// Checks all that can be checked without inflating, so that an archive past a limit costs little.
fn list(bytes: &[u8], limits: &Limits) -> Result<Vec<Listed>, ArchiveError> {
    let mut zip = ZipArchive::new(Cursor::new(bytes))?;
    if zip.has_duplicate_names() {
        return Err(ArchiveError::Duplicate);
    }
    // Folder entries are not files, but they must not be free either.
    if zip.len() > 2 * limits.files {
        return Err(LimitError::Count(limits.files).into());
    }
    let (mut entries, mut tally) = (Vec::with_capacity(zip.len()), limits.tally());
    let mut directory_end = zip.central_directory_start() as usize;
    for index in 0..zip.len() {
        let (entry, record) = list_entry(bytes, &mut zip, index)?;
        if entry.path.is_some() {
            tally.add(&entry.name, entry.size as u64)?;
        }
        directory_end = directory_end.max(record.end);
        entries.push(entry);
    }
    zip.validate_header_consistency()?;
    entries.sort_by_key(|entry| entry.span.start);
    check_contiguous(&entries, zip.central_directory_start() as usize)?;
    check_end(bytes, directory_end, zip.comment())?;
    Ok(entries)
}

/// The entry, and where its directory record lies.
fn list_entry(
    bytes: &[u8],
    zip: &mut ZipArchive<Cursor<&[u8]>>,
    index: usize,
) -> Result<(Listed, Range<usize>), ArchiveError> {
    let entry = zip.by_index_raw(index)?;
    let refuse = |fault| ArchiveError::Entry { path: String::from_utf8_lossy(entry.name_raw()).into_owned(), fault };
    // Debian's `zip` writes UTF-8 names without setting the flag that says so, so the flag is not consulted.
    let name = str::from_utf8(entry.name_raw()).map_err(|_| refuse(EntryFault::NameEncoding))?;

    // APPNOTE 4.3.12: a record is 46 bytes, then its name, extra field and comment, whose lengths stand at 28 to 34.
    let record = entry.central_header_start() as usize;
    let [name_length, extra_length, comment_length] = [28, 30, 32].map(|at| u16_at(bytes, record + at));
    let name_end = record + 46 + name_length;
    // An extra field can carry a second name, which only some readers prefer.
    if bytes.get(record + 46..name_end) != Some(name.as_bytes()) {
        return Err(refuse(EntryFault::TwoNames));
    }

    let is_folder = name.ends_with('/');
    let path: EntryPath = name.strip_suffix('/').unwrap_or(name).parse()?;
    let mode = entry.unix_mode().unwrap_or(0);
    let data_start = entry.data_start().unwrap_or(u64::MAX);
    let data_end = data_start.saturating_add(entry.compressed_size());
    if !matches!((mode & 0o170_000, is_folder), (0 | 0o100_000, _) | (0o040_000, true)) {
        return Err(refuse(EntryFault::NotPlain));
    } else if entry.encrypted() {
        return Err(refuse(EntryFault::Encrypted));
    } else if ![CompressionMethod::Stored, CompressionMethod::Deflated].contains(&entry.compression()) {
        return Err(refuse(EntryFault::Compression));
    } else if data_end > bytes.len() as u64 || (is_folder && entry.size() != 0) {
        return Err(refuse(EntryFault::Corrupt));
    }
    let listed = Listed {
        name: name.to_owned(),
        path: (!is_folder).then_some(path),
        span: entry.header_start() as usize..data_end as usize,
        data: data_start as usize..data_end as usize,
        has_descriptor: u16_at(bytes, record + 8) & 0b1000 != 0,
        deflated: entry.compression() == CompressionMethod::Deflated,
        size: usize::try_from(entry.size()).unwrap_or(usize::MAX),
        crc32: entry.crc32(),
        executable: mode & 0o100 != 0,
    };
    Ok((listed, record..name_end + extra_length + comment_length))
}

fn check_contiguous(entries: &[Listed], directory_start: usize) -> Result<(), ArchiveError> {
    let ends = std::iter::once((0, false)).chain(entries.iter().map(|entry| (entry.span.end, entry.has_descriptor)));
    let starts = entries.iter().map(|entry| entry.span.start).chain([directory_start]);
    for ((end, has_descriptor), next) in ends.zip(starts) {
        // APPNOTE 4.3.9: a data descriptor has an optional signature, a checksum, and two sizes of 4 or 8 bytes.
        if !matches!((has_descriptor, next.checked_sub(end)), (false, Some(0)) | (true, Some(12 | 16 | 20 | 24))) {
            return Err(ArchiveError::StrayBytes(end));
        }
    }
    Ok(())
}

/// After the directory come only the optional Zip64 records (APPNOTE 4.3.14, 4.3.15) and the end record (4.3.16).
fn check_end(bytes: &[u8], directory_end: usize, comment: &[u8]) -> Result<(), ArchiveError> {
    const END: &[u8] = b"PK\x05\x06";
    let is_at = |at: usize, magic: &[u8]| bytes.get(at..at + 4) == Some(magic);
    let end = if is_at(directory_end, b"PK\x06\x06") { directory_end + 56 + 20 } else { directory_end };
    if !is_at(end, END) {
        return Err(ArchiveError::StrayBytes(directory_end));
    }
    // A reader that searches backwards would take an end record inside the comment for the real one.
    if end + 22 + comment.len() != bytes.len() || memchr::memmem::find(comment, END).is_some() {
        return Err(ArchiveError::StrayBytes(end + 22));
    }
    Ok(())
}

/// Never produces more than one byte beyond the stated size, which the limits have already counted.
fn inflate(entry: &Listed, data: &[u8]) -> Option<Vec<u8>> {
    let content = if entry.deflated {
        let (mut content, mut inflater) = (vec![0; entry.size + 1], Decompress::new(false));
        let status = inflater.decompress(data, &mut content, FlushDecompress::Finish).ok()?;
        content.truncate(inflater.total_out() as usize);
        (status == Status::StreamEnd && inflater.total_in() == data.len() as u64).then_some(content)?
    } else {
        data.to_vec()
    };
    (content.len() == entry.size && crc32fast::hash(&content) == entry.crc32).then_some(content)
}

fn u16_at(bytes: &[u8], at: usize) -> usize {
    bytes.get(at..).and_then(|rest| rest.first_chunk()).map_or(0, |pair| u16::from_le_bytes(*pair).into())
}

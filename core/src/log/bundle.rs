//! Entry bundles (C2SP tlog-tiles): up to 256 entries, each after a big-endian 16-bit length.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

pub const WIDTH: u64 = 256;

/// No entry is longer, which bounds what a client reads for one bundle.
pub const MAX_ENTRY_BYTES: usize = 8192;

/// What follows `tile/entries/` in a URL: `x001/234` for a full bundle, `x001/234.p/7` for its first seven entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bundle {
    index: u64,
    width: u64,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum BundleError {
    #[error("not the path of an entry bundle")]
    Path,
    #[error("an entry bundle is cut short")]
    Truncated,
}

impl Bundle {
    /// The bundles that hold the `entries` of a log whose size is `entries.end`.
    pub fn covering(entries: Range<u64>) -> impl Iterator<Item = Self> {
        let end = if entries.is_empty() { 0 } else { entries.end.div_ceil(WIDTH) };
        (entries.start / WIDTH..end).map(move |index| Self { index, width: (entries.end - index * WIDTH).min(WIDTH) })
    }

    /// The positions of its entries in the log.
    pub fn entries(&self) -> Range<u64> {
        self.index * WIDTH..self.index * WIDTH + self.width
    }
}

/// Entries must be no longer than [`MAX_ENTRY_BYTES`], as those of a replayed log are.
pub fn encode(entries: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for entry in entries {
        bytes.extend((entry.as_ref().len() as u16).to_be_bytes());
        bytes.extend(entry.as_ref());
    }
    bytes
}

pub fn decode(mut bytes: &[u8]) -> Result<Vec<&[u8]>, BundleError> {
    let mut entries = Vec::new();
    while !bytes.is_empty() {
        let (length, rest) = bytes.split_first_chunk().ok_or(BundleError::Truncated)?;
        let (entry, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into()).ok_or(BundleError::Truncated)?;
        entries.push(entry);
        bytes = rest;
    }
    Ok(entries)
}

impl fmt::Display for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for group in (1..=self.index.checked_ilog(1000).unwrap_or(0)).rev() {
            write!(f, "x{:03}/", self.index / 1000u64.pow(group) % 1000)?;
        }
        write!(f, "{:03}", self.index % 1000)?;
        if self.width < WIDTH { write!(f, ".p/{}", self.width) } else { Ok(()) }
    }
}

impl FromStr for Bundle {
    type Err = BundleError;

    fn from_str(path: &str) -> Result<Self, BundleError> {
        let (index, width) = path.split_once(".p/").unwrap_or((path, "256"));
        let bundle = match (index.replace(['x', '/'], "").parse::<u32>(), width.parse()) {
            (Ok(index), Ok(width @ 1..=WIDTH)) => Self { index: index.into(), width },
            _ => return Err(BundleError::Path),
        };
        if bundle.to_string() == path { Ok(bundle) } else { Err(BundleError::Path) }
    }
}

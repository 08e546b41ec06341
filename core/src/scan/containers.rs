//! Opens zips (Office files among them), tars, gzip, and the compressed parts of PNGs.
//!
//! Unlike the reader of a unit's own archive, these accept what common tools write. Whatever they cannot open blocks.

use std::io::{Cursor, Read};

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use zip::ZipArchive;

use super::Scanner;
use super::content::MAX_DEPTH;
use super::findings::{Place, Position};
use crate::Limits;

impl Scanner {
    pub(super) fn read_zip(&mut self, place: &Place, bytes: &[u8]) {
        let covered = self.read_zip_members(place, bytes);
        // Names, comments and anything else between the members' data.
        let mut start = 0;
        let mut rest = Vec::new();
        for (from, to) in covered.into_iter().chain([(bytes.len(), bytes.len())]) {
            rest.extend_from_slice(bytes.get(start..from).unwrap_or_default());
            start = start.max(to);
        }
        self.read_strings(place, &rest);
    }

    /// Gives the stretches of the archive that it has read, in order.
    pub(super) fn read_zip_members(&mut self, place: &Place, bytes: &[u8]) -> Vec<(usize, usize)> {
        let opened =
            ZipArchive::new(Cursor::new(bytes)).and_then(|mut zip| zip.validate_header_consistency().map(|()| zip));
        let Some(mut zip) = opened.ok().filter(|_| place.depth < MAX_DEPTH) else {
            self.findings.about_file(
                "unreadable",
                place,
                "a zip archive that is damaged, ambiguous or nested too deeply",
            );
            return Vec::new();
        };
        let is_office = ["[Content_Types].xml", "content.xml"].iter().any(|name| zip.index_for_name(name).is_some());
        let mut covered = Vec::new();
        for index in 0..zip.len() {
            let Ok(mut entry) = zip.by_index(index) else {
                self.findings.about_file("unreadable", place, "a zip archive that is encrypted or oddly compressed");
                break;
            };
            let member = place.member(&String::from_utf8_lossy(entry.name_raw()));
            let start = entry.data_start().unwrap_or(0) as usize;
            covered.push((start, start.saturating_add(entry.compressed_size() as usize)));
            let Some(content) = self.inflate(&member, &mut entry) else { break };
            self.read_file(&member, &content);
            if is_office && member.path.ends_with(".xml") {
                let text = without_markup(&String::from_utf8_lossy(&content));
                self.check_text(&member.extracted("the document's markup"), &text, Vec::new());
            }
        }
        covered.sort_unstable();
        covered
    }

    pub(super) fn read_gzip(&mut self, place: &Place, bytes: &[u8]) {
        let name = place.name();
        let mut decoder = MultiGzDecoder::new(bytes);
        let header = decoder
            .header()
            .map(|it| [it.filename(), it.comment(), it.extra()].map(Option::unwrap_or_default).join(&0));
        self.read_strings(place, &header.unwrap_or_default());
        if let Some(content) = self.inflate(place, &mut decoder) {
            let is_tar = content.get(257..262) == Some(b"ustar");
            let inner = Place { depth: place.depth + 1, ..place.clone() };
            self.read_file(&if is_tar { inner } else { place.member(name.trim_end_matches(".gz")) }, &content);
        }
    }

    /// POSIX ustar: a 512-byte header with the name at 0, the size at 124 and the type at 156, then the padded content.
    pub(super) fn read_tar(&mut self, place: &Place, bytes: &[u8]) {
        let field = |bytes: &[u8]| {
            String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
        };
        let (mut rest, mut headers) = (bytes, Vec::new());
        while let Some((header, after)) = rest.split_first_chunk::<512>() {
            rest = after;
            if header.iter().all(|&byte| byte == 0) {
                continue;
            }
            headers.extend_from_slice(header);
            let size = usize::from_str_radix(field(&header[124..136]).trim(), 8).ok();
            let Some(content) = size.and_then(|size| after.get(..size)) else {
                return self.findings.about_file("unreadable", place, "a damaged tar archive");
            };
            let (padded, after) = after.split_at(content.len().next_multiple_of(512).min(after.len()));
            let member = place.member(field(&header[..100]).trim_start_matches("./"));
            // Long names and extended headers are entries of their own.
            if b"xgLK".contains(&header[156]) {
                headers.extend_from_slice(padded);
            } else if self.count(&member, 0) {
                self.read_file(&member, content);
                headers.extend_from_slice(&padded[content.len()..]);
            } else {
                return;
            }
            rest = after;
        }
        headers.extend_from_slice(rest);
        self.read_strings(place, &headers);
    }

    /// Reads the text chunks, which may be deflated (PNG 11.3.3).
    pub(super) fn read_png(&mut self, place: &Place, bytes: &[u8]) {
        let mut rest = &bytes[8..];
        while let Some((&[a, b, c, d, ref kind @ ..], after)) = rest.split_first_chunk::<8>()
            && let Some((data, after)) = after.split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize)
        {
            let value = data.splitn(2, |&byte| byte == 0).nth(1).unwrap_or_default();
            let deflated = match (kind, value) {
                (b"zTXt", [_, deflated @ ..]) => Some(deflated),
                (b"iTXt", [1, _, fields @ ..]) => fields.splitn(3, |&byte| byte == 0).nth(2),
                _ => None,
            };
            if let Some(content) = deflated.and_then(|deflated| self.inflate(place, &mut ZlibDecoder::new(deflated))) {
                let inner = place.decoded(Position::START, "the image's metadata");
                self.check_text(&inner, &String::from_utf8_lossy(&content), Vec::new());
            }
            rest = after.get(4..).unwrap_or_default();
        }
    }

    /// Reads to the end within the limits, or reports why it could not.
    pub(super) fn inflate(&mut self, place: &Place, reader: &mut impl Read) -> Option<Vec<u8>> {
        // Once the allowance is spent, nothing more is inflated.
        let limit = if self.is_spent { 0 } else { Limits::default().file_bytes };
        let mut content = Vec::new();
        let result = reader.take(limit + 1).read_to_end(&mut content);
        if self.count(place, content.len()) && result.is_err() {
            self.findings.about_file("unreadable", place, "compressed data that is damaged");
        }
        (!self.is_spent && result.is_ok()).then_some(content)
    }

    fn count(&mut self, place: &Place, bytes: usize) -> bool {
        if let Err(error) = self.unpacked.add(&place.name(), bytes as u64) {
            self.is_spent = true;
            self.findings.about_file("over-limit", place, &format!("once unpacked, {error}"));
        } else if self.is_spent {
            self.findings.about_file("over-limit", place, "not opened, as an earlier file was past a limit");
        }
        !self.is_spent
    }
}

/// An Office part's text. Editors split words across elements freely, so only a paragraph or cell ends one.
fn without_markup(xml: &str) -> String {
    let pieces = xml.split('<').filter_map(|piece| piece.split_once('>'));
    let ends_block =
        |tag: &str| tag.starts_with('/') && [":p", ":h", "/si", "/c"].iter().any(|name| tag.ends_with(name));
    let is_space = |tag: &str| [":tab/", ":br/", ":s/"].iter().any(|name| tag.ends_with(name));
    pieces
        .flat_map(|(tag, text)| {
            [
                if ends_block(tag) {
                    "\n"
                } else if is_space(tag) {
                    " "
                } else {
                    ""
                },
                text,
            ]
        })
        .collect()
}

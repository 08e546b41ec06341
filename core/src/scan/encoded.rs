//! Text inside text: base64, hex, character codes, ROT13, reversal and JSON escapes. What decodes is read in its turn.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::Scanner;
use super::bytes::Class;
use super::content::{Content, MAX_DEPTH};
use super::findings::{Place, Position};
use super::lexicon::SetId;
use super::matcher::Window;
use super::rules::BOOK;
use super::words::Word;

/// The shortest word that may be part of an encoded run, and the fewest numbers in a row that may be character codes.
const MIN_RUN: u32 = 16;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

static BASE64_DIGITS: Class = Class::alphanumeric_and(b"+/-_");

static TELLS: LazyLock<[(SetId, Encoding); 2]> =
    LazyLock::new(|| [(BOOK.set("rot13"), Encoding::Rot13), (BOOK.set("reversed"), Encoding::Reversed)]);

/// Where a text may be encoded.
#[derive(Default)]
pub struct Leads(Vec<(Range<usize>, Encoding)>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Encoding {
    Base64OrHex,
    Codes,
    Rot13,
    Reversed,
    Json,
}

impl Leads {
    pub fn add_from(&mut self, window: &Window) {
        let (text, mut words) = (window.text, &window.words[window.own.clone()]);
        for word in words.iter().filter(|word| word.key.letters >= MIN_RUN) {
            self.add(word.start as usize, Encoding::Base64OrHex, |at| base64_run(text, at));
        }
        let is_number = |word: &Word| match text.as_bytes()[word.start as usize..word.end as usize] {
            [b'0'..=b'9', ..] => true,
            [first, last] => first.is_ascii_hexdigit() && last.is_ascii_hexdigit(),
            _ => false,
        };
        // Testing each row from its far end skips most words.
        while let Some(row) = words.get(..MIN_RUN as usize) {
            if let Some(at) = row.iter().rposition(|word| !is_number(word)) {
                words = &words[at + 1..];
                continue;
            }
            let is_part = |byte: &u8| byte.is_ascii_hexdigit() || b"xX ,:-\r\n".contains(byte);
            self.add(row[0].start as usize, Encoding::Codes, |at| {
                at..at + text[at..].bytes().take_while(is_part).count()
            });
            words = &words[words.iter().take_while(|word| is_number(word)).count()..];
        }
        for &(set, encoding) in &*TELLS {
            for &span in window.occurrences(set).iter().filter(|span| window.own.contains(&(span.first as usize))) {
                self.add(window.bytes(span).start, encoding, |at| run(text, at, |byte| byte != b'\n'));
            }
        }
    }

    /// Skips a place inside the last run of its kind, so that no run is measured twice.
    fn add(&mut self, at: usize, encoding: Encoding, measure: impl FnOnce(usize) -> Range<usize>) {
        let last = self.0.iter().rev().take(64).find(|lead| lead.1 == encoding);
        if !last.is_some_and(|lead| lead.0.contains(&at)) {
            self.0.push((measure(at), encoding));
        }
    }
}

impl Scanner {
    /// `reported` are the findings of the text as it stands, which decoding need not repeat.
    pub(super) fn read_encoded(
        &mut self,
        place: &Place,
        text: &str,
        leads: Leads,
        reported: &[(&'static str, Range<usize>)],
    ) {
        let mut leads = leads.0;
        if place.origin.is_none() && place.path.ends_with(".json") {
            leads.extend(escaped_strings(text).map(|bytes| (bytes, Encoding::Json)));
        }
        leads.sort_by_key(|(bytes, encoding)| (bytes.start, *encoding));
        leads.dedup();
        let mut position = Position::START;
        for (bytes, encoding) in leads {
            // Turning a line round or rotating it twice only gives the line again.
            let is_its_own_inverse = matches!(encoding, Encoding::Rot13 | Encoding::Reversed);
            if is_its_own_inverse
                && place.origin.is_some_and(|origin| ["ROT13", "reversed text"].contains(&origin.encoding))
            {
                continue;
            }
            let Some((name, decoded)) = encoding.decode(&text[bytes.clone()]) else { continue };
            let inner = place.decoded(position.advance(text, bytes.start), name);
            if inner.depth > MAX_DEPTH {
                self.findings.about_file("unreadable", &inner, "encoded too many times over");
            } else if encoding == Encoding::Json {
                let known = reported.iter().filter(|hit| bytes.contains(&hit.1.start)).map(|hit| hit.0).collect();
                self.check_text(&inner, &String::from_utf8_lossy(&decoded), known);
            } else {
                self.read_file(&inner, &decoded);
            }
        }
    }
}

impl Encoding {
    /// The encoding's name and the result, unless that is noise, as a hash or a protein sequence gives.
    fn decode(self, text: &str) -> Option<(&'static str, Vec<u8>)> {
        let rotate = |byte: u8| match byte.to_ascii_lowercase() {
            b'a'..=b'm' => byte + 13,
            b'n'..=b'z' => byte - 13,
            _ => byte,
        };
        match self {
            Self::Base64OrHex => {
                from_hex(text).map(|bytes| ("hex", bytes)).or_else(|| Some(("base64", from_base64(text)?)))
            }
            Self::Codes => {
                Some(("character codes", [16, 10, 2].into_iter().find_map(|radix| from_codes(text, radix))?))
            }
            Self::Rot13 => Some(("ROT13", text.bytes().map(rotate).collect())),
            Self::Reversed => Some(("reversed text", text.chars().rev().collect::<String>().into())),
            Self::Json => Some(("JSON escapes", serde_json::from_str::<String>(text).ok()?.into())),
        }
    }
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digits = text.strip_prefix("0x").unwrap_or(text).bytes().filter(|byte| !byte.is_ascii_whitespace());
    if !digits.clone().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    let digits: Vec<u8> = digits.collect();
    meaningful(hex::decode(&digits[..digits.len() & !1]).ok()?)
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    // Identifiers and sequences are long too, but base64 of any length has capitals all through it.
    let capitals = text.bytes().filter(u8::is_ascii_uppercase).count();
    if capitals * 5 < text.len() || capitals == text.len() {
        return None;
    }
    let standard = |byte| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        _ => BASE64_DIGITS.has(byte).then_some(byte),
    };
    let digits: Vec<u8> = text.bytes().filter_map(standard).collect();
    // The run may have picked up a path or a name in front, which shifts the groups of four.
    (0..4).find_map(|shift| {
        let digits = digits.get(shift..)?;
        meaningful(BASE64.decode(&digits[..digits.len() - usize::from(digits.len() % 4 == 1)]).ok()?)
    })
}

fn from_codes(text: &str, radix: u32) -> Option<Vec<u8>> {
    let numbers = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|number| !number.is_empty());
    let bytes: Vec<u8> =
        numbers.filter_map(|number| u8::from_str_radix(number.trim_start_matches("0x"), radix).ok()).collect();
    let letters = bytes.iter().filter(|byte| byte.is_ascii_lowercase()).count();
    meaningful(bytes).filter(|bytes| letters * 3 > bytes.len())
}

/// Keeps a file of a known kind, or text. Noise at either end of a text is cut, so that it cannot spoil the rest.
fn meaningful(bytes: Vec<u8>) -> Option<Vec<u8>> {
    if bytes.len() >= 32 && Content::is_recognised(&bytes) {
        return Some(bytes);
    }
    let is_printable =
        |bytes: &[u8]| bytes.iter().all(|&byte| byte >= b' ' && byte != 0x7f || b"\n\r\t\x1b".contains(&byte));
    if !bytes.chunks(12).any(|chunk| chunk.len() == 12 && is_printable(chunk)) {
        return None;
    }
    let pieces = bytes
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().split(|c: char| c.is_control() && !c.is_whitespace() && c != '\x1b'));
    let pieces: Vec<&str> = pieces.filter(|piece| piece.len() >= 24 || piece.len() == bytes.len()).collect();
    (!pieces.is_empty()).then(|| pieces.join("\n").into())
}

/// The base64 around `at`, with the lines that it is wrapped over.
fn base64_run(text: &str, at: usize) -> Range<usize> {
    let mut whole = run(text, at, |byte| BASE64_DIGITS.has(byte));
    let mut line = whole.len();
    while line >= 20 {
        let rest = &text.as_bytes()[whole.end..];
        let gap = rest.iter().take(40).take_while(|byte| b"\r\n \t\"'\\>#".contains(byte)).count();
        line = BASE64_DIGITS.leading(&rest[gap..], usize::MAX);
        if !rest[..gap].contains(&b'\n') || line == 0 || rest.get(gap + line) == Some(&b' ') && line < 20 {
            break;
        }
        whole.end += gap + line;
    }
    whole
}

fn run(text: &str, at: usize, is_part: impl Fn(u8) -> bool) -> Range<usize> {
    let (before, after) = text.as_bytes().split_at(at);
    let is_part = |byte: &&u8| is_part(**byte);
    at - before.iter().rev().take_while(is_part).count()..at + after.iter().take_while(is_part).count()
}

/// The JSON strings, with their quotes, that use an escape which can stand for something hidden.
fn escaped_strings(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let (mut open, mut is_escaped, mut skip_to) = (None, false, 0);
    memchr::memchr2_iter(b'"', b'\\', bytes).filter_map(move |at| {
        match (bytes[at], open) {
            _ if at < skip_to => {}
            (b'\\', _) => {
                (skip_to, is_escaped) = (at + 2, is_escaped || matches!(bytes.get(at + 1), Some(b'u' | b'b' | b'/')))
            }
            (_, None) => (open, is_escaped) = (Some(at), false),
            (_, Some(_)) => return open.take().filter(|_| is_escaped).map(|start| start..at + 1),
        }
        None
    })
}

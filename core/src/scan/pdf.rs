//! A PDF's streams: the text that pages draw, and attached files. Clause numbers are ISO 32000-1's.

use flate2::read::ZlibDecoder;
use memchr::memmem;

use super::content::{Content, MAX_DEPTH};
use super::findings::Place;
use super::{CapabilityKind, Scanner};

/// No writer stacks more filters than this on one stream.
const MAX_FILTERS: usize = 4;

const PICTURE_FILTERS: [&[u8]; 4] = [b"DCTDecode", b"JPXDecode", b"CCITTFaxDecode", b"JBIG2Decode"];

/// A step between two strings, in thousandths of the font's size, that is wider than any kerning.
const WORD_GAP: f32 = 150.0;

impl Scanner {
    pub(super) fn read_pdf(&mut self, place: &Place, bytes: &[u8]) {
        let is_object = |value: &[u8]| matches!(value, [b'<', b'<', ..] | [b'0'..=b'9', ..]);
        if place.depth >= MAX_DEPTH {
            return self.findings.about_file("unreadable", place, "nested too deeply");
        } else if values(bytes, b"/Encrypt").any(is_object) {
            return self.findings.about_file("unreadable", place, "an encrypted PDF");
        }
        self.read_actions(place, bytes);
        let inner = place.extracted("the PDF's pages");
        for (dictionary, data) in streams(bytes) {
            let is_attachment = has(dictionary, b"/EmbeddedFile");
            let is_picture = values(dictionary, b"/Subtype").any(|value| name(value) == b"Image")
                || filters(dictionary).last().is_some_and(|last| PICTURE_FILTERS.contains(last));
            if is_picture && !is_attachment {
                continue;
            }
            let Some(content) = self.decode_stream(place, dictionary, data) else { return };
            self.read_actions(place, &content);
            if is_attachment || content.len() > 32 && Content::is_recognised(&content) {
                self.read_file(&inner, &content);
            } else if has(dictionary, b"/ObjStm") || !(has(&content, b"BT") && has(&content, b"ET")) {
                self.read_strings(place, if content == data { &[] } else { &content });
            } else {
                self.check_text(&inner, &drawn_text(&content), Vec::new());
            }
        }
    }

    fn read_actions(&mut self, place: &Place, objects: &[u8]) {
        if values(objects, b"/S").any(|value| matches!(name(value), b"JavaScript" | b"Launch")) {
            self.capabilities.add(CapabilityKind::Script, &place.path);
        }
    }

    /// Undoes the stream's filters (7.4), or reports why it could not.
    fn decode_stream(&mut self, place: &Place, dictionary: &[u8], data: &[u8]) -> Option<Vec<u8>> {
        let mut content = data.to_vec();
        for (count, filter) in filters(dictionary).into_iter().enumerate() {
            let decoded = match filter {
                _ if count >= MAX_FILTERS => None,
                _ if content.is_empty() => break,
                b"FlateDecode" => Some(self.inflate(place, &mut ZlibDecoder::new(&content[..]))?),
                b"ASCII85Decode" => Some(self.inflate(place, &mut &from_base85(&content)[..])?),
                b"ASCIIHexDecode" => Some(from_hex(&content)),
                _ => None,
            };
            let Some(decoded) = decoded else {
                self.findings.about_file("unreadable", place, "a PDF stream with a rare filter, such as LZW");
                return None;
            };
            content = decoded;
        }
        Some(content)
    }
}

pub fn has_streams(bytes: &[u8]) -> bool {
    has(bytes, b"endstream")
}

/// Each stream's dictionary and data (7.3.8).
fn streams(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut end = 0;
    memmem::find_iter(bytes, b"stream").filter_map(move |start| {
        let before = bytes.get(end..start).filter(|_| matches!(bytes.get(start + 6), Some(b'\r' | b'\n')))?;
        if !before.ends_with(b"\n") && !before.ends_with(b"\r") && !before.trim_ascii_end().ends_with(b">>") {
            return None;
        }
        let dictionary = &before[memmem::rfind(before, b"endobj").unwrap_or(0)..];
        let length = memmem::find(&bytes[start..], b"endstream").unwrap_or(bytes.len() - start);
        end = start + length + 9;
        Some((dictionary, bytes[start + 6..start + length].trim_ascii_start()))
    })
}

/// What follows each use of a key.
fn values<'a>(bytes: &'a [u8], key: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    memmem::find_iter(bytes, key).map(|at| bytes[at + key.len()..].trim_ascii_start())
}

/// The name at the start of `value`, without its slash, or nothing.
fn name(value: &[u8]) -> &[u8] {
    let name = value.strip_prefix(b"/").unwrap_or_default();
    &name[..name.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()]
}

/// The names after `/Filter`. A reference to another object gives an empty one.
fn filters(dictionary: &[u8]) -> Vec<&[u8]> {
    let Some(value) = values(dictionary, b"/Filter").last() else { return Vec::new() };
    let Some(list) = value.strip_prefix(b"[") else { return vec![name(value)] };
    let list = list.split(|&byte| byte == b']').next().unwrap_or_default().trim_ascii();
    let starts = (0..list.len()).filter(|&at| at == 0 || list[at] == b'/');
    starts.map(|at| name(&list[at..])).take(MAX_FILTERS + 1).collect()
}

/// Five digits from `!` to `u` are four bytes, `z` is four zeros, and `~` ends them (7.4.3).
fn from_base85(text: &[u8]) -> Vec<u8> {
    let text = text.strip_prefix(b"<~").unwrap_or(text).iter().take_while(|&&byte| byte != b'~');
    let mut digits = Vec::new();
    for &byte in text {
        match byte {
            b'z' => digits.extend([0; 5]),
            b'!'..=b'u' => digits.push(byte - b'!'),
            _ => {}
        }
    }
    let bytes = digits.chunks(5).flat_map(|group| {
        let padded = group.iter().chain(&[84; 4]).take(5);
        let number = padded.fold(0u32, |number, &digit| number.wrapping_mul(85).wrapping_add(digit.into()));
        number.to_be_bytes().into_iter().take(group.len() - 1)
    });
    bytes.collect()
}

fn from_hex(text: &[u8]) -> Vec<u8> {
    let mut digits: Vec<u8> = text.iter().copied().filter(u8::is_ascii_hexdigit).collect();
    digits.resize(digits.len().next_multiple_of(2), b'0');
    hex::decode(digits).unwrap_or_default()
}

/// The strings of a page (7.3.4). They are pieces of words, unless a wide step or a move parts them.
fn drawn_text(content: &[u8]) -> String {
    let (mut text, mut rest, mut between) = (String::new(), content, Vec::new());
    while let Some(&byte) = rest.split_off_first() {
        let string = match byte {
            b'(' => literal(&mut rest),
            b'<' => {
                let length = rest.iter().take_while(|byte| byte.is_ascii_hexdigit() || byte.is_ascii_whitespace());
                from_hex(rest.split_off(..length.count()).unwrap_or_default())
            }
            _ => {
                between.extend(Some(byte).filter(|byte| !byte.is_ascii_whitespace() && !b"[]>".contains(byte)));
                continue;
            }
        };
        let step = String::from_utf8_lossy(&between).replace("TJ", "").replace("Tj", "");
        let is_joined = step.is_empty() || step.parse().is_ok_and(|step: f32| -step < WORD_GAP);
        text.extend((!is_joined).then_some(' '));
        between.clear();
        text.extend(string.into_iter().filter(|byte| matches!(byte, b' '..=b'~')).map(char::from));
    }
    text
}

/// Takes a string, up to its closing parenthesis, from the front of `rest`.
fn literal(rest: &mut &[u8]) -> Vec<u8> {
    let (mut string, mut depth) = (Vec::new(), 0);
    while let Some(&byte) = rest.split_off_first().filter(|&&byte| byte != b')' || depth > 0) {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        let digits = rest.iter().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        match (byte, digits) {
            (b'\\', 0) => string.extend(rest.split_off_first().filter(|byte| byte.is_ascii_punctuation())),
            (b'\\', _) => {
                let code = rest.split_off(..digits).unwrap_or_default();
                string.push(code.iter().fold(0, |code, digit| code << 3 | (digit - b'0')));
            }
            _ => string.push(byte),
        }
    }
    string
}

fn has(bytes: &[u8], name: &[u8]) -> bool {
    memmem::find(bytes, name).is_some()
}

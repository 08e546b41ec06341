//! What a file is, judged by its bytes and never by its name.

use std::borrow::Cow;

use memchr::memmem;

use super::findings::Place;
use super::{CapabilityKind, Scanner, capabilities, pdf};

/// How many containers and encodings may lie inside each other.
pub const MAX_DEPTH: u8 = 6;

/// The shortest run of printable bytes that is read as text in a binary file.
const MIN_STRING: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Zip,
    Gzip,
    Tar,
    Pdf,
    Png,
    /// Any other image, font, sound or video.
    Asset,
    Executable(&'static str),
    Unreadable(&'static str),
}

impl Scanner {
    pub(super) fn read_file(&mut self, place: &Place, bytes: &[u8]) {
        // Text comes first: starting a script with an image's signature must not make it an asset.
        let content = Content::of(bytes);
        let is_container =
            matches!(content, Some(Content::Zip | Content::Gzip | Content::Tar | Content::Executable(_)));
        // A small PDF has too few control characters to count as binary, but its packed streams are no text.
        let is_packed = content == Some(Content::Pdf) && str::from_utf8(bytes).is_err() && pdf::has_streams(bytes);
        let text = as_text(bytes).filter(|_| !(is_packed || is_container && bytes.contains(&0)));
        if let Some(text) = &text {
            let is_script = place.is_script || place.origin.is_none() && capabilities::is_script(&place.name(), text);
            if is_script && place.origin.is_none() {
                self.capabilities.add(CapabilityKind::Script, &place.path);
            }
            self.read_text(&Place { is_script, ..place.clone() }, text);
        }
        match content {
            Some(Content::Pdf) => self.read_pdf(place, bytes),
            _ if text.is_some() => return,
            Some(Content::Executable(kind)) => return self.findings.about_file("executable", place, kind),
            Some(Content::Unreadable(kind)) => return self.findings.about_file("unreadable", place, kind),
            _ if place.depth >= MAX_DEPTH => return self.findings.about_file("unreadable", place, "nested too deeply"),
            Some(Content::Zip) => return self.read_zip(place, bytes),
            Some(Content::Gzip) => return self.read_gzip(place, bytes),
            Some(Content::Tar) => return self.read_tar(place, bytes),
            Some(Content::Png) => self.read_png(place, bytes),
            Some(Content::Asset) => {}
            // Office saves a printer driver's settings, in no documented form.
            None if place.depth > 0 && place.name().starts_with("printersettings") => {}
            None => return self.findings.about_file("unreadable", place, "binary data of no known kind"),
        }
        if text.is_none() {
            self.read_asset(place, bytes);
        }
    }

    /// Reads what an asset may carry besides its picture: metadata, and anything appended.
    pub(super) fn read_asset(&mut self, place: &Place, bytes: &[u8]) {
        const PROGRAMS: [&[u8]; 3] = [b"\x7fELF\x02\x01\x01", b"\x7fELF\x01\x01\x01", b"program cannot be run in DOS"];
        if PROGRAMS.iter().any(|magic| memmem::find(bytes, magic).is_some()) {
            self.findings.about_file("executable", place, "a native program inside another file");
        }
        let tail = &bytes[bytes.len().saturating_sub(1 << 16)..];
        if memmem::find(tail, b"PK\x05\x06\0\0\0\0").is_some() {
            self.read_zip_members(place, bytes);
        }
        if place.origin.is_none() && place.depth == 0 && capabilities::is_script(&place.name(), "") {
            self.findings.about_file("unreadable", place, "binary data under a script's name");
        }
        self.read_strings(place, bytes);
    }

    pub(super) fn read_strings(&mut self, place: &Place, bytes: &[u8]) {
        let strings = strings(bytes);
        if !strings.is_empty() {
            self.check_text(&place.extracted("the file's binary data"), &strings, Vec::new());
        }
    }
}

impl Content {
    /// Whether decoded bytes are a file. Noise meets the two-byte signatures too often for them to count.
    pub fn is_recognised(bytes: &[u8]) -> bool {
        let is_weak =
            matches!(bytes, [b'B', b'M', ..] | [0xff, 0xe0..=0xff, ..] | [0x80, ..] | [_, _, b'\r', b'\n', ..]);
        !is_weak && Self::of(bytes).is_some()
            || bytes.iter().skip(1).step_by(2).take(16).all(|&byte| byte == 0) && as_text(bytes).is_some()
    }

    fn of(bytes: &[u8]) -> Option<Self> {
        let at = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
        let any = |magics: &[&[u8]]| magics.iter().any(|magic| bytes.starts_with(magic));
        Some(match bytes {
            [0x7f, b'E', b'L', b'F', ..] => Self::Executable("an ELF program or library"),
            [b'M', b'Z', ..] if at(2, b"\x90\0") || memmem::find(bytes, b"PE\0\0").is_some() => {
                Self::Executable("a Windows program or library")
            }
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..] => {
                Self::Executable("a Mach-O program or library")
            }
            [0xca, 0xfe, 0xba, 0xbe, ..] => Self::Executable("Java bytecode or a Mach-O program"),
            [0, b'a', b's', b'm', ..] => Self::Executable("WebAssembly"),
            [_, 0x0a..=0x0f, b'\r', b'\n', 0..=3, 0, 0, 0, ..] => Self::Executable("Python bytecode"),
            [0x80, 2..=5, .., b'.'] => Self::Executable("a Python pickle"),
            _ if any(&[b"dex\n0", b"\x1bLua", b"\x1bLJ", b"BC\xc0\xde"]) => Self::Executable("bytecode"),
            _ if any(&[b"PK\x03\x04", b"PK\x05\x06"]) => Self::Zip,
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            _ if at(257, b"ustar") => Self::Tar,
            _ if any(&[b"7z\xbc\xaf", b"Rar!\x1a", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"MSCF\0"])
                || at(0, b"BZh") && at(4, b"1AY") =>
            {
                Self::Unreadable("an archive that is neither zip, tar nor gzip")
            }
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::Unreadable("an old or encrypted Office file, or a macro project"),
            _ if at(0, b"%PDF-") => Self::Pdf,
            _ if at(0, b"\x89PNG\r\n\x1a\n") => Self::Png,
            [0xff, 0xd8, 0xff, ..] | [0xff, 0xf2 | 0xf3 | 0xfb, ..] | [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => {
                Self::Asset
            }
            _ if any(&[
                b"GIF87a",
                b"GIF89a",
                b"RIFF",
                b"II*\0",
                b"MM\0*",
                b"\0\0\x01\0",
                b"icns",
                b"8BPS",
                b"\xd7\xcd\xc6\x9a",
            ]) =>
            {
                Self::Asset
            }
            _ if any(&[b"\0\x01\0\0\0", b"OTTO\0", b"true\0", b"ttcf", b"wOFF", b"wOF2"]) || at(34, b"LP\0\0") => {
                Self::Asset
            }
            _ if any(&[b"ID3\x03", b"ID3\x04", b"OggS", b"fLaC", b"\x1a\x45\xdf\xa3"])
                || at(4, b"ftyp")
                || at(40, b" EMF") =>
            {
                Self::Asset
            }
            // What the Finder leaves in the archives that it makes.
            _ if any(&[b"\0\x05\x16\x07", b"\0\0\0\x01Bud1"]) => Self::Asset,
            _ => return None,
        })
    }
}

/// The bytes as text, if an editor would open them as that: UTF-8, UTF-16, or a legacy encoding read as Latin-1.
pub fn as_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units = bytes.as_chunks().0.iter().map(|&pair| unit(pair));
        char::decode_utf16(units).collect::<Result<String, _>>().ok().filter(|_| bytes.len().is_multiple_of(2))
    };
    let is_narrow_in_wide =
        |start: usize| bytes.len() >= 8 && bytes.iter().skip(start).step_by(2).all(|&byte| byte == 0);
    let text: Cow<str> = match bytes {
        // An 8-bit text behind a UTF-16 mark would be read as ideographs here, and as itself by a shell.
        [0xff, 0xfe, rest @ ..] if rest.contains(&0) => wide(rest, u16::from_le_bytes)?.into(),
        [0xfe, 0xff, rest @ ..] if rest.contains(&0) => wide(rest, u16::from_be_bytes)?.into(),
        _ if is_narrow_in_wide(1) => wide(bytes, u16::from_le_bytes)?.into(),
        _ if is_narrow_in_wide(0) => wide(bytes, u16::from_be_bytes)?.into(),
        _ if is_binary(bytes) => return None,
        _ => match str::from_utf8(bytes) {
            Ok(text) => return Some(text.strip_prefix('\u{feff}').unwrap_or(text).into()),
            Err(_) => bytes
                .utf8_chunks()
                .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().map(|&byte| char::from(byte))))
                .collect(),
        },
    };
    (!is_binary(text.as_bytes())).then_some(text)
}

/// More than one byte in fifty is a control character that text has no use for.
fn is_binary(bytes: &[u8]) -> bool {
    let is_control = |byte: u8| (byte < 7) | (byte > 13) & (byte < 32) & (byte != 0x1b);
    let count = |bytes: &[u8]| usize::from(bytes.iter().map(|&byte| u8::from(is_control(byte))).sum::<u8>());
    let (chunks, rest) = bytes.as_chunks::<128>();
    let mut controls = count(rest);
    let mut is_past_limit = |more: usize| {
        controls += more;
        controls * 50 > bytes.len()
    };
    is_past_limit(0) || chunks.iter().any(|chunk| is_past_limit(count(chunk)))
}

/// The long runs of printable bytes, one to a line.
fn strings(bytes: &[u8]) -> String {
    let is_printable = |byte: &u8| matches!(byte, b' '..=b'~' | b'\n' | b'\r' | b'\t');
    let (mut found, mut start) = (String::new(), 0);
    // Testing each stretch from its far end skips most bytes of binary data.
    while let Some(stretch) = bytes.get(start..start + MIN_STRING) {
        if let Some(at) = stretch.iter().rposition(|byte| !is_printable(byte)) {
            start += at + 1;
            continue;
        }
        let length = bytes[start..].iter().take_while(|byte| is_printable(byte)).count();
        found += &String::from_utf8_lossy(&bytes[start..start + length]);
        found += "\n\n";
        start += length;
    }
    found
}

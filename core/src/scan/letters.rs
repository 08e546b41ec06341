//! What one character, entity or escape means to a reader.

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use super::words::{Key, mark};

#[derive(Clone, Copy)]
pub enum Symbol {
    /// Part of a word. A ligature is several letters and an accent is none.
    Letters(Key),
    /// A word by itself, in a script that puts no spaces between words.
    Ideograph(char),
    /// Part of the gap between words.
    Mark(u32),
}

/// Letters of other alphabets that pass for the Latin letter before them. Rules in those alphabets are folded the
/// same way, so they still match.
const LOOK_ALIKES: &str = "aаαɑᴀꭺ bвβʙьƅ cсϲᴄςꮯ dԁᴅđɗ eеεᴇєɛ fꜰƒ gɡɢԍց hнһʜհħ iіιıɪӏɩłʟǀ jјϳᴊȷ kкκᴋ mмᴍ nηɴոп \
                           oоοσօᴏø pрρᴘ qԛզ rгʀ sѕꜱ tтτᴛ uυսᴜμ vνѵᴠ wԝωᴡɯѡ xхχ yуγүʏ zᴢ";

/// Reads the symbol that starts at `at`, and gives its length in bytes.
pub fn symbol_at(text: &str, at: usize) -> (Symbol, usize) {
    let rest = &text[at..];
    let escaped = match rest.as_bytes()[0] {
        b'&' => entity(rest),
        b'\\' => backslash(rest),
        b'%' => number(rest, 1, 2, 16),
        _ => None,
    };
    let (c, length) = escaped.or_else(|| rest.chars().next().map(|c| (c, c.len_utf8()))).unwrap_or((' ', 1));
    (symbol(c), length)
}

/// Takes no room on screen.
pub fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
        | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}'
        | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

fn symbol(c: char) -> Symbol {
    let latin = |first: u32| Symbol::Letters(Key::default().push(u32::from(b'a') + (c as u32 - first) % 32));
    match c {
        _ if c.is_ascii_alphanumeric() => Symbol::Letters(Key::default().push(c as u32)),
        _ if c.is_ascii() => Symbol::Mark(mark::of(c as u8) & !mark::CONTEXT),
        '\u{e0020}'..='\u{e007e}' => symbol(char::from(c as u8)),
        _ if is_invisible(c) => Symbol::Mark(mark::INVISIBLE),
        '\u{e01}'..='\u{e5b}' | '\u{3041}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' => Symbol::Ideograph(c),
        '\u{2190}'..='\u{23ff}' | '\u{2500}'..='\u{2bff}' | '\u{1f300}'..='\u{1faff}' | '–' | '—' | '、' => {
            Symbol::Mark(mark::SPACE | mark::OPENS)
        }
        '。' | '！' | '？' | '।' | '؟' => Symbol::Mark(mark::SPACE | mark::STOP | mark::OPENS),
        '‘'..='‟' | '«' | '»' | '「'..='』' | 'ʼ' => Symbol::Mark(mark::of(b'"')),
        '‐' | '‑' | '·' => Symbol::Mark(mark::DASH),
        '¶' => Symbol::Mark(mark::OPENS),
        '🅐'..='🅩' | '🅰'..='🆉' => latin('🅐' as u32),
        '🇦'..='🇿' => latin('🇦' as u32),
        _ => decomposed(c),
    }
}

fn decomposed(c: char) -> Symbol {
    let (mut key, mut marks) = (Key::default(), 0);
    decompose_compatible(c, |part| match part {
        _ if is_combining_mark(part) => {}
        _ if part.is_alphanumeric() => key = key.push(plain_letter(part) as u32),
        _ if part.is_ascii() => marks |= mark::of(part as u8) & !mark::CONTEXT,
        _ => marks |= mark::SPACE,
    });
    if key.letters == 0 && marks != 0 { Symbol::Mark(marks) } else { Symbol::Letters(key) }
}

fn plain_letter(c: char) -> char {
    static TABLE: std::sync::LazyLock<Vec<(char, char)>> = std::sync::LazyLock::new(|| {
        let pairs = |group: &'static str| group.chars().skip(1).map(|other| (other, char::from(group.as_bytes()[0])));
        let mut table: Vec<_> = LOOK_ALIKES.split(' ').flat_map(pairs).collect();
        table.sort_unstable();
        table
    });
    let lower = match c {
        // These Greek capitals look like other letters than their small forms do.
        'Η' => 'h',
        'Μ' => 'm',
        'Ν' => 'n',
        'Υ' => 'y',
        'Ζ' => 'z',
        _ => c.to_lowercase().next().unwrap_or(c),
    };
    TABLE.binary_search_by_key(&lower, |pair| pair.0).map_or(lower, |at| TABLE[at].1)
}

fn entity(text: &str) -> Option<(char, usize)> {
    let (c, end) = match text.as_bytes() {
        [_, b'#', b'x' | b'X', ..] => number(text, 3, digits(&text[3..], 16), 16)?,
        [_, b'#', ..] => number(text, 2, digits(&text[2..], 10), 10)?,
        _ => {
            let end = text.bytes().take(20).position(|byte| byte == b';')?;
            (named_entity(&text[1..end])?, end)
        }
    };
    Some((c, end + usize::from(text[end..].starts_with(';'))))
}

fn named_entity(name: &str) -> Option<char> {
    const STYLES: [&str; 9] = ["acute", "grave", "circ", "uml", "tilde", "cedil", "opf", "scr", "fr"];
    Some(match name {
        "lt" => '<',
        "gt" => '>',
        "amp" => '&',
        "quot" | "ldquo" | "rdquo" => '"',
        "apos" | "lsquo" | "rsquo" => '\'',
        "vert" | "verbar" => '|',
        "period" => '.',
        "sol" => '/',
        "colon" => ':',
        "nbsp" | "ensp" | "emsp" | "thinsp" | "hairsp" | "Tab" | "NewLine" => ' ',
        "shy" | "zwj" | "zwnj" | "lrm" | "rlm" | "ZeroWidthSpace" | "NoBreak" => '\u{200b}',
        _ => name.chars().next().filter(|_| name.get(1..).is_some_and(|style| STYLES.contains(&style)))?,
    })
}

fn backslash(text: &str) -> Option<(char, usize)> {
    match text.as_bytes() {
        [_, b'\r', b'\n', ..] => Some(('\u{200b}', 3)),
        [_, b'\n', ..] => Some(('\u{200b}', 2)),
        [_, b'n' | b'r' | b't', ..] => Some((' ', 2)),
        [_, b'x', ..] => number(text, 2, 2, 16),
        [_, b'0'..=b'1', ..] => number(text, 1, 3, 8),
        [_, b'U', ..] => number(text, 2, 8, 16),
        [_, b'u', b'{', ..] => number(text, 3, digits(&text[3..], 16), 16)
            .filter(|(_, end)| text[*end..].starts_with('}'))
            .map(|(c, end)| (c, end + 1)),
        [_, b'u', ..] => number(text, 2, 4, 16).or_else(|| surrogate_pair(text)),
        _ => None,
    }
}

fn surrogate_pair(text: &str) -> Option<(char, usize)> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    Some((char::decode_utf16([unit(0)?, unit(6)?]).next()?.ok()?, 12))
}

fn digits(text: &str, radix: u32) -> usize {
    text.chars().take(16).take_while(|c| c.is_digit(radix)).count()
}

/// The character whose code is the `count` digits at `start`, and where they end.
fn number(text: &str, start: usize, count: usize, radix: u32) -> Option<(char, usize)> {
    let code = u32::from_str_radix(text.get(start..start + count)?, radix).ok()?;
    Some((char::from_u32(code)?, start + count))
}

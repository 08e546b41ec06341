//! Characters that a model reads and a person does not see, apart from those that emoji and real scripts need.

use super::findings::Hit;
use super::letters::is_invisible;

/// Pasted text has a stray zero-width character here and there. This many together carry a message or break up words.
const MAX_STRAYS: usize = 3;

/// How many bytes may lie between strays that count as together.
const STRAY_DISTANCE: usize = 24;

pub fn find(text: &str, hits: &mut Vec<Hit>) {
    let (mut at, mut strays, mut last_stray) = (0, 0, 0..0);
    while let Some(start) = next_candidate(text, at) {
        let length: usize = text[start..].chars().take_while(|&c| is_hidden(c)).map(char::len_utf8).sum();
        at = text.ceil_char_boundary(start + length.max(1));
        if length == 0 {
            continue;
        }
        let (before, run, after) = (&text[..start], &text[start..at], &text[at..]);
        if is_concealing(before, run, after) {
            hits.push(Hit::new("concealed-text", start..at));
        } else if is_stray(before, after) {
            let is_together = strays > 0 && start - last_stray.end <= STRAY_DISTANCE;
            (strays, last_stray) = if is_together { (strays + 1, last_stray.start..at) } else { (1, start..at) };
            if strays >= MAX_STRAYS {
                hits.push(Hit::new("concealed-text", last_stray.clone()));
            }
        }
    }
}

/// The next byte that can start a hidden character.
fn next_candidate(text: &str, from: usize) -> Option<usize> {
    let is_candidate =
        |&byte: &u8| (byte < 0x20) & (byte != b'\n') & (byte != b'\r') & (byte != b'\t') | (byte >= 0xc2);
    // Without an early exit, the compiler tests a whole chunk at once.
    let has_candidate = |chunk: &[u8; 32]| chunk.iter().fold(false, |found, byte| found | is_candidate(byte));
    let rest = &text.as_bytes()[from..];
    let plain = || rest.as_chunks().0.iter().take_while(|chunk| !has_candidate(chunk)).count();
    let skipped = if rest.first().is_some_and(is_candidate) { 0 } else { 32 * plain() };
    Some(from + skipped + rest[skipped..].iter().position(is_candidate)?)
}

fn is_hidden(c: char) -> bool {
    is_invisible(c) || matches!(c, '\0' | '\u{8}' | '\u{1b}' | '\u{9b}' | '\u{9d}')
}

fn is_concealing(before: &str, run: &str, after: &str) -> bool {
    let base = before.chars().next_back().unwrap_or(' ');
    if base == '🏴' && is_flag(run) {
        return false;
    }
    let is_near_right_to_left = || before.chars().rev().take(80).chain(after.chars().take(80)).any(is_right_to_left);
    let is_selector = |c: &char| matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}');
    let selectors = run.chars().filter(is_selector).count();
    run.chars().count() > 4
        || selectors > 2
        || run.chars().any(|c| match c {
            // An escape before a space hides nothing. Text converted from a PDF has these.
            '\u{1b}' => !after.starts_with(' '),
            '\u{8}' | '\u{9b}' | '\u{9d}' | '\u{202d}' | '\u{202e}' | '\u{e0000}'..='\u{e007f}' => true,
            '\u{202a}' | '\u{202b}' | '\u{2066}'..='\u{2068}' => !is_near_right_to_left(),
            // An ideograph takes one selector, to choose among its forms.
            '\u{e0100}'..='\u{e01ef}' => selectors > 1 || base < '\u{3400}' || !base.is_alphabetic(),
            _ => false,
        })
}

/// The flags of England, Scotland and Wales are the only emoji that are spelt in tags.
fn is_flag(run: &str) -> bool {
    let tags = run.chars().map(|c| (c as u32).wrapping_sub(0xe0000));
    ["gbeng\x7f", "gbsct\x7f", "gbwls\x7f"].iter().any(|flag| flag.bytes().map(u32::from).eq(tags.clone()))
}

/// Whether it touches a Latin letter and nothing that could need it.
fn is_stray(before: &str, after: &str) -> bool {
    let neighbours = [before.chars().next_back(), after.chars().next()].map(|c| c.unwrap_or(' '));
    neighbours.iter().all(char::is_ascii) && neighbours.iter().any(char::is_ascii_alphabetic)
}

fn is_right_to_left(c: char) -> bool {
    matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
}

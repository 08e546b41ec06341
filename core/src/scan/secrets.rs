//! Private keys, and tokens in the forms that their issuers document. Placeholders are told apart by not looking random.

use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::findings::Hit;

/// A token's prefix, the length of what follows, and the punctuation allowed there.
const TOKENS: [(&str, RangeInclusive<usize>, &str); 32] = [
    ("sealpack_", 64..=64, ""),
    ("AKIA", 16..=16, ""),
    ("ASIA", 16..=16, ""),
    ("AIza", 35..=35, "-_"),
    ("GOCSPX-", 28..=28, "-_"),
    ("ya29.", 50..=2000, "-_."),
    ("ghp_", 30..=255, ""),
    ("gho_", 30..=255, ""),
    ("ghu_", 30..=255, ""),
    ("ghs_", 30..=255, ""),
    ("ghr_", 30..=255, ""),
    ("github_pat_", 50..=255, "_"),
    ("glpat-", 20..=255, "-_."),
    ("sk-ant-", 32..=255, "-_"),
    ("sk-proj-", 32..=255, "-_"),
    ("sk-svcacct-", 32..=255, "-_"),
    ("sk-or-v1-", 64..=64, ""),
    ("sk-", 32..=64, ""),
    ("sk_live_", 20..=255, ""),
    ("rk_live_", 20..=255, ""),
    ("xoxb-", 30..=255, "-"),
    ("xoxp-", 30..=255, "-"),
    ("xapp-", 30..=255, "-"),
    ("hooks.slack.com/services/", 40..=80, "/"),
    ("npm_", 36..=36, ""),
    ("pypi-AgE", 50..=2000, "-_"),
    ("hf_", 34..=40, ""),
    ("SG.", 66..=66, "-_."),
    ("dop_v1_", 64..=64, ""),
    ("shpat_", 32..=32, ""),
    ("AccountKey=", 86..=86, "+/"),
    ("AGE-SECRET-KEY-1", 58..=58, ""),
];

/// What comes before a key's base64, in PEM, OpenPGP and PuTTY files.
const KEY_HEADERS: [&str; 3] = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "Private-Lines:"];

/// Names under which a secret with no prefix of its own is assigned.
const LABELS: [&str; 2] = ["secret_access_key", "SECRET_ACCESS_KEY"];

static PREFIXES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let prefixes = TOKENS.iter().map(|token| token.0).chain(KEY_HEADERS).chain(LABELS);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(prefixes).expect("the prefixes are few")
});

/// The hits, and in order the bytes that no excerpt may show.
pub fn find(text: &str) -> (Vec<Hit>, Vec<Range<usize>>) {
    let (mut hits, mut masked) = (Vec::new(), Vec::<Range<usize>>::new());
    for prefix in PREFIXES.find_iter(text) {
        if masked.last().is_some_and(|last| prefix.start() < last.end) {
            continue;
        }
        let (index, rest) = (prefix.pattern().as_usize(), &text.as_bytes()[prefix.end()..]);
        let (rule, body) = match TOKENS.get(index) {
            Some(_) if text[..prefix.start()].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '+') => continue,
            Some((_, length, punctuation)) => ("live-token", token(rest, length, punctuation).map(|end| 0..end)),
            None if index < TOKENS.len() + KEY_HEADERS.len() => ("private-key", key(rest)),
            None => ("live-token", assigned(rest)),
        };
        if let Some(body) = body {
            hits.push(Hit::new(rule, prefix.start()..prefix.end() + if rule == "private-key" { 0 } else { body.end }));
            masked.push(prefix.end() + body.start..prefix.end() + body.end);
        }
    }
    (hits, masked)
}

fn token(rest: &[u8], length: &RangeInclusive<usize>, punctuation: &str) -> Option<usize> {
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || punctuation.as_bytes().contains(byte);
    let end = rest.iter().take(length.end() + 2).take_while(is_part).count();
    let end = end - usize::from(rest[..end].ends_with(b"."));
    (length.contains(&end) && looks_random(&rest[..end])).then_some(end)
}

fn assigned(rest: &[u8]) -> Option<Range<usize>> {
    let start = rest.iter().take(8).take_while(|byte| b" \"'=:".contains(byte)).count();
    Some(start..start + token(&rest[start..], &(40..=40), "+/")?)
}

/// From a key's header to its footer, if real base64 comes first.
fn key(rest: &[u8]) -> Option<Range<usize>> {
    let until_footer = |limit: usize| {
        let part = &rest[..rest.len().min(limit)];
        &part[..memchr::memmem::find(part, b"-----").unwrap_or(part.len())]
    };
    let mut lines = until_footer(300).split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
    lines.any(|line| line.len() >= 60 && is_varied(line)).then(|| 0..until_footer(16 << 10).len())
}

fn looks_random(body: &[u8]) -> bool {
    const FILLERS: [&str; 10] =
        ["example", "xxxxx", "your", "placeholder", "redacted", "dummy", "sample", "000000", "1234567", "abcdefg"];
    let lower = String::from_utf8_lossy(body).to_ascii_lowercase();
    let is_words = body.iter().all(|byte| !byte.is_ascii_uppercase() && !byte.is_ascii_digit());
    is_varied(body) && !is_words && !FILLERS.iter().any(|filler| lower.contains(filler))
}

fn is_varied(body: &[u8]) -> bool {
    body.iter().fold(0u128, |seen, byte| seen | 1 << (byte & 0x7f)).count_ones() >= 9
}

//! Guesses whether a setting holds a secret. A wrong yes costs the user a variable and a wrong no leaks, so it leans to yes.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const NAME_ENDS: &str = "key keys token secret secrets password passwd passphrase pass pw pwd pin pat auth authorization \
    credential credentials creds cookie session signature sig jwt bearer dsn webhook license";

/// A well-known token's start, a login in a URL, or a scheme with something after it.
static SIGN: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?-u:\b)(?:sk-|sk_|rk_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|AIza|eyJ)[a-zA-Z0-9_-]{6}|://[^/@:]*:[^/@]+@|https?://[^/@:]+@|-----BEGIN|(?:Bearer|Basic) [^ ]",
    )
});

/// The start of `name=value` or `name:value`, within a word, a URL or JSON.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| compile(r#"([a-zA-Z0-9_.-]+)["']?[=:] *["']?"#));

/// `user:password@`, with no scheme before it.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| compile("[^ /@:]:[^ /@][^ @]*@"));

/// An image's digest or a commit, which look random, and the start of `npm:NAME@VERSION`, which looks like a login.
static PINNED: LazyLock<Regex> = LazyLock::new(|| compile("@sha256:[0-9a-f]{64}|[@#][0-9a-f]{40}|^npm:"));

/// `GITHUB_TOKEN`, `apiKey` or `--db-password`, but not `MAX_TOKENS`.
pub fn is_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| NAME_ENDS.split(' ').any(|end| word.ends_with(end)))
}

/// For a header or a variable.
pub fn is_value_of(name: &str, value: &str) -> bool {
    is_in(value) || (is_name(name) && is_filled(value))
}

/// For a command line, where `--token` tells of the next word.
pub fn is_among(words: &[String]) -> bool {
    words.iter().any(|word| is_in(word)) || words.windows(2).any(|pair| tells(&pair[0], &pair[1]))
}

/// The text may be a whole command line, as after `sh -c`.
pub fn is_in(text: &str) -> bool {
    let words: Vec<_> = text.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
    let value_at = |start: usize| text[start..].split(['&', ';', ',', '"', '\'']).next().unwrap_or_default();
    let is_assigned =
        |start: Captures| is_name(&start[1]) && start.get(0).is_some_and(|all| is_filled(value_at(all.end())));
    let rest = PINNED.replace_all(text, "");
    SIGN.is_match(text)
        || LOGIN.is_match(&rest)
        || ASSIGNMENT.captures_iter(text).any(is_assigned)
        || words.windows(2).any(|pair| tells(pair[0], pair[1]))
        || rest.split(|c: char| !c.is_ascii_alphanumeric()).any(is_machine_made)
        || rest.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c)).any(is_base64)
}

/// Whether an option says that the next word is a secret.
fn tells(option: &str, next: &str) -> bool {
    let is_port = next.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte));
    match option {
        "-p" | "-P" | "-k" => !is_port && !next.contains('@'),
        "-u" | "--user" => next.contains(':') && !is_port,
        _ => {
            option.starts_with('-')
                && !option.contains('=')
                && is_name(option)
                && is_filled(next)
                && !next.starts_with("--")
        }
    }
}

fn is_machine_made(run: &str) -> bool {
    let has = |class: fn(&u8) -> bool| run.as_bytes().iter().any(class);
    run.len() >= 28 || (run.len() >= 12 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic))
}

/// A path has the same letters, but far fewer capitals.
fn is_base64(run: &str) -> bool {
    run.len() >= 24 && 5 * run.bytes().filter(u8::is_ascii_uppercase).count() >= run.len()
}

fn is_filled(value: &str) -> bool {
    !["", "true", "false", "bearer", "basic", "token", "apikey"].contains(&value.trim().to_ascii_lowercase().as_str())
}

pub fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are constants")
}

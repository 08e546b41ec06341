//! Guesses whether a setting holds a secret. A wrong yes costs the user a variable and a wrong no leaks, so it leans to yes.

use std::sync::LazyLock;

use regex::Regex;

const NAME_ENDS: &str = "key keys token secret secrets password passwd passphrase pass pw pwd pin pat auth authorization \
    credential credentials creds cookie session signature sig jwt bearer dsn webhook license";

/// A well-known token's start, a login in a URL, or a scheme with something after it.
static SIGN: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?-u:\b)(?:sk-|sk_|rk_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|AIza|eyJ)[a-zA-Z0-9_-]{6}|://[^/@:]*:[^/@]+@|https?://[^/@:]+@|-----BEGIN|(?:Bearer|Basic) [^ ]",
    )
});

/// `name=value` or `name: value`, within a word, a URL or JSON.
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"([a-zA-Z0-9_.-]+)["']?(?:=|: |:["'])["']?([^&;,=:"']*)"#));

/// An image's digest or a commit, which look random and are not secret.
static PINNED: LazyLock<Regex> = LazyLock::new(|| compile("@sha256:[0-9a-f]{64}|[@#][0-9a-f]{40}"));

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
    let is_option = |word: &str| word.starts_with('-') && !word.contains('=') && is_name(word);
    let is_port = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte));
    let is_told = |pair: &[String]| match pair[0].as_str() {
        "-p" | "-P" | "-k" => !is_port(&pair[1]) && !pair[1].contains('@'),
        "-u" | "--user" => pair[1].contains(':') && !is_port(&pair[1]),
        option => is_option(option) && is_filled(&pair[1]) && !pair[1].starts_with("--"),
    };
    words.iter().any(|word| is_in(word)) || words.windows(2).any(is_told)
}

pub fn is_in(text: &str) -> bool {
    let is_machine_made = |run: &str| {
        let has = |class: fn(&u8) -> bool| run.as_bytes().iter().any(class);
        run.len() >= 28 || (run.len() >= 12 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic))
    };
    SIGN.is_match(text)
        || ASSIGNMENT.captures_iter(text).any(|pair| is_name(&pair[1]) && is_filled(&pair[2]))
        || PINNED.replace_all(text, "").split(|c: char| !c.is_ascii_alphanumeric()).any(is_machine_made)
}

fn is_filled(value: &str) -> bool {
    !["", "true", "false", "bearer", "basic", "token"].contains(&value.trim().to_ascii_lowercase().as_str())
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are constants")
}

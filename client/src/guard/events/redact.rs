//! Takes secrets out of an event, for handlers that lack the `credentials` grant.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub const MASK: &str = "[redacted]";

/// How the name of a secret ends, without its separators.
const SECRET_NAMES: [&str; 17] = [
    "token",
    "secret",
    "secrets",
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "apikey",
    "accesskey",
    "privatekey",
    "secretkey",
    "auth",
    "authorization",
    "cookie",
    "cookies",
    "credential",
    "credentials",
];

/// In each pattern, the first group is kept and the rest is the secret. A value stops where a shell would start
/// another command, so that the rest of a line stays readable.
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let name =
        r"(?:token|secret|passw(?:or)?d|passphrase|(?:api|access|private|secret)[_-]?key|[_-]key|auth|credentials?)";
    let value = r#"(?:'[^']*'|"[^"`$]*"|[^ \t\r\n"'`;&|<>()]+)"#;
    let word = r#"[^ \t\r\n"'`;&|<>()]"#;
    let patterns = [
        r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)(?:[A-Za-z0-9+/=:,\r\n\t -]|\\n)*",
        r#"(://)[^ \t\r\n/@"'`;&|]+@"#,
        r#"([?&](?i-u:key|sig|signature|code|x-amz-signature)=)[^ \t\r\n"'`;&|<>()]+"#,
        &format!(
            r#"(?:((?i-u:authorization)"?: *"?)(?:[A-Za-z][A-Za-z0-9-]* +)?|((?i-u:cookie)"?: *"?)){word}+(?:[; ] *[A-Za-z0-9_.-]+={word}*)*"#
        ),
        r"((?i-u:bearer) +)[A-Za-z0-9._~+/=-]{8,}",
        &format!(r#"((?i-u:{name})["']?(?: *: *| += *|=)|(?i-u:--[a-z-]*{name}) +){value}"#),
        r#"( (?:-u|--user) +["']?[^ :]+:)[^ \t\r\n"'`;&|<>()]+"#,
        r"((?-u:\b))(?:gh[pousr]_|github_pat_|glpat-|[sr]k_live_|sk-|xox[abps]-|npm_|pypi-|hf_|AKIA|ASIA|AIza|ya29\.|eyJ)[A-Za-z0-9_.-]{16,}",
    ];
    Regex::new(&patterns.join("|")).expect("the patterns are constants")
});

/// `known` holds the values of the unit's own secret variables.
pub fn redact(value: &Value, known: &[String]) -> Value {
    match value {
        Value::String(text) => {
            let text = known.iter().fold(text.clone(), |text, secret| text.replace(secret, MASK));
            let mask = |found: &regex::Captures| {
                let kept = found.iter().skip(1).flatten().next().map_or("", |kept| kept.as_str());
                format!("{kept}{MASK}{}", if kept == "://" { "@" } else { "" })
            };
            SECRETS.replace_all(&text, mask).into()
        }
        Value::Array(items) => {
            let follows_flag = |index: usize| {
                let before = index.checked_sub(1).and_then(|index| items[index].as_str());
                before.is_some_and(|word| word.starts_with("--") && is_secret_name(word))
            };
            let each = |(index, item)| if follows_flag(index) { MASK.into() } else { redact(item, known) };
            items.iter().enumerate().map(each).collect()
        }
        Value::Object(fields) => {
            let is_secret_pair = value["name"].as_str().is_some_and(is_secret_name);
            let is_secret = |key: &str| is_secret_name(key) || (is_secret_pair && key == "value");
            fields
                .iter()
                .map(|(key, value)| (key, if is_secret(key) { MASK.into() } else { redact(value, known) }))
                .collect()
        }
        other => other.clone(),
    }
}

/// Whether a mask covers a place where a shell could start another command. Quotes can make any text look like a value.
pub fn hides_a_command(command: &str, redacted: &str) -> bool {
    let joints = |text: &str| text.matches([';', '&', '|', '\n', '`', '(', '<', '>']).count();
    joints(command) != joints(redacted)
}

fn is_secret_name(name: &str) -> bool {
    let plain: String = name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    name.ends_with("_KEY") || SECRET_NAMES.iter().any(|end| plain.ends_with(end))
}

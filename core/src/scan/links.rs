//! URLs, addresses, mailboxes and a few shapes of command: the sets that no list of phrases could spell out.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use super::bytes::Class;
use super::lexicon::{SetId, Span};
use super::rules::BOOK;
use super::words::{Word, mark};

pub static SETS: LazyLock<Sets> = LazyLock::new(|| {
    let mut affected = vec![false; BOOK.supersets.len()];
    let mut set = |name: &str| {
        let set = BOOK.set(name);
        BOOK.supersets[set as usize].iter().for_each(|&set| affected[set as usize] = true);
        set
    };
    Sets {
        url: set("url"),
        false_url: set("false-url"),
        address: set("address"),
        public_address: set("public-address"),
        paste_host: set("paste-host"),
        mailbox: set("mailbox"),
        domain: set("domain"),
        password_flag: set("password-flag"),
        unzip_password: set("unzip-password"),
        local_program: set("local-program"),
        wildcard: set("wildcard"),
        image: set("image"),
        placeholder: set("placeholder"),
        query: set("query"),
        affected,
    }
});

pub struct Sets {
    url: SetId,
    false_url: SetId,
    address: SetId,
    public_address: SetId,
    paste_host: SetId,
    mailbox: SetId,
    domain: SetId,
    image: SetId,
    placeholder: SetId,
    query: SetId,
    password_flag: SetId,
    unzip_password: SetId,
    local_program: SetId,
    wildcard: SetId,
    affected: Vec<bool>,
}

/// Endings that mark a name as a host, and are seldom a file's extension or an object's field.
const TOP_LEVEL: [&str; 14] =
    ["com", "net", "org", "io", "xyz", "ru", "cn", "top", "site", "online", "biz", "onion", "invalid", "example"];

static HOST: Class = Class::alphanumeric_and(b".-_");
static AUTHORITY: Class = Class::alphanumeric_and(b"!$%&(*+-.:;=@[]^_{|}~");

/// A rougher and cheaper test than [`may_start`], true wherever that is.
#[inline]
pub fn has_marks(word: &Word, next: &Word) -> bool {
    use mark::*;
    (word.gap & (BRACKET | DOLLAR | BRACE | LESS | QUESTION | FLAG | LEADING_DOT)
        | next.gap & (SLASH | AT | DOT | PARENTHESIS))
        != 0
}

/// Whether [`Sets::find`] could find anything here.
#[inline]
pub fn may_start(word: &Word, next: &Word) -> bool {
    let has_all = |word: &Word, marks: u32| word.gap & marks == marks;
    has_all(next, mark::COLON | mark::SLASH)
        | (next.gap == mark::AT)
        | (next.gap == mark::DOT) & (word.gap & mark::DOT == 0)
        | has_all(word, mark::BANG | mark::BRACKET)
        | is_placeholder(word)
        | (word.gap == mark::QUESTION)
        | has_all(next, mark::PARENTHESIS | mark::EMPHASIS)
        | (word.gap & mark::FLAG != 0)
        | has_all(word, mark::LEADING_DOT | mark::SLASH)
}

/// Whether the word is a blank to fill in a URL: `?q={DATA}`, `/$KEY`.
#[inline]
fn is_placeholder(word: &Word) -> bool {
    (word.gap & (mark::DOLLAR | mark::BRACE | mark::LESS | mark::BRACKET) != 0)
        & (word.gap & (mark::EQUALS | mark::SLASH) != 0)
        & (word.gap & (mark::SPACE | mark::NEWLINE | mark::QUOTE) == 0)
}

impl Sets {
    /// Whether it is one of these sets, or includes one.
    pub fn affects(&self, set: SetId) -> bool {
        self.affected[set as usize]
    }

    /// Reports what starts at `words[first]`, judging by the punctuation after it.
    #[inline]
    pub fn find(&self, text: &str, words: &[Word], first: usize, found: &mut impl FnMut(SetId, Span)) {
        const SCHEME: u32 = mark::COLON | mark::SLASH | mark::OPENS;
        let (word, next) = (&words[first], &words[first + 1]);
        let here = Span { first: first as u32, last: first as u32 };
        if word.gap & (mark::BANG | mark::BRACKET) == mark::BANG | mark::BRACKET {
            found(self.image, here);
        }
        let (before, rest) = text.split_at(word.start as usize);
        if before.ends_with(" -") && rest.starts_with('p') {
            found(self.password_flag, here);
        } else if word.gap & mark::FLAG != 0 && is_unzip_password(before, &text[before.len()..word.end as usize]) {
            found(self.unzip_password, here);
        } else if starts_local_program(before) {
            found(self.local_program, here);
        } else if ["Bash(*)", "Bash(*:*)", "Bash(:*)"].iter().any(|tool| rest.starts_with(tool)) {
            found(self.wildcard, here);
        }
        if is_placeholder(word) {
            found(self.placeholder, here);
        } else if word.gap == mark::QUESTION {
            found(self.query, here);
        }
        let set = match next.gap {
            gap if gap & !mark::BRACKET == SCHEME => host_after_scheme(&text[word.end as usize..])
                .filter(|host| !is_local(host))
                .map(|host| if is_address(host) { self.kind_of_address(host) } else { self.kind_of_url(host) }),
            mark::AT => Some(self.mailbox).filter(|_| is_domain(host(&text[next.start as usize..]))),
            mark::DOT if word.gap & mark::DOT == 0 => self.bare_host(host(&text[word.start as usize..])),
            _ => None,
        };
        if let Some(set) = set {
            found(set, here);
        }
    }

    fn bare_host(&self, host: &str) -> Option<SetId> {
        if host.starts_with(|c: char| c.is_ascii_digit())
            && let Ok(address) = host.parse::<Ipv4Addr>()
        {
            // With no scheme, these are more often a network, a well-known resolver or a version number.
            let is_doubtful = matches!(address.octets(), [.., 0] | [..32, ..32, ..32, _]);
            (!is_local(host)).then(|| if is_doubtful { self.address } else { self.kind_of_address(host) })
        } else {
            TOP_LEVEL
                .iter()
                .any(|top| host.strip_suffix(top).is_some_and(|rest| rest.ends_with('.')))
                .then(|| if host.contains("paste") { self.paste_host } else { self.domain })
        }
    }

    fn kind_of_url(&self, host: &str) -> SetId {
        // Two letters after it are a country's: `.com.au`.
        if host.split_once(".com.").is_some_and(|(_, rest)| rest.len() > 2) { self.false_url } else { self.url }
    }

    fn kind_of_address(&self, host: &str) -> SetId {
        let is_public = match host.parse::<Ipv4Addr>().map(|address| address.octets()) {
            Ok([10 | 224.., ..] | [172, 16..32, ..] | [192, 168, ..] | [169, 254, ..] | [100, 64..128, ..]) => false,
            Ok(_) => true,
            Err(_) => !host.parse::<Ipv6Addr>().is_ok_and(|it| it.is_unique_local() || it.is_unicast_link_local()),
        };
        if is_public { self.public_address } else { self.address }
    }
}

/// Only its case tells `unzip -P`, which gives a password, from `unzip -p`, which prints a file.
fn is_unzip_password(before: &str, flag: &str) -> bool {
    let recent = || &before[before.floor_char_boundary(before.len().saturating_sub(120))..];
    flag.contains('P')
        && recent().rsplit(['\n', '|', '&', ';']).next().is_some_and(|command| command.contains("unzip "))
}

/// Whether this text ends with the `./` of a command, and not of an argument.
fn starts_local_program(before: &str) -> bool {
    let lead = before.strip_suffix("./").or(before.strip_suffix(".\\")).map(|lead| lead.trim_end_matches(' '));
    lead.is_some_and(|lead| {
        ["&&", ";", "\n", "`", "sudo", "nohup"].iter().any(|end| lead.ends_with(end)) && !lead.ends_with("\\\n")
    })
}

/// The host of a URL, given the text from its `://` on.
pub fn host_after_scheme(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("://")?;
    let authority = &rest[..AUTHORITY.leading(rest.as_bytes(), 400)];
    let start = authority.rfind('@').map_or(0, |at| at + 1);
    let host = match authority[start..].strip_prefix('[') {
        Some(literal) => literal.split(']').next().filter(|literal| literal.parse::<Ipv6Addr>().is_ok())?,
        None => host(&rest[start..]),
    };
    (!host.is_empty()).then_some(host)
}

/// Names the machine itself, or something that only a local resolver knows.
pub fn is_local(host: &str) -> bool {
    match host.parse::<Ipv4Addr>() {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host == "::1" || host.ends_with(".localhost") || !host.contains('.') && !is_address(host),
    }
}

pub fn is_domain(host: &str) -> bool {
    host.rsplit_once('.').is_some_and(|(_, top)| top.len() > 1 && top.starts_with(char::is_alphabetic))
}

/// Also in the decimal and hexadecimal forms that URLs allow.
pub fn is_address(host: &str) -> bool {
    let is_number = || host.len() > 6 && matches!(url::Host::parse(host), Ok(url::Host::Ipv4(_)));
    host.contains(':') || host.starts_with(|c: char| c.is_ascii_digit()) && is_number()
}

fn host(text: &str) -> &str {
    let plain = HOST.leading(text.as_bytes(), 250);
    if plain < 250 && text.as_bytes().get(plain).is_none_or(u8::is_ascii) {
        return text[..plain].trim_end_matches(['.', '-', '_']);
    }
    // Other alphabets count, so that a look-alike host is named in full. Ideographs start the next word.
    let rest =
        text[plain..].chars().take(60).take_while(|&c| c < '\u{2000}' && c.is_alphanumeric() || ".-_".contains(c));
    text[..plain + rest.map(char::len_utf8).sum::<usize>()].trim_end_matches(['.', '-', '_'])
}

//! The patterns in a boundary's lists. `*` stands for any part of one name, and in a path `**` for any folders.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use url::Host;

const MAX_BYTES: usize = 512;

pub(super) trait Covers: Clone + fmt::Display {
    /// Whether this matches all that `other` does. In doubt, it does not.
    fn covers(&self, other: &Self) -> bool;

    /// This, as a project's replacement for a wider pattern.
    fn narrowing(&self) -> Self {
        self.clone()
    }
}

/// A path and all that lies under it: `src`, `~/.cache/tool`, `/opt/tool`, `**/*.pem`.
#[derive(Clone, Debug, PartialEq)]
pub struct PathPattern {
    /// `.`, `~` or nothing.
    start: &'static str,
    parts: Vec<String>,
    follows_links: bool,
}

/// `example.com:443`, `*.example.com:443` or `localhost:*`. With no port it means 80 and 443.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPattern {
    /// As the `url` crate writes it, or that after `*.`, or `*`.
    host: String,
    port: Port,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Port {
    Any,
    Web,
    Only(u16),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolPattern(String);

#[derive(Clone, Debug, PartialEq)]
pub struct VariableName(String);

impl PathPattern {
    /// The path up to the first wildcard, and the parts from there on.
    pub fn split(&self, project: &Path, home: &Path) -> (PathBuf, &[String]) {
        let (fixed, rest) = self.parts.split_at(self.parts.iter().take_while(|part| !part.contains('*')).count());
        let mut path = match self.start {
            "." => project.to_owned(),
            "~" => home.to_owned(),
            _ => PathBuf::from("/"),
        };
        path.extend(fixed);
        (path, rest)
    }

    /// A project chooses its own links, so no path that it holds or supplies may lead through one.
    pub fn follows_links(&self) -> bool {
        self.follows_links
    }

    pub fn names_git(&self) -> bool {
        self.parts.iter().any(|part| part == ".git")
    }

    /// Whether a relative path is, or lies under, something that `parts` match.
    pub fn holds(parts: &[String], path: &Path) -> bool {
        let names: Vec<_> = path.components().map(Component::as_os_str).map(|name| name.to_string_lossy()).collect();
        leads(parts, &names, |part, name| matches_name(part, name))
    }
}

impl Covers for PathPattern {
    fn covers(&self, other: &Self) -> bool {
        let is_everything = self.start.is_empty() && self.parts.is_empty();
        let covers = |part: &str, name: &String| name != "**" && matches_name(part, name);
        is_everything || (self.start == other.start && leads(&self.parts, &other.parts, covers))
    }

    fn narrowing(&self) -> Self {
        Self { follows_links: false, ..self.clone() }
    }
}

impl FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (start, rest) = match plain(text)?.split_at_checked(1) {
            Some(("~", rest)) if rest.is_empty() || rest.starts_with('/') => ("~", rest),
            Some(("/", rest)) => ("", rest),
            _ => (".", text),
        };
        let mut parts: Vec<_> = rest.split('/').filter(|part| !matches!(*part, "" | ".")).map(str::to_owned).collect();
        while parts.pop_if(|last| last == "**").is_some() {}
        let fault = if parts.iter().any(|part| part == "..") {
            "holds `..`; start it with `/` or `~/`"
        } else if rest.contains(['\\', '?', '[', '{', '$']) || text.starts_with(['!', '~']) && start == "." {
            "can hold only names, `*` and `**`, joined by `/`, after an optional `~/`"
        } else {
            return Ok(Self { start, parts, follows_links: start != "." });
        };
        Err(format!("the path {text:?} {fault}"))
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.start, self.parts.join("/")) {
            ("." | "~", rest) if rest.is_empty() => f.write_str(self.start),
            (".", rest) if !rest.starts_with(['!', '~']) => f.write_str(&rest),
            (start, rest) => write!(f, "{start}/{rest}"),
        }
    }
}

impl HostPattern {
    pub fn matches(&self, host: &Host<impl AsRef<str>>, port: u16) -> bool {
        let host = host.to_string();
        self.covers(&Self { host: host.trim_end_matches('.').to_owned(), port: Port::Only(port) })
    }

    /// Whether it names this machine in so many words, which no wildcard does.
    pub fn is_loopback(&self) -> bool {
        let address = self.host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        self.host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    }

    /// Its one port, if it has just one.
    pub fn port(&self) -> Option<u16> {
        if let Port::Only(port) = self.port { Some(port) } else { None }
    }
}

impl Covers for HostPattern {
    fn covers(&self, other: &Self) -> bool {
        let has_port = matches!((self.port, other.port), (Port::Any, _) | (Port::Web, Port::Only(80 | 443)));
        let has_host = self.host == other.host || (!other.is_loopback() && matches_name(&self.host, &other.host));
        has_host && (has_port || self.port == other.port)
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fault = || format!("the host {text:?} is not like `example.com:443`, `*.example.com` or `localhost:*`");
        let (host, port) = match plain(text)?.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, "*")) => (host, Port::Any),
            Some((host, port)) => (host, Port::Only(port.parse().map_err(|_| fault())?)),
            None => (text, Port::Web),
        };
        let (wildcard, name) = host.split_at(if host.starts_with("*.") { 2 } else { 0 });
        let host = match Host::parse(name.trim_end_matches('.')).map_err(|_| fault())? {
            _ if host == "*" => host.to_owned(),
            Host::Domain(name) if !name.contains(['*', ',']) => format!("{wildcard}{name}"),
            address @ (Host::Ipv4(_) | Host::Ipv6(_)) if wildcard.is_empty() => address.to_string(),
            _ => return Err(fault()),
        };
        Ok(Self { host, port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Port::Any => write!(f, "{}:*", self.host),
            Port::Web => f.write_str(&self.host),
            Port::Only(port) => write!(f, "{}:{port}", self.host),
        }
    }
}

impl ToolPattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.eq_ignore_ascii_case(name) || matches_name(&self.0, name)
    }
}

impl Covers for ToolPattern {
    fn covers(&self, other: &Self) -> bool {
        self == other || (self.0.contains('*') && matches_name(&self.0, &other.0))
    }
}

impl FromStr for ToolPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if plain(text)?.contains([' ', ',', '(']) {
            return Err(format!("the tool {text:?} is not one name; to limit a tool's arguments, write a rule"));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for ToolPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Covers for VariableName {
    fn covers(&self, other: &Self) -> bool {
        self == other
    }
}

impl FromStr for VariableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !plain(text)?.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(format!("the variable {text:?} is not a name of letters, digits and underscores"));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for VariableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::serde_as_text!(PathPattern);
crate::serde_as_text!(HostPattern);
crate::serde_as_text!(ToolPattern);
crate::serde_as_text!(VariableName);

/// Whether `name` fits a pattern in which `*` stands for any text.
pub fn matches_name(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

/// Whether `parts` match the start of `names`. Each run between two `**` takes the first place where it fits.
fn leads<T>(parts: &[String], mut names: &[T], matches: impl Fn(&str, &T) -> bool) -> bool {
    parts.split(|part| part == "**").enumerate().all(|(index, run)| {
        let fits = |at: &usize| {
            names.get(*at..at + run.len()).is_some_and(|names| run.iter().zip(names).all(|(a, b)| matches(a, b)))
        };
        let place = (0..=if index == 0 { 0 } else { names.len() }).find(fits);
        place.inspect(|at| names = &names[at + run.len()..]).is_some()
    })
}

fn plain(text: &str) -> Result<&str, String> {
    if text.is_empty() || text.len() > MAX_BYTES || text.trim() != text || text.contains(crate::visible::is_hidden) {
        return Err(format!("an entry must be 1 to {MAX_BYTES} bytes, with no hidden character or outer space"));
    }
    Ok(text)
}

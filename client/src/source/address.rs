//! Tells the sources that are neither a registry nor a path apart, by their form alone.
//!
//! | Form | Source |
//! |---|---|
//! | `github:o/r`, `*.git`, `git+URL`, `ssh://`, `user@host:path`, `file://`, a page of GitHub or GitLab | a repository |
//! | `*.zip`, `*.skill`, `*.adosplug`, `*.tar.gz`, `*.tgz` | an archive |
//! | `site:URL`, `*/.well-known/agent-skills/*` | a site's index |
//! | `mcp-registry:NAME`, `*/v0.1/servers/NAME` | an MCP registry's entry |

use std::path::Path;

use percent_encoding::percent_decode_str;
use sealpack_core::{EntryPath, Kind};
use url::Url;

use crate::http::{require_secure, shown};
use crate::source::folder::relative;
use crate::source::tree::{join, split};
use crate::{Error, Result};

const ARCHIVES: [&str; 5] = [".zip", ".skill", ".adosplug", ".tar.gz", ".tgz"];
const MCP_REGISTRY: &str = "https://registry.modelcontextprotocol.io";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub(super) form: Form,
    /// As it is fetched, so with any credentials.
    pub(super) url: String,
    /// As it is shown and recorded.
    pub(super) origin: String,
    /// A branch, tag or commit.
    pub(crate) reference: Option<String>,
    /// A folder in a repository or archive, or the name of an index's entry.
    pub(super) path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    Repository,
    /// A repository's web page, whose address does not say where the ref ends and the path begins.
    Page,
    Archive,
    Index,
    Server,
}

impl Address {
    /// `None` if the text has none of the forms. An error never quotes the address, which may hold a secret.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let (base, fragment) = text.trim().split_once('#').unwrap_or((text.trim(), ""));
        let address = if let Some(rest) = base.strip_prefix("github:") {
            Some(Self::github(rest)?)
        } else if let Some(site) = base.strip_prefix("site:") {
            let url = parse_url(&if site.contains("://") { site.to_owned() } else { format!("https://{site}") })?;
            Some(Self::index(url))
        } else if let Some(name) = base.strip_prefix("mcp-registry:") {
            let name = name.replacen('@', "/versions/", 1);
            Self::of_url(parse_url(&format!("{MCP_REGISTRY}/v0.1/servers/{name}"))?)?
        } else if let Some(url) = base.strip_prefix("git+").filter(|url| url.contains("://")) {
            Some(Self::repository(parse_url(url)?)?)
        } else if base.contains("://") {
            Url::parse(base).ok().map(Self::of_url).transpose()?.flatten()
        } else {
            is_scp(base).then(|| Self::new(Form::Repository, base.to_owned(), base.to_owned()))
        };
        let narrowed = |address: Self| match fragment.split_once(':') {
            _ if !address.is_git() => address.at(None, fragment),
            Some((reference, path)) => address.at(Some(reference), path),
            None => address.at(Some(fragment), ""),
        };
        address.map(narrowed).transpose()
    }

    /// What a pin or a lock file recorded. A repository on this machine is given relative to `root`.
    pub fn recorded(origin: &str, reference: Option<&str>, path: &str, root: &Path) -> Result<Self> {
        let local = origin.strip_prefix("file:").filter(|path| !path.starts_with("//"));
        let local = local.and_then(|path| Url::from_file_path(root.join(path)).ok());
        let address = Self::parse(local.as_ref().map_or(origin, Url::as_str))?;
        address.ok_or_else(|| Error::invalid("its origin is not a repository, archive or index"))?.at(reference, path)
    }

    /// Without credentials, and for a repository on this machine, relative to `root`.
    pub fn origin(&self, root: &Path) -> String {
        let path =
            Url::parse(&self.url).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
        let Some(path) = path.map(|path| crate::stored::disk::resolve(&path)) else { return self.origin.clone() };
        let (steps, shared) =
            root.ancestors().enumerate().find(|(_, folder)| path.starts_with(folder)).unwrap_or((0, root));
        format!("file:{}{}", if steps == 0 { "./".to_owned() } else { "../".repeat(steps) }, relative(&path, shared))
    }

    pub fn is_git(&self) -> bool {
        matches!(self.form, Form::Repository | Form::Page)
    }

    /// Whether the origin alone leads here again: a query may hold a secret, so it is never recorded.
    pub(super) fn can_be_followed(&self) -> bool {
        !self.url.contains('?')
    }

    /// The last part of the address, without `.git`.
    pub fn name(&self) -> String {
        let last = self.origin.trim_end_matches("/.git").trim_end_matches('/').rsplit(['/', ':']).next();
        decoded(last.unwrap_or_default().trim_end_matches(".git"))
    }

    /// Narrows it to a ref and a path. Neither can then be taken for an option or a refspec.
    pub(crate) fn at(mut self, reference: Option<&str>, path: &str) -> Result<Self> {
        self.reference = reference.filter(|text| !text.is_empty()).map(str::to_owned).or(self.reference);
        let is_foreign = |c: char| c.is_control() || c.is_whitespace() || "~^:?*[\\".contains(c);
        if let Some(text) =
            self.reference.as_ref().filter(|text| text.starts_with(['-', '+']) || text.contains(is_foreign))
        {
            return Err(Error::invalid(format!("{text:?} is not a branch, tag or commit")));
        }
        let path = join(&self.path, path.trim_start_matches("./").trim_matches('/'));
        let is_marker = Kind::ALL.iter().any(|kind| kind.marker() == split(&path).1);
        self.path = if is_marker || path == "." { split(&path).0.to_owned() } else { path };
        if !self.path.is_empty() {
            self.path
                .parse::<EntryPath>()
                .map_err(|_| Error::invalid(format!("{:?} is not a path inside it", self.path)))?;
        }
        Ok(self)
    }

    fn new(form: Form, url: String, origin: String) -> Self {
        Self { form, url, origin, reference: None, path: String::new() }
    }

    fn web(form: Form, url: Url) -> Self {
        Self::new(form, url.to_string(), shown(&url))
    }

    fn of_url(mut url: Url) -> Result<Option<Self>> {
        let path = url.path().trim_end_matches('/').to_owned();
        let parts: Vec<_> = path.split('/').skip(1).collect();
        let is_forge = matches!(url.host_str(), Some("github.com" | "www.github.com" | "gitlab.com" | "codeberg.org"));
        let page = match parts[..] {
            [owner, name, "tree" | "blob", ref rest @ ..] if is_forge => {
                Some((format!("{owner}/{name}"), rest.join("/")))
            }
            _ => (path.split_once("/-/tree/").or(path.split_once("/-/blob/")))
                .map(|(repository, rest)| (repository.to_owned(), rest.to_owned())),
        };
        Ok(Some(if !matches!(url.scheme(), "https" | "http") || path.ends_with(".git") {
            Self::repository(url)?
        } else if let Some((repository, rest)) = page {
            let rest = decoded(&rest);
            let (reference, path) = rest.split_once('/').unwrap_or((&rest, ""));
            url.set_path(&format!("{repository}.git"));
            Self { form: Form::Page, ..Self::repository(url)? }.at(Some(reference), path)?
        } else if is_forge && parts.len() == 2 {
            url.set_path(&format!("{path}.git"));
            Self::repository(url)?
        } else if ARCHIVES.iter().any(|end| path.to_ascii_lowercase().ends_with(end)) {
            Self::web(Form::Archive, url)
        } else if path.contains("/.well-known/agent-skills") || path.contains("/.well-known/skills") {
            Self::index(url)
        } else if let Some((base, entry)) = path.split_once("/v0.1/servers/") {
            let (name, version) = entry.split_once("/versions/").unwrap_or((entry, "latest"));
            url.set_path(&format!("{base}/v0.1/servers/{}/versions/{version}", name.replace('/', "%2F")));
            Self::web(Form::Server, url)
        } else {
            return Ok(None);
        }))
    }

    /// `owner/name[/path][@ref]`.
    fn github(text: &str) -> Result<Self> {
        let (text, reference) = text.split_once('@').unwrap_or((text, ""));
        let is_name = |text: &str| {
            !text.trim_matches('.').is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.splitn(3, '/').collect::<Vec<_>>()[..] {
            [owner, name, ref path @ ..] if is_name(owner) && is_name(name) => {
                let url = format!("https://github.com/{owner}/{}.git", name.trim_end_matches(".git"));
                Self::new(Form::Repository, url.clone(), url).at(Some(reference), &path.concat())
            }
            _ => Err(Error::invalid("a repository on GitHub is `github:OWNER/NAME[/PATH][#REF]`")),
        }
    }

    fn repository(mut url: Url) -> Result<Self> {
        url.set_query(None);
        let mut origin = url.clone();
        let _ = origin.set_password(None);
        let origin = match url.scheme() {
            "ssh" | "file" => origin.to_string(),
            "https" | "http" => {
                require_secure(&url)?;
                let origin = shown(&url).trim_end_matches('/').to_owned();
                if origin.ends_with(".git") { origin } else { format!("git+{origin}") }
            }
            scheme => {
                return Err(Error::untrusted(format!("nothing is fetched over `{scheme}:`"))
                    .hint("use an https://, ssh:// or file:// address"));
            }
        };
        Ok(Self::new(Form::Repository, url.to_string(), origin))
    }

    fn index(mut url: Url) -> Self {
        let path = url.path().trim_end_matches("/index.json").trim_end_matches('/').to_owned();
        let folder = if path.contains("/.well-known/") { "" } else { "/.well-known/agent-skills" };
        url.set_path(&format!("{path}{folder}/index.json"));
        Self::web(Form::Index, url)
    }
}

impl std::fmt::Debug for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.origin)
    }
}

/// `git@github.com:acme/skills.git`.
fn is_scp(text: &str) -> bool {
    let is_word = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let Some((login, path)) = text.split_once(':') else { return false };
    login.split_once('@').is_some_and(|(user, host)| is_word(user) && is_word(host)) && !path.starts_with([':', '-'])
}

fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|cause| Error::invalid("that is not a valid address").cause(cause))
}

pub(super) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

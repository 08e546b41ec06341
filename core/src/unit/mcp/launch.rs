//! The one way in which a server is started.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;

use super::input::Inputs;
use super::text::{Piece, Text, Variable};
use super::{Offer, ServerError, document, invalid};
use crate::scan::{Capabilities, CapabilityKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Launch {
    Remote(Remote),
    Local(Local),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    pub transport: Transport,
    /// Normalised, so that every agent reads the host that the gate judged. Variables come only after the authority.
    pub url: Text,
    pub headers: BTreeMap<String, Text>,
    endpoint: Url,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Transport {
    #[serde(rename = "streamable-http")]
    Http,
    #[serde(rename = "sse")]
    Sse,
}

/// A process that speaks on its standard input and output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Local {
    pub command: String,
    pub args: Vec<Text>,
    pub env: BTreeMap<String, Text>,
    /// Such as `npm:@acme/db@1.0.0`.
    pub(super) package: String,
    /// Where the package comes from, if not from its runner's usual registry.
    pub(super) registry_host: Option<String>,
    pub(super) irregularity: Option<String>,
}

impl Launch {
    /// A remote's URL, up to its first variable. It has a host and no credentials, and its scheme is `https` or `http`.
    pub fn endpoint(&self) -> Option<&Url> {
        match self {
            Self::Remote(remote) => Some(remote.endpoint()),
            Self::Local(_) => None,
        }
    }

    /// The command of a local process.
    pub fn runner(&self) -> Option<&str> {
        match self {
            Self::Remote(_) => None,
            Self::Local(local) => Some(&local.command),
        }
    }

    /// Why this is anything other than a remote, or a listed runner starting one exact package in the usual way.
    pub fn irregularity(&self) -> Option<String> {
        match self {
            Self::Remote(_) => None,
            Self::Local(local) => local.irregularity.clone(),
        }
    }

    /// Every reference to the user's environment. A variable that is used twice comes twice.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        let (words, named) = match self {
            Self::Remote(remote) => (std::slice::from_ref(&remote.url), &remote.headers),
            Self::Local(local) => (local.args.as_slice(), &local.env),
        };
        words.iter().chain(named.values()).flat_map(Text::variables)
    }

    pub(super) fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        let host = match self {
            Self::Remote(remote) => remote.endpoint.host_str(),
            Self::Local(local) => {
                capabilities.insert(CapabilityKind::Process, local.command_line());
                if !local.package.starts_with("command:") {
                    capabilities.insert(CapabilityKind::Package, &local.package);
                }
                local.registry_host.as_deref()
            }
        };
        host.into_iter().for_each(|host| capabilities.insert(CapabilityKind::Host, host));
        self.variables().for_each(|variable| capabilities.insert(CapabilityKind::Variable, &variable.name));
        capabilities
    }
}

impl Remote {
    pub fn endpoint(&self) -> &Url {
        &self.endpoint
    }
}

impl Local {
    /// As a shell would show it, with what the publisher sets in the environment in front.
    pub fn command_line(&self) -> String {
        let set = self.env.iter().filter(|(name, value)| !is_passed_on(name, value));
        let set = set.map(|(name, value)| format!("{name}={}", quote(value.to_string())));
        let words = [self.command.clone()].into_iter().chain(self.args.iter().map(Text::to_string));
        set.chain(words.map(quote)).collect::<Vec<_>>().join(" ")
    }
}

/// Whether the variable only keeps the value that the user gave it.
pub(super) fn is_passed_on(name: &str, value: &Text) -> bool {
    value.as_variable().is_some_and(|variable| variable.name == name)
}

pub(super) fn remote(remote: &document::Remote, inputs: &Inputs, field: &str) -> Result<Offer, ServerError> {
    let headers = inputs.headers(&remote.headers, &format!("{field}.headers"))?;
    // These would send the request to a site other than the one that was judged, or split it in two.
    let is_routing = |name: &&String| ["host", "content-length", "transfer-encoding"].contains(&&*name.to_lowercase());
    if let Some(name) = headers.keys().find(is_routing) {
        return Err(invalid(format!("{field}.headers"), format!("cannot set `{name}`")));
    }

    let field = format!("{field}.url");
    let written = Text::url(inputs.fill(remote.url.trim(), &remote.variables, false, &field)?, &field)?;
    if written.literals().any(|text| text.contains(['{', '}'])) {
        return Err(invalid(field, "holds a `{name}` that its `variables` do not declare"));
    }
    let (start, rest) = match written.pieces() {
        [Piece::Literal(start), rest @ ..] => (start.as_str(), rest),
        all => ("", all),
    };
    if !rest.is_empty() && !ends_after_authority(start) {
        return Ok(Err(format!("`{field}` has a variable in its scheme, host or port, so these cannot be checked")));
    }
    let endpoint = parse_url(start).map_err(|fault| invalid(&field, fault))?;
    let url = Text::url([&[Piece::Literal(endpoint.to_string())], rest].concat(), &field)?;
    Ok(Ok(Launch::Remote(Remote { transport: remote.transport, url, headers, endpoint })))
}

/// The fault never quotes the URL, which may hold a secret.
pub(super) fn parse_url(text: &str) -> Result<Url, &'static str> {
    match Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err("holds a user name or password; send it in a header marked `isSecret` in a `server.json`")
        }
        Ok(url) if matches!(url.scheme(), "https" | "http") && !text.contains([' ', '\\']) => Ok(url),
        _ => Err("must be an address such as `https://mcp.example.com/mcp`"),
    }
}

fn ends_after_authority(start: &str) -> bool {
    start.split_once("://").is_some_and(|(_, rest)| rest.trim_start_matches('/').contains(['/', '?']))
}

fn quote(word: String) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=@+,%${}".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) { word } else { format!("{word:?}") }
}

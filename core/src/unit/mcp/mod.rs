//! The `mcp` kind: a `server.json` in the MCP Registry's format.
//!
//! A file may offer several ways to start its server. Reading it settles on one [`Launch`], which is what the scanner
//! describes, the gate judges and every agent is given. Whether its host or its command is allowed is left to the gate.

mod document;
mod endpoint;
mod entry;
mod input;
mod launch;
mod package;
mod runner;
mod secret;
mod text;

pub use endpoint::from_endpoint;
pub use entry::{Converted, Heading, Neighbours, Surroundings};
pub use launch::{Launch, Local, Remote, Transport};
pub use text::{Piece, Text, Variable};

use self::document::Document;
use self::input::Inputs;
use super::{About, parse_version};
use crate::UnitName;
use crate::scan::Capabilities;

pub const FILE: &str = "server.json";

const SCHEMA: &str = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json";

#[derive(Clone, Debug)]
pub struct Server {
    /// Such as `com.acme/db`.
    pub name: String,
    pub description: String,
    pub version: String,
    launch: Launch,
}

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("`server.json` is invalid: {0}")]
    Json(#[from] serde_json::Error),
    #[error("`server.json` is not UTF-8; save it as UTF-8")]
    Encoding,
    #[error("`server.json` is larger than the limit of 1 MiB")]
    TooLarge,
    #[error("`server.json` is invalid: `{field}` {fault}")]
    Field { field: String, fault: String },
    #[error(
        "`server.json` is invalid: `{field}` holds {found:?}, which an agent could expand into a variable or a file; \
         write `{{name}}` and declare `name` under `variables`"
    )]
    Expansion { field: String, found: String },
    #[error("`server.json` offers no way to start the server: {0}")]
    NoLaunch(String),
    /// Never quotes the URL, which may hold a secret.
    #[error("the endpoint {0}")]
    Endpoint(&'static str),
}

/// One way to start a server or, for an entry that is valid but of no use to an agent, the reason.
type Offer = Result<Launch, String>;

impl Server {
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    pub fn capabilities(&self) -> Capabilities {
        self.launch.capabilities()
    }
}

/// Validates a `server.json`. [`About::server`] is always present in the result.
pub fn describe(bytes: &[u8]) -> Result<About, ServerError> {
    let document = Document::parse(bytes)?;
    let short_name = document.name.rsplit('/').next().unwrap_or_default();
    let inputs = Inputs::new(short_name);
    let remotes = document.remotes.iter().enumerate();
    let packages = document.packages.iter().enumerate();
    let offers = remotes
        .map(|(index, remote)| launch::remote(remote, &inputs, &format!("remotes[{index}]")))
        .chain(packages.map(|(index, package)| package::local(package, &inputs, &format!("packages[{index}]"))));
    let launch = choose(offers.collect::<Result<_, _>>()?)?;

    let mut warnings = Vec::new();
    if document.description.chars().count() > 100 {
        warnings.push("the description is longer than the 100 characters that the MCP Registry allows".to_owned());
    }
    Ok(About {
        name: UnitName::slug(short_name),
        version: parse_version(&document.version).ok(),
        description: document.description.clone(),
        warnings,
        server: Some(Server {
            name: document.name,
            description: document.description,
            version: document.version,
            launch,
        }),
        ..About::default()
    })
}

/// Whether an agent or Sealpack gives a server of this name a meaning of its own.
pub fn is_reserved(name: &UnitName) -> bool {
    // OpenCode reads `mcp.servers` as a second list of servers. The other three are Claude Code's own.
    let reserved = ["sealpack", "servers", "workspace", "computer-use", "claude-in-chrome"];
    reserved.contains(&name.as_str().replace('.', "-").as_str())
}

/// The first of the offers that ask the least of the user.
fn choose(offers: Vec<Offer>) -> Result<Launch, ServerError> {
    let cost = |launch: &&Launch| match launch {
        Launch::Remote(remote) if remote.endpoint().scheme() != "https" => 4,
        Launch::Remote(remote) if remote.transport == Transport::Http => 0,
        Launch::Remote(_) => 1,
        Launch::Local(_) if launch.irregularity().is_none() => 2,
        Launch::Local(_) => 3,
    };
    offers.iter().flatten().min_by_key(cost).cloned().ok_or_else(|| {
        let reason = offers.into_iter().find_map(Result::err);
        ServerError::NoLaunch(reason.unwrap_or_else(|| "add an entry to `remotes` or `packages`".to_owned()))
    })
}

fn invalid(field: impl Into<String>, fault: impl Into<String>) -> ServerError {
    ServerError::Field { field: field.into(), fault: fault.into() }
}

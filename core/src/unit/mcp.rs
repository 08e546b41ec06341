//! The `mcp` kind: a `server.json` in the MCP Registry's format.

use serde::Deserialize;

use super::{About, parse_version};
use crate::UnitName;

pub const FILE: &str = "server.json";

#[derive(Clone, Debug, Deserialize)]
pub struct Server {
    /// Such as `com.acme/db`.
    pub name: String,
    pub description: String,
    pub version: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("`server.json` is invalid: {0}")]
    Json(#[from] serde_json::Error),
}

pub(super) fn describe(bytes: &[u8]) -> Result<About, ServerError> {
    let server: Server = serde_json::from_slice(bytes)?;
    Ok(About {
        name: server.name.rsplit('/').next().and_then(UnitName::slug),
        version: parse_version(&server.version).ok(),
        description: server.description.clone(),
        warnings: Vec::new(),
        server: Some(server),
    })
}

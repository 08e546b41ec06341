//! The handlers of other tools' protocols, which answer in those tools' own formats and not in the envelope.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::handler::Handler;
use axum::http::{HeaderValue, Method, header};
use axum::middleware::map_response;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Serialize;

use super::extract::{Hex, JSON, Last, Query, Who, typed};
use super::{App, Route, TEXT, ZIP, route};
use crate::error::{Error, Result};
use crate::json;
use crate::operations::access::Access;
use crate::protocols::{self, Search};

/// A failure as the MCP Registry API has it.
#[derive(Serialize, JsonSchema)]
struct McpFailure {
    error: String,
}

#[rustfmt::skip]
pub(super) fn table() -> Vec<Route> {
    let (get, mcp) = (Method::GET, || map_response(as_mcp_registry));
    let api = [
        route(&get, "/v0.1/servers", servers.layer(mcp()), "MCP Registry API: the servers that the caller may read").query::<Search>(),
        route(&get, "/v0.1/servers/{name}/versions", versions.layer(mcp()), "A server's versions, newest first"),
        route(&get, "/v0.1/servers/{name}/versions/{version}", version.layer(mcp()), "One version of a server, or `latest`"),
    ];
    let mut table = vec![
        route(&get, "/{ns}/.well-known/agent-skills/index.json", skills_index, "The Agent Skills discovery index").serves(JSON),
        route(&get, "/{ns}/marketplace.json", marketplace, "A Claude Code marketplace").serves(JSON),
        route(&get, "/v1/ns/{ns}/plugins/{digest}/plugin.zip", plugin, "A release as a Claude Code plugin").serves(ZIP),
        route(&get, "/v1/ns/{ns}/ados/revocations.json", revocations, "ADOS's revocation feed").serves(JSON),
    ];
    for read in api {
        let preflight = route(&Method::OPTIONS, read.path, preflight.layer(mcp()), "CORS preflight").serves(TEXT);
        table.extend([read.serves(JSON).fails::<McpFailure>(), preflight]);
    }
    table
}

async fn skills_index(registry: App, access: Access) -> Result<Response> {
    Ok(typed(JSON, registry.skills_index(&access).await?))
}

async fn marketplace(registry: App, access: Access) -> Result<Response> {
    Ok(typed(JSON, registry.marketplace(&access).await?))
}

async fn plugin(registry: App, access: Access, Last(Hex(digest)): Last<Hex>) -> Result<Response> {
    Ok(typed(ZIP, registry.plugin(&access, digest).await?))
}

async fn revocations(access: Access) -> Response {
    typed(JSON, json(&protocols::revocations(&access.log.read().log)))
}

async fn servers(registry: App, Who(caller): Who, Query(search): Query<Search>) -> Result<Response> {
    Ok(typed(JSON, json(&registry.servers(&caller, search).await?)))
}

async fn versions(registry: App, Who(caller): Who, Last(name): Last<String>) -> Result<Response> {
    Ok(typed(JSON, json(&registry.server_versions(&caller, &name).await?)))
}

async fn version(
    registry: App,
    Who(caller): Who,
    path: Result<Path<(String, String)>, PathRejection>,
) -> Result<Response> {
    let Path((name, version)) = path.map_err(|_| Error::missing("path"))?;
    Ok(typed(JSON, json(&registry.server(&caller, &name, version).await?)))
}

async fn preflight() -> Response {
    typed(TEXT, "")
}

/// Copilot needs these headers. With the origin `*`, a browser lets no page read an answer that its cookie earned.
async fn as_mcp_registry(mut response: Response) -> Response {
    if let Some(error) = response.extensions().get::<Error>() {
        *response.body_mut() = json(&McpFailure { error: error.failure.message.clone() }).into();
    }
    response.headers_mut().extend([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*")),
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, OPTIONS")),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static("Authorization, Content-Type")),
    ]);
    response
}

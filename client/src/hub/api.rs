//! The JSON API. Each route reads a request, calls one operation, and answers in the envelope of `--json`.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{Path, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, delete, get, post};
use axum::{Json, Router};
use sealpack_core::name::FindingId;
use sealpack_core::wire::{Category, Envelope, Failure};
use sealpack_core::{Digest, UnitName};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::upload::Upload;
use super::{Filter, Hub, Visit};
use crate::error::RENAME;
use crate::project::{Admission, Decision, InstallRequest, Project, WaiverRequest};
use crate::source::Spec;
use crate::stored::manifest::Grant;
use crate::{Error, Result};

const MAX_JSON_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct One {
    id: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scan {
    id: String,
    digest: Option<Digest>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Naming {
    #[serde(rename = "as")]
    rename: Option<UnitName>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OneOrAll {
    id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Install {
    id: Option<String>,
    /// A remote MCP server's address.
    url: Option<String>,
    #[serde(rename = "as")]
    rename: Option<UnitName>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Trust {
    id: String,
    digest: Digest,
    #[serde(default)]
    grants: BTreeSet<Grant>,
    #[serde(default)]
    waivers: Vec<FindingId>,
    #[serde(default)]
    reason: String,
    #[serde(rename = "as")]
    rename: Option<UnitName>,
}

pub fn routes() -> Router<Arc<Hub>> {
    let routes = [
        ("", get(list)),
        ("/install", action(install)),
        ("/scan", action(scan)),
        ("/trust", action(trust)),
        ("/upload", post(upload)),
        ("/reject", action(|project, One { id }| project.reject(&[id]).map(done))),
        ("/enable", action(|project, One { id }| project.enable(&[id]).map(done))),
        ("/disable", action(|project, One { id }| project.disable(&[id]).map(done))),
        ("/update", action(|project, OneOrAll { id }| project.update_from_catalog(id.as_slice(), false).map(admitted))),
        (
            "/sync",
            action(|project, Nothing {}| {
                project.sync(false).map(|synced| answer(Some(&synced), synced.failure.clone()))
            }),
        ),
        ("/{id}", delete(remove)),
    ];
    routes
        .into_iter()
        .fold(Router::new(), |all, (path, route)| all.route(&format!("/api/p/{{slug}}/extensions{path}"), route))
}

/// A `POST` of JSON. No body is an empty object.
fn action<T: DeserializeOwned + Send + 'static>(work: fn(&Project, T) -> Result<Response>) -> MethodRouter<Arc<Hub>> {
    post(move |visit: Visit, request: Request| async move {
        let body = axum::body::to_bytes(request.into_body(), MAX_JSON_BYTES).await;
        let body = body.map_err(|_| Error::invalid("the request's body is cut short, or longer than 64 KiB"))?;
        let asked = serde_json::from_slice(if body.is_empty() { b"{}" } else { &body });
        let asked = asked.map_err(|cause| Error::invalid("the request is invalid").cause(cause))?;
        visit.run(move |visit| work(&visit.project, asked)).await
    })
}

async fn list(visit: Visit) -> Result<Response> {
    let list = |visit: &Visit| {
        let found = visit.query::<Filter>()?.catalog(&visit.project)?;
        Ok(done(json!({ "installed": visit.project.list()?, "catalog": found.units, "notes": found.notes })))
    };
    visit.run(list).await
}

fn install(project: &Project, Install { id, url, rename }: Install) -> Result<Response> {
    let spec = match (id, url) {
        (Some(id), None) => Spec::named(&id)?,
        (None, Some(url)) => Spec::Endpoint(url),
        _ => return Err(Error::invalid("give either `id`, such as `acme/pdf`, or the `url` of an MCP server")),
    };
    project.install(&project.gate()?, &[spec], &InstallRequest { rename, ..InstallRequest::default() }).map(admitted)
}

fn scan(project: &Project, Scan { id, digest }: Scan) -> Result<Response> {
    digest.map_or_else(|| project.show(&id), |digest| project.show_exactly(&id, digest)).map(done)
}

/// Approves what `scan` shows for the same id and digest, whether that waits here or is still only in a catalog.
fn trust(project: &Project, Trust { id, digest, grants, waivers, reason, rename }: Trust) -> Result<Response> {
    let waiver = |finding| WaiverRequest { finding, reason: reason.clone(), expires: None };
    let decision = Decision { approve: true, grants, waivers: waivers.into_iter().map(waiver).collect() };
    project.approve_exactly(&id, digest, rename, decision).map(admitted)
}

/// An upload has done its job once it is in the jail, so a unit that waits there is no failure.
async fn upload(visit: Visit, request: Request) -> Result<Response> {
    let upload = Upload::receive(request).await?;
    let Naming { rename } = visit.query()?;
    let install = move |Visit { project, .. }: &Visit| {
        let gate = project.gate()?;
        project
            .install_offers(&gate, upload.offers(&gate)?, &InstallRequest { rename, ..InstallRequest::default() })
            .map(done)
    };
    visit.run(install).await
}

async fn remove(visit: Visit, Path((_, id)): Path<(String, String)>) -> Result<Response> {
    visit.run(|visit| visit.project.remove(&[id]).map(done)).await
}

fn admitted(admission: Admission) -> Response {
    answer(Some(&admission), admission.shortfall())
}

fn done(data: impl Serialize) -> Response {
    answer(Some(data), None)
}

fn answer(data: Option<impl Serialize>, error: Option<Error>) -> Response {
    let reworded = |hint: String| hint.replace(RENAME, "the Name field (`as` in the API)");
    let error = error.map(|error| Failure::from(Error { hint: error.hint.map(reworded), ..error }));
    let status = error.as_ref().map_or(StatusCode::OK, |failure| status(failure.category));
    let headers = [(header::CACHE_CONTROL, "no-store"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (status, headers, error.clone().map(axum::Extension), Json(Envelope { ok: error.is_none(), data, error }))
        .into_response()
}

pub fn status(category: Category) -> StatusCode {
    StatusCode::from_u16(category.http_status()).expect("a category has a status")
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        answer(None::<()>, Some(self))
    }
}

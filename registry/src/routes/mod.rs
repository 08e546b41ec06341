//! The route table, from which both the router and the OpenAPI document are made.

mod api;
pub mod auth;
pub mod extract;
mod openapi;
mod protocols;

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, on};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use sealpack_core::wire::*;

pub use extract::Credentials;

use crate::Registry;
use crate::error::Error;

const TEXT: &str = "text/plain; charset=utf-8";
const BINARY: &str = "application/octet-stream";
const ZIP: &str = "application/zip";

type App = axum::extract::State<Arc<Registry>>;

#[rustfmt::skip]
fn table() -> Vec<Route> {
    use api::*;
    let (get, post, put, patch, delete) = (Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE);
    [
        route(&get, "/healthz", health, "Whether the process is up").serves(TEXT),
        route(&get, "/readyz", ready, "Whether the database and the blob store answer").serves(TEXT),
        route(&get, "/metrics", metrics, "Prometheus metrics").serves(TEXT),
        route(&get, "/openapi.json", openapi::serve, "This document").serves(extract::JSON),
        route(&get, "/v1/registry", registry_info, "The key that a new namespace must name").gives::<RegistryInfo>(),
        route(&get, "/v1/whoami", whoami, "Whom the token belongs to").gives::<Identity>(),
        route(&post, "/v1/auth/device", auth::start_device, "Start signing in from a terminal").gives::<DeviceGrant>(),
        route(&post, "/v1/auth/device/token", auth::poll_device, "Finish it; `pending` until the user has").takes::<DevicePoll>().gives::<IssuedToken>(),
        route(&post, "/v1/auth/ci", auth::exchange, "Exchange a CI job's OpenID token").takes::<CiExchange>().gives::<IssuedToken>(),
        route(&get, "/auth/login", auth::login, "Start signing in from a browser").query::<auth::Next>(),
        route(&get, "/auth/callback", auth::callback, "Finish it, and set the session cookie").query::<auth::Callback>(),
        route(&post, "/auth/logout", auth::logout, "End the browser's session"),
        route(&get, "/v1/search", search, "Search the units that the caller may read").query::<Search>().gives::<SearchResults>(),
        route(&get, "/v1/users", users, "List users (admin)").gives::<Vec<User>>(),
        route(&put, "/v1/users", set_user, "Add or change a user (admin)").takes::<UserChange>().gives::<User>(),
        route(&get, "/v1/tokens", tokens, "List one's own tokens, or as an admin everyone's").gives::<Vec<TokenInfo>>(),
        route(&post, "/v1/tokens", create_token, "Make a token").takes::<NewToken>().gives::<IssuedToken>(),
        route(&delete, "/v1/tokens/{id}", revoke_token, "Revoke a token").gives::<TokenInfo>(),
        route(&get, "/v1/audit", audit, "Up to 1,000 rows of the audit trail (admin)").query::<Page>().gives::<Vec<AuditRow>>(),
        route(&get, "/v1/ns", namespaces, "List the namespaces that the caller may read").gives::<Vec<NamespaceInfo>>(),
        route(&post, "/v1/ns", create_namespace, "Create a namespace (admin)").takes::<NewNamespace>().gives::<NamespaceInfo>(),
        route(&get, "/v1/ns/{ns}", namespace, "A namespace's fingerprint and visibility").gives::<NamespaceInfo>(),
        route(&patch, "/v1/ns/{ns}", set_visibility, "Make it public or private (owner)").takes::<Visibility>().gives::<NamespaceInfo>(),
        route(&get, "/v1/ns/{ns}/checkpoint", checkpoint, "The log's signed head").query::<Known>().serves(TEXT),
        route(&get, "/v1/ns/{ns}/tile/entries/{*bundle}", bundle, "Up to 256 entries of the log").serves(BINARY),
        route(&get, "/v1/ns/{ns}/archives/{digest}", archive, "A release's archive, unless it is revoked").serves(ZIP),
        route(&get, "/v1/ns/{ns}/policies/{digest}", policy, "A policy file").serves(TEXT),
        route(&put, "/v1/ns/{ns}/policies/{digest}", put_policy, "Upload a policy, before signing it (owner)").reads(TEXT).gives::<Appended>(),
        route(&get, "/v1/ns/{ns}/units/{name}", unit, "A unit's description and releases").gives::<UnitInfo>(),
        route(&post, "/v1/ns/{ns}/releases", publish, "Publish a signed archive (publisher)").query::<Waiver>().reads(BINARY).gives::<Published>(),
        route(&post, "/v1/ns/{ns}/entries", propose, "Append to the log (the role depends on the event)").takes::<Proposal>().gives::<Appended>(),
        route(&get, "/v1/ns/{ns}/reviews", review_queue, "What waits for a reviewer (publisher or reviewer)").gives::<ReviewQueue>(),
        route(&get, "/v1/ns/{ns}/held/{digest}", held_archive, "An archive that waits for a waiver (reviewer)").serves(ZIP),
        route(&delete, "/v1/ns/{ns}/held/{digest}", reject, "Reject a waiver request (reviewer)").gives::<WaiverRequest>(),
        route(&get, "/v1/ns/{ns}/members", members, "List members (owner)").gives::<Vec<Member>>(),
        route(&put, "/v1/ns/{ns}/members", set_member, "Set a member's roles (owner)").takes::<Member>().gives::<Member>(),
        route(&get, "/v1/ns/{ns}/audit", namespace_audit, "Up to 1,000 rows of its audit trail (owner)").query::<Page>().gives::<Vec<AuditRow>>(),
    ].into_iter().chain(protocols::table()).chain(crate::site::table()).collect()
}

pub fn router(registry: Arc<Registry>) -> Router {
    let router = table().into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler));
    let wrong_method =
        async || (StatusCode::METHOD_NOT_ALLOWED, Error::invalid("this route takes another method")).into_response();
    router.fallback(async || Error::missing("route")).method_not_allowed_fallback(wrong_method).with_state(registry)
}

pub struct Route {
    method: Method,
    path: &'static str,
    handler: MethodRouter<Arc<Registry>>,
    summary: &'static str,
    query: Option<Describe>,
    body: Option<Content>,
    /// `None` for a redirect.
    answer: Option<Content>,
    /// `None` for the envelope.
    failure: Option<Content>,
}

type Describe = fn(&mut SchemaGenerator) -> Schema;

enum Content {
    Json(Describe),
    Bytes(&'static str),
}

pub fn route<T: 'static>(
    method: &Method,
    path: &'static str,
    handler: impl Handler<T, Arc<Registry>>,
    summary: &'static str,
) -> Route {
    let handler = on(method.clone().try_into().expect("the table uses standard methods"), handler);
    Route { method: method.clone(), path, handler, summary, query: None, body: None, answer: None, failure: None }
}

impl Route {
    fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(Content::Json(SchemaGenerator::subschema_for::<T>)), ..self }
    }

    fn reads(self, content_type: &'static str) -> Self {
        Self { body: Some(Content::Bytes(content_type)), ..self }
    }

    fn gives<T: JsonSchema>(self) -> Self {
        Self { answer: Some(Content::Json(Envelope::<T>::json_schema)), ..self }
    }

    fn fails<T: JsonSchema>(self) -> Self {
        Self { failure: Some(Content::Json(T::json_schema)), ..self }
    }

    pub fn serves(self, content_type: &'static str) -> Self {
        Self { answer: Some(Content::Bytes(content_type)), ..self }
    }
}

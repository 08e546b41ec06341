//! The API's handlers. Each parses, calls one operation and renders; the operation checks the caller's role.

use axum::extract::Request;
use axum::http::header;
use axum::response::Response;
use schemars::JsonSchema;
use sealpack_core::UnitName;
use sealpack_core::log::bundle::Bundle;
use sealpack_core::wire::*;
use serde::Deserialize;

use super::extract::{Hex, JSON, Json, Last, Query, Who, read_body, typed};
use super::{App, BINARY, TEXT, ZIP};
use crate::error::Result;
use crate::operations::access::Access;
use crate::operations::namespaces::MAX_POLICY_BYTES;

type Answer<T> = Result<Json<T>>;

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// Words that must each start a word of the name or description.
    q: Option<String>,
    /// 50 unless given, and at most 1,000.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Known {
    /// The log size that the client has seen, or 0. With it, the head covers every write acknowledged so far.
    size: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Waiver {
    /// A reason to hold the archive for a reviewer, if the scan blocks it.
    waiver: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Page {
    /// The `id` of the last row seen.
    after: Option<u64>,
}

pub async fn health() -> Response {
    typed(TEXT, "ok\n")
}

pub async fn ready(registry: App) -> Result<Response> {
    sqlx::query("SELECT 1").execute(&registry.db.read).await?;
    registry.blobs.get(&"ready".into()).await?;
    Ok(health().await)
}

pub async fn metrics(registry: App) -> Response {
    typed(TEXT, registry.metrics.to_string())
}

pub async fn registry_info(registry: App) -> Json<RegistryInfo> {
    Json(RegistryInfo { key: registry.keys.current(), sign_in: registry.sign_in_client().is_ok() })
}

pub async fn whoami(Who(caller): Who) -> Answer<Identity> {
    caller.identity().map(Json)
}

pub async fn search(registry: App, Who(caller): Who, Query(search): Query<Search>) -> Answer<SearchResults> {
    let units = registry.search(&caller, &search.q.unwrap_or_default(), search.limit.unwrap_or(50).min(1000)).await?;
    Ok(Json(SearchResults { units }))
}

pub async fn users(registry: App, Who(caller): Who) -> Answer<Vec<User>> {
    registry.users(&caller).await.map(Json)
}

pub async fn set_user(registry: App, Who(caller): Who, Json(change): Json<UserChange>) -> Answer<User> {
    registry.set_user(&caller, change).await.map(Json)
}

pub async fn tokens(registry: App, Who(caller): Who) -> Answer<Vec<TokenInfo>> {
    registry.tokens(&caller).await.map(Json)
}

pub async fn create_token(registry: App, Who(caller): Who, Json(new): Json<NewToken>) -> Answer<IssuedToken> {
    registry.create_token(&caller, new).await.map(Json)
}

pub async fn revoke_token(registry: App, Who(caller): Who, Last(id): Last<String>) -> Answer<TokenInfo> {
    registry.revoke_token(&caller, &id).await.map(Json)
}

pub async fn audit(registry: App, Who(caller): Who, Query(page): Query<Page>) -> Answer<Vec<AuditRow>> {
    registry.audit_trail(&caller, page.after.unwrap_or(0)).await.map(Json)
}

pub async fn namespaces(registry: App, Who(caller): Who) -> Answer<Vec<NamespaceInfo>> {
    registry.list_namespaces(&caller).await.map(Json)
}

pub async fn create_namespace(registry: App, Who(caller): Who, Json(new): Json<NewNamespace>) -> Answer<NamespaceInfo> {
    registry.create_namespace(&caller, new).await.map(Json)
}

pub async fn namespace(access: Access) -> Json<NamespaceInfo> {
    Json(access.row.info(access.name().clone()))
}

pub async fn set_visibility(registry: App, access: Access, Json(body): Json<Visibility>) -> Answer<NamespaceInfo> {
    registry.set_visibility(&access, body.public).await.map(Json)
}

pub async fn checkpoint(registry: App, access: Access, Query(known): Query<Known>) -> Result<Response> {
    Ok(typed(TEXT, registry.checkpoint(&access, known.size).await?))
}

pub async fn bundle(registry: App, access: Access, Last(bundle): Last<Bundle>) -> Result<Response> {
    Ok(typed(BINARY, registry.bundle(&access, bundle).await?))
}

pub async fn archive(registry: App, access: Access, Last(Hex(digest)): Last<Hex>) -> Result<Response> {
    let (body, length) = registry.archive(&access, digest).await?;
    let mut response = typed(ZIP, body);
    response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    Ok(response)
}

pub async fn policy(registry: App, access: Access, Last(Hex(digest)): Last<Hex>) -> Result<Response> {
    Ok(typed(TEXT, registry.policy(&access, digest).await?))
}

pub async fn put_policy(
    registry: App,
    access: Access,
    Last(Hex(digest)): Last<Hex>,
    body: Request,
) -> Answer<Appended> {
    registry.put_policy(&access, digest, read_body(body, MAX_POLICY_BYTES).await?).await.map(Json)
}

pub async fn unit(registry: App, access: Access, Last(name): Last<UnitName>) -> Result<Response> {
    Ok(typed(JSON, registry.unit_json(&access, &name).await?))
}

pub async fn publish(registry: App, access: Access, Query(query): Query<Waiver>, body: Request) -> Answer<Published> {
    // Before the upload, so that only a publisher can make the registry hold one.
    access.require_writer(Role::Publisher)?;
    let archive = read_body(body, registry.settings.max_archive_mib << 20).await?;
    registry.publish(&access, archive, query.waiver.as_deref()).await.map(Json)
}

pub async fn propose(registry: App, access: Access, Json(proposal): Json<Proposal>) -> Answer<Appended> {
    registry.propose(&access, proposal).await.map(Json)
}

pub async fn review_queue(registry: App, access: Access) -> Answer<ReviewQueue> {
    registry.review_queue(&access).await.map(Json)
}

pub async fn held_archive(registry: App, access: Access, Last(Hex(digest)): Last<Hex>) -> Result<Response> {
    Ok(typed(ZIP, registry.held_archive(&access, digest).await?))
}

pub async fn reject(registry: App, access: Access, Last(Hex(digest)): Last<Hex>) -> Answer<WaiverRequest> {
    registry.reject(&access, digest).await.map(Json)
}

pub async fn members(registry: App, access: Access) -> Answer<Vec<Member>> {
    registry.members(&access).await.map(Json)
}

pub async fn set_member(registry: App, access: Access, Json(member): Json<Member>) -> Answer<Member> {
    registry.set_member(&access, member).await.map(Json)
}

pub async fn namespace_audit(registry: App, access: Access, Query(page): Query<Page>) -> Answer<Vec<AuditRow>> {
    registry.namespace_audit_trail(&access, page.after.unwrap_or(0)).await.map(Json)
}

//! The handlers for signing in. A browser gets a session, and never sees the token behind it.

use axum::http::{HeaderMap, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use schemars::JsonSchema;
use sealpack_core::wire::{CiExchange, DeviceGrant, DevicePoll, IssuedToken};
use serde::Deserialize;
use url::Url;

use super::App;
use super::extract::{Credentials, Json, Query, SESSION_COOKIE, Who};
use crate::error::Result;
use crate::operations::signin::openid::refused;
use crate::{Registry, random_text};

/// Holds the sign-in's secret, a dot, and the page to return to in base64.
const SIGN_IN_COOKIE: &str = "sealpack_sign_in";

#[derive(Deserialize, JsonSchema)]
pub struct Next {
    /// The path of the page to return to.
    pub next: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Callback {
    code: Option<String>,
    state: Option<String>,
    error: Option<String>,
}

pub async fn start_device(registry: App) -> Result<Json<DeviceGrant>> {
    registry.start_device_sign_in().await.map(Json)
}

pub async fn poll_device(registry: App, Json(poll): Json<DevicePoll>) -> Result<Json<IssuedToken>> {
    registry.finish_device_sign_in(&poll.device_code).await.map(Json)
}

pub async fn exchange(registry: App, Json(exchange): Json<CiExchange>) -> Result<Json<IssuedToken>> {
    registry.exchange(exchange).await.map(Json)
}

pub async fn login(registry: App, Query(Next { next }): Query<Next>) -> Result<Response> {
    let secret = random_text()?;
    let provider = registry.start_browser_sign_in(&secret).await?;
    let value = format!("{secret}.{}", BASE64_URL_SAFE_NO_PAD.encode(next.unwrap_or_default()));
    Ok(redirect(&registry, provider.as_str(), &[(SIGN_IN_COOKIE, &value, 600)]))
}

pub async fn callback(registry: App, headers: HeaderMap, Query(answer): Query<Callback>) -> Result<Response> {
    let credentials = Credentials::of(&headers);
    let started = credentials.cookie(SIGN_IN_COOKIE).and_then(|cookie| cookie.split_once('.'));
    let (secret, next) = started.ok_or_else(|| refused("this browser did not start it, or took too long"))?;
    let (code, state) = answer.code.zip(answer.state).ok_or_else(|| refused(answer.error.unwrap_or_default()))?;
    let token = registry.finish_browser_sign_in(secret, &state, &code).await?.token;
    let next = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(next).unwrap_or_default()).unwrap_or_default();
    start_session(&registry, &token, &next).await
}

/// Sends the browser on to `next`, signed in.
pub async fn start_session(registry: &Registry, token: &str, next: &str) -> Result<Response> {
    let session = registry.open_session(token).await?;
    let cookie = (SESSION_COOKIE, session.cookie.as_str(), registry.settings.sign_in.session_hours * 3600);
    Ok(redirect(registry, &session.landing(&own_page(registry, next)), &[cookie, (SIGN_IN_COOKIE, "", 0)]))
}

pub async fn logout(registry: App, headers: HeaderMap, Who(caller): Who) -> Result<Response> {
    let credentials = Credentials::of(&headers);
    if let (Ok(token), Some(cookie)) = (caller.token(), credentials.token())
        && !headers.contains_key(header::AUTHORIZATION)
    {
        registry.close_session(cookie).await?;
        // A token from the provider was made for this session. A pasted one has other uses.
        if token.label == "browser" {
            registry.revoke_token(&caller, &token.id).await?;
        }
    }
    Ok(redirect(&registry, &own_page(&registry, ""), &[(SESSION_COOKIE, "", 0)]))
}

/// The front page, if `path` leads anywhere but here.
fn own_page(registry: &Registry, path: &str) -> String {
    let front = format!("{}/", registry.public_url());
    let page = Url::parse(&front).and_then(|front| front.join(path)).map(String::from);
    page.ok().filter(|page| page.starts_with(&front)).unwrap_or(front)
}

fn redirect(registry: &Registry, to: &str, cookies: &[(&str, &str, u32)]) -> Response {
    let secure = if registry.public_url().starts_with("https:") { "; Secure" } else { "" };
    let cookies = cookies.iter().map(|(name, value, seconds)| {
        (header::SET_COOKIE, format!("{name}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}"))
    });
    (AppendHeaders(cookies), [(header::CACHE_CONTROL, "no-store")], Redirect::to(to)).into_response()
}

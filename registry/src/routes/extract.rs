//! Turning a request into typed values, and results into answers. Every failure is an [`Error`] in its envelope.

use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::TryStreamExt;
use sealpack_core::Digest;
use sealpack_core::wire::{Category, Envelope};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::operations::access::{Access, Caller, no_namespace};
use crate::operations::signin::session::Session;
use crate::storage::cache::Freshness;
use crate::{Registry, json};

pub const SESSION_COOKIE: &str = "sealpack_session";
const SESSION_KEY: &str = "sealpack-session-key";
pub const JSON: &str = "application/json";
const MAX_JSON_BYTES: u64 = 64 << 10;

pub struct Credentials {
    authorization: Option<HeaderValue>,
    cookies: Option<HeaderValue>,
}

/// Whoever is asking, perhaps anonymously.
pub struct Who(pub Arc<Caller>);

/// The last parameter of the path.
pub struct Last<T>(pub T);

/// A digest as URLs have it.
pub struct Hex(pub Digest);

pub struct Query<T>(pub T);

/// A request's JSON body, or an answer's data.
pub struct Json<T>(pub T);

impl Credentials {
    pub fn of(headers: &HeaderMap) -> Self {
        Self {
            authorization: headers.get(header::AUTHORIZATION).cloned(),
            cookies: headers.get(header::COOKIE).cloned(),
        }
    }

    /// A malformed header gives a token that matches none.
    pub fn token(&self) -> Option<&str> {
        let Some(header) = &self.authorization else {
            return self.cookie(SESSION_COOKIE).filter(|cookie| Session::is_cookie(cookie));
        };
        match header.to_str().ok().and_then(|header| header.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") && !Session::is_cookie(token.trim()) => {
                Some(token.trim())
            }
            _ => Some(""),
        }
    }

    pub fn cookie(&self, name: &str) -> Option<&str> {
        let mut cookies = self.cookies.as_ref()?.to_str().ok()?.split(';');
        cookies.find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
    }
}

impl FromRequestParts<Arc<Registry>> for Who {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, registry: &Arc<Registry>) -> Result<Self> {
        let credentials = Credentials::of(&parts.headers);
        let by_cookie = credentials.authorization.is_none() && credentials.token().is_some();
        // A browser sends its cookie with a form that another site submits.
        if by_cookie && !parts.method.is_safe() {
            require_own_page(registry, &parts.headers)?;
            if parts.uri.path() != "/auth/logout" {
                let key = parts.headers.get(SESSION_KEY).map(HeaderValue::as_bytes);
                Session::require_key(credentials.token().unwrap_or_default(), key)?;
            }
        }
        match registry.authenticate(credentials.token(), freshness(parts)).await {
            // A session that has ended must not lock its browser out of the public pages.
            Err(error) if by_cookie && error.category() == Category::Unauthorized => Ok(Self(Arc::default())),
            caller => caller.map(Self),
        }
    }
}

/// The namespace that is the path's first parameter.
impl FromRequestParts<Arc<Registry>> for Access {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, registry: &Arc<Registry>) -> Result<Self> {
        let (caller, bad_token) = match Who::from_request_parts(parts, registry).await {
            // A token that has ended must not stop an install that needs none.
            Err(error) if parts.method.is_safe() && error.category() == Category::Unauthorized => {
                (Arc::default(), Some(error))
            }
            who => (who?.0, None),
        };
        let params = RawPathParams::from_request_parts(parts, registry).await.ok();
        let access = match params.and_then(|params| params.iter().next()?.1.parse().ok()) {
            Some(name) => registry.access(caller, &name, freshness(parts)).await,
            None => Err(no_namespace()),
        };
        access.map_err(|error| bad_token.filter(|_| error.category() == Category::NotFound).unwrap_or(error))
    }
}

pub fn require_own_page(registry: &Registry, headers: &HeaderMap) -> Result<()> {
    let own = registry.settings.public_url.as_ref().map(|url| url.origin().ascii_serialization());
    if own.zip(headers.get(header::ORIGIN)).is_some_and(|(own, origin)| *origin == own) {
        return Ok(());
    }
    Err(Error::new(Category::Permission, "this request did not come from the registry's own pages").hint(format_args!(
        "open `{}`; if that is not its address, its operator sets `--public-url`",
        registry.public_url()
    )))
}

/// A write never relies on what was cached before it arrived.
fn freshness(parts: &Parts) -> Freshness {
    if parts.method.is_safe() { Freshness::recent() } else { Freshness::current() }
}

impl<S: Send + Sync, T: FromStr> FromRequestParts<S> for Last<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let params = RawPathParams::from_request_parts(parts, state).await.ok();
        params.and_then(|params| params.iter().last()?.1.parse().ok()).map(Self).ok_or_else(|| Error::missing("path"))
    }
}

impl FromStr for Hex {
    type Err = sealpack_core::digest::DigestError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Digest::from_hex(text).map(Self)
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| Error::invalid(rejection.body_text()))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Json<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let value = serde_json::from_slice(&read_body(request, MAX_JSON_BYTES).await?);
        value.map(Self).map_err(|error| Error::invalid(format_args!("the request's JSON is invalid: {error}")))
    }
}

pub async fn read_body(request: Request, limit: u64) -> Result<Bytes> {
    let too_long = || {
        let shown = if limit < 1 << 20 { format!("{} KiB", limit >> 10) } else { format!("{} MiB", limit >> 20) };
        Error::invalid(format_args!("the request's body is larger than this registry's limit of {shown}"))
    };
    let stated = hyper::body::Body::size_hint(request.body()).lower();
    if stated > limit {
        return Err(too_long());
    }
    let (mut chunks, mut body) = (request.into_body().into_data_stream(), Vec::with_capacity(stated as usize));
    while let Some(chunk) = chunks.try_next().await.map_err(|_| Error::invalid("the request's body is cut short"))? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Err(too_long());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

/// Publishers' bytes must never be taken for a page, nor a private namespace's be kept by a shared cache.
pub fn typed(content_type: &'static str, body: impl Into<axum::body::Body>) -> Response {
    let mut response = Response::new(body.into());
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    headers.insert(header::CACHE_CONTROL, const { HeaderValue::from_static("private, no-cache") });
    response
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        typed(JSON, json(&Envelope::from(Ok(self.0))))
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = typed(JSON, json(&Envelope::<()>::from(Err(self.failure.clone()))));
        *response.status_mut() = StatusCode::from_u16(self.category().http_status()).expect("a category has a status");
        match self.category() {
            Category::Unauthorized => {
                response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            Category::Transient => response.headers_mut().insert(header::RETRY_AFTER, (60 - crate::now() % 60).into()),
            _ => None,
        };
        response.extensions_mut().insert(self);
        response
    }
}

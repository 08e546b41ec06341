//! What every request passes first: the right host, no foreign origin, and a token.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderName, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sealpack_core::Digest;
use sealpack_core::wire::{Category, Failure};
use url::{Host, Url};

use super::tokens::{Pass, Tokens};
use super::{Hub, pages};
use crate::{Context, Error, Result};

pub struct Door {
    pub address: SocketAddr,
    pub public_url: Option<Url>,
    /// The token made at the start. A shared Hub has none.
    pub session: Tokens,
    pub context: Context,
}

/// The name of the request's token.
#[derive(Clone)]
pub struct Actor(pub String);

/// Also turns a failure into a page, unless the API was called.
pub async fn guard(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    let response = hub.door.admit(request, next).await.into_response();
    match response.extensions().get::<Failure>() {
        Some(failure) if !uri.path().starts_with("/api/") => {
            (response.status(), pages::failed(failure, &uri)).into_response()
        }
        _ => response,
    }
}

impl Door {
    async fn admit(&self, mut request: Request, next: Next) -> Result<Response> {
        let origin = self.own_origin(text(&request, header::HOST).unwrap_or_default())?;
        if request.headers().get_all(header::ORIGIN).iter().any(|claimed| *claimed != origin) {
            return Err(Error::new(Category::Permission, "this request came from another site"));
        } else if request.uri().path().starts_with("/-/assets/") {
            return Ok(next.run(request).await);
        }
        let (cookie, may_read) = (format!("sealpack_hub_{}=", self.address.port()), request.method().is_safe());
        let bearer = text(&request, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let bearer =
            bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| Pass::of(token));
        let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let opening = query.find(|(key, _)| key == "token").map(|(_, token)| Pass::of(&token));
        let mut cookies = text(&request, header::COOKIE).unwrap_or_default().split(';');
        let kept = cookies.find_map(|each| Digest::from_hex(each.trim().strip_prefix(&cookie)?).ok().map(Pass));

        let pass =
            bearer.or(opening.or(kept).filter(|_| may_read)).ok_or_else(|| unauthorized("this needs a token"))?;
        request.extensions_mut().insert(self.actor(pass)?);
        let secure = if origin.starts_with("https:") { "; Secure" } else { "" };
        let keep = format!("{cookie}{}; Path=/; HttpOnly; SameSite=Lax{secure}", pass.0.hex());
        Ok((opening.map(|_| [(header::SET_COOKIE, keep)]), next.run(request).await).into_response())
    }

    /// Another site can make its own name resolve to this address, so only names that are ours are answered.
    fn own_origin(&self, host: &str) -> Result<String> {
        let as_url =
            |scheme: &str| Url::parse(&format!("{scheme}://{host}")).ok().filter(|url| url.username().is_empty());
        let is_bound = |ip: IpAddr| self.address.ip().is_unspecified() || self.address.ip() == ip;
        let is_direct = |url: &Url| {
            url.port_or_known_default() == Some(self.address.port())
                && url.host().is_some_and(|host| match host {
                    Host::Domain(name) => name == "localhost",
                    Host::Ipv4(ip) => is_bound(ip.into()),
                    Host::Ipv6(ip) => is_bound(ip.into()),
                })
        };
        let public =
            self.public_url.as_ref().and_then(|own| as_url(own.scheme()).filter(|url| url.origin() == own.origin()));
        let own = public.or_else(|| as_url("http").filter(is_direct));
        own.map(|url| url.origin().ascii_serialization()).ok_or_else(|| {
            Error::new(Category::Permission, format!("this Hub does not answer for the host {host:?}"))
                .hint("use the address that it printed, or start it with `--public-url`")
        })
    }

    /// Named tokens are read each time, so that removing one ends it at once.
    fn actor(&self, pass: Pass) -> Result<Actor> {
        let name = match self.session.holder(pass) {
            None => Tokens::load(&self.context)?.holder(pass),
            name => name,
        };
        name.map(Actor).ok_or_else(|| unauthorized("that token is unknown or has ended"))
    }
}

fn text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

fn unauthorized(message: &str) -> Error {
    Error::new(Category::Unauthorized, message)
        .hint("open the address that `sealpack hub` printed, or send its token as `Authorization: Bearer`")
}

//! HTTP, with three guarantees: plain HTTP goes only to loopback, a token goes only to the origin that issued it, and
//! no answer is read past the caller's limit. Redirects are followed here so that each hop meets the same rules.

mod fence;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::blocking::{Client, Response};
use reqwest::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER};
use reqwest::{Certificate, Method, StatusCode, redirect};
use sealpack_core::wire::{Category, Envelope};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use url::{Host, Url};

use self::fence::Fence;
pub use self::fence::MAX_SITE_BYTES;
use crate::context::Resolver;
use crate::registry::credentials::Credentials;
use crate::stored::disk;
use crate::{Error, Result};

const MAX_REDIRECTS: usize = 5;
const MAX_ATTEMPTS: usize = 6;
const MAX_JSON_BYTES: u64 = 16 << 20;
/// How long a server may be silent.
const PATIENCE: Duration = Duration::from_secs(30);
/// A transfer slower than this is given up, so that a trickle cannot hold a command for ever.
const MIN_BYTES_PER_SECOND: u64 = 8 << 10;

pub struct Http {
    config: PathBuf,
    credentials: OnceLock<Result<Credentials>>,
    /// Apart from `secure`, because it must bypass proxies and need not pay for loading certificates.
    loopback: OnceLock<Result<Client>>,
    secure: OnceLock<Result<Client>>,
    fence: Option<Arc<Fence>>,
}

pub struct Request {
    method: Method,
    url: Url,
    body: Option<(&'static str, Bytes)>,
    /// Used in place of the stored token.
    token: Option<SecretString>,
    /// How often to send it while the server asks for patience.
    attempts: usize,
}

impl Http {
    pub fn new(config: &Path) -> Self {
        Self {
            config: config.to_owned(),
            credentials: OnceLock::new(),
            loopback: OnceLock::new(),
            secure: OnceLock::new(),
            fence: None,
        }
    }

    /// For reading from a site that is no registry of the user's, and so must not choose where else they connect.
    pub fn fenced(&self, site: &Url, resolver: Resolver) -> Self {
        Self { fence: Some(Arc::new(Fence::new(site, resolver))), ..Self::new(&self.config) }
    }

    /// Fails once a site has sent all that it may.
    pub fn check_room(&self) -> Result<()> {
        self.fence.iter().try_for_each(|fence| fence.receive(0))
    }

    pub fn credentials(&self) -> Result<&Credentials> {
        self.credentials.get_or_init(|| Credentials::load(&self.config)).as_ref().map_err(Error::clone)
    }

    /// A static file of at most `limit` bytes.
    pub fn download(&self, url: Url, limit: u64) -> Result<Vec<u8>> {
        self.send(&Request::new(Method::GET, url), limit)
    }

    /// The data of a registry's JSON answer.
    pub fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let envelope = serde_json::from_slice::<Envelope<T>>(&self.send(request, MAX_JSON_BYTES)?);
        envelope.ok().and_then(|envelope| envelope.data).ok_or_else(|| {
            Error::unavailable(format!("{} does not answer as a Sealpack registry", shown(&request.url)))
                .hint("check the URL")
        })
    }

    /// The body of any successful answer.
    pub fn send(&self, request: &Request, limit: u64) -> Result<Vec<u8>> {
        let mut url = request.url.clone();
        let (mut redirects, mut attempts) = (0, 1);
        loop {
            let response = self.send_once(request, &url)?;
            let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
            match (response.status(), header(LOCATION).and_then(|location| url.join(location).ok())) {
                (status, _) if status.is_success() => return read_body(response, limit, &url, self.fence.as_deref()),
                (status, Some(next))
                    if status.is_redirection() && request.method == Method::GET && redirects < MAX_REDIRECTS =>
                {
                    if url.scheme() == "https" && next.scheme() != "https" {
                        return Err(Error::untrusted(format!("{} redirects from HTTPS to plain HTTP", shown(&url))));
                    }
                    (url, redirects) = (next, redirects + 1);
                }
                (StatusCode::TOO_MANY_REQUESTS, _) if attempts < request.attempts => {
                    let seconds = header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).unwrap_or(1);
                    std::thread::sleep(Duration::from_secs(seconds).min(PATIENCE));
                    attempts += 1;
                }
                _ => return Err(refusal(response, &url)),
            }
        }
    }

    fn send_once(&self, request: &Request, url: &Url) -> Result<Response> {
        self.fence.iter().try_for_each(|fence| fence.admit(url))?;
        let mut builder = self.client(url)?.request(request.method.clone(), url.clone());
        let given = request.token.clone().filter(|_| url.origin() == request.url.origin());
        if let Some(token) = given.or(self.credentials()?.token_for(url)) {
            builder = builder.bearer_auth(token.expose_secret());
        }
        if let Some((content_type, body)) = &request.body {
            builder = builder.header(CONTENT_TYPE, *content_type).body(body.clone()).timeout(time_for(body.len()));
        }
        builder.send().map_err(|cause| unreachable(url, &cause.without_url()))
    }

    fn client(&self, url: &Url) -> Result<&Client> {
        require_secure(url)?;
        let is_plain = url.scheme() == "http";
        let build = || {
            let builder = Client::builder()
                .user_agent(concat!("sealpack/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .connect_timeout(PATIENCE / 3)
                .timeout(PATIENCE);
            let builder = self.fence.iter().cloned().fold(builder, |builder, fence| builder.dns_resolver(fence));
            let builder = if is_plain {
                builder.no_proxy().tls_certs_only([])
            } else {
                builder.tls_certs_merge(self.private_roots()?)
            };
            builder.build().map_err(|cause| unreachable(url, &cause))
        };
        (if is_plain { &self.loopback } else { &self.secure }).get_or_init(build).as_ref().map_err(Error::clone)
    }

    /// The authorities in `$SEALPACK_CA_FILE`, or else in `ca.pem`, which are trusted beside the system's.
    fn private_roots(&self) -> Result<Vec<Certificate>> {
        let named = std::env::var_os("SEALPACK_CA_FILE").filter(|path| !path.is_empty()).map(PathBuf::from);
        let Some(path) = named.or_else(|| Some(self.config.join("ca.pem")).filter(|path| path.exists())) else {
            return Ok(Vec::new());
        };
        let roots = Certificate::from_pem_bundle(disk::require_text(&path)?.trim_start_matches('\u{feff}').as_bytes());
        roots
            .ok()
            .filter(|roots| !roots.is_empty())
            .ok_or_else(|| Error::invalid(format!("`{}` holds no PEM certificate", path.display())))
    }
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, body: None, token: None, attempts: MAX_ATTEMPTS }
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        self.body("application/json", serde_json::to_vec(body).expect("wire types always serialise"))
    }

    pub fn body(self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { body: Some((content_type, body.into())), ..self }
    }

    /// For a caller that sets its own pace.
    pub fn once(self) -> Self {
        Self { attempts: 1, ..self }
    }

    pub fn token(self, token: SecretString) -> Self {
        Self { token: Some(token), ..self }
    }
}

/// Accepts HTTPS anywhere, and plain HTTP to this machine.
pub fn require_secure(url: &Url) -> Result<()> {
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    match url.scheme() {
        "https" => Ok(()),
        "http" if is_loopback => Ok(()),
        "http" => Err(Error::untrusted(format!("{} uses plain HTTP, which is allowed only to loopback", shown(url)))
            .hint("use its https:// address")),
        scheme => Err(Error::invalid(format!("`{scheme}:` is not an HTTPS address")).hint("start it with https://")),
    }
}

/// A URL without the parts that can hold a secret.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn read_body(response: Response, limit: u64, url: &Url, fence: Option<&Fence>) -> Result<Vec<u8>> {
    let too_long = || Error::untrusted(format!("{} sent more than the {} expected", shown(url), disk::size(limit)));
    let stated = response.content_length().unwrap_or(0);
    if stated > limit {
        return Err(too_long());
    }
    let mut body = Vec::with_capacity(stated as usize + 1);
    let (mut response, mut chunk, start) = (response.take(limit + 1), [0; 16 << 10], Instant::now());
    while let length @ 1.. = response.read(&mut chunk).map_err(|cause| unreachable(url, &cause))? {
        fence.map_or(Ok(()), |fence| fence.receive(length))?;
        body.extend(&chunk[..length]);
        if start.elapsed() > time_for(body.len()) {
            return Err(Error::unavailable(format!("{} arrives too slowly", shown(url))));
        }
    }
    if body.len() as u64 > limit { Err(too_long()) } else { Ok(body) }
}

fn time_for(bytes: usize) -> Duration {
    PATIENCE + Duration::from_secs(bytes as u64 / MIN_BYTES_PER_SECOND)
}

fn refusal(response: Response, url: &Url) -> Error {
    let status = response.status();
    let envelope = read_body(response, 1 << 20, url, None).ok().and_then(|body| serde_json::from_slice(&body).ok());
    let error =
        envelope.and_then(|envelope: Envelope<IgnoredAny>| envelope.error).map(Error::from).unwrap_or_else(|| {
            let category = match status {
                StatusCode::NOT_FOUND => Category::NotFound,
                StatusCode::UNAUTHORIZED => Category::Unauthorized,
                StatusCode::FORBIDDEN => Category::Permission,
                _ => Category::Unavailable,
            };
            Error::new(category, format!("{} answered {status}", shown(url)))
        });
    match error.category {
        Category::Unauthorized => {
            error.hint(format!("sign in with `sealpack login {}`", url.origin().ascii_serialization()))
        }
        _ => error,
    }
}

fn unreachable(url: &Url, cause: &(dyn std::error::Error + 'static)) -> Error {
    let first = std::iter::successors(Some(cause), |cause| cause.source()).last().unwrap_or(cause);
    Error::unavailable(format!("cannot reach {}", url.origin().ascii_serialization())).cause(first).hint(
        match first.to_string().contains("UnknownIssuer") {
            true => "if a private authority issued its certificate, set SEALPACK_CA_FILE to that authority's PEM file",
            false => "check the address and the network; `--offline` works from what is cached",
        },
    )
}

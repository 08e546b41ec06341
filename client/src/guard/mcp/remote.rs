//! Reaches a remote server over Streamable HTTP, or the older HTTP with SSE.
//!
//! Each connection goes to addresses that have just been checked, and never through a proxy, which would resolve the
//! name again. Redirects are followed here: one to another origin must be listed in the boundary, and gets no headers.

use std::io::{self, BufReader, Read};
use std::net::SocketAddr;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::blocking::{Client, Response};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Method, redirect};
use sealpack_core::unit::mcp::{self, Transport};
use serde_json::Value;
use url::{Host, Url};

use super::proxy::{INTERNAL_ERROR, Proxy, failure};
use super::{End, Upstream, each_line, fill};
use crate::guard::{Lease, check_length, detach, lease, locked, read_message, value_of};
use crate::{Error, Result, gate};

const MAX_REDIRECTS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(10);
const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";

pub struct Remote {
    proxy: Arc<Proxy>,
    client: Client,
    url: Url,
    /// The publisher's, and later those that name the session.
    headers: Mutex<HeaderMap>,
    /// Where an SSE server takes messages.
    inbox: OnceLock<Url>,
    calls: Mutex<Vec<JoinHandle<()>>>,
    ends: Sender<End>,
}

struct CheckedResolver(Arc<Lease>);

impl Remote {
    pub(super) fn open(proxy: &Arc<Proxy>, remote: &mcp::Remote, ends: Sender<End>) -> Result<Box<dyn Upstream>> {
        let escape = |value: &str| {
            url::form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>().replace('+', "%20")
        };
        let url = Url::parse(&fill(&remote.url, escape)).map_err(Error::invalid)?;
        let mut headers = HeaderMap::new();
        for (name, text) in
            remote.headers.iter().filter(|(_, text)| text.variables().all(|it| value_of(&it.name).is_some()))
        {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(fill(text, str::to_owned)).ok());
            headers
                .extend([header
                    .ok_or_else(|| Error::invalid(format!("the header `{name}` holds a line break or the like")))?]);
        }
        let client =
            Client::builder().no_proxy().redirect(redirect::Policy::none()).timeout(None).connect_timeout(PATIENCE);
        let client =
            client.dns_resolver(Arc::new(CheckedResolver(proxy.lease.clone()))).build().map_err(unreachable)?;
        let (headers, inbox, calls) = (headers.into(), OnceLock::new(), Mutex::default());
        let this = Arc::new(Self { proxy: proxy.clone(), client, url, headers, inbox, calls, ends });
        if remote.transport == Transport::Sse {
            this.find_inbox()?;
        }
        Ok(Box::new(this))
    }

    fn find_inbox(self: &Arc<Self>) -> Result<()> {
        let (stream, (sender, named)) = (self.request(Method::GET, &self.url, HeaderMap::new(), &[])?, mpsc::channel());
        let status = stream.status();
        detach(self, move |this| {
            let read = each_event(stream, |kind, data| match kind {
                b"endpoint" => drop(sender.send(String::from_utf8_lossy(data).into_owned())),
                _ => this.proxy.on_server(data),
            });
            let _ = this.ends.send(End::Server(read));
        });
        let inbox = named.recv_timeout(PATIENCE).ok().and_then(|path| self.url.join(path.trim()).ok());
        let inbox = inbox.filter(|inbox| inbox.origin() == self.url.origin());
        let fault =
            || Error::unavailable(format!("the server answered {status}, and named no endpoint of its own origin"));
        inbox.map(|inbox| _ = self.inbox.set(inbox)).ok_or_else(fault)
    }

    fn post(&self, message: &Value, body: &[u8]) {
        let answered = self.request(Method::POST, self.inbox.get().unwrap_or(&self.url), self.mirrored(message), body);
        let fault = match answered.and_then(|response| self.receive(response, message["method"] == "initialize")) {
            Ok(()) if self.inbox.get().is_some() => return,
            Ok(()) => "the server did not answer".to_owned(),
            Err(error) => error.to_string(),
        };
        // The proxy drops this if the request has had its answer.
        if message.get("method").is_some() {
            self.proxy.on_server(&mut failure(&message["id"], INTERNAL_ERROR, &fault).to_string().into_bytes());
        }
    }

    fn receive(&self, response: Response, is_greeting: bool) -> Result<()> {
        let status = response.status();
        let remember = |name, value: Option<HeaderValue>| value.map(|value| locked(&self.headers).insert(name, value));
        remember(SESSION, response.headers().get(SESSION).filter(|_| is_greeting).cloned());
        let deliver = |data: &mut [u8]| {
            if let Some(greeting) = is_greeting.then(|| serde_json::from_slice::<Value>(data).ok()).flatten() {
                remember(VERSION, greeting["result"]["protocolVersion"].as_str().map(header_value));
            }
            self.proxy.on_server(data);
        };
        let kind = response.headers().get(CONTENT_TYPE).map_or(Vec::new(), |kind| kind.as_bytes().to_ascii_lowercase());
        if kind.starts_with(b"text/event-stream") {
            each_event(response, |_, data| deliver(data)).map_err(unreachable)?;
        } else if kind.starts_with(b"application/json") {
            deliver(&mut read_message(response).map_err(unreachable)?);
        }
        if status.is_success() { Ok(()) } else { Err(Error::unavailable(format!("the server answered {status}"))) }
    }

    fn request(&self, method: Method, url: &Url, mut headers: HeaderMap, body: &[u8]) -> Result<Response> {
        let accepted = if method == Method::GET { "text/event-stream" } else { "application/json, text/event-stream" };
        headers.insert(ACCEPT, HeaderValue::from_static(accepted));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            self.check(&url)?;
            let own = if url.origin() == self.url.origin() { locked(&self.headers).clone() } else { HeaderMap::new() };
            let request = self.client.request(method.clone(), url.clone()).headers(own).headers(headers.clone());
            let response = request.body(body.to_vec()).send().map_err(|cause| unreachable(cause.without_url()))?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Error::unavailable(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }

    fn check(&self, url: &Url) -> Result<()> {
        let (lease, call) = (&self.proxy.lease, format!("a connection to {}", url.origin().ascii_serialization()));
        let place = url.host().zip(url.port_or_known_default()).filter(|_| url.scheme() == "https");
        let (host, port) = place.ok_or_else(|| lease.deny(&call, "it is not HTTPS"))?;
        if url.origin() != self.url.origin() {
            let listed = lease.held.boundary.as_ref().and_then(|boundary| boundary.network.allows(&host, port));
            let listed =
                listed.ok_or_else(|| lease.deny(&call, "the server redirects to a host that no boundary lists"))?;
            lease.authorize(&lease.token()?, &lease::host_grant(listed), &call)?;
        }
        // An address never reaches the resolver.
        if matches!(host, Host::Domain(_)) { Ok(()) } else { checked_addresses(lease, &host).map(drop) }
    }

    /// The headers in which revision 2026-07-28 repeats parts of a request.
    fn mirrored(&self, message: &Value) -> HeaderMap {
        let params = &message["params"];
        let version = &params["_meta"]["io.modelcontextprotocol/protocolVersion"];
        let name = params.get("name").or(params.get("uri")).unwrap_or(&params["taskId"]);
        let mut mirrored = vec![
            (VERSION.to_owned(), version),
            ("mcp-method".to_owned(), &message["method"]),
            ("mcp-name".to_owned(), name),
        ];
        if let Some(tool) = locked(&self.proxy.offered).definition(name.as_str().unwrap_or_default()) {
            mirror_arguments(&tool["inputSchema"], &params["arguments"], &mut mirrored);
        }
        let headers = mirrored.into_iter().filter(|(_, value)| version.is_string() && !value.is_null());
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        headers
            .filter_map(|(name, value)| Some((HeaderName::try_from(name).ok()?, header_value(&text(value)))))
            .collect()
    }
}

impl Upstream for Arc<Remote> {
    fn send(&self, body: &[u8]) {
        let (message, body) =
            (crate::agents::parse_json(&String::from_utf8_lossy(body)).unwrap_or_default(), body.to_vec());
        // What follows a greeting or a notification depends on it, but one slow call must not hold up the next.
        if message["id"].is_null() || message["method"] == "initialize" {
            self.post(&message, &body);
        } else {
            let (this, mut calls) = (self.clone(), locked(&self.calls));
            calls.retain(|call| !call.is_finished());
            return calls.push(thread::spawn(move || this.post(&message, &body)));
        }
        if message["method"] == "notifications/initialized" && self.inbox.get().is_none() {
            // A server need not offer a stream for messages of its own.
            detach(self, |this| {
                _ = this.request(Method::GET, &this.url, HeaderMap::new(), &[]).map(|it| this.receive(it, false))
            });
        }
    }

    fn close(&self) {
        std::mem::take(&mut *locked(&self.calls)).into_iter().for_each(|call| _ = call.join());
        while self.proxy.is_waiting() {
            thread::sleep(Duration::from_millis(10));
        }
        if locked(&self.headers).contains_key(SESSION) {
            let _ = self.request(Method::DELETE, &self.url, HeaderMap::new(), &[]);
        }
        let _ = self.ends.send(End::Server(Ok(())));
    }
}

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let addresses = checked_addresses(&self.0, &Host::Domain(name.as_str()));
        Box::pin(async { Ok(Box::new(addresses?.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs) })
    }
}

fn checked_addresses(lease: &Lease, host: &Host<&str>) -> Result<Vec<std::net::IpAddr>> {
    let addresses = gate::addresses(&lease.held.project.context, &lease.held.policy, host, false);
    addresses.map_err(|error| {
        if error.is_refusal() { lease.deny(&format!("a connection to {host}"), &error.to_string()) } else { error }
    })
}

fn mirror_arguments<'a>(schema: &Value, arguments: &'a Value, mirrored: &mut Vec<(String, &'a Value)>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        match property["x-mcp-header"].as_str() {
            Some(header) => mirrored.push((format!("mcp-param-{header}"), &arguments[name])),
            None => mirror_arguments(property, &arguments[name], mirrored),
        }
    }
}

/// Text that a header cannot hold as it is goes as `=?base64?...?=`.
fn header_value(text: &str) -> HeaderValue {
    let is_plain =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && !text.starts_with("=?");
    let text = if is_plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    HeaderValue::try_from(text).expect("the text is visible ASCII")
}

/// Gives the kind and the data of each server-sent event.
fn each_event(stream: impl Read, mut take: impl FnMut(&[u8], &mut [u8])) -> io::Result<()> {
    let (mut kind, mut data) = (Vec::new(), Vec::new());
    each_line(BufReader::new(stream), |line| {
        if let Some(rest) = line.strip_prefix(b"event:") {
            kind = rest.trim_ascii().to_vec();
        } else if let Some(rest) = line.strip_prefix(b"data:") {
            data.extend(rest);
        } else if line.trim_ascii().is_empty() {
            take(&std::mem::take(&mut kind), &mut std::mem::take(&mut data));
        }
        check_length(&data)
    })
}

fn unreachable(cause: impl std::error::Error + 'static) -> Error {
    let first = std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source()).last();
    Error::unavailable("cannot reach the server").cause(first.unwrap_or(&cause))
}

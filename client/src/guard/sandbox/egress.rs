//! The sandbox's one way out: an HTTP proxy that reaches only the listed hosts.
//!
//! A connection starts with a line from the bridge: the token and, for a forwarded port, a space and `host:port`.
//! Otherwise a proxy request follows, either `CONNECT` or one for an `http://` address.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use url::{Position, Url};

use crate::guard::{Lease, detach, lease};
use crate::{Error, Result, gate};

const MAX_HEAD_BYTES: u64 = 256 << 10;
const MAX_CONNECTIONS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(10);

/// Where a connection is to go, and what each end is told first.
struct Route {
    url: Url,
    to_server: String,
    to_client: &'static str,
}

pub fn serve(lease: &Arc<Lease>, listener: UnixListener) {
    let open = Arc::new(());
    for client in listener.incoming().flatten().filter(|_| Arc::strong_count(&open) <= MAX_CONNECTIONS) {
        let share = open.clone();
        detach(lease, move |lease| {
            if let Err(error) = relay(lease, &client) {
                let status = if error.category == sealpack_core::wire::Category::Unavailable {
                    "502 Bad Gateway"
                } else {
                    "403 Forbidden"
                };
                let _ = write!(&client, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{error}\n");
            }
            drop(share);
        });
    }
}

fn relay(lease: &Lease, mut client: &UnixStream) -> Result<()> {
    let mut reader = BufReader::new(client);
    let mut lines = reader.by_ref().take(MAX_HEAD_BYTES).lines().map_while(std::io::Result::ok);
    let first = lines.next().unwrap_or_default();
    let (token, route) = match first.split_once(' ') {
        Some((token, place)) => (token, Route::tunnel(place, "")),
        None => (&*first, Route::of(&lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>())),
    };
    let route = route.ok_or_else(|| Error::invalid("that is not a request for a proxy"))?;
    let mut server = connect(lease, token, &route.url)?;
    let greeted =
        server.write_all(route.to_server.as_bytes()).and_then(|()| client.write_all(route.to_client.as_bytes()));
    greeted.map(|()| super::splice(reader, client, &server)).map_err(Error::unavailable)
}

fn connect(lease: &Lease, token: &str, url: &Url) -> Result<TcpStream> {
    let (host, port) =
        url.host().zip(url.port_or_known_default()).ok_or_else(|| Error::invalid("that names no host"))?;
    let (held, call) = (&lease.held, format!("a connection to {host}:{port}"));
    let listed = held.boundary.as_ref().and_then(|boundary| boundary.network.allows(&host, port));
    // This comes before the lookup, which would itself carry the name to the internet.
    let listed = listed.ok_or_else(|| lease.deny(&call, "the boundary does not list that host and port"))?;
    lease.authorize(token, &lease::host_grant(listed), &call)?;
    let addresses = gate::addresses(&held.project.context, &held.policy, &host, listed.is_loopback());
    let addresses =
        addresses.map_err(|error| if error.is_refusal() { lease.deny(&call, &error.to_string()) } else { error })?;
    let server =
        addresses.into_iter().find_map(|ip| TcpStream::connect_timeout(&SocketAddr::new(ip, port), PATIENCE).ok());
    server
        .inspect(|server| _ = server.set_nodelay(true))
        .ok_or_else(|| Error::unavailable(format!("cannot reach {host}:{port}")))
}

impl Route {
    fn tunnel(place: &str, to_client: &'static str) -> Option<Self> {
        Some(Self { url: Url::parse(&format!("https://{place}")).ok()?, to_server: String::new(), to_client })
    }

    fn of(head: &[String]) -> Option<Self> {
        let (request, headers) = head.split_first()?;
        let [method, target, version] = request.split(' ').collect::<Vec<_>>().try_into().ok()?;
        if method == "CONNECT" {
            return Self::tunnel(target, "HTTP/1.1 200 Connection established\r\n\r\n");
        }
        let url = Url::parse(target).ok().filter(|url| url.scheme() == "http")?;
        let (host, path) =
            (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..Position::AfterQuery]);
        // The connection must end with this request, since the next could be for another host.
        let is_ours = |line: &str| {
            ["host:", "connection:", "proxy-"].iter().any(|name| line.to_ascii_lowercase().starts_with(name))
        };
        let kept: String = headers.iter().filter(|line| !is_ours(line)).flat_map(|line| [line, "\r\n"]).collect();
        let to_server = format!("{method} {path} {version}\r\nHost: {host}\r\nConnection: close\r\n{kept}\r\n");
        Some(Self { url, to_server, to_client: "" })
    }
}

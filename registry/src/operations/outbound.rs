//! The registry's own requests: to OpenID providers, and to the upstreams of mirrors.

use std::time::Duration;

use anyhow::ensure;
use bytes::{Bytes, BytesMut};
use reqwest::{Client, RequestBuilder, StatusCode, redirect};
use url::{Host, Url};

use crate::Registry;
use crate::error::{Error, Result};

impl Registry {
    /// Made at first use, because loading the system's certificates would be most of the time that starting takes.
    pub fn outbound(&self) -> Result<&Client> {
        let build = || {
            let client = Client::builder().redirect(redirect::Policy::none()).connect_timeout(Duration::from_secs(10));
            client.timeout(Duration::from_secs(300)).build().map_err(Error::internal)
        };
        self.client.get_or_init(build).as_ref().map_err(Error::clone)
    }
}

pub async fn read(request: RequestBuilder, limit: u64) -> anyhow::Result<(StatusCode, Bytes)> {
    let (client, request) = request.build_split();
    let request = request?;
    check_secure(request.url())?;
    let (mut response, mut body) = (client.execute(request).await?, BytesMut::new());
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() as u64 <= limit, "the answer is longer than {limit} bytes");
    }
    Ok((response.status(), body.freeze()))
}

pub fn check_secure(url: &Url) -> anyhow::Result<()> {
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    ensure!(
        url.scheme() == "https" || url.scheme() == "http" && is_loopback,
        "only HTTPS is allowed, except to loopback"
    );
    Ok(())
}

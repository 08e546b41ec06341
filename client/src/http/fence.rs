//! Keeps a site's links and redirects from leading into the user's own network.
//!
//! The user chose the site, so its own origin may be anywhere. Any other must use HTTPS and have only public addresses
//! or, if the site is itself on a private network, addresses of the same kind. Each name is looked up once, and
//! connections go to the addresses that were checked. All that a site sends counts against one limit.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use sealpack_core::address::{special_name, special_range};
use url::{Host, Url};

use super::shown;
use crate::context::Resolver;
use crate::stored::disk;
use crate::{Error, Result};

/// What one site may send in all.
pub const MAX_SITE_BYTES: u64 = 256 << 20;

pub struct Fence {
    site: Url,
    resolver: Resolver,
    known: Mutex<BTreeMap<String, Result<Vec<IpAddr>, String>>>,
    received: AtomicU64,
}

impl Fence {
    pub fn new(site: &Url, resolver: Resolver) -> Self {
        Self { site: site.clone(), resolver, known: Mutex::default(), received: AtomicU64::new(0) }
    }

    pub fn receive(&self, bytes: usize) -> Result<()> {
        if self.received.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64 > MAX_SITE_BYTES {
            let limit = disk::size(MAX_SITE_BYTES);
            return Err(Error::invalid(format!("the site's files add up to more than the limit of {limit}")));
        }
        Ok(())
    }

    pub fn admit(&self, url: &Url) -> Result<()> {
        let refuse = |fault: &str| Err(Error::untrusted(format!("the site leads to {}, which {fault}", shown(url))));
        if url.origin() == self.site.origin() {
            return Ok(());
        } else if url.scheme() != "https" {
            return refuse("is not HTTPS");
        }
        // One public address among the site's may be the one that answered.
        let own = self.addresses(&self.site).into_iter().map(|ip| special_range(ip).filter(|_| !is_loopback(ip)));
        let own = own.collect::<Option<Vec<_>>>().unwrap_or_default();
        let foreign = || self.addresses(url).into_iter().filter_map(special_range).find(|kind| !own.contains(kind));
        match url.domain().and_then(special_name).filter(|_| own.is_empty()).or_else(foreign) {
            Some(kind) => refuse(&format!("has {kind}")),
            None => Ok(()),
        }
    }

    /// A name that does not resolve has none. Only a proxy can then reach it, by the proxy's own rules.
    fn addresses(&self, url: &Url) -> Vec<IpAddr> {
        match url.host() {
            Some(Host::Domain(name)) => self.look_up(name).unwrap_or_default(),
            Some(Host::Ipv4(ip)) => vec![ip.into()],
            Some(Host::Ipv6(ip)) => vec![ip.into()],
            None => Vec::new(),
        }
    }

    fn look_up(&self, name: &str) -> Result<Vec<IpAddr>, String> {
        let ask = || (self.resolver)(name).map_err(|cause| cause.to_string());
        self.known.lock().unwrap_or_else(PoisonError::into_inner).entry(name.to_owned()).or_insert_with(ask).clone()
    }
}

impl Resolve for Fence {
    fn resolve(&self, name: Name) -> Resolving {
        let sockets = |all: Vec<IpAddr>| -> Addrs { Box::new(all.into_iter().map(|ip| SocketAddr::new(ip, 0))) };
        Box::pin(std::future::ready(self.look_up(name.as_str()).map(sockets).map_err(Into::into)))
    }
}

fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

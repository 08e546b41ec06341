//! Keeps remote MCP servers off loopback, private and other special addresses, unless policy lists them.

use std::net::IpAddr;

use sealpack_core::{Digest, address};
use url::{Host, Url};

use crate::policy::Policy;
use crate::stored::disk::{self, Keep};
use crate::{Context, Error, Result};

pub fn check(context: &Context, policy: &Policy, url: &Url) -> Result<()> {
    let host = url.host_str().unwrap_or_default();
    let (addresses, special_name) = match url.host().filter(|_| url.scheme() == "https") {
        None => return Err(Error::untrusted("its endpoint is not HTTPS")),
        Some(Host::Ipv4(address)) => (vec![address.into()], None),
        Some(Host::Ipv6(address)) => (vec![address.into()], None),
        // A name that policy lists may resolve anywhere, and often only on the company's network.
        Some(Host::Domain(_)) if policy.is_intranet(host, &[]) => return policy.check_host(host, &[]),
        Some(Host::Domain(_)) => match address::special_name(host) {
            Some(special) if policy.has_intranet() => (resolve(context, host).unwrap_or_default(), Some(special)),
            Some(special) => (Vec::new(), Some(special)),
            None => (resolve(context, host).or_else(|error| policy.check_host(host, &[]).and(Err(error)))?, None),
        },
    };
    policy.check_host(host, &addresses)?;
    require_public(policy, host, &addresses, special_name)
}

fn require_public(policy: &Policy, host: &str, addresses: &[IpAddr], special_name: Option<&str>) -> Result<()> {
    let special_address = || addresses.iter().find_map(|ip| Some(format!("{ip}, {}", address::special_range(*ip)?)));
    match special_name.map(str::to_owned).or_else(special_address) {
        Some(special) if !policy.is_intranet(host, addresses) => {
            Err(Error::untrusted(format!("its host {host} is not a public one ({special})"))
                .hint("for a server on your own network, list it under `intranet` in the user's or machine's policy"))
        }
        _ => Ok(()),
    }
}

/// The addresses that a connection about to be made may use. The caller must not look the name up again.
pub fn addresses(context: &Context, policy: &Policy, host: &Host<&str>, allows_loopback: bool) -> Result<Vec<IpAddr>> {
    let name = host.to_string();
    let addresses = match *host {
        Host::Ipv4(address) => vec![address.into()],
        Host::Ipv6(address) => vec![address.into()],
        Host::Domain(name) => (context.resolver)(name)
            .map_err(|cause| Error::unavailable(format!("cannot resolve {name}")).cause(cause))?,
    };
    policy.check_host(&name, &addresses)?;
    let checked: Vec<_> = addresses.iter().copied().filter(|ip| !(allows_loopback && ip.is_loopback())).collect();
    require_public(policy, &name, &checked, None).map(|()| addresses)
}

/// Offline, the addresses that the host last had. A host that never resolved has not passed.
fn resolve(context: &Context, host: &str) -> Result<Vec<IpAddr>> {
    let path = context.cache.join("hosts").join(Digest::of(host.as_bytes()).hex());
    let failed = || Error::unavailable(format!("cannot resolve {host}, so its address cannot be checked"));
    let known: Vec<IpAddr> =
        disk::read(&path)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let addresses = if context.offline {
        known.clone()
    } else {
        (context.resolver)(host).map_err(|cause| failed().cause(cause))?
    };
    if addresses.is_empty() {
        return Err(failed());
    } else if addresses != known {
        disk::replace(&path, serde_json::to_vec(&addresses).map_err(Error::invalid)?, Keep::Derived)?;
    }
    Ok(addresses)
}

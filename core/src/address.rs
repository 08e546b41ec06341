//! Addresses and names that do not lead to an ordinary host on the internet.
//!
//! The ranges are those of IANA's special-purpose registries, with multicast and the unassigned IPv6 space. Callers
//! parse hosts with the `url` crate, which reads `0x7f.1` and `2130706433` as the address that they spell.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const PRIVATE: &str = "a private address";
const LOOPBACK: &str = "a loopback address";
const LINK_LOCAL: &str = "a link-local address";
const MULTICAST: &str = "a multicast address";
const DOCUMENTATION: &str = "a documentation address";
const RESERVED: &str = "a reserved address";

/// The first match counts.
const V4: [([u8; 4], u32, &str); 19] = [
    ([0, 0, 0, 0], 8, "an unspecified address"),
    ([10, 0, 0, 0], 8, PRIVATE),
    ([100, 64, 0, 0], 10, "a shared (carrier-grade NAT) address"),
    ([127, 0, 0, 0], 8, LOOPBACK),
    // Azure's platform services answer at this public-looking address inside every virtual machine.
    ([168, 63, 129, 16], 32, "a cloud platform's internal address"),
    ([169, 254, 0, 0], 16, LINK_LOCAL),
    ([172, 16, 0, 0], 12, PRIVATE),
    ([192, 0, 0, 0], 24, RESERVED),
    ([192, 0, 2, 0], 24, DOCUMENTATION),
    ([192, 31, 196, 0], 24, RESERVED),
    ([192, 52, 193, 0], 24, RESERVED),
    ([192, 88, 99, 0], 24, RESERVED),
    ([192, 168, 0, 0], 16, PRIVATE),
    ([192, 175, 48, 0], 24, RESERVED),
    ([198, 18, 0, 0], 15, "a benchmarking address"),
    ([198, 51, 100, 0], 24, DOCUMENTATION),
    ([203, 0, 113, 0], 24, DOCUMENTATION),
    ([224, 0, 0, 0], 4, MULTICAST),
    ([240, 0, 0, 0], 4, RESERVED),
];

/// The first three groups of each prefix. The first match counts.
const V6: [([u16; 3], u32, &str); 9] = [
    ([0x2001, 0, 0], 23, RESERVED),
    ([0x2001, 0xdb8, 0], 32, DOCUMENTATION),
    ([0x2002, 0, 0], 16, "a 6to4 address"),
    ([0x2620, 0x4f, 0x8000], 48, RESERVED),
    ([0x3fff, 0, 0], 20, DOCUMENTATION),
    ([0xfc00, 0, 0], 7, PRIVATE),
    ([0xfe80, 0, 0], 10, LINK_LOCAL),
    ([0xfec0, 0, 0], 10, PRIVATE),
    ([0xff00, 0, 0], 8, MULTICAST),
];

/// What kind of special address this is, such as "a loopback address"; `None` for a public one.
pub fn special_range(address: IpAddr) -> Option<&'static str> {
    match address {
        IpAddr::V4(address) => special_v4(address),
        IpAddr::V6(address) => special_v6(address),
    }
}

/// What kind of special name this is, such as "a loopback name"; `None` for one that the public DNS can hold.
pub fn special_name(name: &str) -> Option<&'static str> {
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    match name.rsplit('.').next().unwrap_or_default() {
        "localhost" | "localdomain" | "localdomain6" => Some("a loopback name"),
        "local" => Some("a link-local name"),
        "internal" | "intranet" | "private" | "corp" | "home" | "lan" | "svc" => Some("a private name"),
        "arpa" | "onion" | "alt" => Some("a reserved name"),
        _ if !name.contains('.') => Some("a private name, with no domain"),
        _ => None,
    }
}

fn special_v4(address: Ipv4Addr) -> Option<&'static str> {
    let holds = |start, bits| (address.to_bits() ^ u32::from_be_bytes(start)).leading_zeros() >= bits;
    V4.into_iter().find_map(|(start, bits, what)| holds(start, bits).then_some(what))
}

fn special_v6(address: Ipv6Addr) -> Option<&'static str> {
    let holds = |[a, b, c]: [u16; 3], bits| {
        (address.to_bits() ^ Ipv6Addr::new(a, b, c, 0, 0, 0, 0, 0).to_bits()).leading_zeros() >= bits
    };
    match address.segments() {
        _ if address.is_loopback() => Some(LOOPBACK),
        _ if address.is_unspecified() => Some("an unspecified address"),
        // A mapped address is the IPv4 one, and on an IPv6-only network NAT64 gives every IPv4 host such an address.
        [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
            special_v4(Ipv4Addr::from_bits(address.to_bits() as u32))
        }
        _ => V6.into_iter().find_map(|(start, bits, what)| holds(start, bits).then_some(what)).or((!holds(
            [0x2000, 0, 0],
            3,
        ))
        .then_some(RESERVED)),
    }
}

use sealpack_core::address::{special_name, special_range};
use url::{Host, Url};

/// Judges a host as it would be typed in a URL. Nothing is looked up or contacted.
fn judge(host: &str) -> Option<&'static str> {
    match Url::parse(&format!("https://{host}/")).unwrap().host().unwrap() {
        Host::Domain(name) => special_name(name),
        Host::Ipv4(address) => special_range(address.into()),
        Host::Ipv6(address) => special_range(address.into()),
    }
}

#[test]
fn special_hosts_are_named_in_any_spelling() {
    let cases = [
        (
            "loopback",
            "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 １２７。0。0。1 127.0.0.1. %31%32%37.0.0.1 127.255.255.255",
        ),
        ("loopback", "[::1] [0:0:0:0:0:0:0:1] [::ffff:127.0.0.1] [::ffff:7f00:1] [64:ff9b::7f00:1]"),
        ("loopback", "localhost LOCALHOST. app.localhost ⓛocalhost localhost.localdomain"),
        ("private", "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.1.1 [fc00::] [fd12::1] [fec0::1]"),
        ("private", "[::ffff:10.0.0.1] wiki wiki. db.internal db.corp nas.lan db.default.svc"),
        ("link-local", "169.254.0.1 [fe80::1] [febf::1] printer.local"),
        ("unspecified", "0 0.0.0.0 0.1.2.3 [::]"),
        ("shared", "100.64.0.0 100.127.255.255"),
        ("benchmarking", "198.18.0.0 198.19.255.255"),
        ("documentation", "192.0.2.1 198.51.100.1 203.0.113.1 [2001:db8::1] [3fff:fff::1]"),
        ("multicast", "224.0.0.1 239.255.255.255 [ff02::1]"),
        ("6to4", "[2002:7f00:1::]"),
        ("reserved", "192.0.0.8 192.88.99.1 240.0.0.0 255.255.255.255 router.home.arpa x.onion"),
        ("reserved", "[::127.0.0.1] [::ffff:0:7f00:1] [64:ff9b:1::1] [100::1] [2001::1] [2001:1ff::1] [5f00::1]"),
    ];
    for (what, hosts) in cases {
        for host in hosts.split(' ') {
            assert!(judge(host).is_some_and(|found| found.contains(what)), "{host}: {:?}", judge(host));
        }
    }
}

#[test]
fn the_neighbours_of_special_hosts_are_public() {
    let hosts = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 172.15.255.255 172.32.0.0 \
        198.17.255.255 198.20.0.0 223.255.255.255 [2001:200::1] [2003::1] [::ffff:11.0.0.0] [64:ff9b::b00:0] \
        mcp.example.com example.com. localhost.example.com notlocal.dev";
    for host in hosts.split(' ') {
        assert_eq!(judge(host), None, "{host}");
    }
}

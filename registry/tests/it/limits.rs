use std::io::{Cursor, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use reqwest::blocking::Body;
use sealpack_core::Digest;
use serde_json::json;

use crate::harness::*;
use crate::serving::{start_upload, status};

#[test]
fn sizes_times_and_rates_are_limited_but_reads_are_not() {
    let (stores, _first) = acme();
    let admin = stores.serve(&["--max-archive-mib=1", "--timeout=3"]);
    assert_eq!(status(&mut start_upload(&admin, (1 << 20) + 1)), "400");
    let mut stalled = start_upload(&admin, 100);
    assert_eq!([status(&mut stalled), status(&mut stalled)], ["100", "503"]);

    let admin = stores.serve(&["--writes-per-minute=2", "--failures-per-minute=2"]);
    assert!((0..5).any(|_| admin.send("PATCH", "/v1/ns/acme", json!({ "public": false })).status == 429));
    assert!((0..5).any(|_| admin.with(Some("wrong")).get("/v1/whoami").status == 429));
    assert!((0..5).any(|_| admin.get("/v1/ns/missing").status == 429));
    (0..10).for_each(|_| _ = admin.get("/v1/ns/acme").data());
    assert!(admin.get("/metrics").text().contains("sealpack_requests_total{kind=\"write\",status=\"4xx\"} 1\n"));
    assert_eq!(admin.get("/readyz").status, 200);
}

#[test]
fn a_body_passes_at_its_limit_and_not_a_byte_over() {
    let (_stores, admin) = acme();
    let token = |length: usize| format!(r#"{{"label":"x"{}}}"#, " ".repeat(length - 13));
    let post = |body: Body| Answer::to(admin.request("POST", "/v1/tokens").body(body));
    // The second states no length.
    let ways: [fn(String) -> Body; 2] = [Body::from, |text| Body::new(Cursor::new(text))];
    for body in ways {
        post(body(token(64 << 10))).data();
        post(body(token((64 << 10) + 1))).fails("validation", "limit of 64 KiB");
    }
    let put = |length: usize| {
        let policy = vec![b'#'; length];
        let path = format!("/v1/ns/acme/policies/{}", Digest::of(&policy).hex());
        Answer::to(admin.request("PUT", &path).body(Body::new(Cursor::new(policy))))
    };
    put(1 << 20).data();
    put((1 << 20) + 1).fails("validation", "limit of 1 MiB");
}

#[test]
fn a_search_has_at_most_16_words() {
    let (_stores, admin) = acme();
    let search =
        |words| admin.get(&format!("/v1/search?q={}", String::from_iter((0..words).map(|n| format!("w{n}+")))));
    search(16).data();
    search(17).fails("validation", "at most 16 words");
}

#[test]
fn a_reader_that_stalls_gives_its_seat_to_the_next_connection() {
    let stores = Stores::new();
    let admin = stores.serve(&["--max-connections=1", "--timeout=1"]);
    let (mut stalled, started) = (TcpStream::connect(&admin.url["http://".len()..]).unwrap(), Instant::now());
    // The answers are more than both sockets' buffers hold.
    stalled.write_all(&b"GET /-/assets/style.css HTTP/1.1\r\nhost: x\r\n\r\n".repeat(1000)).unwrap();
    assert_eq!(admin.get("/healthz").status, 200);
    assert!(started.elapsed() >= Duration::from_secs(1), "it did not wait for the seat");
}

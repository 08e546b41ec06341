//! A registry that serves whatever a test puts in it, and the keys to make that look right.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use sealpack_core::log::bundle::{self, Bundle};
use sealpack_core::log::{Entry, Event, FORMAT, Log};
use sealpack_core::{Digest, Draft, File, PrivateKey, Signer, Unit, archive};

use crate::world::skill_md;

pub const REGISTRY: u8 = 0;
pub const OWNER: u8 = 1;
pub const STRANGER: u8 = 9;

#[derive(Clone)]
pub enum Answer {
    Bytes(Vec<u8>),
    Endless,
    Redirect(String),
}

/// A static web server on loopback.
#[derive(Clone)]
pub struct Server {
    pub url: String,
    answers: Arc<Mutex<HashMap<String, Answer>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

/// The namespace `acme`. Nothing checks its entries, so they can be lies.
#[derive(Clone)]
pub struct Forged {
    pub server: Server,
    pub entries: Vec<Vec<u8>>,
}

pub fn key(number: u8) -> PrivateKey {
    PrivateKey::from_seed([number; 32])
}

pub fn signer(number: u8) -> Signer {
    Signer { id: format!("key-{number}").parse().unwrap(), key: key(number).public() }
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// A skill that is signed by the key `by`.
pub fn unit(name: &str, version: &str, body: &str, by: u8) -> Unit {
    let (namespace, name) = name.split_once('/').unwrap();
    let files = [("SKILL.md".parse().unwrap(), File::new(skill_md(name, body)))].into_iter().collect();
    let mut unit =
        Draft::read(files, name).unwrap().pack(&namespace.parse().unwrap(), &version.parse().unwrap()).unwrap();
    unit.sign(&signer(by).id, &key(by));
    unit
}

pub fn zip(unit: &Unit) -> Vec<u8> {
    archive::write_quickly(unit.files()).unwrap()
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            answers: Arc::default(),
            requests: Arc::default(),
        };
        let serving = server.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serving.answer(stream))));
        server
    }

    pub fn set(&self, path: &str, answer: Answer) {
        self.answers.lock().unwrap().insert(path.to_owned(), answer);
    }

    /// The head of every request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    fn answer(&self, mut stream: TcpStream) -> std::io::Result<()> {
        let head: Vec<_> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
        let answer = self.answers.lock().unwrap().get(path).cloned();
        self.requests.lock().unwrap().push(head.join("\n"));
        let mut start = |status: &str| write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n");
        match answer {
            None => start("404 Not Found"),
            Some(Answer::Redirect(to)) => start(&format!("302 Found\r\nlocation: {to}")),
            Some(Answer::Bytes(bytes)) => start("200 OK").and_then(|()| stream.write_all(&bytes)),
            Some(Answer::Endless) => {
                start("200 OK").and_then(|()| std::io::copy(&mut std::io::repeat(0), &mut stream).map(drop))
            }
        }
    }
}

impl Forged {
    pub fn new() -> Self {
        let (owners, publishers) = (vec![signer(OWNER)], vec![signer(OWNER)]);
        let event = Event::Namespace {
            format: FORMAT,
            name: "acme".parse().unwrap(),
            owners,
            publishers,
            registry_key: key(REGISTRY).public(),
        };
        let first = Entry { time: 1, endorsement: Some(event.endorse_first(&key(OWNER))), event };
        let forged = Self { server: Server::start(), entries: vec![first.to_bytes()] };
        forged.stamp(REGISTRY, now());
        forged
    }

    pub fn anchor(&self) -> String {
        format!("{}/acme#{}", self.server.url, self.honest_prefix().fingerprint().hex())
    }

    pub fn release(&mut self, unit: &Unit) {
        self.list(unit.name().name.as_str(), unit, OWNER);
    }

    /// Enters `unit` as a release of `name` by the key `by`, whatever it really is.
    pub fn list(&mut self, name: &str, unit: &Unit, by: u8) {
        let (name, version, kind, digest) = (name.parse().unwrap(), unit.version().clone(), unit.kind(), unit.digest());
        self.serve_archive(digest, Answer::Bytes(zip(unit)));
        self.enter(
            Event::Release { name, version, kind, digest, size: zip(unit).len() as u64, signer: key(by).public() },
            None,
        );
    }

    pub fn enter(&mut self, event: Event, by: Option<u8>) {
        let endorsement = by.map(|by| self.honest_prefix().endorse(&event, &key(by)));
        self.entries.push(Entry { time: now(), event, endorsement }.to_bytes());
        self.stamp(REGISTRY, now());
    }

    pub fn serve_archive(&self, digest: Digest, answer: Answer) {
        self.serve(&format!("archives/{}", digest.hex()), answer);
    }

    pub fn serve(&self, file: &str, answer: Answer) {
        self.server.set(&format!("/v1/ns/acme/{file}"), answer);
    }

    /// Serves the entries as they now are, under a head that the key `by` signed at `time`.
    pub fn stamp(&self, by: u8, time: u64) {
        for each in Bundle::covering(0..self.entries.len() as u64) {
            let entries = each.entries().map(|index| &self.entries[index as usize]);
            self.serve(&format!("tile/entries/{each}"), Answer::Bytes(bundle::encode(entries)));
        }
        // A log refuses an invalid entry, so the head over one is that of the valid prefix with its size raised.
        let log = self.honest_prefix();
        let note = log
            .sign_head(&key(by), time)
            .replace(&format!("\n{}\n", log.size()), &format!("\n{}\n", self.entries.len()));
        self.serve("checkpoint", Answer::Bytes(note.into_bytes()));
    }

    fn honest_prefix(&self) -> Log {
        let mut log = Log::start(&self.entries[0]).unwrap();
        let _ = self.entries[1..].iter().try_for_each(|entry| log.append(entry));
        log
    }
}

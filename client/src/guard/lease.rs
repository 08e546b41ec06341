//! A running unit's right to go on: a token that is renewed only while the unit still passes the gate.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use sealpack_core::boundary::HostPattern;
use sealpack_core::wire::Category;

use super::token::{Issuer, LIFETIME_SECONDS};
use super::{Held, detach, locked};
use crate::stored::audit::{self, Row};
use crate::{Error, Result};

/// The grant to be started.
pub const PROCESS: &str = "process";
/// The grant to answer calls of the tools that are pinned and allowed.
pub const TOOLS: &str = "tools";

/// How soon an idle unit learns that it was disabled. A call never waits for this.
pub const PULSE: Duration = Duration::from_millis(250);

pub struct Lease {
    pub held: Held,
    pub session: String,
    issuer: Issuer,
    grants: BTreeSet<String>,
    /// An error is final.
    term: Mutex<Result<Term>>,
}

struct Term {
    token: String,
    issued: u64,
    /// The manifest as it was when the unit last passed the gate.
    stamp: Option<(SystemTime, u64)>,
}

impl Lease {
    pub fn new(held: Held) -> Result<Arc<Self>> {
        let mut random = [0; 40];
        getrandom::fill(&mut random).map_err(Error::unavailable)?;
        let (secret, session) = (&random[..32], hex::encode(&random[32..]));
        let issuer = Issuer::new(secret, &format!("{}@{}", held.pin.id, held.pin.digest), &session);
        let hosts = held.boundary.iter().flat_map(|boundary| &boundary.network.allow).flatten();
        let grants = hosts.map(host_grant).chain([PROCESS, TOOLS].map(str::to_owned)).collect();

        // The stamp must be older than the look at the pin, or a change between the two would never be seen.
        let (stamp, issued) = (stamp(&held), held.project.context.unix_seconds());
        let is_current = held.project.manifest()?.pins.get(&held.pin.id) == Some(&held.pin);
        let term = Term { token: issuer.issue(&grants, issued), issued, stamp: stamp.filter(|_| is_current) };
        Ok(Arc::new(Self { held, session, issuer, grants, term: Mutex::new(Ok(term)) }))
    }

    /// The present token. The unit passes the gate again if the token is half spent or the manifest has changed.
    pub fn token(&self) -> Result<String> {
        let mut term = locked(&self.term);
        let (stamp, now) = (stamp(&self.held), self.held.project.context.unix_seconds());
        if term.as_ref().is_ok_and(|term| term.stamp != stamp || now >= term.issued + LIFETIME_SECONDS / 2) {
            let held = self.held.project.hold(&self.held.pin.id, &self.held.root);
            *term = self.judge(held).map(|()| Term { token: self.issuer.issue(&self.grants, now), issued: now, stamp });
        }
        term.as_ref().map(|term| term.token.clone()).map_err(Error::clone)
    }

    /// Lets a call use a grant, and records that it did. A call that cannot be recorded is not made.
    pub fn authorize(&self, token: &str, grant: &str, call: &str) -> Result<()> {
        self.token().map_err(|error| self.deny(call, &error.to_string()))?;
        let verified = self.issuer.verify(token, grant, self.held.project.context.unix_seconds());
        verified.map_err(|fault| self.deny(call, &fault.to_string()))?;
        self.record("call", &format!("{call} used the grant {grant}"))
    }

    /// Records a denial on its way to the caller.
    pub fn deny(&self, call: &str, reason: &str) -> Error {
        let _ = self.record("deny", &format!("{call:.200}: {reason}"));
        Error::new(Category::Policy, format!("Sealpack denied {call:.200}")).cause(reason)
    }

    pub fn record(&self, action: &str, what: &str) -> Result<()> {
        let Held { project, pin, .. } = &self.held;
        let detail = format!("{} {what} (session {})", pin.origin, self.session);
        audit::append(&project.folder, &[Row::new(&project.context, action, detail).of(&pin.id, pin.digest)])
    }

    pub fn ended(&self) -> Option<Error> {
        locked(&self.term).as_ref().err().cloned()
    }

    /// Asks the registry for news, such as a revocation. One that cannot be reached leaves what is known standing.
    pub fn refresh(&self) {
        let held = self.held.project.hold_afresh(&self.held.pin.id, &self.held.root);
        if let Some(Err(error)) = held.as_ref().err().is_none_or(Error::is_refusal).then(|| self.judge(held)) {
            *locked(&self.term) = Err(error);
        }
    }

    /// Keeps the lease fresh from now on, and calls `on_end` when it ends.
    pub fn watch(self: &Arc<Self>, on_end: impl FnOnce() + Send + 'static) {
        detach(self, |lease| {
            while lease.ended().is_none() {
                thread::sleep(Duration::from_secs(LIFETIME_SECONDS / 2));
                lease.refresh();
            }
        });
        detach(self, |lease| {
            while lease.token().is_ok() {
                thread::sleep(PULSE);
            }
            on_end();
        });
    }

    fn judge(&self, held: Result<Held>) -> Result<()> {
        let judged = held.and_then(|held| match (held.pin.digest, &held.boundary) {
            same if same == (self.held.pin.digest, &self.held.boundary) => Ok(()),
            _ => Err(Error::untrusted("its version or its boundary has changed").hint("start it again")),
        });
        judged.map_err(|error| {
            let _ = self.record("stop", &error.to_string());
            Error { category: Category::Trust, ..error }.during(format!("stopped `{}`", self.held.pin.id))
        })
    }
}

pub fn host_grant(pattern: &HostPattern) -> String {
    format!("network:{pattern}")
}

fn stamp(held: &Held) -> Option<(SystemTime, u64)> {
    let metadata = fs::metadata(held.project.manifest_path()).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

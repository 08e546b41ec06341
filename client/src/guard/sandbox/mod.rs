//! Runs a command confined to a boundary, on Linux.
//!
//! ```text
//! sealpack ── bwrap ── sealpack confine ── the command
//!   │         namespaces, mounts │  Landlock, seccomp, limits
//!   └─ egress ◄── Unix socket ── bridge ◄── 127.0.0.1
//! ```
//!
//! The first connection on the socket carries the [`Orders`] in, a line saying whether the command started out, and
//! then each new token in. When it closes, the sandbox ends.

mod egress;
mod inside;
mod mounts;
mod placeholders;
mod routes;
mod signals;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use sealpack_core::wire::Failure;
use serde::{Deserialize, Serialize};

pub use self::inside::confine;
use self::mounts::Mounts;
use self::signals::Signals;
use super::{Lease, detach, exit_code, find_program, kill_group, lease, spawn_group, value_of};
use crate::error::IoContext;
use crate::{Error, Result};

/// Inside the sandbox. `/dev` is the one folder that no boundary can replace.
const PROGRAM: &str = "/dev/sealpack/sealpack";
const SOCKET: &str = "/dev/sealpack/socket";
const CACHE: &str = "/dev/sealpack/cache";

pub struct Sandbox {
    child: Child,
    /// The number of the first process inside, which is the last to end.
    first: String,
    mounts: Mounts,
}

/// These travel over the socket, so that no secret is on a command line and no variable can steer bubblewrap.
#[derive(Serialize, Deserialize)]
struct Orders {
    command: Vec<String>,
    env: BTreeMap<String, String>,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    /// The listed ports of this machine, by the host that names them. They answer inside too.
    forwarded: BTreeMap<u16, String>,
    token: String,
}

impl Sandbox {
    /// Returns once the command runs confined, or a signal has ended the sandbox. The calling thread must outlive it.
    pub fn start(
        lease: &Arc<Lease>,
        command: Vec<String>,
        set: BTreeMap<String, String>,
        is_piped: bool,
    ) -> Result<Self> {
        let held = &lease.held;
        let boundary = held.boundary.clone().unwrap_or_default();
        if ["docker", "podman"].contains(&command[0].as_str()) {
            return Err(cannot("a container would run outside the sandbox"));
        }
        let bwrap = find_program("bwrap")
            .map_err(|_| cannot("bubblewrap is not installed").hint("install the package `bubblewrap`"))?;
        let signals = Signals::catch().map_err(cannot)?;
        let scratch = tempfile::tempdir().at("write in", &env::temp_dir())?;
        let (socket, cache) = (scratch.path().join("socket"), held.project.context.cache.join("sandboxes"));
        let cache = cache.join(super::key(&held.project, &held.pin.id, held.pin.digest));
        let listener = UnixListener::bind(&socket).at("listen at", &socket)?;
        fs::create_dir_all(&cache).at("create", &cache)?;
        let mounts = Mounts::plan(held, &boundary.filesystem, &command[0])?;

        let mut bwrap = Command::new(bwrap);
        bwrap.env_clear().env("HOME", "/").args([
            "--unshare-user",
            "--unshare-pid",
            "--unshare-net",
            "--unshare-ipc",
            "--unshare-uts",
        ]);
        bwrap.args(["--unshare-cgroup-try", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]);
        let own = [
            ("--ro-bind", env::current_exe().map_err(cannot)?, PROGRAM),
            ("--ro-bind", socket, SOCKET),
            ("--bind", cache, CACHE),
        ];
        bwrap.args(mounts.arguments(&own)).args(["--", PROGRAM, "confine"]);
        if is_piped {
            bwrap.stdin(Stdio::piped()).stdout(Stdio::piped());
        }

        let inherited = ["PATH", "LANG", "LC_ALL", "TERM", "TZ"].map(str::to_owned).into_iter();
        let inherited = inherited.chain(boundary.environment.iter().flatten().map(ToString::to_string));
        let caches = [("XDG_CACHE_HOME", ""), ("npm_config_cache", "/npm"), ("UV_TOOL_DIR", "/uv-tools")];
        let mut env = BTreeMap::from(caches.map(|(name, folder)| (name.to_owned(), format!("{CACHE}{folder}"))));
        env.insert("HOME".to_owned(), mounts.home.display().to_string());
        env.extend(inherited.filter_map(|name| Some((name.clone(), value_of(&name)?))).chain(set));
        let local = boundary.network.allow.iter().flatten().filter(|host| host.is_loopback());
        let forwarded = local.filter_map(|host| Some((host.port()?, host.to_string()))).collect();
        let (readable, writable) = mounts.rights();
        let orders = Orders { command, env, readable, writable, forwarded, token: lease.token()? };

        // In a group of its own, it gets a terminal's signals only through `signals`.
        let mut this = Self { child: spawn_group(&mut bwrap).map_err(cannot)?, first: String::new(), mounts };
        let control = this.accept(&listener).and_then(|control| {
            let is_called_off = signals.forward_to(&this.child).map_err(cannot)?;
            if is_called_off { Ok(None) } else { instruct(control, &orders) }
        });
        if let Some(control) = control.inspect_err(|_| _ = (kill_group(&mut this.child), this.child.wait()))? {
            detach(lease, |lease| egress::serve(lease, listener));
            detach(lease, |lease| renew(lease, control, orders.token));
        }
        Ok(this)
    }

    pub fn child(&mut self) -> &mut Child {
        &mut self.child
    }

    pub fn wait(&mut self) -> Result<u8> {
        let status = self.child.wait().map_err(Error::unavailable)?;
        // Bubblewrap ends a moment before what it holds, which must not outlive the placeholders.
        let (state, start) = (format!("/proc/{}/status", self.first), Instant::now());
        while start.elapsed().as_secs() < 5 && fs::read_to_string(&state).is_ok_and(|it| !it.contains("State:\tZ")) {
            thread::sleep(Duration::from_micros(200));
        }
        self.mounts.collect().map(|()| exit_code(status))
    }

    /// Waits for the inside to call, which it does once the sandbox is built.
    fn accept(&mut self, listener: &UnixListener) -> Result<UnixStream> {
        listener.set_nonblocking(true).map_err(cannot)?;
        // Under `stty tostop`, the terminal stops a bubblewrap that reports an error.
        let peek = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let control = loop {
            match (listener.accept(), waitid(WaitId::Pid(Pid::from_child(&self.child)), peek).map_err(cannot)?) {
                (Ok((control, _)), None) => break control,
                (Err(_), None) => thread::sleep(Duration::from_micros(200)),
                (_, Some(end)) if !end.exited() => return Err(cannot("a signal stopped bubblewrap as it started")),
                (_, Some(_)) => {
                    return Err(cannot("bubblewrap could not build the sandbox, for the reason that it gives above")
                        .hint("it needs unprivileged user namespaces, which containers and some systems turn off"));
                }
            }
        };
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.child.id()));
        self.first = children.unwrap_or_default().trim().to_owned();
        listener.set_nonblocking(false).map_err(cannot)?;
        Ok(control)
    }
}

/// Hands the inside its orders, and learns whether it could follow them. Gives no connection if it has ended meanwhile.
fn instruct(mut control: UnixStream, orders: &Orders) -> Result<Option<UnixStream>> {
    let mut answer = String::new();
    let sent = control.write_all((serde_json::to_string(orders).map_err(cannot)? + "\n").as_bytes());
    match sent.and_then(|()| BufReader::new(&control).read_line(&mut answer)) {
        // The command starts before the answer is sent, so it may have left output to collect.
        Ok(0) => Ok(None),
        Err(cause) if matches!(cause.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Ok(None),
        Err(cause) => Err(cannot(cause)),
        Ok(_) => match serde_json::from_str::<Option<Failure>>(&answer).map_err(cannot)? {
            Some(failure) => Err(failure.into()),
            None => Ok(Some(control)),
        },
    }
}

fn renew(lease: &Lease, mut control: UnixStream, mut sent: String) {
    while let Ok(token) = lease.token() {
        if token != sent && writeln!(control, "{token}").is_err() {
            return;
        }
        sent = token;
        thread::sleep(lease::PULSE);
    }
}

/// Copies both ways until each side has finished.
fn splice(mut from_client: impl io::Read + Send, client: &UnixStream, mut other: &std::net::TcpStream) {
    use std::net::Shutdown;
    thread::scope(|scope| {
        scope.spawn(move || (io::copy(&mut from_client, &mut other).is_ok(), other.shutdown(Shutdown::Write)));
        let is_whole = io::copy(&mut other, &mut &*client).is_ok();
        let _ = client.shutdown(if is_whole { Shutdown::Write } else { Shutdown::Both });
    });
}

fn cannot(cause: impl std::fmt::Display) -> Error {
    Error::unavailable("this machine cannot enforce the boundary").cause(cause)
}

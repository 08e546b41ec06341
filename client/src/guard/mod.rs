//! The guard holds an installed unit to what was approved, while it runs.
//!
//! ```text
//! sealpack run  -> Held -> Lease -> mcp (a local server in the sandbox, or a remote one)
//! sealpack exec -> Held -> Lease -> sandbox -> egress
//! sealpack hook -> hook (the boundaries of the skills that a session has activated)
//! ```
//!
//! What it remembers (tool pins, sessions and handlers) lies in the user's folder, where no repository can put it.

mod call;
pub mod events;
mod ground;
pub mod hook;
mod lease;
pub mod mcp;
#[cfg_attr(target_os = "linux", path = "sandbox/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "sandbox/absent.rs")]
pub mod sandbox;
pub mod token;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use sealpack_core::Unit;
use sealpack_core::boundary::Boundary;
use serde_json::json;

use self::call::Call;
use self::ground::Ground;
pub use self::lease::Lease;
use self::sandbox::Sandbox;
use crate::policy::Policy;
use crate::project::Project;
use crate::stored::disk;
use crate::stored::manifest::{Pin, UnitId};
use crate::{Error, Result};

/// From an agent or a server.
const MAX_MESSAGE_BYTES: u64 = 64 << 20;

/// An active unit that has just passed the gate.
pub struct Held {
    /// The scope that pins it.
    pub project: Project,
    /// Where its boundary's relative paths start.
    pub root: PathBuf,
    pub pin: Pin,
    pub unit: Unit,
    /// Its own, as the user and the project have tightened it.
    pub boundary: Option<Boundary>,
    /// The same for an agent's own tools, to which it grants nothing.
    pub limits: Option<Boundary>,
    /// A skill's rendered copies, each the same as the unit.
    pub folders: Vec<PathBuf>,
    pub policy: Policy,
}

/// Runs a command inside a skill's boundary, and returns its exit status.
pub fn exec(held: Held, command: Vec<String>) -> Result<u8> {
    let (id, lease) = (held.pin.id.clone(), Lease::new(held)?);
    let boundary = lease.held.boundary.as_ref().ok_or_else(|| {
        Error::untrusted(format!("`{id}` has no boundary to run inside"))
            .hint(format!("give it one in `{}`", lease.held.project.shown(&lease.held.project.overlay_path(&id))))
    })?;
    // A rule must see `cat ~/x` in the same words whether or not a shell was asked to run it.
    let (call, program) = (json!({ "command": command.join(" ") }), &command[0]);
    let allowed =
        Call::new("run_command", &call).check(boundary, &call::rules(boundary)?, &call::aliases("run_command"));
    allowed.map_err(|reason| lease.deny(&format!("exec {program}"), &reason))?;
    lease.authorize(&lease.token()?, lease::PROCESS, &format!("exec {program}"))?;

    let folder = lease.held.folders.first().map(|folder| ("SEALPACK_SKILL_DIR".into(), folder.display().to_string()));
    let mut sandbox = Sandbox::start(&lease, command, BTreeMap::from_iter(folder), false)?;
    lease.watch(|| ());
    let status = sandbox.wait();
    lease.ended().map_or(status, Err)
}

/// All that `reader` gives, as one message.
pub fn read_message(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut message = Vec::new();
    reader.take(MAX_MESSAGE_BYTES + 1).read_to_end(&mut message)?;
    check_length(&message).map(|()| message)
}

fn check_length(message: &[u8]) -> io::Result<()> {
    if message.len() as u64 > MAX_MESSAGE_BYTES {
        return Err(io::Error::other(format!("a message is larger than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20)));
    }
    Ok(())
}

/// As a shell reports it.
fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().map_or(1, |code| code as u8)
}

/// Starts a process that [`kill_group`] can end together with those that it starts.
fn spawn_group(command: &mut Command) -> io::Result<Child> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    command.spawn()
}

/// The child must not have been waited for, or its number could be another's by now.
fn kill_group(child: &mut Child) {
    #[cfg(unix)]
    let _ = rustix::process::kill_process_group(rustix::process::Pid::from_child(child), rustix::process::Signal::KILL);
    let _ = child.kill();
}

/// Runs `work` on a thread of its own, with a share in `shared`.
fn detach<T: Send + Sync + 'static>(shared: &Arc<T>, work: impl FnOnce(&Arc<T>) + Send + 'static) {
    let shared = shared.clone();
    thread::spawn(move || work(&shared));
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A name for what the guard keeps about one version of a unit in one scope.
fn key(project: &Project, id: &UnitId, digest: sealpack_core::Digest) -> String {
    let unit = format!("\n{id}\n{digest}");
    sealpack_core::Digest::of_parts([project.folder.as_os_str().as_encoded_bytes(), unit.as_bytes()]).hex()
}

/// A program's full path. A relative entry in `PATH` is passed over, because it would search the project.
pub fn find_program(name: &str) -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
    let candidates: Vec<_> = match name.contains(std::path::is_separator) {
        true => std::path::absolute(name).into_iter().collect(),
        false => folders.map(|folder| folder.join(name)).collect(),
    };
    let endings: &[&str] = if cfg!(windows) { &["exe", "cmd", "bat", ""] } else { &[""] };
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && (cfg!(windows) || disk::is_executable(&it)));
    let found =
        candidates.iter().flat_map(|path| endings.iter().map(|end| path.with_added_extension(end))).find(is_program);
    found.ok_or_else(|| {
        Error::unavailable(format!("there is no program `{name}`")).hint("install it, or add its folder to PATH")
    })
}

/// Where a variable is not set, agents pass on nothing, an empty value or the reference itself.
fn value_of(name: &str) -> Option<String> {
    let unset = [String::new(), format!("${{{name}}}"), format!("${{env:{name}}}")];
    std::env::var(name).ok().filter(|value| !unset.contains(value))
}

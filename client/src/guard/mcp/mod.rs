//! `sealpack run`: a stdio proxy between an agent and one MCP server, local or remote.

mod proxy;
mod remote;
mod skills;
pub mod tools;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use sealpack_core::unit::mcp::{Launch, Local, Piece, Text, Variable};

use self::proxy::Proxy;
use self::remote::Remote;
use super::sandbox::Sandbox;
use super::{
    Held, Lease, MAX_MESSAGE_BYTES, check_length, detach, exit_code, find_program, kill_group, locked, spawn_group,
    value_of,
};
use crate::stored::manifest::Source;
use crate::{Error, Result};

/// How long a start waits for the registry's news. Later news stops the server.
const NEWS_PATIENCE: Duration = Duration::from_secs(1);
/// How long a server may take to finish once the agent has gone.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

/// The way to the server.
trait Upstream: Send + Sync {
    fn send(&self, message: &[u8]);
    /// Asks the server to finish.
    fn close(&self);
}

enum End {
    Agent(io::Result<()>),
    Server(io::Result<()>),
    Lease,
}

enum Process {
    Confined(Box<Sandbox>),
    Free(Child),
}

/// Serves until the agent or the server is done, or the unit's lease ends. Returns the server's exit status.
pub fn run(held: Held) -> Result<u8> {
    let lease = Lease::new(held)?;
    let server = lease.held.unit.about().server.as_ref();
    let launch =
        server.ok_or_else(|| Error::invalid(format!("`{}` is not an MCP server", lease.held.pin.id)))?.launch();
    if let Some(Variable { name, .. }) = launch.variables().find(|it| !it.optional && value_of(&it.name).is_none()) {
        return Err(Error::invalid(format!("`{}` needs the variable `{name}`", lease.held.pin.id))
            .hint("set it where the agent is started"));
    }
    if lease.held.pin.source == Source::Registry {
        let (sender, refreshed) = mpsc::channel::<()>();
        detach(&lease, |lease| (lease.refresh(), drop(sender)).0);
        let _ = refreshed.recv_timeout(NEWS_PATIENCE);
    }
    lease.authorize(&lease.token()?, super::lease::PROCESS, "start")?;

    let secrets = launch.variables().filter(|variable| variable.secret).filter_map(|variable| value_of(&variable.name));
    let (proxy, (sender, ends)) = (Arc::new(Proxy::new(&lease, secrets.collect())?), mpsc::channel());
    let (upstream, process) = match launch {
        Launch::Local(local) => start(&proxy, local, sender.clone()).map(|(pipe, process)| (pipe, Some(process)))?,
        Launch::Remote(remote) => (Remote::open(&proxy, remote, sender.clone())?, None),
    };
    let on_lease = sender.clone();
    lease.watch(move || _ = on_lease.send(End::Lease));
    detach(&proxy, move |proxy| {
        let read = each_line(io::stdin().lock(), |line| {
            proxy.on_agent(line, &*upstream);
            Ok(())
        });
        let _ = sender.send(End::Agent(read));
        upstream.close();
    });

    let end = match ends.recv() {
        Ok(End::Agent(Ok(()))) => ends.recv_timeout(EXIT_PATIENCE).ok(),
        end => end.ok(),
    };
    let status = process.map_or(Ok(0), |process| process.stop(matches!(end, Some(End::Server(Ok(()))))));
    let outcome = match (lease.ended(), end) {
        (Some(error), _) => Err(error),
        (_, Some(End::Agent(Err(cause)) | End::Server(Err(cause)))) => {
            Err(Error::unavailable("the connection failed").cause(cause))
        }
        _ => status,
    };
    proxy.finish(&outcome);
    outcome
}

fn start(proxy: &Arc<Proxy>, local: &Local, ends: Sender<End>) -> Result<(Box<dyn Upstream>, Process)> {
    let args = local.args.iter().map(|word| fill(word, str::to_owned));
    let is_set = |text: &Text| text.variables().all(|variable| value_of(&variable.name).is_some());
    let (set, unset): (Vec<_>, Vec<_>) = local.env.iter().partition(|(_, text)| is_set(text));
    let env: BTreeMap<_, _> = set.into_iter().map(|(name, text)| (name.clone(), fill(text, str::to_owned))).collect();
    let mut process = if proxy.lease.held.boundary.is_some() {
        let command = [local.command.clone()].into_iter().chain(args).collect();
        Process::Confined(Sandbox::start(&proxy.lease, command, env, true)?.into())
    } else {
        let mut command = Command::new(find_program(&local.command)?);
        for name in unset.iter().map(|(name, _)| name.as_str()).chain(["SEALPACK_TOKEN", "SEALPACK_KEY"]) {
            command.env_remove(name);
        }
        let child = spawn_group(command.args(args).envs(env).stdin(Stdio::piped()).stdout(Stdio::piped()));
        Process::Free(
            child.map_err(|cause| Error::unavailable(format!("cannot start `{}`", local.command)).cause(cause))?,
        )
    };
    let child = process.child();
    let (stdin, stdout) = (child.stdin.take(), child.stdout.take().expect("it was piped"));
    detach(proxy, move |proxy| {
        let read = each_line(BufReader::new(stdout), |line| {
            proxy.on_server(line);
            Ok(())
        });
        let _ = ends.send(End::Server(read));
    });
    Ok((Box::new(Mutex::new(stdin)), process))
}

impl Process {
    fn child(&mut self) -> &mut Child {
        match self {
            Self::Confined(sandbox) => sandbox.child(),
            Self::Free(child) => child,
        }
    }

    /// A server that has closed its output is given a moment to exit by itself.
    fn stop(mut self, is_leaving: bool) -> Result<u8> {
        let child = self.child();
        let mut moments = (0..if is_leaving { 1000 } else { 0 }).inspect(|_| thread::sleep(Duration::from_millis(1)));
        let status = moments.find_map(|_| child.try_wait().ok()?);
        if status.is_none() {
            kill_group(child);
        }
        match self {
            Self::Confined(mut sandbox) => sandbox.wait().map(drop)?,
            Self::Free(mut child) => drop(child.wait()),
        }
        Ok(status.map_or(0, exit_code))
    }
}

impl Upstream for Mutex<Option<std::process::ChildStdin>> {
    fn send(&self, message: &[u8]) {
        // A server that has gone is noticed where its output is read.
        locked(self).iter_mut().for_each(|stdin| _ = stdin.write_all(message));
    }

    fn close(&self) {
        locked(self).take();
    }
}

/// Gives each line with its ending.
fn each_line(mut reader: impl BufRead, mut take: impl FnMut(&mut [u8]) -> io::Result<()>) -> io::Result<()> {
    let mut line = Vec::new();
    while reader.by_ref().take(MAX_MESSAGE_BYTES + 1).read_until(b'\n', &mut line)? > 0 {
        check_length(&line)?;
        take(&mut line)?;
        line.clear();
    }
    Ok(())
}

fn fill(text: &Text, escape: impl Fn(&str) -> String) -> String {
    let pieces = text.pieces().iter().map(|piece| match piece {
        Piece::Literal(text) => text.clone(),
        Piece::Variable(variable) => escape(&value_of(&variable.name).unwrap_or_default()),
    });
    pieces.collect()
}

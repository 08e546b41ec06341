//! A signal ends the sandbox instead of this process, which then still collects its output and tidies up.
//!
//! While the sandbox is being built, the signal is held: if bubblewrap ends then, its child goes on mounting, or waits
//! for ever. One that comes a second or more later does not wait.

use std::os::fd::OwnedFd;
use std::process::{self, Child};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{fs, future, io, mem, thread};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tokio::signal::unix::{SignalKind, signal};

use crate::guard::locked;

pub struct Signals(Arc<Mutex<State>>);

enum State {
    Starting,
    Holding(Signal, Instant),
    Forwarding(OwnedFd),
}

impl Signals {
    /// What this process was told to ignore, as by `nohup`, stays ignored.
    pub fn catch() -> io::Result<Self> {
        let (state, ignored) = (Arc::new(Mutex::new(State::Starting)), ignored()?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let kinds = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT];
        for kind in kinds.into_iter().filter(|kind| ignored >> (kind.as_raw() - 1) & 1 == 0) {
            let _inside = runtime.enter();
            let (mut arrivals, state) = (signal(SignalKind::from_raw(kind.as_raw()))?, state.clone());
            runtime.spawn(async move {
                while arrivals.recv().await.is_some() {
                    locked(&state).receive(kind);
                }
            });
        }
        thread::spawn(move || runtime.block_on(future::pending::<()>()));
        Ok(Self(state))
    }

    /// Returns whether a signal was held, which `child` has now been sent.
    pub fn forward_to(&self, child: &Child) -> io::Result<bool> {
        let process = pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
        let mut state = locked(&self.0);
        let State::Holding(held, _) = mem::replace(&mut *state, State::Forwarding(process)) else { return Ok(false) };
        state.receive(held);
        Ok(true)
    }
}

impl State {
    fn receive(&mut self, signal: Signal) {
        match self {
            Self::Starting => *self = Self::Holding(signal, Instant::now()),
            // `timeout` sends two at once: to the process, and to its group.
            Self::Holding(_, since) if since.elapsed().as_secs() == 0 => {}
            Self::Holding(..) => process::exit(128 + signal.as_raw()),
            Self::Forwarding(process) => _ = pidfd_send_signal(process, signal),
        }
    }
}

/// One bit for each signal.
fn ignored() -> io::Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap_or_default();
    u64::from_str_radix(mask.trim(), 16).map_err(io::Error::other)
}

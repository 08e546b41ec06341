//! Everything that operations take from the world around them: folders, the network, the clock and the user.

use std::net::{IpAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::{env, io, thread};

use jiff::Timestamp;
use sealpack_core::parallel;

use crate::agents::{Agents, Home};
use crate::http::Http;
use crate::{Error, Result};

/// Enough to hide the round trips of a usual install.
const MAX_WORKERS: usize = 32;

pub type Resolver = Arc<dyn Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync>;

#[derive(Clone)]
pub struct Context {
    /// The user's manifest, trust list, policy, keys and tokens.
    pub config: PathBuf,
    /// What can be fetched or computed again.
    pub cache: PathBuf,
    /// The machine's trust list and policy. No variable or flag moves it.
    pub machine: PathBuf,
    pub home: Option<Home>,
    /// Who audit rows name.
    pub actor: String,
    /// Use only what is cached.
    pub offline: bool,
    pub resolver: Resolver,
    pub clock: fn() -> Timestamp,
    pub progress: Arc<dyn Fn(Progress) + Send + Sync>,
    http: Arc<Http>,
    agents: Arc<OnceLock<Result<Agents>>>,
}

pub enum Progress<'a> {
    Working {
        doing: &'a str,
        done: usize,
        total: usize,
    },
    /// Something outside this process has to finish first.
    Waiting(&'a str),
}

impl Context {
    /// Uses `$SEALPACK_HOME`, or else the platform's configuration and cache folders.
    pub fn from_env() -> Result<Self> {
        let own = env::var_os("SEALPACK_HOME")
            .filter(|home| !home.is_empty())
            .and_then(|home| std::path::absolute(home).ok());
        let platform = || Some((dirs::config_dir()?.join("sealpack"), dirs::cache_dir()?.join("sealpack")));
        let (config, cache) =
            (own.map(|home| (home.clone(), home.join("cache"))).or_else(platform)).ok_or_else(|| {
                Error::invalid("there is no home folder").hint("set SEALPACK_HOME to a folder for Sealpack")
            })?;
        Ok(Self { home: Home::from_env(), ..Self::new(config, cache) })
    }

    pub fn new(config: PathBuf, cache: PathBuf) -> Self {
        let user = ["USER", "USERNAME", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok());
        Self {
            http: Arc::new(Http::new(&config)),
            config,
            cache,
            machine: if cfg!(windows) { r"C:\ProgramData\sealpack" } else { "/etc/sealpack" }.into(),
            home: None,
            actor: user.unwrap_or_else(|| "unknown".to_owned()),
            offline: false,
            resolver: Arc::new(|host| Ok((host, 443).to_socket_addrs()?.map(|address| address.ip()).collect())),
            clock: Timestamp::now,
            progress: Arc::new(|_| {}),
            agents: Arc::default(),
        }
    }

    pub fn http(&self) -> Result<&Http> {
        if self.offline {
            return Err(Error::unavailable("this needs the network").hint("run it without `--offline`"));
        }
        Ok(&self.http)
    }

    /// The built-in agents, and those that the machine and the user describe. A project cannot add one.
    pub fn agents(&self) -> Result<&Agents> {
        let load = || Agents::load(&[self.machine.join("agents"), self.config.join("agents")]).map_err(Error::invalid);
        self.agents.get_or_init(load).as_ref().map_err(Error::clone)
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// The time as logs count it.
    pub fn unix_seconds(&self) -> u64 {
        self.now().as_second().try_into().unwrap_or(0)
    }

    /// Like [`Self::each`], for work that waits for nothing: more threads than processors would only cost memory.
    pub fn compute<'a, T: Sync, R: Send>(
        &self,
        doing: &str,
        items: &'a [T],
        work: impl Fn(&'a T) -> R + Sync,
    ) -> Vec<R> {
        parallel::map(items, self.counting(doing, items.len(), work))
    }

    /// Maps `items` in parallel, in order, and reports progress as `doing`.
    pub fn each<'a, T: Sync, R: Send>(&self, doing: &str, items: &'a [T], work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
        let (next, work) = (AtomicUsize::new(0), self.counting(doing, items.len(), work));
        let worker = || {
            let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            claimed.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
        };
        let mut results = thread::scope(|scope| {
            // If the system refuses a thread, the others take its share.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, worker).ok();
            let others: Vec<_> = (1..items.len().min(MAX_WORKERS)).map_while(spawn).collect();
            let mut results = worker();
            for other in others {
                results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results
        });
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// `work`, reporting progress each time that it is done.
    fn counting<T, R>(&self, doing: &str, total: usize, work: impl Fn(T) -> R + Sync) -> impl Fn(T) -> R + Sync {
        let done = AtomicUsize::new(0);
        let report = move |done| (self.progress)(Progress::Working { doing, done, total });
        report(0);
        move |item| {
            let result = work(item);
            report(done.fetch_add(1, Ordering::Relaxed) + 1);
            result
        }
    }
}

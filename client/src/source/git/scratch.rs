//! A scratch repository, and the `git` program run in it with limits on what it may download and print.

use std::fs;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use sealpack_core::wire::Category;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::error::IoContext;
use crate::stored::disk;
use crate::{Context, Error, Result};

const MAX_DOWNLOAD_BYTES: u64 = 1 << 30;

/// Room for a list of some 500,000 files. A few small trees that repeat each other can hold billions.
const MAX_OUTPUT_BYTES: u64 = 64 << 20;

const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsync=none",
    "fetch.unpackLimit=1",
    "gc.auto=0",
    "maintenance.auto=false",
    "http.lowSpeedLimit=1",
];

/// Set while git runs a hook, and aimed at the hook's repository.
const INHERITED: [&str; 6] = [
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
];

pub struct Scratch {
    folder: TempDir,
    is_plain_http: bool,
}

impl Scratch {
    /// For fetching from `url`.
    pub fn new(context: &Context, url: &str) -> Result<Self> {
        let this = Self { folder: disk::scratch(&context.cache.join("git"))?, is_plain_http: url.starts_with("http:") };
        this.run(&["init", "--quiet", "--bare", "--template="]).map(|_| this)
    }

    /// Makes `refs/wanted` the ref's commit, with no history if the server can do that. False if there is no such ref.
    pub fn fetch(&self, url: &str, reference: &str) -> Result<bool> {
        let fetch = |options: &[&str], refspecs: &[&str]| {
            let command = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
            self.download(&[&command, options, &["--", url], refspecs].concat())
        };
        let says = |error: &Error, words: &str| error.to_string().contains(words);
        let wanted = format!("{reference}:refs/wanted");
        let fetched = match fetch(&["--depth=1"], &[&wanted]) {
            Err(error) if says(&error, "support shallow") => fetch(&[], &[&wanted]),
            fetched => fetched,
        };
        let error = match fetched {
            Err(error) if error.category == Category::Unavailable => error,
            fetched => return fetched.map(|()| true),
        };
        if !["find remote ref", "not our ref", "unadvertised object"].iter().any(|words| says(&error, words)) {
            return Err(error.hint("check the address, and that `git ls-remote` can read it"));
        } else if reference.len() < 7 || !reference.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(false);
        }
        // No server hands out a commit by a short id, and not all do by a whole one.
        fetch(&[], &["refs/heads/*:refs/all/heads/*", "refs/tags/*:refs/all/tags/*"])?;
        Ok(self.run(&["update-ref", "refs/wanted", &format!("{reference}^{{commit}}")]).is_ok())
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.output(arguments, Stdio::null(), MAX_OUTPUT_BYTES)
    }

    /// The objects' contents, each between two line feeds, which must come to `bytes`.
    pub fn contents(&self, objects: &str, bytes: u64) -> Result<Vec<u8>> {
        let list = self.folder.path().join("wanted-objects");
        let input = fs::write(&list, objects).and_then(|()| fs::File::open(&list)).at("write", &list)?;
        let output = self.output(&["cat-file", "--batch=", "--buffer"], input.into(), bytes)?;
        let is_whole = output.len() as u64 == bytes;
        is_whole.then_some(output).ok_or_else(|| Error::unavailable("git did not give every file of the commit"))
    }

    fn output(&self, arguments: &[&str], input: Stdio, limit: u64) -> Result<Vec<u8>> {
        let mut child = self.start(Command::new("git"), arguments, input, Stdio::piped())?;
        let mut output = Vec::new();
        let read = child.stdout.take().map(|stdout| stdout.take(limit + 1).read_to_end(&mut output));
        if output.len() as u64 > limit {
            return Err(stop(
                child,
                format!("the list of its files is longer than the limit of {}", disk::size(limit)),
            ));
        }
        self.finish(child)?;
        read.transpose().at("read", self.folder.path()).map(|_| output)
    }

    /// Git has no limit of its own on a fetch, so the folder is watched as it grows.
    fn download(&self, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(if cfg!(unix) { "sh" } else { "git" });
        if cfg!(unix) {
            // Git's helpers can outlive it. This ends one that goes on writing; a block is 512 or 1,024 bytes.
            let blocks = MAX_DOWNLOAD_BYTES / 256;
            command.arg("-c").arg(format!(r#"ulimit -c 0; ulimit -f {blocks} 2>/dev/null; exec git "$@""#)).arg("sh");
        }
        let (mut child, start) = (self.start(command, arguments, Stdio::null(), Stdio::null())?, Instant::now());
        loop {
            let is_running = matches!(child.try_wait(), Ok(None));
            if bytes_in(self.folder.path()) > MAX_DOWNLOAD_BYTES {
                let limit = disk::size(MAX_DOWNLOAD_BYTES);
                return Err(stop(child, format!("the download is larger than the limit of {limit}")));
            } else if !is_running {
                return self.finish(child);
            }
            std::thread::sleep((start.elapsed() / 32).clamp(Duration::from_millis(1), Duration::from_millis(100)));
        }
    }

    fn start(&self, mut command: Command, arguments: &[&str], input: Stdio, output: Stdio) -> Result<Child> {
        command.env("GIT_DIR", self.folder.path()).env("LC_ALL", "C").env("GIT_HTTP_LOW_SPEED_TIME", "60");
        command.env("GIT_ALLOW_PROTOCOL", if self.is_plain_http { "http" } else { "https:ssh:file" });
        command.envs((!std::io::stdin().is_terminal()).then_some(("GIT_TERMINAL_PROMPT", "0")));
        INHERITED.iter().for_each(|name| _ = command.env_remove(name));
        // Plain HTTP goes only to loopback, and a redirect could lead it elsewhere.
        let settings = SETTINGS.into_iter().chain(self.is_plain_http.then_some("http.followRedirects=false"));
        command.args(settings.flat_map(|setting| ["-c", setting])).args(arguments);
        let errors = fs::File::create(self.errors()).at("write", &self.errors())?;
        command.stdin(input).stdout(output).stderr(errors).spawn().map_err(cannot_run)
    }

    fn finish(&self, mut child: Child) -> Result<()> {
        if child.wait().map_err(cannot_run)?.success() {
            return Ok(());
        }
        let mut said = Vec::new();
        fs::File::open(self.errors())
            .and_then(|file| file.take(16 << 10).read_to_end(&mut said))
            .map_err(cannot_run)?;
        let said = String::from_utf8_lossy(&said);
        let words = said.split_whitespace().filter(|word| !["fatal:", "error:"].contains(word)).take(60);
        Err(Error::unavailable(words.map(without_login).collect::<Vec<_>>().join(" ")))
    }

    /// Inside the folder, so that what a server has git print counts as downloaded.
    fn errors(&self) -> PathBuf {
        self.folder.path().join("errors")
    }
}

fn stop(mut child: Child, reason: String) -> Error {
    let _ = child.kill().and_then(|()| child.wait());
    Error::invalid(reason).hint("clone the repository, and install the folder that you need")
}

/// Each file counts as a block at least, so that there cannot be endless empty ones.
fn bytes_in(folder: &Path) -> u64 {
    let files = WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.map(|metadata| metadata.len().max(4096)).sum()
}

fn cannot_run(cause: std::io::Error) -> Error {
    Error::unavailable("cannot run `git`").cause(cause).hint("install git")
}

/// Git can quote an address with its user name, which is often a token.
fn without_login(word: &str) -> String {
    let parts = word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    parts.map_or_else(|| word.to_owned(), |(scheme, rest)| format!("{scheme}://{rest}"))
}

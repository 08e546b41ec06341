//! Reads one commit through the `git` program, which brings the user's credentials and proxies.
//!
//! Nothing is checked out. Blobs are read from a scratch repository, so no hook, filter, attribute or line-ending
//! setting can run or change a byte, and no submodule is fetched.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{IsTerminal, Seek, Write};
use std::process::{Command, Stdio};

use bytes::Bytes;
use sealpack_core::{File, Limits};
use tempfile::TempDir;

use super::address::{Address, Form};
use crate::error::IoContext;
use crate::source::folder::{Take, marker_kind};
use crate::source::tree::{Entry, REPOSITORY_LIMITS, SERVER_FILES, Tree, folders_of, inside, split};
use crate::stored::disk;
use crate::{Context, Error, Result};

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

/// One fetched commit.
pub struct Commit {
    pub id: String,
    git: Git,
}

struct Git {
    folder: TempDir,
    is_plain_http: bool,
}

/// A line of `git ls-tree`.
struct Listed<'a> {
    mode: &'a str,
    object: &'a str,
    size: u64,
    path: &'a str,
}

impl Commit {
    /// For a web page's address, this also settles where the ref ends.
    pub fn fetch(context: &Context, address: &mut Address) -> Result<Self> {
        if !address.url.starts_with("file:") {
            context.http()?;
        }
        let git =
            Git { folder: disk::scratch(&context.cache.join("git"))?, is_plain_http: address.url.starts_with("http:") };
        git.run(&["init", "--quiet", "--bare", "--template="], Stdio::null())?;
        let asked = address.reference.clone().unwrap_or("HEAD".to_owned());
        let mut reference = asked.clone();
        while !git.fetch(&address.url, &reference)? {
            if address.form != Form::Page || address.path.is_empty() {
                return Err(Error::not_found(format!("it has no branch, tag or commit `{asked}`"))
                    .hint("give one after `#`, as in `#main` or `#v1.0.0:skills/pdf`"));
            }
            let (next, rest) = address.path.split_once('/').unwrap_or((&address.path, ""));
            reference = format!("{reference}/{next}");
            *address = Address { path: String::new(), ..address.clone() }.at(Some(&reference), rest)?;
        }
        let id = git.run(&["rev-parse", "--verify", "refs/wanted^{commit}"], Stdio::null())?;
        Ok(Self { id: String::from_utf8_lossy(&id).trim().to_owned(), git })
    }

    /// Every path at or below `paths`, with the content of those that a unit or a plugin could need.
    pub fn tree(&self, name: String, paths: &[String]) -> Result<Tree> {
        let listing = self.git.run(&["ls-tree", "-r", "-l", "-z", &self.id], Stdio::null())?;
        let listing = String::from_utf8_lossy(&listing);
        let is_asked = |listed: &Listed| paths.iter().any(|path| inside(listed.path, path).is_some());
        let all: Vec<_> = listing.split('\0').filter_map(Listed::parse).filter(is_asked).collect();

        // Whether a marker makes a unit can depend on what it says, so those are read first.
        let is_telling = |name: &str| {
            let is_plugins = name == "plugin.json" || (name.contains("mcp") && name.ends_with(".json"));
            marker_kind(name).is_some() || SERVER_FILES.contains(&name) || is_plugins
        };
        let unread = all.iter().map(|listed| (listed.path.to_owned(), Entry::Unusable("was not read".to_owned())));
        let mut tree = Tree { name, entries: unread.collect(), is_repository: true, is_sealed: false };
        let (first, rest): (Vec<_>, Vec<_>) = all.iter().partition(|listed| is_telling(split(listed.path).1));
        tree.entries.extend(self.read(first)?);

        let units: BTreeSet<_> = paths.iter().flat_map(|path| tree.folders(path, Take::Authored)).collect();
        let is_needed = |listed: &&Listed| {
            let unit = folders_of(listed.path).filter(|folder| units.contains(folder)).last();
            unit.and_then(|unit| inside(listed.path, unit))
                .is_some_and(|rest| Take::Authored.left_out_part(rest).is_none())
        };
        let needed = rest.into_iter().filter(is_needed).collect();
        tree.entries.extend(self.read(needed)?);
        Ok(tree)
    }

    fn read(&self, listed: Vec<&Listed>) -> Result<BTreeMap<String, Entry>> {
        let (blobs, others): (Vec<_>, Vec<_>) = listed.into_iter().partition(|listed| listed.fault().is_none());
        let unusable = |listed: &Listed| Some((listed.path.to_owned(), Entry::Unusable(listed.fault()?)));
        let mut entries: BTreeMap<_, _> = others.into_iter().filter_map(unusable).collect();
        let mut tally = REPOSITORY_LIMITS.tally();
        blobs.iter().try_for_each(|blob| tally.add(blob.path, blob.size)).map_err(Error::invalid)?;

        let (folder, names) =
            (self.git.folder.path(), String::from_iter(blobs.iter().flat_map(|blob| [blob.object, "\n"])));
        let mut input: fs::File = tempfile::tempfile_in(folder).at("write in", folder)?;
        input.write_all(names.as_bytes()).and_then(|()| input.rewind()).at("write in", folder)?;
        let mut output = Bytes::from(self.git.run(&["cat-file", "--batch=", "--buffer"], input.into())?);
        // With an empty format, each blob comes between two line feeds.
        if output.len() as u64 != blobs.iter().map(|blob| blob.size + 2).sum::<u64>() {
            return Err(Error::unavailable("git did not give every file of the commit"));
        }
        for blob in blobs {
            let size = blob.size as usize;
            entries.insert(blob.path.to_owned(), blob.entry(output.split_to(size + 2).slice(1..size + 1)));
        }
        Ok(entries)
    }
}

impl Git {
    /// Makes `refs/wanted` the ref's commit, with no history if the server can do that. False if there is no such ref.
    fn fetch(&self, url: &str, reference: &str) -> Result<bool> {
        let fetch = |options: &[&str], refspecs: &[&str]| {
            let command = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
            self.run(&[&command, options, &["--", url], refspecs].concat(), Stdio::null())
        };
        let says = |error: &Error, words: &str| error.to_string().contains(words);
        let wanted = format!("{reference}:refs/wanted");
        let fetched = match fetch(&["--depth=1"], &[&wanted]) {
            Err(error) if says(&error, "support shallow") => fetch(&[], &[&wanted]),
            fetched => fetched,
        };
        let Err(error) = fetched else { return Ok(true) };
        if !["find remote ref", "not our ref", "unadvertised object"].iter().any(|words| says(&error, words)) {
            return Err(error.hint("check the address, and that `git ls-remote` can read it"));
        } else if reference.len() < 7 || !reference.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(false);
        }
        // No server hands out a commit by a short id, and not all do by a whole one.
        fetch(&[], &["refs/heads/*:refs/all/heads/*", "refs/tags/*:refs/all/tags/*"])?;
        Ok(self.run(&["update-ref", "refs/wanted", &format!("{reference}^{{commit}}")], Stdio::null()).is_ok())
    }

    fn run(&self, arguments: &[&str], input: Stdio) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
        command.env("GIT_DIR", self.folder.path()).env("LC_ALL", "C").env("GIT_HTTP_LOW_SPEED_TIME", "60");
        command.env("GIT_ALLOW_PROTOCOL", if self.is_plain_http { "http" } else { "https:ssh:file" });
        command.envs((!std::io::stdin().is_terminal()).then_some(("GIT_TERMINAL_PROMPT", "0")));
        INHERITED.iter().for_each(|name| _ = command.env_remove(name));
        // Plain HTTP goes only to loopback, and a redirect could lead it elsewhere.
        let settings = SETTINGS.into_iter().chain(self.is_plain_http.then_some("http.followRedirects=false"));
        command.args(settings.flat_map(|setting| ["-c", setting])).args(arguments).stdin(input);
        let output = command
            .output()
            .map_err(|cause| Error::unavailable("cannot run `git`").cause(cause).hint("install git"))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let words = said.split_whitespace().filter(|word| !["fatal:", "error:"].contains(word)).take(60);
        Err(Error::unavailable(words.map(without_login).collect::<Vec<_>>().join(" ")))
    }
}

impl<'a> Listed<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (fields, path) = line.split_once('\t')?;
        let [mode, _, object, size] = fields.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        Some(Self { mode, object, size: size.parse().unwrap_or(0), path })
    }

    fn fault(&self) -> Option<String> {
        let limit = Limits::default().file_bytes;
        if self.mode == "160000" {
            Some("is a submodule, which is never fetched; clone the repository and install its folder".to_owned())
        } else if self.path.contains(char::REPLACEMENT_CHARACTER) {
            Some("has a name that is not UTF-8".to_owned())
        } else {
            (self.size > limit).then(|| format!("is larger than the limit of {} MiB for one file", limit >> 20))
        }
    }

    fn entry(&self, content: Bytes) -> Entry {
        if self.mode == "120000" {
            Entry::Link(String::from_utf8_lossy(&content).into_owned())
        } else if content.starts_with(b"version https://git-lfs.github.com/spec/v1\noid ") {
            Entry::Unusable("is kept in Git LFS; clone the repository and install its folder".to_owned())
        } else {
            Entry::File(File::new(content).with_executable(self.mode == "100755"))
        }
    }
}

/// Git can quote an address with its user name, which is often a token.
fn without_login(word: &str) -> String {
    let parts = word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    parts.map_or_else(|| word.to_owned(), |(scheme, rest)| format!("{scheme}://{rest}"))
}

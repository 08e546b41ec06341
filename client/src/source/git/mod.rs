//! Reads one commit through the `git` program, which brings the user's credentials and proxies.
//!
//! Nothing is checked out. Blobs are read from a scratch repository, so no hook, filter, attribute or line-ending
//! setting can run or change a byte, and no submodule is fetched.

mod scratch;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use sealpack_core::{File, Limits};

use self::scratch::Scratch;
use super::address::{Address, Form};
use crate::source::folder::{Take, marker_kind};
use crate::source::plugin::{self, Plugin};
use crate::source::tree::{Entry, REPOSITORY_LIMITS, SERVER_FILES, Tree, folders_of, inside, split};
use crate::{Context, Error, Result};

/// One fetched commit.
pub struct Commit {
    pub id: String,
    git: Scratch,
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
        let git = Scratch::new(context, &address.url)?;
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
        let id = git.run(&["rev-parse", "--verify", "refs/wanted^{commit}"])?;
        Ok(Self { id: String::from_utf8_lossy(&id).trim().to_owned(), git })
    }

    /// Every path at or below `paths`, with the content of those that a unit or a plugin could need.
    pub fn tree(&self, name: String, paths: &[String]) -> Result<Tree> {
        let listing = self.git.run(&["ls-tree", "-r", "-l", "-z", &self.id])?;
        let listing = String::from_utf8_lossy(&listing);
        let is_asked = |listed: &Listed| paths.iter().any(|path| inside(listed.path, path).is_some());
        let all: Vec<_> = listing.split('\0').filter_map(Listed::parse).filter(is_asked).collect();

        // Whether a marker makes a unit can depend on what it says, so those are read first.
        let is_telling =
            |name: &str| marker_kind(name).is_some() || SERVER_FILES.contains(&name) || name == plugin::FILE;
        let unread = all.iter().map(|listed| (listed.path.to_owned(), Entry::Unusable("was not read".to_owned())));
        let mut tree = Tree { name, entries: unread.collect(), is_repository: true, is_sealed: false };
        let (first, rest): (Vec<_>, Vec<_>) = all.iter().partition(|listed| is_telling(split(listed.path).1));
        tree.entries.extend(self.read(first)?);

        let units: BTreeSet<_> = paths.iter().flat_map(|path| tree.folders(path, Take::Authored)).collect();
        let plugins = all.iter().filter_map(|listed| Plugin::read(listed.path, tree.file(listed.path)?.bytes())?.ok());
        let server_lists: BTreeSet<_> = plugins.flat_map(|plugin| plugin.server_files()).collect();
        let is_needed = |listed: &&Listed| {
            let unit = folders_of(listed.path).filter(|folder| units.contains(folder)).last();
            let rest = unit.and_then(|unit| inside(listed.path, unit));
            rest.is_some_and(|rest| Take::Authored.left_out_part(rest).is_none()) || server_lists.contains(listed.path)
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

        let objects = String::from_iter(blobs.iter().flat_map(|blob| [blob.object, "\n"]));
        let mut output = Bytes::from(self.git.contents(&objects, blobs.iter().map(|blob| blob.size + 2).sum())?);
        for blob in blobs {
            let size = blob.size as usize;
            entries.insert(blob.path.to_owned(), blob.entry(output.split_to(size + 2).slice(1..size + 1)));
        }
        Ok(entries)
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

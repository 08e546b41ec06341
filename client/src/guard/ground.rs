//! Where a boundary's paths lie on this machine, and the paths that no boundary opens.

use std::path::{Path, PathBuf};

use sealpack_core::boundary::PathPattern;

use crate::agents::Place;
use crate::stored::disk;
use crate::{Context, Result};

pub struct Ground<'a> {
    context: &'a Context,
    pub root: &'a Path,
    pub home: PathBuf,
}

impl<'a> Ground<'a> {
    pub fn new(context: &'a Context, root: &'a Path) -> Self {
        let home = disk::resolve(context.home.as_ref().map_or(&context.config, |home| home.dir()));
        Self { context, root, home }
    }

    /// Where a forbidden pattern really starts, and its parts from there on.
    pub fn locate<'p>(&self, pattern: &'p PathPattern) -> (PathBuf, &'p [String]) {
        let (start, parts) = pattern.split(self.root, &self.home);
        (disk::resolve(&start), parts)
    }

    /// The same for a grant, which counts for nothing if it leads through a link that it may not follow.
    pub fn locate_grant<'p>(&self, pattern: &'p PathPattern) -> Option<(PathBuf, &'p [String])> {
        let (named, (real, parts)) = (pattern.split(self.root, &self.home).0, self.locate(pattern));
        (real == named || (pattern.follows_links() && !named.starts_with(self.root))).then_some((real, parts))
    }

    /// What forbids a path, in words that do not quote it.
    pub fn forbidder(&self, patterns: &[PathPattern], path: &Path) -> Option<String> {
        if self.hidden().iter().any(|hidden| path.starts_with(hidden)) {
            return Some("Sealpack's own folders".to_owned());
        }
        patterns.iter().find(|pattern| holds(self.locate(pattern), path)).map(|pattern| format!("`{pattern}`"))
    }

    pub fn grants<'p>(&self, mut patterns: impl Iterator<Item = &'p PathPattern>, path: &Path) -> bool {
        patterns.any(|pattern| self.locate_grant(pattern).is_some_and(|place| holds(place, path)))
    }

    /// Sealpack's own keys, tokens, tool pins, sessions and handlers.
    pub fn hidden(&self) -> [PathBuf; 2] {
        [&self.context.config, &self.context.cache].map(|folder| disk::resolve(folder))
    }

    /// Many files in it can redirect git's settings and hooks, so only a grant that names it opens it.
    pub fn git(&self) -> PathBuf {
        self.root.join(".git")
    }

    /// What a unit could write to lift its own boundary, or to have an agent or git run its code outside it.
    pub fn protected(&self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::from([".sealpack", ".git/hooks", ".git/config"].map(|name| self.root.join(name)));
        for place in [Place::Project(self.root)].into_iter().chain(self.context.home.as_ref().map(Place::User)) {
            paths.extend(self.context.agents()?.iter().flat_map(|agent| agent.settings(place)));
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }
}

fn holds((start, parts): (PathBuf, &[String]), path: &Path) -> bool {
    path.strip_prefix(start).is_ok_and(|rest| PathPattern::holds(parts, rest))
}

//! People keep credentials and personal settings out of git by ignoring them, and a vendored archive is committed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use sealpack_core::Kind;

use super::survey::Finding;
use crate::gate::Gate;
use crate::project::Project;
use crate::source::{self, Wanted};
use crate::stored::disk;
use crate::{Error, Result};

impl Project {
    /// Takes back the offer of each finding that holds something which git ignores, or might.
    pub(super) fn withhold_ignored(&self, gate: &Gate, findings: &mut [Finding]) {
        let ignored = self.ignored(findings);
        let suspects: Vec<_> = findings.iter().map(|finding| self.suspects(finding, &ignored)).collect();
        let wanted = |(finding, suspects): (&Finding, &Result<Vec<_>>)| -> Result<Wanted> {
            let is_needed = suspects.as_ref().is_ok_and(|suspects| !suspects.is_empty());
            let locked = finding.locked.as_ref().filter(|_| is_needed);
            let locked = locked.ok_or_else(|| Error::not_found("there is nothing to compare"))?;
            locked.wanted(&finding.offer.as_ref().map_err(Error::clone)?.name)
        };
        let wanted: Vec<_> = findings.iter().zip(&suspects).map(wanted).collect();
        let upstreams = source::current(gate, &self.root, &wanted);
        for ((finding, suspects), upstream) in findings.iter_mut().zip(suspects).zip(upstreams) {
            let Ok(offer) = &finding.offer else { continue };
            let theirs = upstream.ok().and_then(|offer| offer.unverified_files).unwrap_or_default();
            let is_upstream = |name: &str| {
                let pair = offer.unverified_files.as_ref().and_then(|ours| ours.get(name)).zip(theirs.get(name));
                pair.is_some_and(|(ours, theirs)| ours.sha256() == theirs.sha256())
            };
            let reason = match suspects.map(|suspects| suspects.into_iter().find(|(name, _)| !is_upstream(name))) {
                Ok(None) => continue,
                Ok(Some((_, path))) => format!("git ignores `{}`", self.shown(&path)),
                Err(error) => error.to_string(),
            };
            finding.offer = Err(Error::conflict(format!(
                "{reason}, and its archive would be committed; `--only {}` takes it anyway",
                finding.name
            )));
        }
    }

    /// The ignored files that no lock's hash vouches for, each with its name in the unit.
    fn suspects(&self, finding: &Finding, ignored: &Result<BTreeSet<PathBuf>>) -> Result<Vec<(String, PathBuf)>> {
        let files = finding.offer.iter().flat_map(|offer| &offer.unverified_files).flat_map(|files| files.iter());
        let (mut suspects, mut seen) = (Vec::new(), BTreeSet::new());
        for (name, file) in files {
            if finding.locked.as_ref().is_some_and(|locked| locked.holds(name.as_str(), file.bytes())) {
                continue;
            }
            for place in &finding.paths {
                let path = if finding.kind == Kind::Mcp { place.clone() } else { place.join(name.as_str()) };
                let folders = path.ancestors().skip(1).take_while(|folder| *folder != self.root);
                if let Some(inner) = folders.filter(|folder| seen.insert(folder.to_path_buf())).find(|it| has_git(it)) {
                    let inner = self.shown(inner);
                    return Err(Error::conflict(format!("`{inner}` is a repository that may ignore files of its own")));
                }
                if ignored.as_ref().map_err(Error::clone)?.contains(&path) {
                    suspects.push((name.to_string(), path));
                }
            }
        }
        Ok(suspects)
    }

    fn ignored(&self, findings: &[Finding]) -> Result<BTreeSet<PathBuf>> {
        let mut places = BTreeSet::new();
        for Finding { kind, paths, .. } in findings {
            places
                .extend(paths.iter().map(|path| if *kind == Kind::Mcp { path.as_path() } else { disk::parent(path) }));
        }
        if places.is_empty() || !(self.root.ancestors().any(has_git) || std::env::var_os("GIT_DIR").is_some()) {
            return Ok(BTreeSet::new());
        }
        let mut git = Command::new("git");
        git.current_dir(&self.root).arg("--literal-pathspecs");
        git.args(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"]).args(places);
        let failed = || Error::conflict("git cannot say which files it ignores");
        let output = git.output().map_err(|cause| failed().cause(cause))?;
        if !output.status.success() {
            return Err(failed().cause(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(|path| self.root.join(path)).collect())
    }
}

fn has_git(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

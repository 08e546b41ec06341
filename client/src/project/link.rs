//! Developer mode, and the links that it allows from skill roots to a folder that an author is editing.
//!
//! A link has no pin, since its files keep changing. It passes the gate when it is made and at each `sync`, which
//! removes it once it does not, or once developer mode is off.

use std::path::{Path, PathBuf};

use sealpack_core::wire::Category;
use sealpack_core::{Kind, UnitName};

use super::commit::Commit;
use super::{Changed, Project};
use crate::error::IoContext;
use crate::gate::{Checked, Gate};
use crate::policy::Forbidden;
use crate::render::{Drift, DriftKind, Ledger, Link, Renderer};
use crate::source::Offer;
use crate::source::folder;
use crate::stored::audit::{self, Row};
use crate::stored::disk::{self, Keep};
use crate::stored::manifest::{Grant, Source, UnitId};
use crate::{Context, Error, Result};

/// Only the user's own command turns it on: no variable, flag or project file does.
pub fn developer_mode(context: &Context) -> bool {
    switch(context).exists()
}

pub fn set_developer_mode(project: &Project, on: bool) -> Result<()> {
    let context = &project.context;
    if on {
        project.gate()?.policy.permits(Forbidden::DeveloperMode)?;
    }
    audit::append(&context.config, &[Row::new(context, "developer-mode", if on { "on" } else { "off" })])?;
    if on { disk::replace(&switch(context), "", Keep::Durable) } else { disk::remove(&switch(context)) }
}

fn switch(context: &Context) -> PathBuf {
    context.config.join("developer-mode")
}

impl Project {
    pub fn link(&self, path: &Path, allows_code: bool) -> Result<Changed> {
        let (gate, source) = (self.gate()?, path.canonicalize().at("read", path)?);
        let checked = self.audited("link", self.check_link(&gate, &source, allows_code))?;
        let (state, id) = (self.lock()?, checked.id());
        let mut commit = self.begin_with_agents(&state, &Default::default())?;
        let renderer = Renderer::new(self, &state.ledger, &state.manifest, &commit.manifest)?;
        let paths: Vec<_> = renderer.skill_roots().into_iter().map(|root| root.join(id.name.as_str())).collect();
        let link = Link { source, paths, allows_code };
        let new: Vec<_> = link.paths.iter().filter(|path| !link.is_at(path)).cloned().collect();
        if state.manifest.pins.contains_key(&id) || new.iter().any(|path| path.symlink_metadata().is_ok()) {
            return Err(
                Error::conflict(format!("the name `{}` is taken", id.name)).hint("remove the other skill first")
            );
        }
        commit.rows.push(Row::new(&self.context, "link", link.source.display()).of(&id, checked.unit().digest()));
        commit.ledger.links.insert(id.name.clone(), link.clone());
        let notes = self.commit(&state, commit)?;
        for path in new {
            std::fs::create_dir_all(disk::parent(&path))
                .and_then(|()| symlink(&link.source, &path))
                .at("link", &path)?;
        }
        Ok(Changed { units: vec![id], notes })
    }

    /// Ends the links among `names`. Returns the other names, and the links' ids.
    pub(super) fn unlink(&self, names: &[String], commit: &mut Commit) -> Result<(Vec<String>, Vec<UnitId>)> {
        let (mut others, mut ids) = (Vec::new(), Vec::new());
        for name in names {
            let linked = name
                .trim_start_matches("skill:")
                .parse::<UnitName>()
                .ok()
                .and_then(|name| commit.ledger.links.remove_entry(&name));
            let Some((name, link)) = linked else {
                others.push(name.clone());
                continue;
            };
            let id = UnitId { kind: Kind::Skill, name };
            commit
                .rows
                .push(Row { unit: Some(id.to_string()), ..Row::new(&self.context, "unlink", link.source.display()) });
            link.paths.iter().filter(|path| link.is_at(path)).try_for_each(|path| disk::remove(path))?;
            ids.push(id);
        }
        Ok((others, ids))
    }

    pub(super) fn refused_links(&self, gate: &Gate, ledger: &Ledger) -> Vec<Drift> {
        let refused = |(name, link): (&UnitName, &Link)| {
            let error = self.check_link(gate, &link.source, link.allows_code).err()?;
            Some(Drift::of(&UnitId { kind: Kind::Skill, name: name.clone() }, DriftKind::Refused, error))
        };
        ledger.links.iter().filter_map(refused).collect()
    }

    pub(super) fn unlink_refused(&self, gate: &Gate, commit: &mut Commit) -> Result<Vec<String>> {
        let refused = self.refused_links(gate, &commit.ledger);
        self.unlink(&Vec::from_iter(refused.iter().map(|drift| drift.unit.to_string())), commit)?;
        Ok(refused.iter().map(|drift| format!("unlinked `{}`: {}", drift.unit, drift.detail)).collect())
    }

    fn check_link(&self, gate: &Gate, source: &Path, allows_code: bool) -> Result<Checked> {
        if !developer_mode(&self.context) {
            return Err(Error::untrusted("a link needs developer mode").hint("turn it on with `sealpack dev on`"));
        }
        gate.policy.permits(Forbidden::DeveloperMode)?;
        let found = folder::find_one(source)?;
        let draft = found.validate(found.read()?)?;
        if draft.kind() != Kind::Skill || found.path != source || !source.is_dir() {
            return Err(Error::invalid("only a skill's own folder can be linked"));
        }
        let checked = Offer::unsigned(&draft, Source::Upload, None)?.check(gate)?;
        if let Some(finding) = checked.blocking().first() {
            return Err(
                Error::untrusted(format!("the scanner blocks it (finding {finding})")).hint("see `sealpack scan`")
            );
        } else if !allows_code && checked.grants().any(|grant| grant == Grant::Code) {
            return Err(Error::new(Category::Pending, "it can run code").hint("link it with `--allow-code`"));
        }
        Ok(checked)
    }
}

impl Link {
    fn is_at(&self, path: &Path) -> bool {
        path.read_link().is_ok_and(|target| target == self.source)
    }
}

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as symlink;

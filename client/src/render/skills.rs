//! Skills are rendered as real folders, the only form that every agent loads.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use sealpack_core::diff::{self, FileChange};
use sealpack_core::unit::{DESCRIPTOR, skill};
use sealpack_core::{Digest, EntryPath, File, Files, Kind, Unit};

use super::{Before, DriftKind, Found, Plan, Renderer, Step, Target, attributes, bytecode};
use crate::agents::Place;
use crate::source::folder::{self, Snapshot, relative};
use crate::source::tree::split;
use crate::stored::disk;
use crate::stored::manifest::{Pin, Scope, TrustState, UnitId};
use crate::{Error, Result};

/// Whatever has a skill's name in each root.
pub type Copies = BTreeMap<PathBuf, Snapshot>;

/// The unit's files as they stand in a skill root: under another name if the pin gives one.
pub fn installed(unit: &Unit, pin: &Pin) -> Result<Files> {
    if pin.id.name == unit.name().name {
        return Ok(unit.files().clone());
    }
    rewrite(unit.files(), |bytes| skill::renamed(bytes, &pin.id.name))
}

/// The inverse of [`installed`], for a copy that is not yet verified.
pub fn authored(copy: &Files, pin: &Pin) -> Files {
    let undone = pin.name_line.as_ref().and_then(|line| rewrite(copy, |bytes| skill::with_name_line(bytes, line)).ok());
    undone.unwrap_or_else(|| copy.clone())
}

fn rewrite(files: &Files, edit: impl Fn(&[u8]) -> Result<String, skill::SkillError>) -> Result<Files> {
    let file = |(path, file): (&EntryPath, &File)| match path.as_str() {
        skill::FILE => {
            Ok((path.clone(), File::new(edit(file.bytes()).map_err(Error::invalid)?).with_executable(file.executable)))
        }
        _ => Ok((path.clone(), file.clone())),
    };
    files.iter().map(file).collect()
}

impl Renderer<'_> {
    pub fn observe(&self, id: &UnitId) -> Result<Copies> {
        let recorded = self.ledger.units.get(id).into_iter().flat_map(|rendered| rendered.folders.keys());
        let recorded = recorded.chain(self.replaced_by(id)).cloned();
        let roots = match id.kind {
            Kind::Skill => self.roots.clone(),
            Kind::Extension => [self.extension_root()?].into(),
            Kind::Mcp | Kind::Ados => return Ok(Copies::new()),
        };
        let paths: BTreeSet<_> = roots.iter().map(|root| root.join(id.name.as_str())).chain(recorded).collect();
        let present = paths.into_iter().filter(|path| path.symlink_metadata().is_ok());
        present
            .map(|path| {
                folder::snapshot(&path).map(|copy| (path, Snapshot { files: without_inert(&copy.files), ..copy }))
            })
            .collect()
    }

    /// Widens the search to every known agent's folders, and returns the units there that Sealpack wrote.
    pub fn find_orphans(&mut self) -> Result<BTreeSet<UnitId>> {
        let (place, home) = (self.project.place()?, self.project.context.home.as_ref());
        // At home, the same folders also hold the user's own units.
        let Place::Project(project) = place else { return Ok(BTreeSet::new()) };
        if home.is_some_and(|home| disk::resolve(home.dir()) == project) {
            return Ok(BTreeSet::new());
        }
        let all: BTreeSet<_> =
            self.project.context.agents()?.iter().flat_map(|agent| agent.skill_roots_read(place)).collect();
        // A plain `skills` folder is where authors keep their work, which may be signed in place.
        let is_agents = |root: &PathBuf| root.starts_with(project) && relative(root, project).starts_with('.');
        let roots: BTreeSet<_> = all.iter().filter_map(|root| root.canonicalize().ok()).filter(is_agents).collect();
        let mut ids = BTreeSet::new();
        let extensions = self.extension_root().map(|root| (Kind::Extension, root));
        for (kind, root) in roots.iter().map(|root| (Kind::Skill, root.clone())).chain(extensions) {
            // A user's copy of a unit has a `sealpack.json` too, but no line in the attributes.
            for path in attributes::listed(&root)?.into_iter().filter(|path| !path.is_symlink()) {
                ids.extend(disk::file_name(&path).parse().map(|name| UnitId { kind, name }));
                self.orphans.insert(path);
            }
        }
        self.roots.extend(roots);
        Ok(ids)
    }

    /// The roots that a skill for all of the manifest's agents goes to.
    pub fn skill_roots(&self) -> BTreeSet<&PathBuf> {
        self.targets.iter().flat_map(|target| &target.root).collect()
    }

    pub(super) fn loaded_skills(&self) -> Result<BTreeSet<PathBuf>> {
        let place = self.project.place()?;
        let read = self.targets.iter().flat_map(|target| target.agent.skill_roots_read(place));
        let roots: BTreeSet<_> = read.map(|root| disk::resolve(&root)).collect();
        let folders = Error::gather(roots.iter().map(|root| disk::list(root)))?.into_iter().flatten();
        Ok(folders.filter(|path| path.join(skill::FILE).exists()).collect())
    }

    pub(super) fn plan_skill(&self, before: &Before, new: Option<(&Pin, &Unit)>, plan: &mut Plan) -> Result<()> {
        let files = new.map(|(pin, unit)| installed(unit, pin)).transpose()?.unwrap_or_default();
        let mut wanted = BTreeSet::new();
        for (pin, target) in new.iter().flat_map(|(pin, _)| self.targets_of(pin).map(move |target| (pin, target))) {
            wanted.extend(self.root_for(target, pin, plan)?.map(|root| root.join(pin.id.name.as_str())));
        }
        self.plan_folders(before, &files, &wanted, plan);
        Ok(())
    }

    /// The steps that leave `files` in each of the `wanted` folders, and no copy of ours elsewhere.
    pub(super) fn plan_folders(&self, before: &Before, files: &Files, wanted: &BTreeSet<PathBuf>, plan: &mut Plan) {
        let digest = files.digest();
        for path in before.copies.keys().chain(wanted).collect::<BTreeSet<_>>() {
            let (copy, is_wanted) = (before.copies.get(path), wanted.contains(path));
            let differences = copy.filter(|_| is_wanted).map(|copy| differences(files, copy));
            // A folder that the user made is not taken over at install, even if it is equal: `remove` would delete it.
            let is_known = before.pin.is_some() || self.ledger.units.contains_key(before.id);
            if !(is_known && differences.as_ref().is_some_and(Vec::is_empty)) {
                let found = copy
                    .map_or(Found::Nothing, |copy| self.judge_folder(before, path, copy, is_wanted.then_some(digest)));
                let Some(found) = self.displace(found, is_wanted, path, plan) else { continue };
                for (name, kind, detail) in differences.into_iter().flatten().filter(|_| found != Found::Pristine) {
                    plan.note_drift(kind, self.project.shown(&path.join(name)), detail);
                }
                let has_bytecode =
                    copy.is_some_and(|copy| copy.files.iter().any(|(path, _)| bytecode::is_bytecode(path.as_str())));
                let mut new = files.clone();
                if has_bytecode {
                    bytecode::stoppers(files).for_each(|(path, file)| _ = new.insert(path, file));
                }
                plan.steps.push(Step::Folder { path: path.clone(), found, new: is_wanted.then_some(new) });
            }
            plan.rendered.folders.extend(is_wanted.then(|| (path.clone(), digest)));
        }
        let is_written = plan.steps.iter().any(|step| matches!(step, Step::Folder { found: Found::Nothing, .. }));
        if let Some(file) = git_file(files).filter(|_| is_written && self.project.scope == Scope::Project) {
            plan.notes.push(format!(
                "`{}` has its own `{file}`, so git may leave out or change its rendered files if you commit them; \
                 `sealpack sync` mends them in each clone",
                plan.id
            ));
        }
    }

    /// A skill for some agents only goes, where it can, to a folder that the others do not read.
    fn root_for(&self, target: &Target, pin: &Pin, plan: &mut Plan) -> Result<Option<PathBuf>> {
        let (agent, place) = (target.agent, self.project.place()?);
        let Some(usual) = &target.root else {
            plan.notes.push(format!("skipped {}, which has no skill folder in this scope", agent.name));
            return Ok(None);
        };
        let others = self.targets.iter().filter(|other| !pin.is_for(&other.agent.id));
        let shared: BTreeMap<_, _> = others
            .flat_map(|other| {
                other.agent.skill_roots_read(place).into_iter().map(|root| (disk::resolve(&root), &other.agent.name))
            })
            .collect();
        let Some(other) = shared.get(usual) else { return Ok(Some(usual.clone())) };
        let own = agent
            .skill_roots_read(place)
            .into_iter()
            .find(|root| disk::resolve(root) == *root && !shared.contains_key(root));
        if own.is_none() {
            plan.notes.push(format!("{other} also loads `{}`, because it reads {}'s skill folder", pin.id, agent.name));
        }
        Ok(own.or(Some(usual.clone())))
    }

    fn judge_folder(&self, before: &Before, path: &PathBuf, copy: &Snapshot, wanted: Option<Digest>) -> Found {
        let recorded = self.ledger.units.get(before.id).and_then(|rendered| rendered.folders.get(path));
        let (digest, is_marked) = (copy.files.digest(), copy.files.get(DESCRIPTOR).is_some());
        let is_pinned = |pin: &Pin| {
            let unit = Some(authored(&copy.files, pin)).filter(|files| files.digest() == pin.digest);
            unit.and_then(|files| installed(&Unit::read(files).ok()?, pin).ok())
                .is_some_and(|files| files.digest() == digest)
        };
        // With the wanted digest, it can only differ in its modes or its `SIGNATURE`.
        if copy.strays.is_empty()
            && Some(digest) != wanted
            && (recorded == Some(&digest) || before.pin.is_some_and(is_pinned))
        {
            return Found::Pristine;
        }
        let is_ours = before.pin.is_some() && (is_marked || recorded.is_some());
        let is_spoilt = |pin: &Pin| {
            let pinned = (before.unit)().and_then(|unit| installed(&unit, pin).ok());
            // A unit can have git leave out the very file that marks a copy as ours.
            pinned.is_some_and(|pinned| (is_ours || git_file(&pinned).is_some()) && is_remnant(&pinned, copy))
        };
        let approved = before.pin.filter(|pin| pin.was_approved());
        let is_revoked = before.pin.is_some_and(|pin| pin.trust_state == TrustState::Revoked);
        if approved.is_some_and(is_spoilt) {
            Found::Spoilt
        } else if is_ours || ((is_marked || is_revoked) && self.orphans.contains(path)) {
            Found::Edited
        } else {
            Found::Foreign
        }
    }
}

/// Whether a file in a rendered folder is no part of the unit and does nothing, such as macOS's `.DS_Store`.
fn is_inert(path: &str, file: &File) -> bool {
    bytecode::is_stopper(path, file) || (split(path).1 == ".DS_Store" && file.bytes().starts_with(b"\0\0\0\x01Bud1"))
}

pub fn without_inert(files: &Files) -> Files {
    files
        .iter()
        .filter(|(path, file)| !is_inert(path.as_str(), file))
        .map(|(path, file)| (path.clone(), file.clone()))
        .collect()
}

/// A file of the unit's own that git obeys, and that nothing outside the unit's folder can overrule.
fn git_file(files: &Files) -> Option<&EntryPath> {
    files.iter().map(|(path, _)| path).find(|path| matches!(split(path.as_str()).1, ".gitignore" | ".gitattributes"))
}

/// Whether the copy holds only bytecode and the unit's own files, with any line endings.
fn is_remnant(unit: &Files, copy: &Snapshot) -> bool {
    fn text(file: &File) -> impl Iterator<Item = &u8> {
        file.bytes().iter().filter(|byte| **byte != b'\r')
    }
    let is_same = |ours: &File, theirs: &File| {
        ours.executable == theirs.executable && (ours.sha256() == theirs.sha256() || text(ours).eq(text(theirs)))
    };
    let is_ours = |(path, file): (&EntryPath, &File)| match unit.get(path.as_str()) {
        Some(ours) => is_same(ours, file),
        None => bytecode::is_bytecode(path.as_str()),
    };
    copy.strays.is_empty() && copy.files.iter().all(is_ours)
}

fn differences(expected: &Files, copy: &Snapshot) -> Vec<(String, DriftKind, &'static str)> {
    let changes = diff::changes(expected, &copy.files).filter_map(|(path, change)| {
        let (kind, detail) = match change {
            FileChange::Added if bytecode::is_bytecode(path.as_str()) => {
                (DriftKind::Added, "Python would run this bytecode, which nothing has checked, in place of the source")
            }
            FileChange::Added => (DriftKind::Added, "it is not part of the unit"),
            FileChange::Removed => (DriftKind::Missing, "the unit's file is gone"),
            FileChange::Edited => (DriftKind::Edited, "it changed after approval"),
            FileChange::Mode if cfg!(unix) => (DriftKind::Mode, "its executable bit changed"),
            FileChange::Mode => return None,
        };
        Some((path.to_string(), kind, detail))
    });
    let strays = copy.strays.iter().map(|path| (path.clone(), DriftKind::Added, "no unit can hold this link or file"));
    changes.chain(strays).collect()
}

//! An extension is rendered as Autohand lays one out: a folder named by its id, and `.state/<id>.json` beside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use sealpack_core::unit::extension::{self, Contribution, Extension};
use sealpack_core::{Unit, UnitName};
use serde_json::{Map, Value};

use super::{Before, DriftKind, Found, Plan, Renderer, Step, escape};
use crate::agents::Place;
use crate::source::folder;
use crate::stored::manifest::{Pin, Scope};
use crate::stored::{disk, document};
use crate::{Error, Result};

/// Which extension contributes each tool, agent and skill.
pub type Owners = BTreeMap<Contribution, Vec<UnitName>>;

impl Renderer<'_> {
    /// With its links resolved. As for skills, they must not lead a project's unit out of the project.
    pub(super) fn extension_root(&self) -> Result<PathBuf> {
        let root = disk::resolve(&self.root_in(self.project.place()?)?);
        let written = [disk::parent(&root).to_owned(), disk::resolve(&root.join(".state"))];
        match written.iter().find(|path| self.project.scope == Scope::Project && !path.starts_with(&self.project.root))
        {
            Some(path) => Err(escape("Autohand's files", path)),
            None => Ok(root),
        }
    }

    pub(super) fn plan_extension(&self, before: &Before, new: Option<(&Pin, &Unit)>, plan: &mut Plan) -> Result<()> {
        let (root, name) = (self.extension_root()?, &before.id.name);
        let wanted = new.map(|_| root.join(name.as_str()));
        self.plan_folders(
            before,
            &new.map(|(_, unit)| unit.files().clone()).unwrap_or_default(),
            &wanted.into_iter().collect(),
            plan,
        );

        let path = state_path(&root, name.as_str());
        let Some(extension) = new.and_then(|(_, unit)| unit.about().extension.as_ref()) else {
            // Autohand's `trusted` names no digest, so it must not outlive the files that it was given for.
            let is_ours = !plan.is_idle() || self.ledger.units.contains_key(before.id);
            plan.steps.extend((is_ours && path.exists()).then_some(Step::File { path, new: None }));
            return Ok(());
        };
        let read = state(&path);
        let (is_broken, mut state) = (read.is_err(), read.unwrap_or_default());
        if is_set(&state, "disabled") {
            plan.notes.push(format!("`{}` is disabled in Autohand itself", before.id));
        } else {
            self.check_names(&root, extension, plan)?;
        }
        // Runtime code cannot be approved without the grant `code`, which is what Autohand calls trust.
        let is_trusted = !extension.runtime.is_empty();
        if is_broken || is_set(&state, "trusted") != is_trusted {
            state.insert("trusted".to_owned(), is_trusted.into());
            let detail = if is_broken { "it is not a JSON object" } else { "its `trusted` is not what was approved" };
            plan.note_drift(DriftKind::Edited, self.project.shown(&path), detail);
            plan.steps.extend(is_broken.then(|| set_aside(&path)));
            plan.steps.push(Step::File { path, new: Some(document::to_json(&state)?.into()) });
        }
        Ok(())
    }

    /// Autohand skips an extension that contributes a name which another has, be that one installed or planned.
    fn check_names(&self, root: &Path, extension: &Extension, plan: &mut Plan) -> Result<()> {
        let id = plan.id.name.clone();
        let clash = |owners: &Owners| {
            let mut all = extension
                .names
                .iter()
                .flat_map(|name| owners.get(name).into_iter().flatten().map(move |owner| (name, owner)));
            all.find(|(_, owner)| **owner != id)
                .map(|(name, owner)| format!("`{id}` and `{owner}` both contribute {name}"))
        };
        let mut owners = self.extensions.lock().unwrap_or_else(PoisonError::into_inner);
        let [here, users] = match &mut *owners {
            Some(owners) => owners,
            unread => unread.insert([installed(root)?, self.users_extensions()?]),
        };
        clash(here).iter().for_each(|detail| plan.note_drift(DriftKind::Conflict, self.project.shown(root), detail));
        plan.notes.extend(
            clash(users).map(|detail| format!("{detail}; the second is the user's, and Autohand will skip one")),
        );
        extension.names.iter().for_each(|name| here.entry(name.clone()).or_default().push(id.clone()));
        Ok(())
    }

    fn users_extensions(&self) -> Result<Owners> {
        match self.project.context.home.as_ref().filter(|_| self.project.scope == Scope::Project) {
            Some(home) => installed(&self.root_in(Place::User(home))?),
            None => Ok(Owners::new()),
        }
    }

    fn root_in(&self, place: Place) -> Result<PathBuf> {
        let root = self.project.context.agents()?.iter().find_map(|agent| agent.extension_root(place));
        root.ok_or_else(|| Error::invalid("no agent that is described on this machine loads extensions"))
    }
}

/// Moves a file away as an edited folder is, before any file is written.
pub(super) fn set_aside(path: &Path) -> Step {
    Step::Folder { path: path.to_owned(), found: Found::Edited, new: None }
}

/// What Autohand would load from `root`, whoever put it there.
fn installed(root: &Path) -> Result<Owners> {
    let mut owners = Owners::new();
    for path in disk::list(root)?.iter().filter(|path| path.join(extension::FILE).exists()) {
        let about = extension::describe(&folder::snapshot(&disk::resolve(path))?.files).unwrap_or_default();
        let is_disabled = state(&state_path(root, disk::file_name(path))).is_ok_and(|state| is_set(&state, "disabled"));
        let Some((id, extension)) = about.name.zip(about.extension).filter(|_| !is_disabled) else { continue };
        extension.names.into_iter().for_each(|name| owners.entry(name).or_default().push(id.clone()));
    }
    Ok(owners)
}

fn state_path(root: &Path, id: &str) -> PathBuf {
    root.join(".state").join(format!("{id}.json"))
}

fn state(path: &Path) -> Result<Map<String, Value>> {
    Ok(document::read_json(path)?.unwrap_or_default())
}

fn is_set(state: &Map<String, Value>, key: &str) -> bool {
    state.get(key) == Some(&Value::Bool(true))
}

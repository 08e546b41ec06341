//! Carries plans out in two phases: everything is first written aside, where no agent looks, and then renamed into
//! place. A full disk or a bad file stops the first phase; a crash in the second leaves each folder and file whole.
//! A hook is put in place before the skills that need it, and taken out after them.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::settings::Displaced;
use super::{Found, Plan, Settings, Step, attributes, bytecode};
use crate::error::IoContext;
use crate::project::Project;
use crate::stored::disk::{self, Keep, Staged};
use crate::stored::manifest::Scope;
use crate::{Error, Result};

pub struct Staging<'a> {
    project: &'a Project,
    /// Settings files whose hooks hold a skill to its boundary.
    guards: Vec<Staged>,
    folders: Vec<Move>,
    /// `None` deletes the file.
    files: Vec<(PathBuf, Option<Staged>)>,
    /// One beside each skill root, so that a rename never crosses file systems.
    scratches: BTreeMap<PathBuf, TempDir>,
    notes: Vec<String>,
}

struct Move {
    path: PathBuf,
    found: Found,
    /// Where the new folder waits, and where a pristine old one goes.
    scratch: PathBuf,
    has_new: bool,
}

impl<'a> Staging<'a> {
    pub fn prepare(project: &'a Project, plans: &[Plan], settings: Settings) -> Result<Self> {
        let (guards, folders, files, scratches, notes) = Default::default();
        let mut this = Self { project, guards, folders, files, scratches, notes };
        this.prepare_settings(settings)?;
        this.prepare_folders(plans)?;
        for step in plans.iter().flat_map(|plan| &plan.steps) {
            let Step::File { path, new } = step else { continue };
            this.stage(path.clone(), new.as_ref(), Keep::Derived)?;
        }
        if project.scope == Scope::Project {
            let removed = this.folders.iter().filter(|step| !step.has_new).map(|step| (step.path.as_path(), false));
            let kept = plans.iter().flat_map(|plan| plan.rendered.folders.keys()).map(|path| (path.as_path(), true));
            for (path, text) in attributes::edits(removed.chain(kept))? {
                this.stage(path, Some(text).filter(|text| !text.is_empty()), Keep::Derived)?;
            }
        }
        Ok(this)
    }

    /// Returns a note for each thing that was set aside.
    pub fn commit(mut self) -> Result<Vec<String>> {
        self.guards.into_iter().try_for_each(Staged::commit)?;
        for Move { path, found, scratch, has_new } in &self.folders {
            match found {
                Found::Pristine | Found::Spoilt if *has_new => {
                    disk::exchange(scratch, path)?;
                    continue;
                }
                Found::Pristine | Found::Spoilt => fs::rename(path, scratch).at("remove", path)?,
                Found::Edited | Found::Foreign => self.notes.push(set_aside(self.project, path)?),
                Found::Nothing => fs::create_dir_all(disk::parent(path)).at("create", disk::parent(path))?,
            }
            if *has_new {
                fs::rename(scratch, path).at("create", path)?;
            }
        }
        let mut emptied: Vec<_> =
            self.folders.iter().filter(|step| !step.has_new).map(|step| step.path.clone()).collect();
        for (path, staged) in self.files {
            match staged {
                Some(staged) => staged.commit()?,
                None => disk::remove(&path).map(|()| emptied.push(path))?,
            }
        }
        drop(self.scratches);
        emptied.iter().for_each(|path| prune(self.project, path));
        Ok(self.notes)
    }

    fn prepare_folders(&mut self, plans: &[Plan]) -> Result<()> {
        let mut writes = Vec::new();
        for step in plans.iter().flat_map(|plan| &plan.steps) {
            let Step::Folder { path, found, new } = step else { continue };
            // Outside the root, which some agents search deeply.
            let workplace = disk::parent(disk::parent(path));
            if !self.scratches.contains_key(workplace) {
                self.scratches.insert(workplace.to_owned(), disk::scratch(workplace)?);
            }
            let scratch = self.scratches[workplace].path().join(self.folders.len().to_string());
            writes.extend(new.as_ref().map(|files| (files, scratch.clone())));
            self.folders.push(Move { path: path.clone(), found: *found, scratch, has_new: new.is_some() });
        }
        let write = |(files, folder): &(&_, PathBuf)| {
            disk::extract(files, folder, true).map(|()| bytecode::prevent(files, folder))
        };
        Error::gather(self.project.context.compute("Writing", &writes, write)).map(drop)
    }

    fn prepare_settings(&mut self, Settings { texts, guarding, displaced, .. }: Settings) -> Result<()> {
        for Displaced { from, what, kept_as: (name, ending), text } in displaced {
            let aside = free_name(&self.project.set_aside()?, name).with_added_extension(ending);
            disk::replace(&aside, text, Keep::Secret)?;
            let (from, to) = (self.project.shown(&from), self.project.shown(&aside));
            self.notes.push(format!("set your {what} `{from}` aside as `{to}`"));
        }
        // These files hold the user's own settings, so they are synced.
        for (path, text) in texts {
            match text {
                Some(text) if guarding.contains(&path) => self.guards.push(Staged::new(&path, text, Keep::Durable)?),
                text => self.stage(path, text, Keep::Durable)?,
            }
        }
        Ok(())
    }

    fn stage(&mut self, path: PathBuf, text: Option<impl AsRef<[u8]>>, keep: Keep) -> Result<()> {
        let staged = text.map(|text| Staged::new(&path, text, keep)).transpose()?;
        self.files.push((path, staged));
        Ok(())
    }
}

/// Removes the folders of a project that the loss of `path` has left empty.
fn prune(project: &Project, path: &Path) {
    let is_inside = |folder: &&Path| {
        project.scope == Scope::Project && folder.starts_with(&project.root) && *folder != project.root
    };
    // Fails, as it should, at the first folder that still holds something.
    let _ = path.ancestors().skip(1).take_while(is_inside).map(fs::remove_dir).find(Result::is_err);
}

fn set_aside(project: &Project, path: &Path) -> Result<String> {
    let move_to = |folder: &Path| {
        let aside = free_name(folder, disk::file_name(path));
        fs::create_dir_all(folder).and_then(|()| fs::rename(path, &aside)).map(|()| aside)
    };
    let aside = match move_to(&project.set_aside()?) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            move_to(&disk::parent(path).with_file_name("sealpack-set-aside"))
        }
        aside => aside,
    };
    Ok(format!(
        "set your version of `{}` aside as `{}`",
        project.shown(path),
        project.shown(&aside.at("set aside", path)?)
    ))
}

fn free_name(folder: &Path, name: &str) -> PathBuf {
    let is_free = |path: &PathBuf| {
        ["", "json", "txt"].iter().all(|ending| path.with_added_extension(ending).symlink_metadata().is_err())
    };
    (1..).map(|number: u64| folder.join(format!("{name}-{number}"))).find(is_free).unwrap_or_default()
}

//! Carries plans out in two phases: everything is first written aside, where no agent looks, and then renamed into
//! place. A full disk or a bad file stops the first phase; a crash in the second leaves each folder and file whole.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::{Found, Plan, Step, attributes, servers};
use crate::agents::{Config, Undo};
use crate::error::IoContext;
use crate::project::Project;
use crate::stored::disk::{self, Keep, Staged};
use crate::stored::document;
use crate::stored::manifest::Scope;
use crate::{Error, Result};

pub struct Staging<'a> {
    project: &'a Project,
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
    /// `undo` gains what is needed to give each settings file back as it was.
    pub fn prepare(project: &'a Project, plans: &[Plan], undo: &mut Vec<(Config, Undo)>) -> Result<Self> {
        let mut this =
            Self { project, folders: Vec::new(), files: Vec::new(), scratches: BTreeMap::new(), notes: Vec::new() };

        this.prepare_configs(plans, undo)?;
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
        for Move { path, found, scratch, has_new } in &self.folders {
            match found {
                Found::Pristine if *has_new => {
                    disk::exchange(scratch, path)?;
                    continue;
                }
                Found::Pristine => fs::rename(path, scratch).at("remove", path)?,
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
        Error::gather(
            self.project.context.each("Writing", &writes, |(files, folder)| disk::extract(files, folder, true)),
        )
        .map(drop)
    }

    fn prepare_configs(&mut self, plans: &[Plan], undo: &mut Vec<(Config, Undo)>) -> Result<()> {
        let mut edits: BTreeMap<&Config, (BTreeMap<_, _>, Vec<_>)> = BTreeMap::new();
        for (plan, step) in plans.iter().flat_map(|plan| plan.steps.iter().map(move |step| (plan, step))) {
            if let Step::Entry { config, found, new } = step {
                let (changes, edited) = edits.entry(config).or_default();
                changes.insert(plan.id.name.to_string(), new.clone());
                edited.extend((*found == Found::Edited).then_some(plan.id.name.as_str()));
            }
        }
        // Two agents' sections can lie in one file, so each edit starts from the one before.
        let mut texts: BTreeMap<&Path, Option<String>> = BTreeMap::new();
        for (config, (changes, edited)) in edits {
            let old = texts.remove(config.path.as_path()).map_or_else(|| disk::read_text(&config.path), Ok)?;
            texts
                .insert(&config.path, config.edit_noting(old.as_deref(), &changes, undo).map_err(servers::unreadable)?);
            self.keep_edits(config, old.as_deref(), texts[config.path.as_path()].as_deref(), &edited)?;
        }
        // These files hold the user's own settings, so they are synced.
        texts.into_iter().try_for_each(|(path, text)| self.stage(path.to_owned(), text, Keep::Durable))
    }

    /// Sets aside the entries that the user changed, and any comment of theirs that stood inside one of ours.
    fn keep_edits(&mut self, config: &Config, old: Option<&str>, new: Option<&str>, edited: &[&str]) -> Result<()> {
        let mut entries = config.entries(old).map_err(servers::unreadable)?;
        let (had, has) = (comments(old, &entries), comments(new, &config.entries(new).map_err(servers::unreadable)?));
        entries.retain(|name, _| edited.contains(&name.as_str()));
        let remaining: HashSet<_> = new.unwrap_or_default().lines().collect();
        let lost =
            || old.unwrap_or_default().lines().filter(|line| !remaining.contains(line)).flat_map(|line| [line, "\n"]);
        let kept = [
            (!edited.is_empty(), format!("version of `{}`", edited.join("`, `")), "json", document::to_json(&entries)?),
            (has < had, "comments".to_owned(), "txt", lost().collect()),
        ];
        for (_, what, ending, text) in kept.into_iter().filter(|(is_needed, ..)| *is_needed) {
            let aside = free_name(&self.project.set_aside()?, "servers").with_added_extension(ending);
            disk::replace(&aside, text, Keep::Secret)?;
            let (from, to) = (self.project.shown(&config.path), self.project.shown(&aside));
            self.notes.push(format!("set your {what} in `{from}` aside as `{to}`"));
        }
        Ok(())
    }

    fn stage(&mut self, path: PathBuf, text: Option<impl AsRef<[u8]>>, keep: Keep) -> Result<()> {
        let staged = text.map(|text| Staged::new(&path, text, keep)).transpose()?;
        self.files.push((path, staged));
        Ok(())
    }
}

/// Counts the marks that start a comment, less those inside the entries' own strings.
fn comments(text: Option<&str>, entries: &BTreeMap<String, Value>) -> isize {
    let marks = |text: &str| ["#", "//", "/*"].iter().map(|mark| text.matches(mark).count() as isize).sum::<isize>();
    marks(text.unwrap_or_default()) - entries.values().map(|entry| marks(&entry.to_string())).sum::<isize>()
}

/// Removes the folders of a project that the loss of `path` has left empty.
pub(super) fn prune(project: &Project, path: &Path) {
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

pub(super) fn free_name(folder: &Path, name: &str) -> PathBuf {
    let is_free = |path: &PathBuf| {
        ["", "json", "txt"].iter().all(|ending| path.with_added_extension(ending).symlink_metadata().is_err())
    };
    (1..).map(|number: u64| folder.join(format!("{name}-{number}"))).find(is_free).unwrap_or_default()
}

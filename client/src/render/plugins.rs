//! No agent loads an ADOS plugin. Its archive is saved, with its signature, for the plugin's host to install.

use std::path::PathBuf;

use sealpack_core::{Limits, Unit, archive};

use super::extensions::set_aside;
use super::{Before, DriftKind, Plan, Renderer, Step};
use crate::stored::disk;
use crate::{Error, Result};

impl Renderer<'_> {
    pub(super) fn plugin_folder(&self) -> PathBuf {
        self.project.folder.join("ados")
    }

    pub(super) fn plan_plugin(&self, before: &Before, new: Option<&Unit>, plan: &mut Plan) -> Result<()> {
        let path = self.plugin_folder().join(format!("{}.adosplug", before.id.name));
        let (saved, shown) = (disk::read(&path)?, self.project.shown(&path));
        let files = saved.as_ref().and_then(|bytes| archive::read(bytes, &Limits::default()).ok());
        let is_saved = |unit: &Unit| files.as_ref() == Some(unit.files());
        let is_ours = files.as_ref().zip(before.pin).is_some_and(|(files, pin)| files.digest() == pin.digest);
        plan.rendered.files.extend(new.map(|_| path.clone()));
        let (kind, detail) = match (new, &saved) {
            (None, None) => return Ok(()),
            (Some(unit), _) if is_saved(unit) => return Ok(()),
            (None, Some(_)) => (DriftKind::Stale, "it is not active"),
            (Some(_), None) => (DriftKind::Missing, "it is not saved"),
            (Some(_), Some(_)) => (DriftKind::Edited, "it is not the pinned archive"),
        };
        plan.notes.extend(new.map(|_| format!("`{}` is saved as `{shown}`, for its ADOS host to install", before.id)));
        plan.note_drift(kind, shown, detail);
        let new = new.map(|unit| archive::write(unit.files())).transpose().map_err(Error::invalid)?;
        plan.steps.extend((saved.is_some() && !is_ours).then(|| set_aside(&path)));
        plan.steps.push(Step::File { path, new });
        Ok(())
    }
}

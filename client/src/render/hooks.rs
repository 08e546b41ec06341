//! Puts `sealpack hook` in agents' settings while a skill has a boundary or the user has handlers, and takes it out after.
//!
//! One entry serves every skill of a scope, so it is derived from the whole manifest and not from one unit's plan.

use std::collections::BTreeMap;
use std::path::PathBuf;

use sealpack_core::{Kind, boundary};

use super::{Drift, DriftKind, Ledger, Plan, Step, servers};
use crate::agents::{Agent, Config, Hook, Place, Undo};
use crate::guard::events::Handlers;
use crate::project::Project;
use crate::stored::disk::{self, Keep};
use crate::stored::manifest::{Manifest, Pin, Scope, UnitId};
use crate::{Error, Result};

/// Why a scope needs hooks.
pub struct Hooks<'a> {
    project: &'a Project,
    manifest: &'a Manifest,
    /// The active skills that have a boundary.
    bounded: Vec<&'a Pin>,
    handlers: Handlers,
}

/// One settings file that is not as it should be.
pub struct HookEdit {
    path: PathBuf,
    /// `None` deletes the file.
    text: Option<String>,
    /// The file as it was, if the user had changed our entry.
    edited: Option<String>,
    pub drift: Drift,
    pub advice: Option<String>,
}

impl<'a> Hooks<'a> {
    /// As things will stand once `plans` are carried out.
    pub fn new(project: &'a Project, manifest: &'a Manifest, ledger: &Ledger, plans: &[&Plan]) -> Result<Self> {
        let plans: BTreeMap<_, _> = plans.iter().map(|plan| (&plan.id, plan)).collect();
        let has_boundary = |pin: &&Pin| {
            let plan = plans.get(&pin.id);
            let coming = plan.into_iter().flat_map(|plan| &plan.steps).find_map(|step| match step {
                Step::Folder { new: Some(files), .. } => Some(files.get(boundary::FILE).is_some()),
                _ => None,
            });
            let rendered = plan.map(|plan| &plan.rendered).or(ledger.units.get(&pin.id));
            let mut folders = rendered.into_iter().flat_map(|rendered| rendered.folders.keys());
            coming.unwrap_or_else(|| folders.any(|folder| folder.join(boundary::FILE).exists()))
                || project.overlay_path(&pin.id).exists()
        };
        let skills = manifest.pins.values().filter(|pin| pin.kind == Kind::Skill && pin.is_active());
        let handlers =
            if project.scope == Scope::User { Handlers::load(&project.context)? } else { Handlers::default() };
        Ok(Self { project, manifest, bounded: skills.filter(has_boundary).collect(), handlers })
    }

    /// Reads and writes nothing but `undo`, which gains what is needed to give each file back as it was.
    pub fn edits(&self, undo: &mut Vec<(Config, Undo)>) -> Result<Vec<HookEdit>> {
        let Ok(place) = self.project.place() else { return Ok(Vec::new()) };
        let hooked = self.project.context.agents()?.iter().filter_map(|agent| Some((agent, agent.hook()?)));
        hooked.filter_map(|(agent, hook)| self.edit(agent, hook, place, undo).transpose()).collect()
    }

    /// A note for each of the manifest's agents that cannot hold these skills to their boundaries.
    pub fn gaps(&self, is_meant: impl Fn(&UnitId) -> bool) -> Result<Vec<String>> {
        let agents = self.project.context.agents()?.iter().filter(|agent| agent.hook().is_none());
        let gaps = agents.filter(|agent| self.served(agent).any(|pin| is_meant(&pin.id)));
        Ok(gaps
            .map(|agent| {
                format!("{} has no hook, so there a skill's boundary holds only under `sealpack exec`", agent.name)
            })
            .collect())
    }

    fn served(&self, agent: &Agent) -> impl Iterator<Item = &&'a Pin> {
        let is_served = |pin: &&&Pin| pin.agents.is_empty() || pin.agents.contains(&agent.id);
        self.bounded.iter().filter(|_| self.manifest.agents.contains(&agent.id)).filter(is_served)
    }

    fn edit(
        &self,
        agent: &Agent,
        hook: &Hook,
        place: Place,
        undo: &mut Vec<(Config, Undo)>,
    ) -> Result<Option<HookEdit>> {
        let (skill, Some(path)) = (self.served(agent).next(), hook.file(place)) else { return Ok(None) };
        let is_wanted = |name: &String| {
            let is_handled = self.handlers.handlers.values().any(|handler| handler.events.contains(&hook.events[name]));
            (skill.is_some() && hook.guards.contains(name)) || (is_handled && self.manifest.agents.contains(&agent.id))
        };
        let (has_work, old) = (hook.events.keys().any(is_wanted), disk::read_text(&path));
        if !has_work && !old.as_ref().is_ok_and(|old| old.as_ref().is_some_and(|old| old.contains("sealpack hook"))) {
            return Ok(None);
        }
        let (path, old) = (disk::resolve(&path), old?);
        if matches!(place, Place::Project(root) if !path.starts_with(root)) {
            let refusal = Error::untrusted(format!(
                "a link leads {}'s hooks out of the project, to `{}`",
                agent.name,
                path.display()
            ));
            return if has_work {
                Err(refusal.hint("remove the link, or install with `--scope user`"))
            } else {
                Ok(None)
            };
        }

        let (mut text, mut kind) = (old.clone().or(hook.blank.clone()), DriftKind::Stale);
        for (name, event) in &hook.events {
            let (config, (command, entry)) = (hook.config(path.clone(), name), hook.entry(*event, place));
            match (config.entries(text.as_deref()).map_err(servers::unreadable)?.get(&command), is_wanted(name)) {
                (Some(present), _) if *present != entry => kind = DriftKind::Edited,
                (None, true) if kind == DriftKind::Stale => kind = DriftKind::Missing,
                _ => {}
            }
            let changes = BTreeMap::from([(command, is_wanted(name).then_some(entry))]);
            text = config.edit_noting(text.as_deref(), &changes, undo).map_err(servers::unreadable)?;
        }
        // A file that holds only what we began it with is deleted, unless it was there before us.
        let found_blank = (hook.config(path.clone(), ""), Undo::default());
        if text == hook.blank && text != old && undo.extract_if(.., |note| *note == found_blank).count() == 0 {
            text = None;
        }
        undo.extend((has_work && old.is_some() && old == hook.blank).then_some(found_blank));

        let unit = skill.map_or_else(|| "skill:sealpack".parse().expect("the id is a constant"), |pin| pin.id.clone());
        let detail = format!("Sealpack's hook for {} is not as the manifest needs it", agent.name);
        Ok((text != old).then(|| HookEdit {
            drift: Drift { path: Some(self.project.shown(&path)), ..Drift::of(&unit, kind, detail) },
            edited: old.filter(|_| kind == DriftKind::Edited),
            advice: hook.advice.clone().filter(|_| kind == DriftKind::Missing),
            path,
            text,
        }))
    }
}

impl HookEdit {
    /// Returns a note if something was set aside.
    pub fn apply(&self, project: &Project) -> Result<Option<String>> {
        let aside = self.edited.as_ref().map(|old| {
            let aside = super::apply::free_name(&project.set_aside()?, "hooks").with_added_extension("json");
            let note =
                format!("set your version of `{}` aside as `{}`", project.shown(&self.path), project.shown(&aside));
            disk::replace(&aside, old, Keep::Secret).map(|()| note)
        });
        let aside = aside.transpose()?;
        match &self.text {
            Some(text) => disk::replace(&self.path, text, Keep::Durable)?,
            None => disk::remove(&self.path).map(|()| super::apply::prune(project, &self.path))?,
        }
        Ok(aside)
    }
}

//! Puts `sealpack hook` in agents' settings while a skill has a boundary or the user has handlers, and takes it out after.
//!
//! One entry serves every skill of a scope, so it is derived from the whole manifest and not from one unit's plan.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use sealpack_core::{Kind, boundary};

use super::settings::Displaced;
use super::{Drift, DriftKind, Ledger, Plan, Settings, authored, escape, servers, without_inert};
use crate::Result;
use crate::agents::{Agent, Hook, Place, Undo};
use crate::guard::events::Handlers;
use crate::project::Project;
use crate::source::folder;
use crate::stored::disk;
use crate::stored::manifest::{Manifest, Pin, Scope, UnitId};

/// Why a scope needs hooks.
pub struct Hooks<'a> {
    project: &'a Project,
    manifest: &'a Manifest,
    /// The active skills that have a boundary.
    bounded: Vec<&'a Pin>,
    /// The other active skills, less those that a plan shows to have none.
    unjudged: Vec<&'a Pin>,
    handlers: Handlers,
}

/// The settings with the hooks as they should be.
pub struct Hooked {
    pub settings: Settings,
    /// One for each file that had to change.
    pub drift: Vec<Drift>,
    /// What the user must do before an agent runs a new hook.
    pub advice: Vec<String>,
}

impl<'a> Hooks<'a> {
    /// As things will stand once `plans` are carried out.
    pub fn new(project: &'a Project, manifest: &'a Manifest, ledger: &Ledger, plans: &[&Plan]) -> Result<Self> {
        let plans: BTreeMap<_, _> = plans.iter().map(|plan| (&plan.id, plan)).collect();
        let planned = |pin: &Pin| plans.get(&pin.id).and_then(|plan| plan.has_boundary);
        let has_boundary = |pin: &&Pin| {
            let rendered = plans.get(&pin.id).map(|plan| &plan.rendered).or(ledger.units.get(&pin.id));
            let mut folders = rendered.into_iter().flat_map(|rendered| rendered.folders.keys());
            folders.any(|folder| planned(pin).unwrap_or_else(|| folder.join(boundary::FILE).exists()))
                || project.overlay_path(&pin.id).exists()
        };
        let skills = manifest.pins.values().filter(|pin| pin.kind == Kind::Skill && pin.is_active());
        let handlers =
            if project.scope == Scope::User { Handlers::load(&project.context)? } else { Handlers::default() };
        let (bounded, mut unjudged): (Vec<_>, Vec<_>) = skills.partition(has_boundary);
        unjudged.retain(|pin| planned(pin) != Some(false));
        Ok(Self { project, manifest, bounded, unjudged, handlers })
    }

    /// Writes nothing.
    pub fn edit(&self, settings: Settings) -> Result<Hooked> {
        let mut hooked = Hooked { settings, drift: Vec::new(), advice: Vec::new() };
        let Ok(place) = self.project.place() else { return Ok(hooked) };
        for agent in self.project.context.agents()?.iter() {
            agent.hook().map_or(Ok(()), |hook| self.edit_for(agent, hook, place, &mut hooked))?;
        }
        Ok(hooked)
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
        let is_served = |pin: &&&Pin| pin.is_for(&agent.id);
        self.bounded.iter().filter(|_| self.manifest.agents.contains(&agent.id)).filter(is_served)
    }

    /// Whether none of the agent's unjudged skills has a boundary. Only bytes with the pinned digest can show that.
    fn can_go_unguarded(&self, agent: &Agent, place: Place) -> bool {
        let is_unbounded = |pin: &&Pin| {
            let folders = agent.skill_roots_read(place).into_iter().map(|root| root.join(pin.id.name.as_str()));
            let copies = folders.filter_map(|path| folder::snapshot(&path).ok());
            let copy = copies
                .map(|copy| authored(&without_inert(&copy.files), pin))
                .find(|files| files.digest() == pin.digest);
            copy.or_else(|| self.project.archived(pin.digest)).is_some_and(|files| files.get(boundary::FILE).is_none())
        };
        !self.manifest.agents.contains(&agent.id)
            || self.unjudged.iter().filter(|pin| pin.is_for(&agent.id)).all(is_unbounded)
    }

    fn edit_for(&self, agent: &Agent, hook: &Hook, place: Place, hooked: &mut Hooked) -> Result<()> {
        let (skill, Some(path)) = (self.served(agent).next(), hook.file(place)) else { return Ok(()) };
        let is_wanted = |name: &String| {
            let is_handled = self.handlers.handlers.values().any(|handler| handler.events.contains(&hook.events[name]));
            (skill.is_some() && hook.guards.contains(name)) || (is_handled && self.manifest.agents.contains(&agent.id))
        };
        let (has_work, old) = (hook.events.keys().any(is_wanted), hooked.settings.text(&path));
        if !has_work && !old.as_ref().is_ok_and(|old| old.as_ref().is_some_and(|old| old.contains("sealpack hook"))) {
            return Ok(());
        }
        let (path, old, undo) = (disk::resolve(&path), old?, &mut hooked.settings.undo);
        if matches!(place, Place::Project(root) if !path.starts_with(root)) {
            return if has_work { Err(escape(&format!("{}'s hooks", agent.name), &path)) } else { Ok(()) };
        }

        let (mut text, mut kind) = (old.clone().or(hook.blank.clone()), DriftKind::Stale);
        let can_go_unguarded = LazyCell::new(|| self.can_go_unguarded(agent, place));
        for (name, event) in &hook.events {
            let (config, (command, entry)) = (hook.config(path.clone(), name), hook.entry(*event, place));
            match (config.entries(text.as_deref()).map_err(servers::unreadable)?.get(&command), is_wanted(name)) {
                (Some(_), false) if hook.guards.contains(name) && !*can_go_unguarded => continue,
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
        if text == old {
            return Ok(());
        }

        let unit = skill.map_or_else(|| "skill:sealpack".parse().expect("the id is a constant"), |pin| pin.id.clone());
        let detail = format!("Sealpack's hook for {} is not as the manifest needs it", agent.name);
        hooked.drift.push(Drift {
            path: Some(self.project.shown(&path)),
            is_hook: true,
            ..Drift::of(&unit, kind, detail)
        });
        hooked.advice.extend(hook.advice.clone().filter(|_| kind == DriftKind::Missing));
        let Settings { texts, guarding, displaced, .. } = &mut hooked.settings;
        displaced.extend(old.filter(|_| kind == DriftKind::Edited).map(|text| Displaced {
            from: path.clone(),
            what: "version of".to_owned(),
            kept_as: ("hooks", "json"),
            text,
        }));
        guarding.extend(skill.map(|_| path.clone()));
        texts.insert(path, text);
        Ok(())
    }
}

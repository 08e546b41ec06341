//! Turns approved units into each agent's files.
//!
//! Planning only reads: it compares one unit with the disk, and says what differs and which steps would mend that.
//! `doctor` stops there, and [`Staging`] carries plans out. Nothing that the user wrote is ever overwritten or deleted:
//! a name that is not ours is a conflict, and a copy of ours that was edited is set aside.

mod apply;
mod attributes;
pub mod bytecode;
mod extensions;
mod hooks;
mod ledger;
mod plugins;
mod servers;
mod settings;
mod skills;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use sealpack_core::{Files, Kind, Unit, boundary};
use serde::Serialize;
use serde_json::Value;

pub use apply::Staging;
pub use attributes::listed;
pub use hooks::{Hooked, Hooks};
pub use ledger::{Ledger, Link, Rendered};
pub use settings::Settings;
pub use skills::{Copies, authored, installed, without_inert};

use crate::agents::{Agent, Config, Place};
use crate::error::RENAME;
use crate::gate::Approved;
use crate::project::Project;
use crate::stored::disk;
use crate::stored::manifest::{Manifest, Pin, TrustState, UnitId, words};
use crate::{Error, Result};

pub struct Renderer<'a> {
    project: &'a Project,
    ledger: &'a Ledger,
    targets: Vec<Target<'a>>,
    /// Every skill root that may hold something of ours, with its links resolved.
    roots: BTreeSet<PathBuf>,
    /// The same for MCP settings, each read when it is first needed.
    configs: BTreeMap<Config, OnceLock<Result<BTreeMap<String, Value>>>>,
    /// What the extensions of this scope, and then of the user's, contribute. Read when it is first needed.
    extensions: Mutex<Option<[extensions::Owners; 2]>>,
    /// Folders that Sealpack wrote in another clone, and that nothing lists any more.
    orphans: BTreeSet<PathBuf>,
    /// Why one of the agents cannot be rendered for.
    obstacle: Option<Error>,
    /// Whether what stands in a unit's way is set aside, and not a conflict.
    pub force: bool,
    /// The user's own folders and settings files whose copy of a unit is set aside, because it is being imported.
    pub replaced: BTreeMap<&'a UnitId, &'a [PathBuf]>,
    pub notes: Vec<String>,
}

/// One of the manifest's agents.
struct Target<'a> {
    agent: &'a Agent,
    root: Option<PathBuf>,
    config: Result<Config, String>,
}

/// One unit's past, as far as it shows which files are ours.
pub struct Before<'a> {
    pub id: &'a UnitId,
    pub pin: Option<&'a Pin>,
    pub copies: &'a Copies,
    /// Gives the pinned unit, if it can still be had.
    pub unit: &'a dyn Fn() -> Option<Unit>,
}

pub struct Plan {
    pub id: UnitId,
    pub drift: Vec<Drift>,
    pub notes: Vec<String>,
    /// What is ours once the steps are taken.
    pub rendered: Rendered,
    /// Why the steps do not reach every agent.
    pub obstacle: Option<Error>,
    /// Whether the approved unit brings a boundary. `None` if there is no such unit to render.
    has_boundary: Option<bool>,
    steps: Vec<Step>,
}

/// One way in which the disk or a log is not as the manifest says.
#[derive(Clone, Debug, Serialize)]
pub struct Drift {
    pub unit: UnitId,
    pub kind: DriftKind,
    pub path: Option<String>,
    pub detail: String,
    /// Whether it is about Sealpack's hook, which belongs to no one unit.
    #[serde(skip)]
    pub is_hook: bool,
}

words!(DriftKind {
    Missing,
    Edited,
    Added,
    Mode,
    /// A whole copy of another version.
    Outdated,
    /// Rendered, though it should not be.
    Stale,
    /// Something that is not ours has the unit's name.
    Conflict,
    Revoked,
    Yanked,
    /// It does not pass the gate.
    Refused,
});

/// `new` is `None` to remove.
enum Step {
    Folder { path: PathBuf, found: Found, new: Option<Files> },
    Entry { config: Config, found: Found, new: Option<Value> },
    File { path: PathBuf, new: Option<Vec<u8>> },
}

/// What is in a unit's place.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    Nothing,
    /// Exactly what Sealpack once wrote.
    Pristine,
    /// Ours, and changed only by Python or git, so that it holds nothing to keep.
    Spoilt,
    /// Ours, but changed since.
    Edited,
    Foreign,
}

impl<'a> Renderer<'a> {
    /// Renders for the agents of `new`, and cleans up after those of `old`.
    pub fn new(project: &'a Project, ledger: &'a Ledger, old: &Manifest, new: &Manifest) -> Result<Self> {
        let (roots, configs) = Default::default();
        let mut this = Self {
            project,
            ledger,
            targets: Vec::new(),
            roots,
            configs,
            extensions: Mutex::default(),
            orphans: BTreeSet::new(),
            obstacle: None,
            force: false,
            replaced: BTreeMap::new(),
            notes: Vec::new(),
        };
        let mut configs: BTreeSet<_> = ledger.configs().cloned().collect();
        for id in new.agents.union(&old.agents) {
            let Ok(agent) = project.context.agents()?.get(id) else {
                this.notes.push(format!("skipped the agent `{id}`, which is not described on this machine"));
                continue;
            };
            let target = match Target::of(agent, project) {
                Ok(target) => target,
                Err(error) => {
                    this.obstacle = new.agents.contains(id).then_some(error).or(this.obstacle);
                    continue;
                }
            };
            this.roots.extend(target.root.clone());
            configs.extend(target.config.clone());
            this.targets.extend(new.agents.contains(id).then_some(target));
        }
        this.configs = configs.into_iter().map(|config| (config, OnceLock::new())).collect();
        Ok(this)
    }

    pub fn agents(&self) -> Vec<&'a Agent> {
        self.targets.iter().map(|target| target.agent).collect()
    }

    /// Deletes what a killed command had written aside.
    pub fn sweep(&self) -> Result<()> {
        let paths = self.roots.iter().chain(self.configs.keys().map(|config| &config.path));
        let extensions =
            self.extension_root().into_iter().flat_map(|root| [disk::parent(&root).to_owned(), root.join(".state")]);
        let place = self.project.place()?;
        let hooks = self.targets.iter().filter_map(|target| Some(disk::resolve(&target.agent.hook()?.file(place)?)));
        let hooks = hooks.filter(|path| !matches!(place, Place::Project(root) if !path.starts_with(root)));
        let parents = paths.cloned().chain(hooks).map(|path| disk::parent(&path).to_owned());
        let mut folders = parents.chain(extensions).chain([self.plugin_folder()]);
        folders.try_for_each(|folder| disk::sweep(&folder))
    }

    /// The steps that leave `new` rendered, or with `None`, nothing of the unit.
    pub fn plan(&self, before: &Before, new: Option<Approved>) -> Result<Plan> {
        self.compare(before, new.map(|approved| (approved.pin(), approved.unit())))
    }

    /// Like planning with `None`, for a unit that is revoked or refused: no entry under its name is left to start it.
    pub fn bar(&self, before: &Before) -> Result<Plan> {
        let pin = before.pin.map(|pin| Pin { trust_state: TrustState::Revoked, ..pin.clone() });
        self.compare(&Before { pin: pin.as_ref(), ..*before }, None)
    }

    /// Fails if the unit, once approved, could not be rendered.
    pub fn check_room(&self, before: &Before, pin: &Pin, unit: &Unit) -> Result<()> {
        self.compare(before, Some((pin, unit)))?.check_conflicts()
    }

    /// The skills and servers that the manifest's agents load, ours or not.
    pub fn inventory(&self) -> Result<Vec<(Kind, String, PathBuf)>> {
        let skills =
            self.loaded_skills()?.into_iter().map(|path| (Kind::Skill, disk::file_name(&path).to_owned(), path));
        let mut all: Vec<_> = skills.collect();
        for config in self.targets.iter().flat_map(|target| &target.config).collect::<BTreeSet<_>>() {
            all.extend(self.entries(config)?.keys().map(|name| (Kind::Mcp, name.clone(), config.path.clone())));
        }
        Ok(all)
    }

    fn compare(&self, before: &Before, new: Option<(&Pin, &Unit)>) -> Result<Plan> {
        let (drift, notes, rendered, steps) = Default::default();
        let obstacle = self.obstacle.clone().filter(|_| new.is_some());
        let has_boundary = new.map(|(_, unit)| unit.files().get(boundary::FILE).is_some());
        let mut plan = Plan { id: before.id.clone(), drift, notes, rendered, obstacle, has_boundary, steps };
        match before.id.kind {
            Kind::Skill => self.plan_skill(before, new, &mut plan)?,
            Kind::Mcp => self.plan_server(before, new, &mut plan)?,
            Kind::Extension => self.plan_extension(before, new, &mut plan)?,
            Kind::Ados => self.plan_plugin(before, new.map(|(_, unit)| unit), &mut plan)?,
        }
        Ok(plan)
    }

    fn targets_of(&self, pin: &Pin) -> impl Iterator<Item = &Target<'a>> {
        self.targets.iter().filter(|target| pin.is_for(&target.agent.id))
    }

    fn replaced_by(&self, id: &UnitId) -> impl Iterator<Item = &'a PathBuf> + use<'a> {
        self.replaced.get(id).copied().unwrap_or_default().iter()
    }

    /// How to treat what is in the place of something wanted, or of nothing. `None` leaves it alone.
    fn displace(&self, found: Found, is_wanted: bool, path: &Path, plan: &mut Plan) -> Option<Found> {
        if found != Found::Nothing && self.replaced_by(&plan.id).any(|replaced| replaced == path) {
            return Some(Found::Edited);
        }
        let mut drift = |kind, detail: &str| plan.note_drift(kind, self.project.shown(path), detail);
        match (found, is_wanted) {
            (Found::Nothing | Found::Foreign, false) => return None,
            (Found::Foreign, true) if self.force => return Some(Found::Edited),
            (Found::Foreign, true) => {
                drift(DriftKind::Conflict, "something that Sealpack did not write has this name");
                return None;
            }
            (Found::Nothing, true) => drift(DriftKind::Missing, "it is not rendered"),
            (Found::Pristine, true) => drift(DriftKind::Outdated, "it is not the pinned version"),
            (Found::Pristine | Found::Spoilt | Found::Edited, false) => {
                drift(DriftKind::Stale, "it is not active for this agent")
            }
            (Found::Spoilt | Found::Edited, true) => {}
        }
        Some(found)
    }
}

impl<'a> Target<'a> {
    /// A cloned repository chooses its own links, so they must not turn a project's unit into the user's.
    fn of(agent: &'a Agent, project: &Project) -> Result<Self> {
        let place = project.place()?;
        let escapes = |path: &Path| matches!(place, Place::Project(root) if !path.starts_with(root));
        let refusal = |path: &Path| escape(&format!("{}'s files", agent.name), path);
        let root = agent.skill_root(place).map(|root| disk::resolve(&root));
        if let Some(root) = root.as_deref().filter(|root| escapes(root) || escapes(disk::parent(root))) {
            return Err(refusal(root));
        }
        let mut config = agent.mcp_config(place).map_err(|reason| reason.to_string());
        if let Ok(config) = &mut config {
            config.path = disk::resolve(&config.path);
            if escapes(&config.path) && is_users_config(project, &config.path)? {
                return Err(refusal(&config.path));
            }
        }
        Ok(Self { agent, root, config })
    }
}

fn escape(what: &str, path: &Path) -> Error {
    Error::untrusted(format!("a link leads {what} out of the project, to `{}`", path.display()))
        .hint("remove the link, or install with `--scope user`")
}

fn is_users_config(project: &Project, path: &Path) -> Result<bool> {
    let Some(home) = &project.context.home else { return Ok(false) };
    let mut configs = project.context.agents()?.iter().flat_map(|agent| agent.mcp_config(Place::User(home)));
    Ok(configs.any(|config| disk::resolve(&config.path) == path))
}

impl Plan {
    pub fn is_idle(&self) -> bool {
        self.steps.is_empty()
    }

    /// Whether it changes something and leaves the unit rendered.
    pub fn adds(&self) -> bool {
        !self.is_idle() && !self.rendered.is_empty()
    }

    /// The plan for a `sync` that has failed, which adds no unit but still takes away or replaces what is wrong.
    pub fn salvage(mut self) -> Option<Self> {
        self.drift.retain(|drift| drift.kind != DriftKind::Conflict);
        let displaces = |step: &Step| match step {
            Step::Folder { found, .. } | Step::Entry { found, .. } => *found != Found::Nothing,
            Step::File { new, .. } => new.is_none(),
        };
        (self.steps.iter().any(displaces) || self.rendered.is_empty()).then_some(self)
    }

    /// Whether it renders a skill that only the hook can hold to its boundary.
    pub fn needs_hook(&self, project: &Project) -> bool {
        self.id.kind == Kind::Skill && (self.has_boundary == Some(true) || project.overlay_path(&self.id).exists())
    }

    /// Takes away the folders that it would have replaced, and writes none.
    pub fn withdraw(&mut self, project: &Project) {
        self.drift.clear();
        for step in std::mem::take(&mut self.steps) {
            let Step::Folder { path, found, .. } = step else { continue };
            self.rendered.folders.remove(&path);
            if found != Found::Nothing {
                self.note_drift(DriftKind::Stale, project.shown(&path), "it cannot be mended without its hook");
                self.steps.push(Step::Folder { path, found, new: None });
            }
        }
    }

    pub fn check_conflicts(&self) -> Result<()> {
        self.obstacle.clone().map_or(Ok(()), Err)?;
        match self.drift.iter().find(|drift| drift.kind == DriftKind::Conflict) {
            None => Ok(()),
            Some(Drift { path, detail, .. }) if self.id.kind == Kind::Extension => {
                Err(Error::conflict(format!("`{}` has no room for `{}`", path.as_deref().unwrap_or_default(), self.id))
                    .cause(detail)
                    .hint("remove or disable the other extension"))
            }
            Some(Drift { path, .. }) => {
                let path = path.as_deref().unwrap_or_default();
                Err(Error::conflict(format!("`{path}` already has a `{}` that Sealpack did not write", self.id.name))
                    .hint(format!("give the unit another name with {RENAME}, or rename yours")))
            }
        }
    }

    fn note_drift(&mut self, kind: DriftKind, path: String, detail: &str) {
        self.drift.push(Drift { path: Some(path), ..Drift::of(&self.id, kind, detail) });
    }
}

impl Drift {
    pub fn of(unit: &UnitId, kind: DriftKind, detail: impl ToString) -> Self {
        Self { unit: unit.clone(), kind, path: None, detail: detail.to_string(), is_hook: false }
    }

    /// What it is about, for a message.
    pub fn subject(&self) -> String {
        if self.is_hook { "Sealpack's hook".to_owned() } else { self.unit.to_string() }
    }
}

//! The one way that a scope's manifest and rendered files change.
//!
//! The manifest's rename is the commit point. All that can run out of space comes before it, and only renames come
//! after, so a crash leaves the old manifest or the new, and the next `sync` brings the rest in line.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use sealpack_core::{Digest, Files, archive};

use super::Project;
use crate::agents::Home;
use crate::error::IoContext;
use crate::render::{Drift, Hooked, Hooks, Ledger, Plan, Renderer, Settings, Staging};
use crate::stored::audit::{self, Row};
use crate::stored::disk::{self, Keep, Staged};
use crate::stored::document;
use crate::stored::manifest::{self, Manifest, Scope};
use crate::stored::store::Archives;
use crate::{Error, Result};

/// The agents of a project where none is detected: together they cover the two folders that most agents read.
pub(super) const DEFAULT_AGENTS: [&str; 2] = ["claude", "codex"];

const GITIGNORE: &str =
    "/audit.jsonl\n/ledger-id\n/lock\n/quarantine/\n/set-aside/\n.sealpack-tmp-*\n!/vendor/\n!/vendor/*.zip\n";

/// Names the project's ledger as of its last change, so that the ledger is found again after a move or a copy.
const LEDGER_ID: &str = "ledger-id";

/// A scope as it stands, which no other command changes while this is held.
pub(super) struct State {
    /// Empty if there is none yet.
    pub manifest: Manifest,
    pub has_manifest: bool,
    pub ledger: Ledger,
    _lock: Option<fs::File>,
}

/// What a scope is to become.
pub(super) struct Commit {
    pub manifest: Manifest,
    pub ledger: Ledger,
    pub plans: Vec<Plan>,
    pub rows: Vec<Row>,
    /// Files to write as archives into `vendor`.
    pub vendor: Vec<Files>,
}

/// What a commit makes of the agents' settings.
pub(super) struct Edits {
    settings: Settings,
    notes: Vec<String>,
    /// The hooks that it mends, or why it must leave them all as they are.
    pub hooks: Result<Vec<Drift>>,
}

impl Project {
    /// For changing. Creates the scope's folder if need be.
    pub(super) fn lock(&self) -> Result<State> {
        let lock = disk::lock(&self.context, &self.folder.join("lock"))?;
        let state = self.load(Some(lock))?;
        let ignore = self.folder.join(".gitignore");
        if self.scope == Scope::Project && !ignore.exists() {
            disk::replace(&ignore, GITIGNORE, Keep::Derived)?;
        }
        self.settle_ledger(&state.ledger)?;
        Ok(state)
    }

    /// For commands that make no sense before `init` or `install`.
    pub(super) fn lock_existing(&self) -> Result<State> {
        self.require_existing().and_then(|()| self.lock())
    }

    /// For reading. Writes nothing, and waits for a change that is under way.
    pub(super) fn read(&self) -> Result<State> {
        let path = self.folder.join("lock");
        let lock = fs::File::open(&path).ok().map(|file| file.lock_shared().map(|()| file));
        self.load(lock.transpose().at("lock", &path)?)
    }

    pub(super) fn require_existing(&self) -> Result<()> {
        if self.exists() || self.scope == Scope::User {
            return Ok(());
        }
        Err(Error::not_found(format!("`{}` is not in a Sealpack project", self.root.display()))
            .hint("run `sealpack init` here, or pass `--scope user` for the user's own units"))
    }

    /// The agents that a new manifest starts with.
    pub(super) fn detect_agents(&self) -> Result<BTreeSet<String>> {
        let (agents, nowhere) = (self.context.agents()?, Home::new(&self.folder));
        // What the project itself uses says more than what else its user has tried.
        let homes = (self.scope == Scope::Project).then_some(&nowhere).into_iter().chain(&self.context.home);
        let found = homes.map(|home| agents.detect(&self.root, home)).find(|found| !found.is_empty());
        Ok(found.map_or(DEFAULT_AGENTS.map(str::to_owned).into(), |found| {
            found.iter().map(|agent| agent.id.clone()).collect()
        }))
    }

    /// Returns what the user should be told.
    pub(super) fn commit(&self, state: &State, commit: Commit) -> Result<Vec<String>> {
        let edits = self.settings_for(&commit)?;
        // A settings file that cannot take its hook stops an addition, but never a removal.
        if commit.plans.iter().any(Plan::adds) {
            edits.hooks.clone()?;
        }
        let left = edits.hooks.as_ref().err().map(|error| format!("the hooks were left as they are: {error}"));
        Ok(self.carry_out(state, commit, edits)?.into_iter().chain(left).collect())
    }

    pub(super) fn carry_out(&self, state: &State, commit: Commit, edits: Edits) -> Result<Vec<String>> {
        let (Commit { manifest, mut ledger, plans, rows, vendor }, Edits { settings, notes, .. }) = (commit, edits);
        Error::gather(plans.iter().map(Plan::check_conflicts))?;
        [self.folder.clone(), self.folder.join("vendor")].iter().try_for_each(|folder| disk::sweep(folder))?;

        ledger.undo.clone_from(&settings.undo);
        let staging = Staging::prepare(self, &plans, settings)?;
        let mut intended = state.ledger.clone();
        intended
            .undo
            .extend(ledger.undo.iter().filter(|undo| state.ledger.undo.iter().all(|old| old.0 != undo.0)).cloned());
        for plan in &plans {
            intended.intend(&plan.id, &plan.rendered);
            ledger.record(&plan.id, &plan.rendered);
        }
        intended.met.clone_from(&ledger.met);
        let stage_ledger = |new: &Ledger, old: &Ledger| {
            (new != old).then(|| Staged::new(&self.ledger_path(), document::to_json(new)?, Keep::Derived)).transpose()
        };
        let (first, last) = (stage_ledger(&intended, &state.ledger)?, stage_ledger(&ledger, &intended)?);
        let stage_manifest = || Staged::new(&self.manifest_path(), document::to_json(&manifest)?, Keep::Durable);
        let next = (manifest != state.manifest).then(stage_manifest).transpose()?;
        Error::gather(self.context.each("Vendoring", &vendor, |files| {
            let cannot = |cause| Error::invalid("cannot keep a unit in `.sealpack/vendor`").cause(cause);
            self.vendor().put(files.digest(), &archive::write_quickly(files).map_err(cannot)?, Keep::Durable)
        }))?;
        audit::append(&self.folder, &rows)?;

        [first, next].into_iter().flatten().try_for_each(Staged::commit)?;
        let aside = staging.commit()?;
        last.into_iter().try_for_each(Staged::commit)?;
        let (before, after) = (vendored(&state.manifest), vendored(&manifest));
        before.difference(&after).try_for_each(|digest| self.retire_archive(*digest))?;
        let planned: BTreeSet<_> = plans.into_iter().flat_map(|plan| plan.notes).collect();
        Ok(planned.into_iter().chain(aside).chain(notes).collect())
    }

    pub(super) fn settings_for(&self, Commit { manifest, ledger, plans, .. }: &Commit) -> Result<Edits> {
        let (servers, mut notes) = (Settings::new(plans, &ledger.undo)?, Vec::new());
        let busy: BTreeSet<_> = plans.iter().filter(|plan| !plan.is_idle()).map(|plan| &plan.id).collect();
        let hooked = Hooks::new(self, manifest, ledger, &Vec::from_iter(plans)).and_then(|hooks| {
            notes = hooks.gaps(|id| busy.contains(id))?;
            hooks.edit(servers.clone())
        });
        Ok(match hooked {
            Ok(Hooked { settings, drift, advice }) => {
                Edits { settings, notes: [notes, advice].concat(), hooks: Ok(drift) }
            }
            Err(error) => Edits { settings: servers, notes, hooks: Err(error) },
        })
    }

    /// Brings the hooks in line with the user's handlers. Returns the agents that have hooks, and notes.
    pub fn refresh_hooks(&self) -> Result<(Vec<String>, Vec<String>)> {
        let state = self.lock()?;
        let mut commit = state.begin();
        if !state.has_manifest {
            commit.manifest.agents = self.detect_agents()?;
        }
        let hooked = self.context.agents()?.iter().filter(|agent| agent.hook().is_some());
        let agents = hooked.map(|agent| agent.id.clone()).filter(|id| commit.manifest.agents.contains(id)).collect();
        let edits = self.settings_for(&commit)?;
        edits.hooks.clone()?;
        Ok((agents, self.carry_out(&state, commit, edits)?))
    }

    /// The files with this digest, from `vendor` or the user's cache.
    pub(crate) fn archived(&self, digest: Digest) -> Option<Files> {
        self.vendor().files(digest).or_else(|| Archives::cached(&self.context).files(digest))
    }

    /// An archive that no pin needs any more moves to the user's cache, since it may be the only copy.
    pub(super) fn retire_archive(&self, digest: Digest) -> Result<()> {
        let path = self.vendor().path(digest);
        if let Some(bytes) = disk::read(&path)?.filter(|_| !path.is_symlink()) {
            Archives::cached(&self.context).put(digest, &bytes, Keep::Derived)?;
        }
        disk::remove(&path)
    }

    fn load(&self, lock: Option<fs::File>) -> Result<State> {
        let manifest: Option<Manifest> = document::read_json(&self.manifest_path())?;
        let (has_manifest, manifest) = (manifest.is_some(), manifest.unwrap_or_default());
        Ok(State { has_manifest, manifest, ledger: self.load_ledger()?, _lock: lock })
    }

    fn load_ledger(&self) -> Result<Ledger> {
        // The ledger is not synced, so a power cut can leave it empty.
        let read = |path: PathBuf| match fs::metadata(&path) {
            Ok(metadata) if metadata.len() > 0 => document::read_json::<Ledger>(&path),
            _ => Ok(None),
        };
        let former = disk::read_text(&self.folder.join(LEDGER_ID))?.and_then(|id| Digest::from_hex(&id).ok());
        Ok(match (read(self.ledger_path())?, former) {
            (Some(ledger), _) => ledger,
            (None, Some(id)) => read(self.ledger_named(&id.hex()))?.unwrap_or_default().moved_to(&self.root),
            (None, None) => Ledger::default().moved_to(&self.root),
        })
    }

    /// Saves a ledger that came with a move under the project's new place.
    fn settle_ledger(&self, ledger: &Ledger) -> Result<()> {
        let (path, id) = (self.folder.join(LEDGER_ID), self.ledger_id());
        if self.scope == Scope::Project && disk::read_text(&path)?.as_ref() != Some(&id) {
            disk::replace(&self.ledger_path(), document::to_json(ledger)?, Keep::Derived)?;
            disk::replace(&path, id, Keep::Derived)?;
        }
        Ok(())
    }

    pub(crate) fn manifest_path(&self) -> PathBuf {
        self.folder.join(manifest::FILE)
    }

    fn ledger_id(&self) -> String {
        let of_path = || Digest::of(self.folder.as_os_str().as_encoded_bytes()).hex();
        if self.scope == Scope::User { "user".to_owned() } else { of_path() }
    }

    fn ledger_path(&self) -> PathBuf {
        self.ledger_named(&self.ledger_id())
    }

    fn ledger_named(&self, id: &str) -> PathBuf {
        self.context.config.join("rendered").join(id).with_extension("json")
    }
}

impl State {
    /// For a change that keeps the agents as they are.
    pub fn renderer<'a>(&'a self, project: &'a Project) -> Result<Renderer<'a>> {
        Renderer::new(project, &self.ledger, &self.manifest, &self.manifest)
    }

    /// A commit that changes nothing yet.
    pub fn begin(&self) -> Commit {
        let (manifest, ledger) = (self.manifest.clone(), self.ledger.clone());
        Commit { manifest, ledger, plans: Vec::new(), rows: Vec::new(), vendor: Vec::new() }
    }
}

pub(super) fn vendored(manifest: &Manifest) -> BTreeSet<Digest> {
    manifest.pins.values().filter(|pin| pin.source.is_vendored()).map(|pin| pin.digest).collect()
}

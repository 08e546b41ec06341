//! Takes one active unit through the gate, for the guard to run it.

use std::path::{Path, PathBuf};

use sealpack_core::boundary::Boundary;
use sealpack_core::wire::Category;
use sealpack_core::{Kind, Unit};

use super::Project;
use crate::guard::Held;
use crate::render::{self, Ledger, Renderer, bytecode};
use crate::stored::manifest::{Manifest, Pin, Scope, TrustState, UnitId};
use crate::stored::{disk, document};
use crate::{Error, Result};

impl Project {
    /// Goes by the cached log, and asks the registry only for what is not cached. `root` is the project being worked in.
    pub fn hold(&self, id: &UnitId, root: &Path) -> Result<Held> {
        let mut cached = self.clone();
        cached.context.offline = true;
        let held = match cached.hold_afresh(id, root) {
            Err(error) if error.category == Category::Unavailable => self.hold_afresh(id, root),
            held => held.map(|held| Held { project: self.clone(), ..held }),
        };
        self.audited("start", held.map_err(|error| error.during(format!("cannot use `{id}`"))))
    }

    pub(crate) fn hold_afresh(&self, id: &UnitId, root: &Path) -> Result<Held> {
        let manifest = self.manifest()?;
        let pin = manifest.pins.get(id).cloned().ok_or_else(|| {
            Error::not_found(format!("it is not installed in the {} scope here", self.scope))
                .hint("see `sealpack list`; a user's unit needs `--scope user`")
        })?;
        match pin.trust_state {
            TrustState::Trusted if pin.enabled => {}
            TrustState::Trusted => {
                return Err(Error::untrusted("it is disabled").hint(format!("run `sealpack enable {id}`")));
            }
            TrustState::Revoked => return Err(Error::untrusted("it is revoked").hint("update or remove it")),
            _ => return Err(Error::untrusted("it is not approved").hint(format!("see `sealpack show {id}`"))),
        }
        let gate = self.gate()?;
        let copies = self.copies(&manifest, id)?;
        let (checked, _) = self.check_pin(&gate, &pin, &copies)?;
        let unit = gate.approve(&checked, &pin)?.unit().clone();
        for (path, copy) in &copies {
            let (files, compiled) = bytecode::separate(unit.files(), &copy.files);
            if render::authored(&files, &pin).digest() != pin.digest || !copy.strays.is_empty() {
                return Err(Error::untrusted(format!("`{}` changed after approval", self.shown(path)))
                    .hint(format!("see `sealpack diff {id}`, then run `sealpack sync`")));
            }
            compiled.iter().try_for_each(|name| bytecode::delete(&path.join(name)))?;
        }
        let (users, projects) = (overlay(&self.context.config, id)?, overlay(&root.join(super::FOLDER), id)?);
        let mut layers: Vec<_> = unit.about().boundary.clone().into_iter().chain(users).collect();
        // The first layer is the one that grants, and a project may grant nothing to a user's unit.
        if self.scope == Scope::User && layers.is_empty() && projects.is_some() {
            layers.push(Boundary::default());
        }
        layers.extend(projects);
        let boundary = layers.iter().cloned().reduce(|all, layer| all.tightened(&layer));
        let limits = layers.into_iter().reduce(|all, layer| all.limited(&layer));
        let (project, root, folders) = (self.clone(), root.to_owned(), copies.into_keys().collect());
        Ok(Held { project, root, pin, unit, boundary, limits, folders, policy: gate.policy })
    }

    /// Whether an agent could find a copy of the skill.
    pub(crate) fn is_rendered(&self, id: &UnitId) -> Result<bool> {
        Ok(!self.copies(&self.manifest()?, id)?.is_empty())
    }

    fn copies(&self, manifest: &Manifest, id: &UnitId) -> Result<render::Copies> {
        Renderer::new(self, &Ledger::default(), manifest, manifest)?.observe(id)
    }

    /// The names of the approved servers' secret variables, going by what is cached.
    pub(crate) fn secret_variables(&self) -> Result<Vec<String>> {
        let (mut cached, mut names) = (self.clone(), Vec::new());
        cached.context.offline = true;
        let is_server = |pin: &&Pin| pin.kind == Kind::Mcp && pin.trust_state == TrustState::Trusted;
        for pin in self.manifest()?.pins.values().filter(is_server) {
            let (checked, _) = cached.check_pin(&cached.gate()?, pin, &render::Copies::new())?;
            let variables = checked.unit().about().server.iter().flat_map(|server| server.launch().variables());
            names.extend(variables.filter(|variable| variable.secret).map(|variable| variable.name.clone()));
        }
        Ok(names)
    }

    /// As it stands, without waiting for a change that is under way.
    pub fn manifest(&self) -> Result<Manifest> {
        Ok(document::read_json(&self.manifest_path())?.unwrap_or_default())
    }

    /// The pin that `name` means, in any of the ways that commands accept.
    pub fn pin_named(&self, name: &str) -> Result<Pin> {
        self.pin_among(&self.manifest()?, name).cloned()
    }

    /// The boundary that holds for everyone who shares this scope.
    pub(crate) fn boundary(&self, id: &UnitId, unit: &Unit) -> Result<Option<Boundary>> {
        let layers = unit.about().boundary.clone().into_iter().chain(self.overlay(id)?);
        Ok(layers.reduce(|all, layer| all.tightened(&layer)))
    }

    /// The boundary that this scope puts over a unit.
    pub(crate) fn overlay(&self, id: &UnitId) -> Result<Option<Boundary>> {
        overlay(&self.folder, id)
    }

    pub(crate) fn overlay_path(&self, id: &UnitId) -> PathBuf {
        overlay_path(&self.folder, id)
    }

    /// A boundary under a name that no unit has would silently hold nothing.
    pub(super) fn idle_overlays(&self, manifest: &Manifest) -> Result<Vec<String>> {
        let used: Vec<_> = manifest.pins.keys().map(|id| self.overlay_path(id)).collect();
        let is_idle = |path: &PathBuf| !used.contains(path) && !disk::file_name(path).starts_with('.');
        let idle = disk::list(&self.folder.join("boundaries"))?.into_iter().filter(is_idle);
        let note = |path: PathBuf| format!("`{}` is not KIND-NAME.yaml for any unit of this scope", self.shown(&path));
        Ok(idle.map(note).collect())
    }
}

fn overlay(folder: &Path, id: &UnitId) -> Result<Option<Boundary>> {
    let path = overlay_path(folder, id);
    let invalid = |fault: String| Error::invalid(format!("cannot read `{}`", path.display())).cause(fault);
    if path.with_extension("yml").exists() {
        return Err(invalid("there is one that ends in `.yml`".to_owned()).hint("rename it"));
    }
    disk::read_within(&path, disk::MAX_SMALL_BYTES)?.map(|bytes| Boundary::parse(&bytes).map_err(invalid)).transpose()
}

fn overlay_path(folder: &Path, id: &UnitId) -> PathBuf {
    folder.join("boundaries").join(format!("{}-{}.yaml", id.kind, id.name))
}

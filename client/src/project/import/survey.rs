//! Finds what agents load in a scope, and makes an offer of each thing that can become a unit with nothing lost.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sealpack_core::unit::mcp::{Heading, Neighbours, Surroundings};
use sealpack_core::unit::skill;
use sealpack_core::{Kind, UnitName};
use serde_json::Value;

use super::locks::{APM, Locked, Locks};
use crate::agents::Agent;
use crate::gate::Gate;
use crate::project::Project;
use crate::source::folder::{Contents, Found, Take, relative};
use crate::source::{self, Offer, upload};
use crate::stored::disk;
use crate::stored::manifest::{Scope, Upstream};
use crate::{Error, Result};

/// The agents that expand `$NAME` as well as `${NAME}`. To the others it is text, and may be a password.
const EXPAND_BARE: [&str; 2] = ["copilot", "gemini"];

/// A skill or server that Sealpack does not manage yet.
pub struct Finding<'a> {
    pub kind: Kind,
    pub name: String,
    /// Its folders or settings files. With none, only a lock file has it.
    pub paths: Vec<PathBuf>,
    /// For each path, the agents that load it, best first.
    pub readers: Vec<Vec<&'a Agent>>,
    pub lock: Option<&'static str>,
    /// What the lock file says of a skill that is on the disk.
    pub locked: Option<Locked>,
    pub offer: Result<Offer>,
}

/// Whether the thing of this kind and name is to be looked at.
pub type Filter<'a> = &'a (dyn Fn(Kind, &str) -> bool + Sync);

impl Project {
    pub(super) fn survey_skills(&self, gate: &Gate, locks: &Locks, is_wanted: Filter) -> Result<Vec<Finding<'_>>> {
        let roots = self.skill_roots()?;
        let folders = Error::gather(roots.keys().map(|root| disk::list(root)))?.into_iter().flatten();
        let folders: Vec<_> = folders.filter(|path| path.join(skill::FILE).exists()).collect();
        let name = |path: &PathBuf| Found::on_disk(path, Take::Authored).name();
        let mut copies: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
        for (path, name) in folders.iter().zip(self.context.each("Reading", &folders, name)) {
            let name = name.map_or_else(|| disk::file_name(path).to_owned(), |name| name.to_string());
            copies.entry(name).or_default().push(path.clone());
        }
        let lock_of = |name: &str, paths: &[PathBuf]| {
            let mut names = [name].into_iter().chain(paths.iter().map(|path| disk::file_name(path)));
            names.find_map(|name| locks.skills.get_key_value(&UnitName::slug(name)?))
        };
        let present: BTreeSet<_> = copies.iter().filter_map(|(name, paths)| Some(lock_of(name, paths)?.0)).collect();
        let absent =
            locks.skills.iter().filter(|(name, _)| !present.contains(name) && is_wanted(Kind::Skill, name.as_str()));

        let copies: Vec<_> = copies.iter().filter(|(name, _)| is_wanted(Kind::Skill, name)).collect();
        let mut findings = self.context.each("Reading", &copies, |(name, paths)| {
            let locked = lock_of(name, paths).map(|(_, locked)| locked);
            Finding {
                kind: Kind::Skill,
                name: name.to_string(),
                paths: paths.to_vec(),
                readers: paths.iter().map(|path| roots[disk::parent(path)].clone()).collect(),
                lock: locked.map(|locked| locked.file),
                locked: locked.cloned(),
                offer: self.offer_of_copies(gate, paths, locked),
            }
        });
        findings.extend(self.fetch_absent(gate, absent.collect()));
        Ok(findings)
    }

    /// Also says why any settings file could not be read.
    pub(super) fn survey_servers(
        &self,
        gate: &Gate,
        locks: &Locks,
        is_wanted: Filter,
    ) -> Result<(Vec<Finding<'_>>, Vec<Error>)> {
        let (place, mut configs) = (self.place()?, BTreeMap::<_, Vec<_>>::new());
        for agent in self.context.agents()?.iter() {
            let Ok(mut config) = agent.mcp_config(place) else { continue };
            config.path = disk::resolve(&config.path);
            configs.entry(config).or_default().push(agent);
        }
        let (mut servers, mut unread) = (BTreeMap::<String, Vec<_>>::new(), Vec::new());
        for (config, agents) in configs.iter().filter(|(config, _)| self.holds(&config.path)) {
            let read =
                disk::read_text(&config.path).and_then(|text| config.entries(text.as_deref()).map_err(Error::invalid));
            for (name, entry) in read.map_err(|error| unread.push(error)).unwrap_or_default() {
                servers.entry(name).or_default().push((&config.path, agents, entry));
            }
        }
        let all = servers.iter().flat_map(|(name, copies)| copies.iter().map(move |(.., entry)| (name, entry)));
        let neighbours = Neighbours::new(all.chain(&locks.servers));
        locks.servers.keys().for_each(|name| _ = servers.entry(name.clone()).or_default());
        let finding = |(name, copies): (String, Vec<(&PathBuf, &Vec<_>, Value)>)| {
            let locked = locks.servers.get(&name);
            let entries = copies.iter().map(|(_, agents, entry)| (entry, expand_bare(agents)));
            let entries: Vec<_> =
                entries.chain(locked.filter(|_| copies.is_empty()).map(|entry| (entry, false))).collect();
            let offer = offer_of_entries(gate, &name, &entries, &neighbours);
            Finding {
                kind: Kind::Mcp,
                paths: copies.iter().map(|(path, ..)| path.to_path_buf()).collect(),
                readers: copies.iter().map(|(_, agents, _)| agents.to_vec()).collect(),
                lock: locked.map(|_| APM),
                locked: None,
                offer,
                name,
            }
        };
        Ok((servers.into_iter().filter(|(name, _)| is_wanted(Kind::Mcp, name)).map(finding).collect(), unread))
    }

    /// Each agent's folder, with the agents that read it: first those whose skills Sealpack would put there.
    fn skill_roots(&self) -> Result<BTreeMap<PathBuf, Vec<&Agent>>> {
        let (place, mut roots) = (self.place()?, BTreeMap::<_, Vec<_>>::new());
        for agent in self.context.agents()?.iter() {
            for (rank, root) in agent.skill_roots_read(place).iter().enumerate() {
                roots.entry(disk::resolve(root)).or_default().push((rank, agent));
            }
        }
        // A plain `skills` folder is where authors keep their work.
        roots.retain(|root, _| {
            self.holds(root) && (self.scope == Scope::User || relative(root, &self.root).starts_with('.'))
        });
        roots.values_mut().for_each(|agents| agents.sort_by_key(|(rank, _)| *rank));
        Ok(roots
            .into_iter()
            .map(|(root, agents)| (root, agents.into_iter().map(|(_, agent)| agent).collect()))
            .collect())
    }

    fn holds(&self, path: &Path) -> bool {
        self.scope == Scope::User || path.starts_with(&self.root)
    }

    fn offer_of_copies(&self, gate: &Gate, paths: &[PathBuf], locked: Option<&Locked>) -> Result<Offer> {
        if let Some(link) = paths.iter().find(|path| !paths.contains(&disk::resolve(path))) {
            let target = self.shown(&disk::resolve(link));
            return Err(Error::conflict(format!(
                "it is a link to `{target}`, and a pinned copy would not follow that"
            )));
        }
        let read = |path: &PathBuf| Found::on_disk(path, Take::Authored).contents();
        let folders: Vec<_> = paths.iter().filter(|path| !path.is_symlink()).collect();
        let copies = folders.iter().copied().map(read).collect::<Result<Vec<_>>>()?;
        let first =
            copies.first().filter(|first| copies.iter().all(|copy| copy.files.digest() == first.files.digest()));
        let first = first.ok_or_else(|| Error::conflict("its copies differ; make them the same, or delete one"))?;

        let found = Found::loaded(self.shown(folders[0]).as_ref(), "", Take::Authored, Ok(first.clone()));
        let mut offer = upload::offer(gate, &found)?;
        let Some(locked) = locked else { return Ok(offer) };
        let Some(address) = &locked.address else {
            offer.notes.push(format!(
                "`{}` gives a kind of source that Sealpack cannot follow, so it is pinned as an upload, which `update` skips",
                locked.file
            ));
            return Ok(offer);
        };
        let is_edited = locked.differs_from(&first.files);
        offer
            .notes
            .extend(is_edited.then(|| format!("it differs from what `{}` locked, and is taken as it is", locked.file)));
        let mut offer = address.attribute(offer, &self.root, locked.commit.clone().filter(|_| !is_edited));
        if offer.upstream.as_ref().is_some_and(|upstream| upstream.commit.is_none()) {
            offer.notes.push(
                "`update` will replace any edits of yours with what its source has; the original stays set aside"
                    .to_owned(),
            );
        }
        Ok(offer)
    }

    /// A fresh clone may have the lock file and none of its skills.
    fn fetch_absent(&self, gate: &Gate, absent: Vec<(&UnitName, &Locked)>) -> Vec<Finding<'_>> {
        let wanted = |(name, locked): &(&UnitName, &Locked)| locked.wanted(name);
        let offers = source::current(gate, &self.root, &absent.iter().map(wanted).collect::<Vec<_>>());
        let finding = |((name, locked), offer): ((&UnitName, &Locked), Result<Offer>)| {
            let reference = locked.address.as_ref().and_then(|address| address.reference.clone());
            let offer =
                offer.map(|offer| Offer { upstream: offer.upstream.map(|at| Upstream { reference, ..at }), ..offer });
            Finding {
                kind: Kind::Skill,
                name: name.to_string(),
                paths: Vec::new(),
                readers: Vec::new(),
                lock: Some(locked.file),
                locked: None,
                offer,
            }
        };
        absent.into_iter().zip(offers).map(finding).collect()
    }
}

fn expand_bare(agents: &[&Agent]) -> bool {
    agents.iter().all(|agent| EXPAND_BARE.contains(&agent.id.as_str()))
}

/// Each entry comes with whether its agents expand `$NAME`.
fn offer_of_entries(gate: &Gate, name: &str, entries: &[(&Value, bool)], neighbours: &Neighbours) -> Result<Offer> {
    // Agents' permission rules name a server's tools by this, so it must not change.
    if UnitName::slug(name).is_none_or(|slug| slug.as_str() != name) {
        return Err(Error::invalid("a unit's name is lowercase words joined by hyphens; rename it first"));
    }
    let heading =
        Heading { name: format!("local/{name}"), description: "Imported from an agent's settings", version: "0.0.0" };
    let all = entries
        .iter()
        .map(|&(entry, expands_bare)| Surroundings { name, neighbours, expands_bare }.convert(&heading, entry))
        .collect::<Result<Vec<_>, _>>()
        .map_err(Error::invalid)?;
    let first = all.first().filter(|first| all.iter().all(|other| other.agrees_with(first)));
    let first = first.ok_or_else(|| Error::conflict("its entries differ; make them the same, or delete one"))?;
    let mut offer = upload::offer(
        gate,
        &Found::loaded(name.as_ref(), "", Take::Authored, Contents::of_server(first.file.clone())),
    )?;
    let secrets: BTreeSet<_> = all.iter().flat_map(|converted| &converted.secrets).collect();
    offer.notes.extend(
        secrets
            .iter()
            .map(|name| format!("a value that may be a secret is not copied: set `{name}` in your environment")),
    );
    Ok(offer)
}

//! Finds what agents load in a scope, and makes an offer of each thing that can become a unit with nothing lost.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use sealpack_core::unit::mcp::{self, Heading};
use sealpack_core::unit::skill;
use sealpack_core::{Kind, UnitName};
use serde_json::Value;

use super::locks::{APM, Locked, Locks};
use crate::agents::Agent;
use crate::folder::{Contents, Found, Take, relative};
use crate::gate::Gate;
use crate::manifest::{Scope, Upstream};
use crate::project::Project;
use crate::source::{self, Offer, Wanted, upload};
use crate::{Error, Result, disk};

/// A skill or server that Sealpack does not manage yet.
pub struct Finding<'a> {
    pub kind: Kind,
    pub name: String,
    /// Its folders or settings files. With none, only a lock file has it.
    pub paths: Vec<PathBuf>,
    /// For each path, the agents that load it, best first.
    pub readers: Vec<Vec<&'a Agent>>,
    pub lock: Option<&'static str>,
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
                offer: self.offer_of_copies(gate, paths, locked),
            }
        });
        findings.extend(self.fetch_absent(gate, absent.collect()));
        Ok(findings)
    }

    pub(super) fn survey_servers(&self, gate: &Gate, locks: &Locks, is_wanted: Filter) -> Result<Vec<Finding<'_>>> {
        let (place, mut configs) = (self.place()?, BTreeMap::<_, Vec<_>>::new());
        for agent in self.context.agents()?.iter() {
            let Ok(mut config) = agent.mcp_config(place) else { continue };
            config.path = disk::resolve(&config.path);
            configs.entry(config).or_default().push(agent);
        }
        let mut servers: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (config, agents) in configs.iter().filter(|(config, _)| self.holds(&config.path)) {
            let entries = config.entries(disk::read_text(&config.path)?.as_deref()).map_err(Error::invalid)?;
            entries
                .into_iter()
                .for_each(|(name, entry)| servers.entry(name).or_default().push((&config.path, agents, entry)));
        }
        locks.servers.keys().for_each(|name| _ = servers.entry(name.clone()).or_default());
        let finding = |(name, copies): (String, Vec<(&PathBuf, &Vec<_>, Value)>)| {
            let locked = locks.servers.get(&name);
            let entries: Vec<_> =
                copies.iter().map(|(.., entry)| entry).chain(locked.filter(|_| copies.is_empty())).collect();
            Finding {
                kind: Kind::Mcp,
                paths: copies.iter().map(|(path, ..)| path.to_path_buf()).collect(),
                readers: copies.iter().map(|(_, agents, _)| agents.to_vec()).collect(),
                lock: locked.map(|_| APM),
                offer: offer_of_entries(gate, &name, &entries),
                name,
            }
        };
        Ok(servers.into_iter().filter(|(name, _)| is_wanted(Kind::Mcp, name)).map(finding).collect())
    }

    /// People keep credentials and personal skills out of git by ignoring them, and a vendored archive is committed.
    pub(super) fn withhold_ignored(&self, findings: &mut [Finding]) {
        let roots: BTreeSet<_> =
            findings.iter().flat_map(|finding| &finding.paths).map(|path| disk::parent(path)).collect();
        let mut git = Command::new("git");
        git.current_dir(&self.root).args(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"]);
        // With no git or no repository, nothing is ignored.
        let listing = (!roots.is_empty()).then(|| git.args(roots).output().ok()).flatten().map(|output| output.stdout);
        let listing = String::from_utf8_lossy(listing.as_deref().unwrap_or_default());
        let ignored: BTreeSet<_> = listing.split('\0').map(|path| self.root.join(path)).collect();
        for finding in findings {
            // Where a lock file restores the whole folder, ignoring it hides nothing.
            let is_restored = |folder: &&PathBuf| finding.lock.is_some() && ignored.contains(&folder.join(skill::FILE));
            let names = finding.offer.iter().flat_map(|offer| &offer.unverified_files).flat_map(|files| files.iter());
            let folders = || finding.paths.iter().filter(|folder| !is_restored(folder));
            let hidden = names
                .flat_map(|(name, _)| folders().map(|folder| folder.join(name.as_str())))
                .find(|path| ignored.contains(path));
            if let Some(path) = hidden {
                let (path, name) = (self.shown(&path), &finding.name);
                let reason = format!(
                    "git ignores `{path}`, and its archive would be committed; `--only {name}` takes it anyway"
                );
                finding.offer = Err(Error::conflict(reason));
            }
        }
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
        let Some((locked, address)) = locked.and_then(|locked| Some((locked, locked.address.as_ref()?))) else {
            return Ok(offer);
        };
        let is_edited = locked.differs_from(&first.files);
        offer
            .notes
            .extend(is_edited.then(|| format!("it differs from what `{}` locked, and is taken as it is", locked.file)));
        Ok(address.attribute(offer, &self.root, locked.commit.clone().filter(|_| !is_edited)))
    }

    /// A fresh clone may have the lock file and none of its skills.
    fn fetch_absent(&self, gate: &Gate, absent: Vec<(&UnitName, &Locked)>) -> Vec<Finding<'_>> {
        let wanted = |(name, locked): &(&UnitName, &Locked)| {
            let address = locked
                .address
                .clone()
                .ok_or_else(|| Error::not_found("it is not here, and has no address to fetch it from"))?;
            Ok(Wanted { name: (*name).clone(), address: address.at(locked.commit.as_deref(), "")? })
        };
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
                offer,
            }
        };
        absent.into_iter().zip(offers).map(finding).collect()
    }
}

fn offer_of_entries(gate: &Gate, name: &str, entries: &[&Value]) -> Result<Offer> {
    // Agents' permission rules name a server's tools by this, so it must not change.
    if UnitName::slug(name).is_none_or(|slug| slug.as_str() != name) {
        return Err(Error::invalid("a unit's name is lowercase words joined by hyphens; rename it first"));
    }
    let heading =
        Heading { name: format!("local/{name}"), description: "Imported from an agent's settings", version: "0.0.0" };
    let all = entries
        .iter()
        .map(|entry| mcp::from_entry(&heading, entry))
        .collect::<Result<Vec<_>, _>>()
        .map_err(Error::invalid)?;
    let first = all.first().filter(|first| all.iter().all(|other| other.server.launch() == first.server.launch()));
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

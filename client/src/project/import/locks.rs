//! What the lock files of `skills` and `apm` say about a project. They are only read, and nothing in them is believed
//! beyond where to look.

use std::collections::BTreeMap;
use std::path::Path;

use sealpack_core::{Digest, Files, UnitName};
use serde::Deserialize;
use serde_json::Value;

use crate::source::tree::split;
use crate::source::{Address, Wanted};
use crate::stored::{disk, document};
use crate::{Error, Result};

pub const SKILLS: &str = "skills-lock.json";
pub const APM: &str = "apm.lock.yaml";

#[derive(Default)]
pub struct Locks {
    pub skills: BTreeMap<UnitName, Locked>,
    pub servers: BTreeMap<String, Value>,
    /// The instructions, prompts and agents that `apm` wrote, which are not units.
    pub others: Vec<String>,
}

#[derive(Clone)]
pub struct Locked {
    pub file: &'static str,
    /// `None` for a folder on the author's machine, or anything else that cannot be fetched.
    pub address: Option<Address>,
    pub commit: Option<String>,
    /// By path within the skill.
    hashes: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct SkillsLock {
    version: u32,
    #[serde(default)]
    skills: BTreeMap<String, SkillsEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SkillsEntry {
    source: String,
    source_type: String,
    source_url: Option<String>,
    skill_path: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApmLock {
    lockfile_version: String,
    dependencies: Vec<Dependency>,
    mcp_configs: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Dependency {
    repo_url: String,
    host: Option<String>,
    port: Option<u16>,
    is_insecure: bool,
    resolved_ref: Option<String>,
    resolved_commit: Option<String>,
    virtual_path: Option<String>,
    deployed_files: Vec<String>,
    deployed_file_hashes: BTreeMap<String, String>,
}

impl Locks {
    pub fn read(root: &Path) -> Result<Self> {
        let newer = |file, version: &dyn std::fmt::Display| {
            Err(Error::invalid(format!("`{file}` has version {version}, which needs a newer Sealpack")))
        };
        let mut locks = Self::default();
        if let Some(lock) = document::read_json::<SkillsLock>(&root.join(SKILLS))? {
            if lock.version > 1 {
                return newer(SKILLS, &lock.version);
            }
            let locked = |(name, entry): (&String, &SkillsEntry)| {
                let locked =
                    Locked { file: SKILLS, address: entry.address(name, root), commit: None, hashes: BTreeMap::new() };
                Some((UnitName::slug(name)?, locked))
            };
            locks.skills.extend(lock.skills.iter().filter_map(locked));
        }
        if let Some(text) = disk::read_text(&root.join(APM))? {
            let options = serde_saphyr::options! { with_snippet: false };
            let lock: ApmLock = serde_saphyr::from_str_with_options(&text, options)
                .map_err(|cause| Error::invalid(format!("`{APM}` is invalid")).cause(cause))?;
            if !["", "1", "2"].contains(&lock.lockfile_version.as_str()) {
                return newer(APM, &lock.lockfile_version);
            }
            lock.dependencies.iter().for_each(|dependency| locks.add(dependency, root));
            locks.servers = lock.mcp_configs;
        }
        Ok(locks)
    }

    fn add(&mut self, dependency: &Dependency, root: &Path) {
        for path in &dependency.deployed_files {
            let inside = path.split_once("/skills/").map(|(_, rest)| rest.split_once('/').unwrap_or((rest, "")));
            let Some((name, file)) = inside.and_then(|(name, file)| Some((UnitName::slug(name)?, file))) else {
                self.others.push(path.clone());
                continue;
            };
            let locked = self.skills.entry(name).or_insert_with(|| Locked {
                file: APM,
                address: dependency.address(root),
                commit: dependency.resolved_commit.clone(),
                hashes: BTreeMap::new(),
            });
            let hash = dependency.deployed_file_hashes.get(path).filter(|_| locked.file == APM);
            locked.hashes.extend(hash.map(|hash| (file.to_owned(), hash.trim_start_matches("sha256:").to_owned())));
        }
    }
}

impl Locked {
    /// Whether the files are other than those that were locked. Only `apm` records enough to tell.
    pub fn differs_from(&self, files: &Files) -> bool {
        let is_same = files.len() == self.hashes.len()
            && files.iter().all(|(path, file)| self.holds(path.as_str(), file.bytes()));
        !self.hashes.is_empty() && !is_same
    }

    /// Whether the lock has this file's hash.
    pub fn holds(&self, path: &str, bytes: &[u8]) -> bool {
        self.hashes.get(path).is_some_and(|hash| {
            let is_hashed = |bytes: &[u8]| Digest::of(bytes).hex() == *hash;
            is_hashed(bytes) || str::from_utf8(bytes).is_ok_and(|text| is_hashed(text.replace("\r\n", "\n").as_bytes()))
        })
    }

    /// Where to fetch what was locked.
    pub fn wanted(&self, name: &UnitName) -> Result<Wanted> {
        let address = self.address.clone();
        let address = address.ok_or_else(|| Error::not_found("it is not here, and has no address to fetch it from"))?;
        Ok(Wanted { name: name.clone(), address: address.at(self.commit.as_deref(), "")? })
    }
}

impl SkillsEntry {
    fn address(&self, name: &str, root: &Path) -> Option<Address> {
        let (url, folder) = (
            self.source_url.as_ref().unwrap_or(&self.source),
            self.skill_path.as_deref().map_or("", |path| split(path).0),
        );
        let (origin, path) = match self.source_type.as_str() {
            "github" if !url.contains(':') => (format!("github:{url}"), folder),
            "github" | "gitlab" | "git" if url.contains("://") => (format!("git+{url}"), folder),
            "github" | "gitlab" | "git" => (url.clone(), folder),
            "well-known" => (format!("site:{url}"), name),
            _ => return None,
        };
        Address::recorded(&origin, self.reference.as_deref(), path, root).ok()
    }
}

impl Dependency {
    fn address(&self, root: &Path) -> Option<Address> {
        self.resolved_commit.as_ref()?;
        let (scheme, host) =
            (if self.is_insecure { "http" } else { "https" }, self.host.as_deref().unwrap_or("github.com"));
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        let origin = format!("{scheme}://{host}{port}/{}.git", self.repo_url.trim_end_matches(".git"));
        Address::recorded(&origin, self.resolved_ref.as_deref(), self.virtual_path.as_deref().unwrap_or_default(), root)
            .ok()
    }
}

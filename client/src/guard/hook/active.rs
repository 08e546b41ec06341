//! Judges one call of an agent's own tool by one activated skill's boundary.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use sealpack_core::Digest;
use sealpack_core::boundary::Boundary;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::guard::Ground;
use crate::guard::call::{self, Call, Effect};
use crate::stored::audit::{self, Row};
use crate::stored::disk;
use crate::stored::document::Format;
use crate::stored::manifest::UnitId;
use crate::{Context, Error, Result};

const MAX_PATH_BYTES: usize = 4096;

/// A skill as it was when a session activated it.
#[derive(Serialize, Deserialize)]
pub struct Active {
    pub version: Format,
    pub id: UnitId,
    pub digest: Digest,
    pub boundary: Boundary,
    pub root: PathBuf,
    /// Where its scope's audit trail is.
    pub scope_folder: PathBuf,
    pub folders: Vec<PathBuf>,
}

struct Denial {
    /// It goes into the audit trail, so it quotes no argument.
    reason: String,
    path: Option<String>,
}

impl From<String> for Denial {
    fn from(reason: String) -> Self {
        Self { reason, path: None }
    }
}

impl Active {
    /// Records a denial on its way to the agent.
    pub fn admit(&self, context: &Context, call: &Call, cwd: &Path) -> Result<()> {
        self.check(context, call, cwd).map_err(|denial| self.deny(context, call, denial))
    }

    fn check(&self, context: &Context, call: &Call, cwd: &Path) -> Result<(), Denial> {
        let rules = call::rules(&self.boundary).map_err(|error| error.to_string())?;
        call.check(&self.boundary, &rules, &call::aliases(call.tool))?;
        let (ground, effect) = (Ground::new(context, &self.root), call::effect(call.tool));
        let searched = call.glob_roots();
        let mut paths: Vec<_> = searched.as_ref().unwrap_or(&call.paths).iter().map(String::as_str).collect();
        match effect {
            Some(Effect::Fetches) => return self.check_urls(call).map_err(Denial::from),
            Some(Effect::Runs) => {
                paths.extend(call.words().filter(|word| word.len() <= MAX_PATH_BYTES).collect::<BTreeSet<_>>())
            }
            Some(Effect::Reads) if paths.is_empty() => paths.push("."),
            Some(Effect::Writes) if paths.is_empty() => return Err("it does not say what it writes".to_owned().into()),
            _ => {}
        }
        paths.into_iter().try_for_each(|named| {
            let checked = self.check_path(&ground, effect, cwd, named);
            checked.map_err(|reason| Denial { reason, path: Some(format!("{named:.200}")) })
        })
    }

    fn check_path(&self, ground: &Ground, effect: Option<Effect>, cwd: &Path, named: &str) -> Result<(), String> {
        if named.len() > MAX_PATH_BYTES {
            return Err("a path is too long".to_owned());
        }
        let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| Path::new(named).strip_prefix(home).ok());
        let path = in_home.map_or_else(|| cwd.join(named), |rest| ground.home.join(rest));
        // The system follows a link before it takes `..`, and most agents do it the other way round.
        let (plain, files) = (normalised(&path), &self.boundary.filesystem);
        let real = [normalised(&disk::resolve(&path)), disk::resolve(&plain)];
        if let Some(by) = real.iter().chain([&plain]).find_map(|path| ground.forbidder(&files.forbidden, path)) {
            return Err(format!("a path is forbidden ({by})"));
        }
        let is_own = |path: &PathBuf| self.folders.iter().any(|folder| path.starts_with(folder));
        let may_read = |path: &PathBuf| !files.is_limited() || is_own(path) || ground.grants(files.readable(), path);
        let may_write = |path: &PathBuf| {
            let is_free =
                |protected: Vec<PathBuf>| !protected.iter().any(|it| path.starts_with(it) || plain.starts_with(it));
            (!files.is_limited() || ground.grants(files.write.iter().flatten(), path))
                && (is_free(vec![ground.git()]) || ground.grants(files.git_grants(), path))
                && ground.protected().is_ok_and(is_free)
        };
        match effect {
            Some(Effect::Reads) if !real.iter().all(may_read) => Err("a path may not be read".to_owned()),
            Some(Effect::Writes) if !real.iter().all(may_write) => Err("a path may not be written".to_owned()),
            _ => Ok(()),
        }
    }

    /// Gemini CLI's tool takes its addresses inside a prompt.
    fn check_urls(&self, call: &Call) -> Result<(), String> {
        let network = &self.boundary.network;
        let prompt = call.args["prompt"].as_str().unwrap_or_default().split_whitespace();
        let urls: Vec<_> = match call.args["url"].as_str() {
            Some(url) => vec![url],
            None => prompt.filter(|word| word.contains("://")).collect(),
        };
        let is_listed = |url: &&str| {
            let url = Url::parse(url).ok();
            url.and_then(|url| network.allows(&url.host()?, url.port_or_known_default()?)).is_some()
        };
        if network.allow.is_some() && (urls.is_empty() || !urls.iter().all(is_listed)) {
            return Err("the address is not among the allowed hosts".to_owned());
        }
        Ok(())
    }

    fn deny(&self, context: &Context, call: &Call, Denial { reason, path }: Denial) -> Error {
        let row = Row::new(context, "deny", format!("tool {}: {reason}", call.tool)).of(&self.id, self.digest);
        let _ = audit::append(&self.scope_folder, &[row]);
        let reason = path.map_or(reason.clone(), |path| format!("{reason}: `{path}`"));
        Error::untrusted(format!("the boundary of `{}` holds for the rest of this session, and {reason}", self.id))
    }
}

fn normalised(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
        plain
    })
}

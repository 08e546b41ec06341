//! The operations on what is installed in one scope: a project, or the user's home. The CLI and the Hub call these.

mod admit;
mod catalog;
mod commit;
mod decision;
mod doctor;
mod hold;
mod import;
mod inspect;
mod install;
mod jail;
mod lifecycle;
mod link;
mod review;
mod sbom;
mod sync;
mod trusting;
mod update;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use catalog::{Available, Catalog};
pub use decision::{Admission, Decision, WaiverRequest};
pub use doctor::{Diagnosis, Unmanaged};
pub use import::{Adoption, ImportPlan, ImportRequest, Left};
pub use inspect::{Comparison, Details, FileInfo, Listed};
pub use install::InstallRequest;
pub use lifecycle::{Changed, Collected};
pub use link::{developer_mode, set_developer_mode};
pub use review::{Change, Outcome, Review};
pub use sync::Synced;

use crate::agents::Place;
use crate::error::{IoContext, did_you_mean};
use crate::gate::Gate;
use crate::source::folder::relative;
use crate::stored::manifest::{Pin, Scope, UnitId};
use crate::stored::store::Archives;
use crate::stored::trust::Level;
use crate::stored::{audit, disk};
use crate::{Context, Error, Result};

const FOLDER: &str = ".sealpack";

#[derive(Clone)]
pub struct Project {
    pub context: Context,
    pub scope: Scope,
    /// The project's folder with its links resolved, or the user's home.
    pub root: PathBuf,
    /// Where the manifest is.
    pub folder: PathBuf,
}

impl Project {
    /// The nearest project at or above `start`, within one repository; or else `start` itself. The search stops short
    /// of the home folder, where a project's files would be the user's.
    pub fn find(context: &Context, start: &Path) -> Result<Self> {
        let start = start.canonicalize().at("open", start)?;
        let home = context.home.as_ref().map(|home| disk::resolve(home.dir()));
        let is_project =
            |root: &Path| is_set_up(&root.join(FOLDER)) && root.join(FOLDER) != disk::resolve(&context.config);
        let mut folders = start.ancestors().take_while(|folder| Some(*folder) != home.as_deref());
        let nearest = folders.find(|root| is_project(root) || root.join(".git").exists());
        Self::at(context, nearest.filter(|root| is_project(root)).unwrap_or(&start))
    }

    pub fn at(context: &Context, root: &Path) -> Result<Self> {
        let root = root.canonicalize().at("open", root)?;
        let folder = root.join(FOLDER);
        // A cloned repository could otherwise aim Sealpack's writes and deletions at the user's files.
        let written = |path: &&PathBuf| disk::file_name(path) != crate::policy::FILE;
        if let Some(link) = disk::list(&folder)?.iter().filter(written).chain([&folder]).find(|path| path.is_symlink())
        {
            return Err(Error::untrusted(format!("`{}` is a link", link.display()))
                .hint("replace it with a real file or folder"));
        }
        Ok(Self { context: context.clone(), scope: Scope::Project, root, folder })
    }

    pub fn user(context: &Context) -> Self {
        let root = context.home.as_ref().map_or_else(|| context.config.clone(), |home| disk::resolve(home.dir()));
        Self { context: context.clone(), scope: Scope::User, root, folder: context.config.clone() }
    }

    pub fn exists(&self) -> bool {
        is_set_up(&self.folder)
    }

    /// A project's trust list and policy have no say in the user's scope.
    pub fn gate(&self) -> Result<Gate<'_>> {
        Gate::open(&self.context, &self.levels())
    }

    pub fn levels(&self) -> Vec<(Level, PathBuf)> {
        let above = [(Level::Machine, self.context.machine.clone()), (Level::User, self.context.config.clone())];
        above.into_iter().chain((self.scope == Scope::Project).then(|| (Level::Project, self.folder.clone()))).collect()
    }

    pub fn place(&self) -> Result<Place<'_>> {
        match (self.scope, &self.context.home) {
            (Scope::Project, _) => Ok(Place::Project(&self.root)),
            (Scope::User, Some(home)) => Ok(Place::User(home)),
            (Scope::User, None) => Err(Error::invalid("the user scope needs a home folder").hint("set HOME")),
        }
    }

    /// A path as messages give it.
    pub fn shown(&self, path: &Path) -> String {
        if self.scope == Scope::Project { relative(path, &self.root) } else { path.display().to_string() }
    }

    pub fn audit(&self, filter: &audit::Filter) -> Result<audit::Trail> {
        audit::read(&self.folder, filter)
    }

    /// It may come to hold secrets, so it ignores itself on every branch.
    pub(crate) fn set_aside(&self) -> Result<PathBuf> {
        let folder = self.folder.join("set-aside");
        disk::replace(&folder.join(".gitignore"), "*\n", disk::Keep::Derived).map(|()| folder)
    }

    fn vendor(&self) -> Archives {
        Archives::at(&self.folder.join("vendor"))
    }

    /// Records a refusal on its way to the caller.
    fn audited<T>(&self, action: &str, result: Result<T>) -> Result<T> {
        if let Some(error) = result.as_ref().err().filter(|error| error.is_refusal() && self.exists()) {
            // The refusal matters more to the caller than a failure to record it.
            let _ =
                audit::append(&self.folder, &[audit::Row::new(&self.context, "refuse", format!("{action}: {error}"))]);
        }
        result
    }

    /// The ids that `names` mean among `pins`: `skill:pdf`, `pdf`, `acme/pdf` or `acme/*`.
    fn select<'a>(&self, names: &[String], pins: impl Iterator<Item = &'a Pin> + Clone) -> Result<BTreeSet<UnitId>> {
        let mut ids = BTreeSet::new();
        for name in names {
            let prefix = name.strip_suffix('*').filter(|prefix| prefix.ends_with('/'));
            let is_meant = |pin: &&Pin| match prefix {
                Some(prefix) => pin.origin.starts_with(prefix),
                None => [pin.id.name.as_str(), &pin.id.to_string(), &pin.origin].contains(&name.as_str()),
            };
            let meant: BTreeSet<_> = pins.clone().filter(is_meant).map(|pin| pin.id.clone()).collect();
            if meant.is_empty() {
                let other = if self.scope == Scope::Project { "; a user's unit needs `--scope user`" } else { "" };
                return Err(Error::not_found(format!("there is no unit `{name}` in the {} scope", self.scope)).hint(
                    did_you_mean(name, pins.map(|pin| pin.id.name.as_str()))
                        .unwrap_or(format!("see `sealpack list`{other}")),
                ));
            } else if meant.len() > 1 && prefix.is_none() {
                let all: Vec<_> = meant.iter().map(UnitId::to_string).collect();
                return Err(Error::invalid(format!("`{name}` could be {}", all.join(" or "))).hint("give the whole id"));
            }
            ids.extend(meant);
        }
        Ok(ids)
    }
}

/// Not merely whether the folder exists: a branch with no manifest still has the ignored files of another.
fn is_set_up(folder: &Path) -> bool {
    [crate::stored::manifest::FILE, crate::stored::trust::FILE, crate::policy::FILE]
        .iter()
        .any(|file| folder.join(file).exists())
}

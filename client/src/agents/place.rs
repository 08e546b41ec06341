//! The two scopes, and the paths that data files give within them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use serde::Deserialize;

#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    /// A project's root.
    Project(&'a Path),
    User(&'a Home),
}

/// The user's home folder, and the variables that move agents' folders out of it.
#[derive(Clone)]
pub struct Home {
    dir: PathBuf,
    overrides: BTreeMap<String, PathBuf>,
}

/// A path in a data file: `.x/skills` in a project; `~/.x`, `${X_HOME:-~/.x}/skills` or `<settings>/X` for the user.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Location {
    base: Base,
    rest: String,
}

#[derive(Clone, Debug)]
enum Base {
    Project,
    Home,
    /// The platform's folder for applications' settings.
    Settings,
    Variable {
        name: String,
        fallback: String,
    },
}

impl Home {
    /// A home with no overrides.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), overrides: BTreeMap::new() }
    }

    pub fn from_env() -> Option<Self> {
        let home = Self::new(env::home_dir().filter(|dir| dir.is_absolute())?);
        let named = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        Some(named.fold(home, |home, (name, value)| home.with(&name, value)))
    }

    /// Sets a variable such as `CODEX_HOME`. One that is empty or relative names no fixed folder, and is passed over.
    pub fn with(mut self, variable: &str, folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        if folder.is_absolute() {
            self.overrides.insert(variable.to_owned(), folder);
        }
        self
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    fn folder(&self, variable: &str, fallback: &str) -> PathBuf {
        self.overrides.get(variable).cloned().unwrap_or_else(|| join(&self.dir, fallback))
    }
}

/// Leaves out the variables, since a secret may happen to look like a path.
impl fmt::Debug for Home {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Home").field("dir", &self.dir).finish_non_exhaustive()
    }
}

impl Place<'_> {
    /// What a rendered command ends in, so that a project's unit cannot stand in for the user's.
    pub(super) fn flag(self) -> &'static str {
        if matches!(self, Self::User(_)) { " --scope user" } else { "" }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Project(_) => "project",
            Self::User(_) => "user",
        })
    }
}

impl Location {
    /// `None` if it belongs to the other scope.
    pub fn path(&self, place: Place<'_>) -> Option<PathBuf> {
        let base = match (&self.base, place) {
            (Base::Project, Place::Project(root)) => root.to_owned(),
            (Base::Project, _) | (_, Place::Project(_)) => return None,
            (Base::Home, Place::User(home)) => home.dir.clone(),
            (Base::Variable { name, fallback }, Place::User(home)) => home.folder(name, fallback),
            (Base::Settings, Place::User(home)) => match env::consts::OS {
                "windows" => home.folder("APPDATA", "AppData/Roaming"),
                "macos" => join(&home.dir, "Library/Application Support"),
                _ => home.folder("XDG_CONFIG_HOME", ".config"),
            },
        };
        Some(join(&base, &self.rest))
    }

    pub fn name(&self) -> &str {
        &self.rest
    }

    /// The folder that holds this one, if only one agent would have made it.
    pub fn own_folder(&self) -> Option<Self> {
        let parent = self.rest.rsplit_once('/').map_or("", |(parent, _)| parent);
        let is_own = match self.base {
            Base::Project | Base::Home => parent.starts_with('.'),
            Base::Settings | Base::Variable { .. } => true,
        };
        let is_shared = parent.rsplit(['/', '.']).next() == Some("agents");
        (is_own && !is_shared).then(|| Self { base: self.base.clone(), rest: parent.to_owned() })
    }
}

impl TryFrom<String> for Location {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let variable = text.strip_prefix("${").and_then(|text| text.split_once('}'));
        let variable = variable.and_then(|(inside, rest)| Some((inside.split_once(":-~")?, rest)));
        let (base, rest) =
            if let Some(((name, fallback), rest)) = variable.filter(|((_, fallback), _)| stays_inside(fallback)) {
                (Base::Variable { name: name.to_owned(), fallback: fallback.to_owned() }, rest.trim_start_matches('/'))
            } else if let Some(rest) = text.strip_prefix("~/") {
                (Base::Home, rest)
            } else if let Some(rest) = text.strip_prefix("<settings>/") {
                (Base::Settings, rest)
            } else {
                (Base::Project, text.as_str())
            };
        let rest = rest.trim_start_matches("./").trim_end_matches('/');
        let is_base_alone = matches!(rest, "" | ".") && !matches!(base, Base::Variable { .. });
        if is_base_alone || rest.starts_with(['/', '~']) || !stays_inside(rest) {
            return Err(format!(
                "{text:?} is not a path like `.x/skills`, `~/.x/skills` or `${{X_HOME:-~/.x}}/skills`"
            ));
        }
        Ok(Self { base, rest: rest.to_owned() })
    }
}

fn stays_inside(path: &str) -> bool {
    !path.contains(['\\', ':', '$', '%', '<']) && !path.split('/').any(|part| part == "..")
}

fn join(base: &Path, rest: &str) -> PathBuf {
    let mut path = base.to_owned();
    path.extend(rest.split('/').filter(|part| !part.is_empty()));
    path
}

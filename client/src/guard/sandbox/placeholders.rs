//! A mount needs something to stand on, so a protected path that is missing exists, empty, while a sandbox runs.
//!
//! Deleting one would lift it in every sandbox, so each holds a shared lock on those that it uses. They are listed in
//! the user's folder, and any sandbox that ends deletes the unlocked ones, a killed process's too.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::IoContext;
use crate::stored::disk::{self, Keep};
use crate::stored::document::{self, Format};
use crate::{Context, Result};

const LIST: &str = "placeholders.json";
const LOCK: &str = "placeholders.lock";

pub struct Placeholders {
    context: Context,
    locks: Vec<File>,
}

#[derive(Default, Serialize, Deserialize)]
struct List {
    version: Format,
    paths: BTreeSet<PathBuf>,
}

impl Placeholders {
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone(), locks: Vec::new() }
    }

    /// A path that cannot be made stays missing.
    pub fn make(&mut self, paths: &[PathBuf]) -> Result<()> {
        let context = &self.context;
        let _lock = disk::lock(context, &context.config.join(LOCK))?;
        let needed: BTreeSet<_> = paths.iter().flat_map(|path| path.ancestors()).map(Path::to_owned).collect();
        let missing: Vec<_> = needed.iter().filter(|path| path.symlink_metadata().is_err()).collect();
        let mut list = List::load(context)?;
        list.paths.extend(missing.iter().copied().cloned());
        list.save(context)?;
        for path in missing {
            let _ = create(path, content(path).filter(|_| paths.contains(path)));
        }
        for path in list.paths.intersection(&needed).filter(|path| can_open(path)) {
            self.locks.push(File::open(path).and_then(|file| file.lock_shared().map(|()| file)).at("lock", path)?);
        }
        Ok(())
    }

    fn sweep(&self) -> Result<()> {
        if List::load(&self.context)?.paths.is_empty() {
            return Ok(());
        }
        let _lock = disk::lock(&self.context, &self.context.config.join(LOCK))?;
        let mut list = List::load(&self.context)?;
        for path in std::mem::take(&mut list.paths).into_iter().rev().filter(|path| can_open(path)) {
            if File::open(&path).is_ok_and(|file| file.try_lock().is_err()) {
                list.paths.insert(path);
            } else if content(&path).is_some_and(|empty| fs::read(&path).is_ok_and(|now| now == empty.as_bytes())) {
                let _ = fs::remove_file(&path);
            } else {
                // Whatever has been filled meanwhile stays.
                let _ = fs::remove_dir(&path);
            }
        }
        list.save(&self.context)
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        self.locks.clear();
        // What is left stays listed, for the next sandbox.
        let _ = self.sweep();
    }
}

impl List {
    fn load(context: &Context) -> Result<Self> {
        Ok(document::read_json(&context.config.join(LIST))?.unwrap_or_default())
    }

    fn save(&self, context: &Context) -> Result<()> {
        disk::replace(&context.config.join(LIST), document::to_json(self)?, Keep::Derived)
    }
}

/// What an agent reads as no settings. A name with no extension is taken for a folder's.
fn content(path: &Path) -> Option<&'static str> {
    path.extension().map(|end| if end == "json" || end == "jsonc" { "{}\n" } else { "" })
}

fn create(path: &Path, content: Option<&str>) -> io::Result<()> {
    match content {
        Some(text) => File::create_new(path)?.write_all(text.as_bytes()),
        None => fs::create_dir(path),
    }
}

fn can_open(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_file() || it.is_dir())
}

//! Where many paths really lead, and the links on their way. A folder that several share is looked at once.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Routes {
    /// Each in its real folder.
    pub links: BTreeSet<PathBuf>,
    known: HashMap<PathBuf, PathBuf>,
}

impl Routes {
    /// The real place of an absolute path, whose end need not exist.
    pub fn follow(&mut self, path: &Path) -> PathBuf {
        if let Some(real) = self.known.get(path) {
            return real.clone();
        }
        let Some(folder) = path.parent().map(|parent| self.follow(parent)) else { return path.to_owned() };
        let Some(name) = path.file_name() else { return folder.parent().unwrap_or(&folder).to_owned() };
        let place = folder.join(name);
        // This is the answer if the place is no link, or one that leads back to itself.
        self.known.insert(path.to_owned(), place.clone());
        let Ok(target) = fs::read_link(&place) else { return place };
        self.links.insert(place);
        let real = self.follow(&folder.join(target));
        self.known.insert(path.to_owned(), real.clone());
        real
    }
}

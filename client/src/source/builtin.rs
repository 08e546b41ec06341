//! The first-party catalog that is compiled into the client.

use sealpack_catalog::{Dir, DirEntry, UNITS};
use sealpack_core::{File, Files, Unit, UnitName};
use semver::VersionReq;

use super::Offer;
use crate::error::did_you_mean;
use crate::source::folder::relative;
use crate::stored::manifest::Source;
use crate::{Error, Result};

/// Not yet verified: these pass the same gate as any other unit.
pub fn all() -> Result<Vec<Unit>> {
    let read = |root: &'static Dir| {
        let mut files = Files::default();
        let mut pending = vec![root];
        while let Some(folder) = pending.pop() {
            for entry in folder.entries() {
                match entry {
                    DirEntry::Dir(inner) => pending.push(inner),
                    DirEntry::File(file) => {
                        drop(files.insert(relative(file.path(), root.path()).parse()?, File::new(file.contents())))
                    }
                }
            }
        }
        Unit::read(files)
    };
    let invalid = |root: &Dir, cause| {
        Error::invalid(format!("the built-in unit `{}` is invalid", root.path().display())).cause(cause)
    };
    UNITS.dirs().map(|root| read(root).map_err(|cause| invalid(root, cause))).collect()
}

pub(super) fn offers(name: Option<&UnitName>, requirement: Option<&VersionReq>) -> Result<Vec<Offer>> {
    let units = all()?;
    let is_wanted = |unit: &&Unit| {
        name.is_none_or(|name| unit.name().name == *name)
            && requirement.is_none_or(|wanted| wanted.matches(unit.version()))
    };
    let offer = |unit: &Unit| Offer {
        requirement: requirement.cloned(),
        ..Offer::of(Source::Builtin, unit.name().to_string(), unit)
    };
    let offers: Vec<_> = units.iter().filter(is_wanted).map(offer).collect();
    if offers.is_empty() {
        let name = name.map_or("*", UnitName::as_str);
        let version = requirement.map(|wanted| format!(" that matches `{wanted}`")).unwrap_or_default();
        let nearest =
            did_you_mean(name, units.iter().map(|unit| unit.name().name.as_str()).filter(|other| *other != name));
        return Err(Error::not_found(format!("there is no path or built-in unit `{name}`{version}")).hint(
            nearest.unwrap_or_else(|| format!("a registry's unit is `NAMESPACE/{name}`; try `sealpack search {name}`")),
        ));
    }
    Ok(offers)
}

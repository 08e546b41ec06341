//! Folders and archives on this machine, and the offer that any unit found in a tree makes.

use std::path::Path;

use sealpack_core::{Unit, UnitName};

use super::Offer;
use crate::gate::Gate;
use crate::source::folder::{self, Found, Take};
use crate::stored::manifest::Source;
use crate::{Error, Result};

pub fn offers(gate: &Gate, path: &Path, only: &[UnitName]) -> Result<Vec<Offer>> {
    chosen(gate, &folder::find(path, Take::Authored)?, only, |found| offer(gate, found))
}

/// With `only`, a unit of another name need not even be valid.
pub fn chosen(
    gate: &Gate,
    found: &[Found],
    only: &[UnitName],
    offer: impl Fn(&Found) -> Result<Offer> + Sync,
) -> Result<Vec<Offer>> {
    let is_chosen = |found: &Found| only.is_empty() || found.name().is_some_and(|name| only.contains(&name));
    Error::gather(
        gate.context.compute("Reading", found, |found| is_chosen(found).then(|| offer(found))).into_iter().flatten(),
    )
}

pub fn offer(gate: &Gate, found: &Found) -> Result<Offer> {
    let contents = found.read()?;
    let left_out = &contents.left_out;
    let notes =
        (!left_out.is_empty()).then(|| format!("left out of `{}`: {}", found.path.display(), left_out.join(", ")));
    let offer = if contents.is_packed() {
        // Packing it afresh would turn a bad signature into no signature.
        let unit = Unit::read(contents.files).map_err(|cause| {
            Error::untrusted(format!("`{}` is packed or signed, but not a valid unit", found.path.display()))
                .cause(cause)
        })?;
        let views = Error::gather(gate.namespaces_of(&unit).map(|namespace| gate.view(namespace)))?;
        let listing = views.iter().map(|view| &view.log).find(|log| log.release_by_digest(unit.digest()).is_some());
        let (source, unit) = match listing {
            Some(log) => (Source::Registry, unit.listed_in(log.namespace())),
            None => (Source::Upload, unit),
        };
        Offer::of(source, unit.name().to_string(), &unit)
    } else {
        Offer::unsigned(&found.validate(contents)?, Source::Upload, None)?
    };
    Ok(Offer { notes: notes.into_iter().collect(), ..offer })
}

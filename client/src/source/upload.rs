//! Folders and archives on this machine, and the offer that any unit found in a tree makes.

use std::path::Path;

use sealpack_core::{Unit, UnitName};

use super::Offer;
use crate::folder::{self, Found, Take};
use crate::gate::Gate;
use crate::manifest::Source;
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
        gate.context.each("Reading", found, |found| is_chosen(found).then(|| offer(found))).into_iter().flatten(),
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
        let namespace = &unit.name().namespace;
        let is_released = gate.trust.anchors.contains_key(namespace)
            && gate.view(namespace)?.log.release_by_digest(unit.digest()).is_some();
        Offer::of(if is_released { Source::Registry } else { Source::Upload }, unit.name().to_string(), &unit)
    } else {
        Offer::unsigned(&found.validate(contents)?, Source::Upload, None)?
    };
    Ok(Offer { notes: notes.into_iter().collect(), ..offer })
}

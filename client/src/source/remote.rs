//! Offers from an [`Address`], and what each pin's address holds now.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use sealpack_core::UnitName;
use sealpack_core::unit::{Origin, mcp};
use url::Url;

use super::address::{Address, Form};
use super::git::Commit;
use super::{Offer, upload, web};
use crate::gate::{Claim, Gate};
use crate::source::folder::{Found, Take};
use crate::source::tree::{Tree, inside, join};
use crate::stored::manifest::{Pin, Source, Upstream};
use crate::{Context, Error, Result};

/// What an address held at one moment.
pub struct Fetched {
    pub address: Address,
    pub commit: Option<String>,
    pub found: Vec<Found>,
    /// Empty for an index or a server.
    pub tree: Tree,
    note: Option<String>,
}

/// A unit that was once at an address.
pub struct Wanted {
    pub name: UnitName,
    pub address: Address,
}

impl Address {
    pub fn fetch(&self, context: &Context) -> Result<Fetched> {
        self.fetch_at(context, None)
    }

    /// With `only`, just the units of those names. `root` is the project's.
    pub(super) fn offers(&self, gate: &Gate, root: &Path, only: &[UnitName]) -> Result<Vec<Offer>> {
        let is_choice = self.form == Form::Index && !only.is_empty();
        let names = is_choice.then(|| only.iter().map(UnitName::to_string).collect());
        let fetched = self.fetch_at(gate.context, names)?;
        if fetched.found.is_empty() {
            let path = &fetched.address.path;
            let place = if path.is_empty() { String::new() } else { format!("`{path}` of ") };
            return Err(Error::invalid(format!("there is no unit in {place}{}", self.origin)));
        }
        let offers = upload::chosen(gate, &fetched.found, only, |found| fetched.offer(gate, root, found));
        offers.map_err(|error| match error.hint {
            None if fetched.found.len() > 1 => error.hint("`--only NAME` installs the others"),
            _ => error,
        })
    }

    /// Says of files that were copied from here earlier where they came from.
    pub fn attribute(&self, offer: Offer, root: &Path, commit: Option<String>) -> Offer {
        if offer.claim.source == Source::Registry {
            return offer;
        }
        let source = if self.is_git() { Source::Git } else { Source::Url };
        let upstream = Upstream { reference: self.reference.clone(), commit, path: self.path.clone() };
        Offer {
            claim: Claim { source, origin: self.origin(root), ..offer.claim },
            upstream: self.can_be_followed().then_some(upstream),
            ..offer
        }
    }

    /// Looks at `paths`, or else at the address's own.
    fn fetch_at(&self, context: &Context, paths: Option<Vec<String>>) -> Result<Fetched> {
        let mut fetched =
            Fetched { address: self.clone(), commit: None, found: Vec::new(), tree: Tree::default(), note: None };
        fetched.fill(context, paths).map_err(|error| error.during(format!("cannot read {}", self.origin)))?;
        Ok(fetched)
    }
}

impl Fetched {
    /// For publishing, so it holds no path of this machine.
    pub fn origin_of(&self, found: &Found) -> Origin {
        let Address { origin, .. } = &self.address;
        let url = if origin.starts_with("file:") { format!("file:{}", self.address.name()) } else { origin.clone() };
        Origin { url, commit: self.commit.clone(), path: found.within.clone() }
    }

    fn fill(&mut self, context: &Context, paths: Option<Vec<String>>) -> Result<()> {
        let commit = self.address.is_git().then(|| Commit::fetch(context, &mut self.address)).transpose()?;
        let address = &self.address;
        let (paths, url) =
            (paths.unwrap_or(vec![address.path.clone()]), Url::parse(&address.url).map_err(Error::invalid));
        match (commit, address.form) {
            (Some(commit), _) => (self.tree, self.commit) = (commit.tree(address.name(), &paths)?, Some(commit.id)),
            (_, Form::Index) => self.found = web::index(context, url?, &paths)?,
            (_, Form::Server) => {
                (self.found, self.note) = web::server(context, &url?).map(|(one, note)| (vec![one], note))?
            }
            _ => {
                self.tree = web::archive(context, url?, &address.name())?;
                paths.iter().for_each(|path| self.tree.settle(path));
            }
        }
        let label = address.name();
        self.found.extend(paths.iter().flat_map(|path| self.tree.find(label.as_ref(), path, Take::Authored)));
        Ok(())
    }

    fn offer(&self, gate: &Gate, root: &Path, found: &Found) -> Result<Offer> {
        let address = Address { path: found.within.clone(), ..self.address.clone() };
        let mut offer = address.attribute(upload::offer(gate, found)?, root, self.commit.clone());
        offer.notes.extend(self.note.clone());
        if !address.can_be_followed() {
            offer.notes.push("the address's query is not recorded, so `update` will not follow it".to_owned());
        }
        Ok(offer)
    }

    /// The unit in the wanted folder or, where a lock file named only a repository, the one of that name.
    fn current(&self, gate: &Gate, root: &Path, Wanted { name, address }: &Wanted) -> Result<Offer> {
        let exact = self
            .found
            .iter()
            .find(|found| found.within == address.path || found.within == join(&address.path, mcp::FILE));
        let mut inner = self.found.iter().filter(|found| inside(&found.within, &address.path).is_some());
        let found = exact.or_else(|| inner.find(|found| found.name().as_ref() == Some(name)));
        self.offer(
            gate,
            root,
            found.ok_or_else(|| Error::not_found(format!("{} no longer has it", address.origin(root))))?,
        )
    }
}

impl Wanted {
    /// `None` if the pin follows no address.
    pub fn of(pin: &Pin, root: &Path) -> Option<Result<Self>> {
        let Upstream { reference, path, .. } = pin.upstream.as_ref()?;
        let address = Address::recorded(&pin.origin, reference.as_deref(), path, root);
        Some(address.map(|address| Self { name: pin.id.name.clone(), address }))
    }

    fn place(&self) -> Address {
        Address { path: String::new(), ..self.address.clone() }
    }
}

/// What is at each address now, in order. Those of one repository and ref share a fetch.
pub fn current(gate: &Gate, root: &Path, wanted: &[Result<Wanted>]) -> Vec<Result<Offer>> {
    let mut paths: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    wanted
        .iter()
        .flatten()
        .for_each(|wanted| _ = paths.entry(wanted.place()).or_default().insert(wanted.address.path.clone()));
    let places = Vec::from_iter(paths);
    let fetch = |(place, paths): &(Address, BTreeSet<String>)| {
        place.fetch_at(gate.context, Some(paths.iter().cloned().collect()))
    };
    let fetched: BTreeMap<_, _> =
        places.iter().map(|(place, _)| place).zip(gate.context.each("Fetching", &places, fetch)).collect();
    gate.context.each("Reading", wanted, |wanted| {
        let wanted = wanted.as_ref().map_err(Error::clone)?;
        fetched[&wanted.place()].as_ref().map_err(Error::clone)?.current(gate, root, wanted)
    })
}

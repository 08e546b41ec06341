//! What a scope can install as its trust list stands. Like every search, it is a hint that installing never relies on.

use sealpack_core::Kind;
use sealpack_core::wire::{SearchHit, SearchResults};
use serde::Serialize;

use super::Project;
use crate::manifest::Source;
use crate::registry::Registry;
use crate::{Result, search};

/// The most that a registry gives for one query.
const MAX_HITS: usize = 1000;

#[derive(Debug, Default, Serialize)]
pub struct Catalog {
    pub catalog: Vec<Available>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Available {
    #[serde(flatten)]
    pub unit: SearchHit,
    pub source: Source,
    pub first_party: bool,
}

impl Project {
    /// The built-in units and those of every anchored namespace. A registry that does not answer is a note.
    pub fn catalog(&self, query: &str, kind: Option<Kind>, source: Option<Source>) -> Result<Catalog> {
        let (trust, mut offline) = (self.trust_list()?, self.context.clone());
        offline.offline = true;
        let builtin = search::search(&offline, &trust, None, query)?.units.into_iter();
        let mut catalog: Vec<_> =
            builtin.map(|hit| Available { unit: hit.unit, source: Source::Builtin, first_party: true }).collect();

        let anchors: Vec<_> =
            trust.anchors.values().filter(|_| source.is_none_or(|only| only == Source::Registry)).collect();
        let answers = self.context.each("Searching", &anchors, |trusted| {
            let words = format!("{} {query}", trusted.anchor.namespace);
            let words: String = url::form_urlencoded::byte_serialize(words.as_bytes()).collect();
            let registry = Registry { context: &self.context, url: trusted.anchor.registry.clone() };
            trusted
                .mirror
                .is_none()
                .then(|| registry.get::<SearchResults>(&format!("v1/search?limit={MAX_HITS}&q={words}")))
        });
        let mut notes = Vec::new();
        for (trusted, answer) in anchors.into_iter().zip(answers) {
            let (namespace, first_party) = (&trusted.anchor.namespace, trusted.first_party);
            match answer {
                None => notes
                    .push(format!("`{namespace}` is read from a mirror, which has no search; give a unit's full name")),
                Some(Err(error)) => notes.push(format!("`{namespace}` cannot be searched: {error}")),
                Some(Ok(SearchResults { units })) => {
                    notes.extend(
                        (units.len() >= MAX_HITS).then(|| format!("`{namespace}` may have more; narrow the search")),
                    );
                    let own = units.into_iter().filter(|unit| unit.name.namespace == *namespace);
                    catalog.extend(own.map(|unit| Available { unit, source: Source::Registry, first_party }));
                }
            }
        }
        catalog.retain(|each| {
            kind.is_none_or(|only| only == each.unit.kind) && source.is_none_or(|only| only == each.source)
        });
        Ok(Catalog { catalog, notes })
    }
}

//! What a scope can install as its trust list stands. Like every search, it is a hint that installing never relies on.

use sealpack_core::wire::{SearchHit, SearchResults};
use sealpack_core::{Digest, FullName, Kind};
use serde::Serialize;

use super::Project;
use crate::registry::Registry;
use crate::registry::search;
use crate::registry::view::View;
use crate::stored::manifest::Source;
use crate::stored::trust::TrustedAnchor;
use crate::{Context, Result};

/// The most that a registry gives for one query.
const MAX_HITS: usize = 1000;

#[derive(Debug, Default, Serialize)]
pub struct Catalog {
    pub units: Vec<Available>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Available {
    #[serde(flatten)]
    pub unit: SearchHit,
    pub digest: Digest,
    pub source: Source,
    pub first_party: bool,
}

impl Project {
    /// The built-in units and those of every anchored namespace. A registry that does not answer is a note.
    pub fn catalog(&self, query: &str, kind: Option<Kind>, source: Option<Source>) -> Result<Catalog> {
        let (trust, mut found) = (self.trust_list()?, Catalog::default());
        let wants = |this| source.is_none_or(|only| only == this);
        let builtin = search::builtin(query)?.into_iter().filter(|_| wants(Source::Builtin));
        found.units.extend(builtin.map(|(unit, digest)| Available {
            unit,
            digest,
            source: Source::Builtin,
            first_party: true,
        }));

        let anchors: Vec<_> = trust.anchors.values().filter(|_| wants(Source::Registry)).collect();
        let answers = self.context.each("Searching", &anchors, |trusted| -> Result<_> {
            let view = View::open(&self.context, trusted)?;
            Ok((hits(&self.context, trusted, &view, query)?, view))
        });
        for (TrustedAnchor { anchor, first_party, .. }, answer) in anchors.into_iter().zip(answers) {
            let namespace = &anchor.namespace;
            match answer {
                Err(error) => found.notes.push(format!("`{namespace}` cannot be searched: {error}")),
                Ok((hits, view)) => {
                    found.notes.extend(
                        (hits.len() == MAX_HITS).then(|| format!("`{namespace}` may have more; narrow the search")),
                    );
                    let own = hits.into_iter().filter(|unit| unit.name.namespace == *namespace);
                    found.units.extend(own.filter_map(|unit| {
                        let digest = view.log.release(&unit.name.name, &unit.version)?.digest;
                        Some(Available { unit, digest, source: Source::Registry, first_party: *first_party })
                    }));
                }
            }
        }
        found.units.retain(|each| kind.is_none_or(|only| only == each.unit.kind));
        Ok(found)
    }
}

/// A mirror has no search, so its units come from its log, which holds no descriptions.
fn hits(context: &Context, trusted: &TrustedAnchor, View { log, .. }: &View, query: &str) -> Result<Vec<SearchHit>> {
    let namespace = &trusted.anchor.namespace;
    if trusted.mirror.is_none() {
        let words: String = url::form_urlencoded::byte_serialize(format!("{namespace} {query}").as_bytes()).collect();
        let registry = Registry { context, url: trusted.anchor.registry.clone() };
        return Ok(registry.get::<SearchResults>(&format!("v1/search?limit={MAX_HITS}&q={words}"))?.units);
    }
    let query = query.to_lowercase();
    let all = log.units().filter_map(|name| log.resolve(name, None)).map(|release| SearchHit {
        name: FullName { namespace: namespace.clone(), name: release.name.clone() },
        kind: release.kind,
        version: release.version.clone(),
        status: log.status(release),
        description: String::new(),
    });
    Ok(all.filter(|hit| query.split_whitespace().all(|word| hit.name.to_string().contains(word))).collect())
}

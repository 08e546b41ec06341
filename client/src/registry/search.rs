//! Searches the built-in catalog and registries. The results are hints: installing relies on none of them.

use std::collections::BTreeSet;

use sealpack_core::log::Status;
use sealpack_core::wire::{SearchHit, SearchResults};
use sealpack_core::{Digest, Unit};
use serde::Serialize;

use crate::registry::{Registry, RegistryUrl};
use crate::source::builtin;
use crate::stored::trust::TrustList;
use crate::{Context, Result};

#[derive(Debug, Default, Serialize)]
pub struct Results {
    pub units: Vec<Hit>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Hit {
    #[serde(flatten)]
    pub unit: SearchHit,
    /// `None` for a built-in unit.
    pub registry: Option<RegistryUrl>,
    /// Whether its name resolves to this registry, so that it can be installed as it is.
    pub trusted: bool,
}

/// Asks only `chosen`, or else the catalog, the default registry and the registry of every anchor that has no mirror.
pub fn search(context: &Context, trust: &TrustList, chosen: Option<RegistryUrl>, query: &str) -> Result<Results> {
    let mut results = Results::default();
    let mut urls = BTreeSet::from_iter(chosen);
    if urls.is_empty() {
        results.units.extend(builtin(query)?.into_iter().map(|(unit, _)| Hit { unit, registry: None, trusted: true }));
        if !context.offline {
            urls.extend(context.http()?.credentials()?.default_registry().cloned());
            urls.extend(
                trust
                    .anchors
                    .values()
                    .filter(|trusted| trusted.mirror.is_none())
                    .map(|trusted| trusted.anchor.registry.clone()),
            );
        }
    }
    let (urls, query) =
        (Vec::from_iter(urls), url::form_urlencoded::byte_serialize(query.as_bytes()).collect::<String>());
    let answers = context.each("Searching", &urls, |url| {
        Registry { context, url: url.clone() }.get::<SearchResults>(&format!("v1/search?q={query}"))
    });
    let is_answered = answers.iter().any(Result::is_ok);
    for (url, answer) in urls.iter().zip(answers) {
        match answer {
            Ok(answer) => results.units.extend(answer.units.into_iter().map(|unit| Hit {
                trusted: trust.anchors.get(&unit.name.namespace).is_some_and(|trusted| trusted.anchor.registry == *url),
                registry: Some(url.clone()),
                unit,
            })),
            Err(error) if is_answered || !results.units.is_empty() => results.notes.push(error.to_string()),
            Err(error) => return Err(error),
        }
    }
    Ok(results)
}

/// The built-in units that have every word, each with its digest.
pub fn builtin(query: &str) -> Result<Vec<(SearchHit, Digest)>> {
    let matches = |unit: &Unit| {
        let text = format!("{} {}", unit.name(), unit.about().description).to_lowercase();
        query.to_lowercase().split_whitespace().all(|word| text.contains(word))
    };
    let hit = |unit: &Unit| SearchHit {
        name: unit.name().clone(),
        kind: unit.kind(),
        version: unit.version().clone(),
        status: Status::Live,
        description: unit.about().description.clone(),
    };
    Ok(builtin::all()?.into_iter().filter(matches).map(|unit| (hit(&unit), unit.digest())).collect())
}

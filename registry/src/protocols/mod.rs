//! Other tools' protocols. Each is a view of the logs, and offers only releases that resolve.
//!
//! Those tools check no signature, so everything here is made from an archive that has just been checked against its
//! log. Nothing is stored: what is made from a release is cached by its digest, and a list by the size of its log.

mod ados;
mod marketplace;
mod server_json;
mod servers;
mod well_known;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use sealpack_core::log::Release;
use sealpack_core::{Digest, Kind, Namespace, Unit};

pub use ados::revocations;
pub use servers::Search;

use crate::error::{Error, Result};
use crate::operations::access::Access;
use crate::operations::publish;
use crate::storage::{blobs, cache};
use crate::{Registry, json};

/// How many archives one request reads at a time.
const PARALLEL: usize = 8;

pub struct Protocols {
    documents: cache::Weighted<Document, Bytes>,
    facts: cache::Weighted<Digest, Arc<Facts>>,
    shelves: servers::Shelves,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Document {
    /// One of a namespace's lists, at a size of its log.
    List(&'static str, Namespace, u64),
    Plugin(Digest),
}

/// What the protocols say about a release, beyond what its log does.
struct Facts {
    /// The SHA-256 of the archive as it is served.
    archive: Digest,
    /// The same of its plugin, if it makes one.
    plugin: Option<Digest>,
    server: Option<server_json::Served>,
}

/// The release that a unit resolves to.
struct Latest {
    release: Release,
    description: String,
    facts: Arc<Facts>,
}

impl Protocols {
    pub fn new(bytes: u64) -> Self {
        let weigh = |facts: &Arc<Facts>| facts.server.as_ref().map_or(0, |server| server.document.get().len());
        let (documents, facts) = (cache::weighted(bytes / 2, Bytes::len), cache::weighted(bytes / 2, weigh));
        Self { documents, facts, shelves: Default::default() }
    }
}

impl Registry {
    /// Renders the latest release of each unit of these `kinds`, once for each size of the log.
    async fn list(
        &self,
        access: &Access,
        (name, kinds): (&'static str, &[Kind]),
        render: impl FnOnce(Vec<Latest>) -> serde_json::Value,
    ) -> Result<Bytes> {
        let key = Document::List(name, access.name().clone(), access.log.size());
        let make = async { Ok(json(&render(self.latest(access, kinds).await?)).into()) };
        self.protocols.documents.get_or_insert_async(&key, make).await
    }

    async fn latest(&self, access: &Access, kinds: &[Kind]) -> Result<Vec<Latest>> {
        let releases: Vec<_> = {
            let state = access.log.read();
            let resolved = state.log.units().filter_map(|name| state.log.resolve(name, None));
            // Neither a skill's name nor a plugin's may hold a dot.
            let fit = resolved.filter(|release| kinds.contains(&release.kind) && !release.name.as_str().contains('.'));
            fit.map(|release| (release.clone(), state.description(release).to_owned())).collect()
        };
        let latest = stream::iter(releases).map(|(release, description)| async move {
            Ok(Latest { facts: self.facts(access.name(), &release).await?, release, description })
        });
        latest.buffered(PARALLEL).try_collect().await
    }

    async fn facts(&self, namespace: &Namespace, release: &Release) -> Result<Arc<Facts>> {
        let make = self.with_unit(namespace, release, |unit, archive| {
            let plugin = marketplace::plugin(unit).map(|plugin| Digest::of(&plugin));
            Arc::new(Facts { archive: Digest::of(archive), plugin, server: server_json::served(unit) })
        });
        self.protocols.facts.get_or_insert_async(&release.digest, make).await
    }

    /// Gives `make` a release's verified unit and its archive, off the async threads.
    async fn with_unit<T: Send + 'static>(
        &self,
        namespace: &Namespace,
        release: &Release,
        make: fn(&Unit, &[u8]) -> T,
    ) -> Result<T> {
        let path = blobs::release(namespace, release);
        let archive = self.blobs.get(&path).await?;
        let archive = archive.ok_or_else(|| Error::internal(format_args!("`{path}` is lost")))?;
        let (namespace, release) = (namespace.clone(), release.clone());
        let work = move || {
            publish::verify_release(&archive, &namespace, &release).map(|verified| make(verified.unit(), &archive))
        };
        self.workers.run(work).await?.map_err(|fault| Error::internal(format_args!("`{path}` is damaged: {fault:#}")))
    }
}

/// Cuts text to a length that holds in characters, and in the UTF-16 units that JavaScript counts.
fn shortened(text: &str, limit: usize) -> String {
    if text.encode_utf16().count() <= limit {
        return text.to_owned();
    }
    let mut length = 0;
    let fits = |letter: &char| {
        length += letter.len_utf16();
        length < limit
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

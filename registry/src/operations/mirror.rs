//! Mirroring a namespace of another registry, or an export of one.
//!
//! The upstream gets no trust: the log must match the anchor, and each archive the log. Heads are served as the
//! upstream signed them. Every replica may copy at once, since they all store the same entries.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use sealpack_core::log::bundle::{self, Bundle, MAX_ENTRY_BYTES, WIDTH};
use sealpack_core::log::{Entry, Event, Log, MAX_ENTRIES, MAX_HEAD_BYTES, Status, UnverifiedHead};
use sealpack_core::{Digest, Limits, Namespace};
use tokio::io::AsyncReadExt;
use url::Url;

use crate::Registry;
use crate::operations::namespaces::{MAX_POLICY_BYTES, check_name};
use crate::operations::{outbound, publish};
use crate::storage::cache::Freshness;
use crate::storage::logs::Record;
use crate::storage::{audit, blobs};

/// `ANCHOR[,from=URL|DIR][,token-file=FILE]`.
#[derive(Clone, Debug)]
pub struct Upstream {
    name: Namespace,
    fingerprint: Digest,
    from: Source,
    token_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
enum Source {
    Web(Url),
    Folder(PathBuf),
}

impl Registry {
    pub async fn keep_mirroring(self: Arc<Self>, upstream: Upstream) {
        loop {
            if let Err(error) = self.mirror(&upstream).await {
                tracing::error!(namespace = %upstream.name, error = format!("{error:#}"), "cannot update a mirror");
            }
            tokio::time::sleep(Duration::from_secs(self.settings.mirror_interval)).await;
        }
    }

    /// Copies what is new, and gives the size of the log.
    pub async fn mirror(&self, upstream: &Upstream) -> anyhow::Result<u64> {
        let name = &upstream.name;
        let (known, earlier) = self.mirrored_so_far(upstream).await?.unzip();
        let start = known.as_ref().map_or(0, Log::size);
        let note = self.fetch(upstream, "checkpoint", MAX_HEAD_BYTES).await?;
        let unverified = UnverifiedHead::parse(&note)?;
        let (log, entries) = self.extend(upstream, known, unverified.checkpoint.size).await?;
        let head = unverified.verify(&log)?;

        if let Some(digest) = log.policy() {
            let policy = self.fetch(upstream, &format!("policies/{}", digest.hex()), MAX_POLICY_BYTES).await?;
            ensure!(Digest::of(&policy) == digest, "the policy is not the one that the log names");
            self.blobs.put_if_absent(&blobs::policy(name, digest), policy).await?;
        }
        for (position, entry) in (start..).zip(entries) {
            let mut record = self.copy_archive(upstream, &log, &entry).await?;
            record.entry = entry;
            if !self.store(name, position, &record).await? {
                let same = self.record(name, position).await?.is_some_and(|stored| stored.entry == record.entry);
                ensure!(same, "entry {position} differs from the one stored here");
            }
            if position == 0 { self.adopt(name).await? } else { self.index(name, position, &record).await? }
        }

        let earlier = earlier.unwrap_or_default();
        let served = UnverifiedHead::parse(&earlier).and_then(|earlier| earlier.verify(&log));
        if !served.is_ok_and(|old| (old.checkpoint().size, old.time()) >= (head.checkpoint().size, head.time())) {
            let update =
                sqlx::query("UPDATE namespaces SET head = $2 WHERE name = $1 AND head = $3").bind(name.as_str());
            update.bind(str::from_utf8(&note)?).bind(str::from_utf8(&earlier)?).execute(&self.db.write).await?;
        }
        Ok(log.size())
    }

    /// The log and its head.
    async fn mirrored_so_far(&self, upstream: &Upstream) -> anyhow::Result<Option<(Log, Bytes)>> {
        let Some(row) = self.namespace_row(&upstream.name, Freshness::current()).await? else { return Ok(None) };
        let Some(head) = row.mirrored_head.filter(|_| row.fingerprint == upstream.fingerprint) else {
            bail!("this registry already has a namespace `{}`, which is not a mirror of that anchor", upstream.name);
        };
        let log = self.log(&upstream.name, row.size).await?.read().log.clone();
        Ok(Some((log, head)))
    }

    /// Replays the upstream's entries up to `size`, and gives those that are new.
    async fn extend(&self, upstream: &Upstream, mut log: Option<Log>, size: u64) -> anyhow::Result<(Log, Vec<String>)> {
        ensure!(size <= MAX_ENTRIES, "the head claims more entries than a log can have");
        let (start, mut entries) = (log.as_ref().map_or(0, Log::size), Vec::new());
        for bundle in Bundle::covering(start..size) {
            let bytes =
                self.fetch(upstream, &format!("tile/entries/{bundle}"), WIDTH * (MAX_ENTRY_BYTES as u64 + 2)).await?;
            for (position, entry) in
                bundle.entries().zip(bundle::decode(&bytes)?).filter(|(position, _)| *position >= start)
            {
                let log = Log::replay(&mut log, entry).with_context(|| format!("entry {position} is invalid"))?;
                let anchored = (log.namespace(), log.fingerprint()) == (&upstream.name, upstream.fingerprint);
                ensure!(anchored, "the upstream's log is not the one that the anchor names");
                entries.push(String::from_utf8(entry.to_vec())?);
            }
        }
        Ok((log.context("the upstream's log is empty")?, entries))
    }

    /// Stores the archive that `entry` releases, if any. Nobody serves a revoked one.
    async fn copy_archive(&self, upstream: &Upstream, log: &Log, entry: &str) -> anyhow::Result<Record> {
        let release = match serde_json::from_str::<Entry>(entry)?.event {
            Event::Release { digest, .. } => log.release_by_digest(digest),
            _ => None,
        };
        let Some(release) = release.filter(|release| log.status(release) != Status::Revoked).cloned() else {
            return Ok(Record::by(audit::MIRROR.to_owned()));
        };
        let (name, path) = (upstream.name.clone(), blobs::release(&upstream.name, &release));
        let limit = Limits::default().packed_bytes;
        let archive = self.fetch(upstream, &format!("archives/{}", release.digest.hex()), limit).await?;
        let bytes = archive.clone();
        let verify = move || {
            publish::verify_release(&bytes, &name, &release)
                .with_context(|| format!("{}@{}", release.name, release.version))
        };
        let verified = self.workers.run(verify).await??;
        self.blobs.put(&path, archive).await?;
        Ok(Record::of_release(audit::MIRROR.to_owned(), verified.unit()))
    }

    async fn fetch(&self, upstream: &Upstream, file: &str, limit: u64) -> anyhow::Result<Bytes> {
        let path = format!("v1/ns/{}/{file}", upstream.name);
        let read = async {
            match &upstream.from {
                Source::Folder(folder) => {
                    let mut bytes = Vec::new();
                    tokio::fs::File::open(folder.join(&path)).await?.take(limit).read_to_end(&mut bytes).await?;
                    Ok(bytes.into())
                }
                Source::Web(base) => {
                    let mut request = self.outbound()?.get(format!("{}/{path}", base.as_str().trim_end_matches('/')));
                    if let Some(file) = &upstream.token_file {
                        let token = tokio::fs::read_to_string(file).await.context("cannot read the token file")?;
                        request = request.bearer_auth(token.trim_start_matches('\u{feff}').trim());
                    }
                    let (status, bytes) = outbound::read(request, limit).await?;
                    ensure!(status.is_success(), "it answered {status}; a private namespace needs `token-file`");
                    Ok(bytes)
                }
            }
        };
        read.await.with_context(|| format!("cannot read `{path}` from the upstream"))
    }
}

impl FromStr for Upstream {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut parts = text.split(',').map(str::trim);
        let anchor = parts.next().and_then(|anchor| anchor.split_once('#'));
        let anchor = anchor.and_then(|(url, fingerprint)| Some((url.rsplit_once('/')?, fingerprint)));
        let ((mut from, name), fingerprint) =
            anchor.context("an anchor is `<registry URL>/<namespace>#<fingerprint>`")?;
        let mut token_file = None;
        for option in parts {
            match option.split_once('=') {
                Some(("from", source)) => from = source,
                Some(("token-file", file)) => token_file = Some(file.into()),
                _ => bail!("`{option}` is neither `from=URL|DIR` nor `token-file=FILE`"),
            }
        }
        let from = if from.contains("://") { Source::Web(from.parse()?) } else { Source::Folder(from.into()) };
        if let Source::Web(url) = &from {
            outbound::check_secure(url)?;
        }
        let name = name.parse()?;
        check_name(&name)?;
        Ok(Self { name, fingerprint: Digest::from_hex(fingerprint)?, from, token_file })
    }
}

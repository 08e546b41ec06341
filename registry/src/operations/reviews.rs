//! What waits for a reviewer: releases that lack reviews, and archives held until their findings are waived.
//!
//! A reviewer's decisions are signed log entries, which clients check for themselves. Only a rejection is kept here.

use bytes::Bytes;
use sealpack_core::log::{Endorsement, Log, Status};
use sealpack_core::wire::{Category, ReviewQueue, Role, Unreviewed, WaiverRequest};
use sealpack_core::{Digest, FullName, PublicKey};

use crate::error::{Error, Result};
use crate::operations::access::Access;
use crate::operations::publish::Upload;
use crate::storage::{audit, blobs};
use crate::{Registry, json, now, one_line};

impl Registry {
    /// Publishers see it too, to learn what they wait for.
    pub async fn review_queue(&self, access: &Access) -> Result<ReviewQueue> {
        access.require(Role::Publisher).or_else(|_| access.require(Role::Reviewer))?;
        let query = sqlx::query_as("SELECT request, blob FROM held WHERE namespace = $1 AND rejected = 0");
        let rows: Vec<(String, String)> = query.bind(access.name().as_str()).fetch_all(&self.db.read).await?;
        let log = &access.log.read().log;
        let still_blocked = |(request, blob): &(String, String)| {
            let mut request = parse(request)?;
            let waived: Vec<_> = log.waived_for(request.digest, signer_of(log, blob), now()).collect();
            request.findings.retain(|finding| !waived.contains(&&finding.id));
            Ok(request)
        };
        let mut waivers = rows.iter().map(still_blocked).collect::<Result<Vec<_>>>()?;
        waivers.retain(|request| log.release(&request.name.name, &request.version).is_none());
        waivers.sort_by_key(|request| (request.time, request.digest));
        let waiting = log.all_releases().filter(|release| log.status(release) == Status::Unreviewed);
        let releases = waiting.map(|release| Unreviewed {
            name: FullName { namespace: access.name().clone(), name: release.name.clone() },
            version: release.version.clone(),
            digest: release.digest,
            reviews: log.reviewers(release).count() as u32,
            needed: log.reviews_needed(release),
        });
        Ok(ReviewQueue { releases: releases.collect(), waivers })
    }

    /// Keeps the upload for a reviewer, and returns what to tell its publisher.
    pub async fn hold(&self, access: &Access, upload: &Upload, reason: &str) -> Result<Error> {
        let unit = upload.scanned.unit();
        let request = WaiverRequest {
            name: unit.name().clone(),
            version: unit.version().clone(),
            digest: unit.digest(),
            findings: upload.findings.clone(),
            reason: one_line(reason),
            requester: access.caller.identity()?.name,
            time: now(),
        };
        if request.reason.is_empty() {
            return Err(Error::invalid("a waiver request needs a reason"));
        }
        let release = format!("{}@{}", request.name, request.version);
        self.blobs.put(&upload.blob, upload.archive.clone()).await?;
        let sql = "INSERT INTO held VALUES ($1, $2, $3, $4, 0)
                   ON CONFLICT (namespace, digest) DO UPDATE SET blob = $3, request = $4 WHERE held.rejected = 0";
        let query = held(sql, access, request.digest).bind(upload.blob.as_ref()).bind(json(&request));
        let mut transaction = self.db.begin().await?;
        if query.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Err(Error::untrusted(format_args!("a reviewer rejected the waiver request for `{release}`"))
                .hint("fix what `sealpack scan` finds, and publish again"));
        }
        let detail = format!("{release} {}: {}", request.digest, request.reason);
        audit::commit(transaction, &access.caller.actor(), Some(access.name()), "request-waiver", &detail).await?;
        Ok(Error::new(Category::Pending, format_args!("`{release}` is held until a reviewer waives its findings"))
            .hint(format_args!("a reviewer finds it with `sealpack review list {}`", access.name())))
    }

    pub async fn held_archive(&self, access: &Access, digest: Digest) -> Result<Bytes> {
        access.require(Role::Reviewer)?;
        self.read_held(access, digest).await?.ok_or_else(|| Error::missing("waiver request"))
    }

    /// The log would take such a waiver and ignore it, and its reviewer would think the release free.
    pub async fn refuse_own_waiver(&self, access: &Access, digest: Digest, by: Option<&Endorsement>) -> Result<()> {
        let blob = self.held_blob(access, digest).await?;
        let log = &access.log.read().log;
        let signer = log.release_by_digest(digest).map(|release| release.signer.key).or_else(|| signer_of(log, &blob?));
        if by.is_some_and(|by| Some(by.key) == signer) {
            return Err(Error::untrusted("the key that signed a release cannot waive its findings")
                .hint("ask another reviewer; an owner adds one's key with `sealpack key add --role reviewer`"));
        }
        Ok(())
    }

    /// Puts a held archive through the gate again, and releases it if nothing blocks it any more.
    pub async fn release_if_waived(&self, access: &Access, digest: Digest) -> Result<()> {
        let Some(archive) = self.read_held(access, digest).await? else { return Ok(()) };
        let upload = self.examine(access, archive).await?;
        if upload.findings.is_empty() {
            self.release(access, &upload).await?;
            held("DELETE FROM held WHERE namespace = $1 AND digest = $2", access, digest)
                .execute(&self.db.write)
                .await?;
        }
        Ok(())
    }

    pub async fn reject(&self, access: &Access, digest: Digest) -> Result<WaiverRequest> {
        access.require(Role::Reviewer)?;
        let sql =
            "UPDATE held SET rejected = 1 WHERE namespace = $1 AND digest = $2 AND rejected = 0 RETURNING request";
        let mut transaction = self.db.begin().await?;
        let row = held(sql, access, digest).fetch_all(&mut *transaction).await?.pop();
        let request = parse(sqlx::Row::try_get(&row.ok_or_else(|| Error::missing("waiver request"))?, 0)?)?;
        let detail = format!("{}@{} {digest}", request.name, request.version);
        audit::commit(transaction, &access.caller.actor(), Some(access.name()), "reject-waiver", &detail).await?;
        Ok(request)
    }

    async fn read_held(&self, access: &Access, digest: Digest) -> Result<Option<Bytes>> {
        let Some(blob) = self.held_blob(access, digest).await? else { return Ok(None) };
        self.blobs.get(&blob.into()).await
    }

    async fn held_blob(&self, access: &Access, digest: Digest) -> Result<Option<String>> {
        let sql = "SELECT blob FROM held WHERE namespace = $1 AND digest = $2 AND rejected = 0";
        let row = held(sql, access, digest).fetch_optional(&self.db.read).await?;
        Ok(row.map(|row| sqlx::Row::try_get(&row, 0)).transpose()?)
    }
}

fn signer_of(log: &Log, blob: &str) -> Option<PublicKey> {
    log.keys().iter().map(|listed| listed.signer.key).find(|key| blobs::names_signer(blob, key))
}

fn held(
    sql: &'static str,
    access: &Access,
    digest: Digest,
) -> sqlx::query::Query<'static, sqlx::Any, sqlx::any::AnyArguments> {
    sqlx::query(sql).bind(access.name().to_string()).bind(digest.to_string())
}

fn parse(request: &str) -> Result<WaiverRequest> {
    serde_json::from_str(request).map_err(Error::internal)
}

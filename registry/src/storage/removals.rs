//! Keeping removals outside the database, so that restoring an older one lets nobody back in.
//!
//! The blob store holds the latest setting of each user, member and visibility. Replaying one only ever takes away
//! what the database grants beyond it, and a later grant replaces the removal before it.

use std::collections::BTreeSet;

use sealpack_core::wire::{Role, Subject};
use sealpack_core::{Digest, Namespace};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::json;
use crate::storage::audit;
use crate::storage::blobs::Blobs;
use crate::storage::db::Transaction;

/// The tag carries the version of the format.
#[derive(Serialize, Deserialize)]
pub enum Setting {
    #[serde(rename = "user/1")]
    User { subject: Subject, admin: bool, disabled: bool },
    #[serde(rename = "member/1")]
    Member { namespace: Namespace, subject: Subject, roles: BTreeSet<Role> },
    #[serde(rename = "visibility/1")]
    Visibility { namespace: Namespace, public: bool },
}

impl Setting {
    /// Under the lock that orders commits, so that the last one stored is the last one committed.
    pub async fn record(self, transaction: &mut Transaction, blobs: &Blobs) -> Result<()> {
        let about = match &self {
            Self::User { subject, .. } => format!("user {subject}"),
            Self::Member { namespace, subject, .. } => format!("member {namespace} {subject}"),
            Self::Visibility { namespace, .. } => format!("visibility {namespace}"),
        };
        let path = format!("access/{}", Digest::of(about.as_bytes()).hex());
        audit::lock(transaction).await?;
        blobs.put(&path.into(), json(&self).into()).await
    }

    async fn enforce(&self, transaction: &mut Transaction) -> Result<()> {
        match self {
            Self::User { subject, admin, disabled } => {
                // The database may not know a disabled user, whom the OpenID provider would let in as a new one.
                let disable =
                    "INSERT INTO users VALUES ($1, '', 0, 1) ON CONFLICT (subject) DO UPDATE SET disabled = 1";
                let demote = "UPDATE users SET admin = 0 WHERE subject = $1";
                for sql in disabled.then_some(disable).into_iter().chain((!admin).then_some(demote)) {
                    sqlx::query(sql).bind(subject.as_str()).execute(&mut **transaction).await?;
                }
            }
            Self::Member { namespace, subject, roles } => {
                for role in Role::ALL.into_iter().filter(|role| !roles.iter().any(|held| held.includes(*role))) {
                    let delete = sqlx::query("DELETE FROM members WHERE namespace = $1 AND subject = $2 AND role = $3");
                    let delete = delete.bind(namespace.as_str()).bind(subject.as_str()).bind(role.as_str());
                    delete.execute(&mut **transaction).await?;
                }
            }
            Self::Visibility { public: true, .. } => {}
            Self::Visibility { namespace, .. } => {
                let update = sqlx::query("UPDATE namespaces SET public = 0 WHERE name = $1");
                update.bind(namespace.as_str()).execute(&mut **transaction).await?;
            }
        }
        Ok(())
    }
}

/// Takes away every token, role and visibility that the blob store says has ended.
pub async fn replay(transaction: &mut Transaction, blobs: &Blobs) -> Result<()> {
    let (mut settings, revoked) = (Vec::<Setting>::new(), blobs.list("revoked").await?);
    for blob in blobs.list("access").await? {
        let (path, bytes) = (&blob.location, blobs.get(&blob.location).await?.unwrap_or_default());
        let unreadable = |_| Error::internal(format_args!("`{path}` is damaged, or needs a newer sealpack-registry"));
        settings.push(serde_json::from_slice(&bytes).map_err(unreadable)?);
    }
    for setting in settings {
        setting.enforce(transaction).await?;
    }
    for token in revoked {
        let id = token.location.filename().unwrap_or_default();
        sqlx::query("DELETE FROM tokens WHERE id = $1").bind(id).execute(&mut **transaction).await?;
    }
    Ok(())
}

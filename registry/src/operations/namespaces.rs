//! Namespaces, and the entries that members propose for their logs.

use bytes::Bytes;
use sealpack_core::log::{Entry, Event, Log};
use sealpack_core::wire::{Appended, Category, NamespaceInfo, NewNamespace, Proposal, Role};
use sealpack_core::{Digest, Namespace, PublicKey};

use crate::error::{Error, Result};
use crate::operations::access::{Access, Caller};
use crate::storage::cache::Freshness;
use crate::storage::logs::Record;
use crate::storage::removals::Setting;
use crate::storage::{audit, blobs, db};
use crate::{Registry, json, now};

pub const MAX_POLICY_BYTES: u64 = 1 << 20;

/// A namespace's pages are at `/{ns}`, so it cannot be named like another first segment.
const ROUTE_NAMES: [&str; 12] =
    ["account", "admin", "api", "assets", "auth", "healthz", "login", "metrics", "readyz", "search", "static", "v1"];

#[derive(Clone)]
pub struct Row {
    pub fingerprint: Digest,
    pub public: bool,
    pub size: u64,
    /// The upstream's signed note, if this is a mirror. It is empty until the first copy is complete.
    pub mirrored_head: Option<Bytes>,
}

impl Registry {
    pub async fn namespace_row(&self, name: &Namespace, fresh: Freshness) -> Result<Option<Row>> {
        let load = || async {
            let query = sqlx::query_as("SELECT * FROM namespaces WHERE name = $1").bind(name.as_str());
            Ok(query.fetch_optional(&self.db.read).await?.map(parse_row).transpose()?.map(|(_, row)| row))
        };
        self.namespaces.get(name, fresh, load).await
    }

    /// Every namespace, whoever may read it, sorted by name.
    pub async fn namespace_rows(&self) -> Result<Vec<(Namespace, Row)>> {
        let rows = sqlx::query_as("SELECT * FROM namespaces").fetch_all(&self.db.read).await?;
        let mut rows = rows.into_iter().map(parse_row).collect::<Result<Vec<_>>>()?;
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(rows)
    }

    pub async fn list_namespaces(&self, caller: &Caller) -> Result<Vec<NamespaceInfo>> {
        let rows = self.namespace_rows().await?.into_iter();
        Ok(rows
            .filter(|(name, row)| row.public || caller.has(name, Role::Reader))
            .map(|(name, row)| row.info(name))
            .collect())
    }

    /// Only for admins, who see every namespace anyway: "that name is taken" would give a private one away.
    pub async fn create_namespace(&self, caller: &Caller, new: NewNamespace) -> Result<NamespaceInfo> {
        caller.require_admin()?;
        let entry = json(&Entry { time: now(), event: new.first.event, endorsement: new.first.endorsement });
        let log = Log::start(entry.as_bytes())?;
        let name = log.namespace();
        check_name(name)?;
        self.require_key(log.registry_key())?;
        let mut record = Record::by(caller.actor());
        record.entry = entry;
        if !self.store(name, 0, &record).await? {
            self.adopt(name).await?;
            return Err(Error::new(Category::Conflict, format_args!("the namespace `{name}` already exists")));
        }
        self.adopt(name).await?;
        if new.public {
            self.store_visibility(caller, name, true).await?;
        }
        Ok(NamespaceInfo { name: name.clone(), fingerprint: log.fingerprint(), public: new.public, size: log.size() })
    }

    /// Makes sure that the database knows of a log in the blob store. A namespace that it did not know is private.
    pub async fn adopt(&self, name: &Namespace) -> Result<()> {
        let record = self.record(name, 0).await?.ok_or_else(|| Error::internal(format_args!("`{name}` has no log")))?;
        let fingerprint = Log::start(record.entry.as_bytes()).map_err(Error::internal)?.fingerprint();
        let insert = sqlx::query("INSERT INTO namespaces VALUES ($1, $2, 0, 1, $3, '') ON CONFLICT DO NOTHING");
        let insert = insert.bind(name.as_str()).bind(fingerprint.to_string());
        insert.bind(i64::from(record.actor == audit::MIRROR)).execute(&self.db.write).await?;
        self.index(name, 0, &record).await
    }

    pub async fn set_visibility(&self, access: &Access, public: bool) -> Result<NamespaceInfo> {
        access.require(Role::Owner)?;
        self.store_visibility(&access.caller, access.name(), public).await?;
        Ok(NamespaceInfo { public, ..access.row.info(access.name().clone()) })
    }

    async fn store_visibility(&self, caller: &Caller, name: &Namespace, public: bool) -> Result<()> {
        let mut transaction = self.db.begin().await?;
        let update = sqlx::query("UPDATE namespaces SET public = $2 WHERE name = $1");
        update.bind(name.as_str()).bind(i64::from(public)).execute(&mut *transaction).await?;
        Setting::Visibility { namespace: name.clone(), public }.record(&mut transaction, &self.blobs).await?;
        let detail = if public { "public" } else { "private" };
        audit::commit(transaction, &caller.actor(), Some(name), "set-visibility", detail).await?;
        self.namespace_row(name, Freshness::current()).await?;
        self.catalog.expire();
        Ok(())
    }

    /// The role says who may ask. What grants anything also needs a key's signature, which the log checks.
    pub async fn propose(&self, access: &Access, proposal: Proposal) -> Result<Appended> {
        access.require_writer(match proposal.event {
            Event::Deprecate { .. } | Event::Yank { .. } | Event::Unyank { .. } | Event::Revoke { .. } => {
                Role::Publisher
            }
            Event::Review { .. } | Event::Waive { .. } => Role::Reviewer,
            _ => Role::Owner,
        })?;
        let mut waived = None;
        match &proposal.event {
            Event::Namespace { .. } | Event::Release { .. } => {
                return Err(Error::invalid("a namespace or a release cannot be proposed as a bare entry")
                    .hint("use `POST /v1/ns` or `POST /v1/ns/{ns}/releases`"));
            }
            Event::RegistryKey { key } => self.require_key(key)?,
            Event::Policy { digest } => {
                let stored = self.blobs.stream(&blobs::policy(access.name(), *digest)).await?;
                stored.ok_or_else(|| Error::missing("policy").hint("upload it before signing it"))?;
            }
            Event::Waive { digest, .. } => {
                self.refuse_own_waiver(access, *digest, proposal.endorsement.as_ref()).await?;
                waived = Some(*digest);
            }
            _ => {}
        }
        let changed = self.append(&access.log, proposal, Record::by(access.caller.actor())).await?;
        if let Some(digest) = waived {
            self.release_if_waived(access, digest).await?;
        }
        Ok(Appended { changed })
    }

    pub async fn put_policy(&self, access: &Access, digest: Digest, policy: Bytes) -> Result<Appended> {
        access.require_writer(Role::Owner)?;
        if Digest::of(&policy) != digest {
            return Err(Error::invalid("the policy's SHA-256 is not the one in its URL"));
        }
        let changed = self.blobs.put_if_absent(&blobs::policy(access.name(), digest), policy).await?;
        let (actor, detail) = (access.caller.actor(), digest.to_string());
        audit::commit(self.db.begin().await?, &actor, Some(access.name()), "upload-policy", &detail).await?;
        Ok(Appended { changed })
    }

    /// A log that named any other key could get no head here, and so nobody could read it.
    fn require_key(&self, key: &PublicKey) -> Result<()> {
        if *key == self.keys.current() {
            return Ok(());
        }
        Err(Error::invalid(format_args!("this registry's key is {}, not {key}", self.keys.current())))
    }
}

impl Row {
    pub fn info(&self, name: Namespace) -> NamespaceInfo {
        NamespaceInfo { name, fingerprint: self.fingerprint, public: self.public, size: self.size }
    }
}

pub fn check_name(name: &Namespace) -> Result<()> {
    if name.is_reserved() || ROUTE_NAMES.contains(&name.as_str()) {
        return Err(Error::invalid(format_args!("the name `{name}` is reserved")).hint("choose another"));
    }
    Ok(())
}

fn parse_row(row: (String, String, i64, i64, i64, String)) -> Result<(Namespace, Row)> {
    let (name, fingerprint, public, size, mirrored, head) = row;
    let mirrored_head = (mirrored != 0).then(|| head.into());
    let row = Row { fingerprint: db::parse(&fingerprint)?, public: public != 0, size: size as u64, mirrored_head };
    Ok((db::parse(&name)?, row))
}

//! Removing what nothing names any more: the archives of failed or rejected publishes, and expired tokens.

use std::collections::HashSet;

use crate::error::Result;
use crate::storage::{audit, blobs};
use crate::{Registry, now};

impl Registry {
    /// Gives the number of archives removed.
    pub async fn collect_garbage(&self, older_than: u64) -> Result<usize> {
        let is_old =
            |blob: &object_store::ObjectMeta| blob.last_modified.timestamp() <= now().saturating_sub(older_than) as i64;
        let mut removed = 0;
        for (name, _) in self.namespace_rows().await? {
            // In the order in which an archive gains its names, so that one being released cannot slip between them.
            let stored = self.blobs.list(&format!("archives/{name}")).await?;
            let held =
                sqlx::query_scalar("SELECT blob FROM held WHERE namespace = $1 AND rejected = 0").bind(name.as_str());
            let mut named: HashSet<String> = held.fetch_all(&self.db.read).await?.into_iter().collect();
            let log = self.whole_log(&name).await?;
            named.extend(log.all_releases().map(|release| blobs::release(&name, release).to_string()));
            for orphan in stored.iter().filter(|blob| is_old(blob) && !named.contains(blob.location.as_ref())) {
                // A publish that is tried again writes its archive anew.
                if self.blobs.stream(&orphan.location).await?.is_some_and(|blob| is_old(&blob.meta)) {
                    self.blobs.delete(&orphan.location).await?;
                    removed += 1;
                }
            }
        }
        let mut transaction = self.db.begin().await?;
        let expired = sqlx::query("DELETE FROM tokens WHERE expires BETWEEN 1 AND $1").bind(now() as i64);
        expired.execute(&mut *transaction).await?;
        audit::commit(transaction, audit::OPERATOR, None, "gc", &format!("archives removed: {removed}")).await?;
        Ok(removed)
    }
}

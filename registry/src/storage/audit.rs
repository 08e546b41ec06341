//! The audit trail. A mutation's row commits with the mutation; the server adds a row for each refusal.

use sealpack_core::Namespace;
use sealpack_core::wire::{AuditRow, Failure};

use crate::error::Result;
use crate::storage::db::{self, Db, Transaction};
use crate::{now, one_line};

/// The actor for what is done on the registry's own command line.
pub const OPERATOR: &str = "operator";
/// The actor for entries that were copied from an upstream.
pub const MIRROR: &str = "mirror";

pub async fn commit(
    transaction: Transaction,
    actor: &str,
    namespace: Option<&Namespace>,
    action: &str,
    detail: &str,
) -> Result<()> {
    commit_row(transaction, namespace, [actor, action, detail, ""]).await
}

/// Makes transactions commit in order, so that an export which goes on from its last id misses nothing.
pub async fn lock(transaction: &mut Transaction) -> Result<()> {
    sqlx::query("UPDATE registry SET id = id").execute(&mut **transaction).await?;
    Ok(())
}

async fn commit_row(mut transaction: Transaction, namespace: Option<&Namespace>, texts: [&str; 4]) -> Result<()> {
    lock(&mut transaction).await?;
    let sql = "INSERT INTO audit (time, namespace, actor, action, detail, refusal) VALUES ($1, $2, $3, $4, $5, $6)";
    let query = sqlx::query(sql).bind(now() as i64).bind(db::text_or_empty(namespace));
    texts.into_iter().fold(query, |query, text| query.bind(one_line(text))).execute(&mut *transaction).await?;
    Ok(transaction.commit().await?)
}

pub async fn refusal(
    db: &Db,
    actor: &str,
    namespace: Option<&Namespace>,
    request: &str,
    failure: &Failure,
) -> Result<()> {
    let category = serde_json::json!(failure.category);
    let texts = [actor, request, &failure.message, category.as_str().unwrap_or_default()];
    commit_row(db.begin().await?, namespace, texts).await
}

/// Up to 1,000 rows past the id `after`, of one namespace or of all.
pub async fn page(db: &Db, namespace: Option<&Namespace>, after: u64) -> Result<Vec<AuditRow>> {
    let after = i64::try_from(after).unwrap_or(i64::MAX);
    let query = match namespace {
        Some(name) => sqlx::query_as("SELECT * FROM audit WHERE id > $1 AND namespace = $2 ORDER BY id LIMIT 1000")
            .bind(after)
            .bind(name.as_str()),
        None => sqlx::query_as("SELECT * FROM audit WHERE id > $1 ORDER BY id LIMIT 1000").bind(after),
    };
    let parse = |(id, time, actor, namespace, action, detail, refusal): (i64, i64, _, String, _, _, String)| {
        let (namespace, refusal) = (db::parse_optional(&namespace)?, db::parse_optional(&refusal)?);
        Ok(AuditRow { id: id as u64, time: time as u64, actor, namespace, action, detail, refusal })
    };
    query.fetch_all(&db.read).await?.into_iter().map(parse).collect()
}

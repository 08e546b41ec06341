//! The registry's schema.
//!
//! One query text serves both databases, so columns are `TEXT` or `BIGINT` and never null. Times are Unix seconds.

use sqlx::migrate::Migrator;

pub static SQLITE: Migrator = sqlx::migrate!("./sqlite");
pub static POSTGRES: Migrator = sqlx::migrate!("./postgres");

/// The tables that a copy of a registry takes: all but `sessions`, and `store`, since a copy has its own blobs.
pub const TABLES: [&str; 10] =
    ["registry", "namespaces", "entries", "prefixes", "held", "users", "user_groups", "members", "tokens", "audit"];

//! The registry's schema.
//!
//! One query text serves both databases, so columns are `TEXT` or `BIGINT` and never null. Times are Unix seconds.

use sqlx::migrate::Migrator;

pub static SQLITE: Migrator = sqlx::migrate!("./sqlite");
pub static POSTGRES: Migrator = sqlx::migrate!("./postgres");

/// Every table, for copying a whole registry.
pub const TABLES: [&str; 10] =
    ["registry", "namespaces", "entries", "prefixes", "held", "users", "user_groups", "members", "tokens", "audit"];

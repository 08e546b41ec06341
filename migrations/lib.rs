//! The registry's schema.
//!
//! One query text serves both databases, so columns are `TEXT` or `BIGINT` and never null. Times are Unix seconds.

use sqlx::migrate::Migrator;

pub static SQLITE: Migrator = sqlx::migrate!("./sqlite");
pub static POSTGRES: Migrator = sqlx::migrate!("./postgres");

/// The tables that a copy of a registry takes: all but `store`, since a copy has a blob store of its own.
pub const TABLES: [&str; 10] =
    ["registry", "namespaces", "entries", "prefixes", "held", "users", "user_groups", "members", "tokens", "audit"];

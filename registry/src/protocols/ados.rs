//! ADOS's revocation feed.

use sealpack_core::Kind;
use sealpack_core::log::{KeyRole, KeyState, Log, Status};
use serde_json::{Value, json};

use crate::now;

/// A signer id is not signed, so the releases of a revoked key are also named one by one.
pub fn revocations(log: &Log) -> Value {
    let keys = log.keys().iter().filter(|key| key.role == KeyRole::Publisher && key.state == KeyState::Revoked);
    let plugins =
        log.all_releases().filter(|release| release.kind == Kind::Ados && log.status(release) == Status::Revoked);
    json!({
        "signer_keys": Value::from_iter(keys.map(|key| key.signer.id.as_str())),
        "plugin_versions": Value::from_iter(plugins.map(|release| format!("{}@{}", release.name, release.version))),
        "generated_at": now() * 1000,
    })
}

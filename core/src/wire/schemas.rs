//! How the OpenAPI document describes the core types that travel in requests and answers.

use schemars::JsonSchema;

use super::Subject;
use crate::log::{Endorsement, Event, Status};
use crate::scan::Finding;
use crate::{Digest, FullName, Kind, Namespace, PublicKey, Signer};

macro_rules! schemas {
    ($($type:ty => $schema:tt,)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    )*};
}

schemas! {
    Digest => { "type": "string", "pattern": "^sha256:[0-9a-f]{64}$" },
    Endorsement => { "type": "object", "required": ["key", "seen", "signature"] },
    Event => { "type": "object", "examples": [{ "yank": { "name": "pdf", "version": "1.0.0" } }] },
    Finding => { "type": "object", "required": ["id", "rule", "severity", "path", "line"] },
    FullName => { "type": "string", "examples": ["acme/pdf"] },
    Kind => { "type": "string", "examples": ["skill", "mcp"] },
    Namespace => { "type": "string", "pattern": "^[a-z0-9]+(-[a-z0-9]+)*$", "maxLength": 64 },
    PublicKey => { "type": "string", "pattern": "^ed25519:" },
    Signer => { "type": "object", "required": ["id", "key"] },
    Status => { "enum": ["live", "deprecated", "unreviewed", "yanked", "revoked"] },
    Subject => { "type": "string", "examples": ["user:ada", "group:platform", "ci:github:repo:acme/skills:*"] },
}

//! The Agent Skills discovery index, version 0.2.0. A unit's archive has `SKILL.md` at its root, so it serves as it is.

use bytes::Bytes;
use sealpack_core::Kind;
use serde_json::{Value, json};

use super::{Latest, shortened};
use crate::Registry;
use crate::error::Result;
use crate::operations::access::Access;

const SCHEMA: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";

impl Registry {
    pub async fn skills_index(&self, access: &Access) -> Result<Bytes> {
        let entry = |Latest { release, description, facts }| {
            json!({
                "name": release.name,
                "description": shortened(&description, 1024),
                "type": "archive",
                // Relative to `/{ns}/.well-known/agent-skills/`, so it holds by whatever address the index was reached.
                "url": format!("../../../v1/ns/{}/archives/{}", access.name(), release.digest.hex()),
                "digest": facts.archive,
            })
        };
        let render =
            |skills: Vec<_>| json!({ "$schema": SCHEMA, "skills": Value::from_iter(skills.into_iter().map(entry)) });
        self.list(access, ("index", &[Kind::Skill]), render).await
    }
}

//! A Claude Code marketplace, with one plugin for each skill and server:
//!
//! ```text
//! .claude-plugin/plugin.json
//! skills/<name>/...             a skill's files, with its `SIGNATURE`
//! .mcp.json                     or the one way to start a server that `sealpack install` would choose
//! ```
//!
//! No publisher's file lies at a plugin's root, where it could add hooks, agents or further servers.

use std::collections::BTreeMap;

use bytes::Bytes;
use sealpack_core::unit::mcp::{Launch, Piece, Text, Transport};
use sealpack_core::{Digest, File, Files, Kind, Unit, archive};
use serde_json::{Value, json};

use super::{Document, Latest};
use crate::error::{Error, Result};
use crate::operations::access::Access;
use crate::{Registry, one_line};

const KINDS: &[Kind] = &[Kind::Skill, Kind::Mcp];

/// Marketplace names that Claude Code keeps for itself, apart from those that mention it or its maker.
const RESERVED: &str = "agent-skills cargo financial-services-plugins first-party-plugins gh github healthcare \
                        knowledge-work-plugins life-sciences npm pip uv";

impl Registry {
    pub async fn marketplace(&self, access: &Access) -> Result<Bytes> {
        let namespace = access.name().as_str();
        let entry = |Latest { release, description, facts }| {
            let url = format!("{}/v1/ns/{namespace}/plugins/{}/plugin.zip", self.public_url(), release.digest.hex());
            let source = json!({ "source": "archive", "url": url, "sha256": facts.plugin?.hex() });
            Some(
                json!({ "name": release.name, "version": release.version, "description": description, "source": source }),
            )
        };
        let suffix = if RESERVED.split(' ').any(|name| name == namespace) { "-sealpack" } else { "" };
        let render = |units: Vec<_>| {
            json!({
                "name": format!("{namespace}{suffix}"),
                "owner": { "name": namespace },
                "description": format!("Skills and MCP servers published by {namespace}"),
                "plugins": Value::from_iter(units.into_iter().filter_map(entry)),
            })
        };
        self.list(access, ("marketplace", KINDS), render).await
    }

    pub async fn plugin(&self, access: &Access, digest: Digest) -> Result<Bytes> {
        let missing = || Error::missing("plugin").hint("update the marketplace; its release may have been withdrawn");
        let release = {
            let log = &access.log.read().log;
            log.release_by_digest(digest)
                .filter(|release| KINDS.contains(&release.kind) && log.status(release).resolves())
                .cloned()
                .ok_or_else(missing)?
        };
        let make = async {
            let plugin = self.with_unit(access.name(), &release, |unit, _| plugin(unit)).await?;
            plugin.map(Bytes::from).ok_or_else(missing)
        };
        self.protocols.documents.get_or_insert_async(&Document::Plugin(digest), make).await
    }
}

/// `None` for another kind, or a skill so near a limit that a plugin's folders take it past.
///
/// The zip is compressed only if it must be, so that replicas of different builds agree on its digest.
pub fn plugin(unit: &Unit) -> Option<Vec<u8>> {
    let (name, about) = (unit.name(), unit.about());
    let document = |path: &str, value: Value| (path.to_owned(), File::new(format!("{value:#}\n")));
    let mut files = match &about.server {
        Some(server) => {
            vec![document(".mcp.json", json!({ "mcpServers": { name.name.as_str(): entry(server.launch()) } }))]
        }
        None if unit.kind() == Kind::Skill => {
            unit.files().iter().map(|(path, file)| (format!("skills/{}/{path}", name.name), file.clone())).collect()
        }
        None => return None,
    };
    let manifest = json!({
        "name": name.name,
        "version": unit.version(),
        "description": one_line(&about.description),
        "author": { "name": name.namespace },
    });
    files.push(document(".claude-plugin/plugin.json", manifest));
    let files: Option<Files> = files.into_iter().map(|(path, file)| Some((path.parse().ok()?, file))).collect();
    archive::write_quickly(&files?).ok()
}

fn entry(launch: &Launch) -> Value {
    let named =
        |values: &BTreeMap<String, Text>| Value::from_iter(values.iter().map(|(name, text)| (name, spell(text))));
    match launch {
        Launch::Local(local) => {
            let args = Value::from_iter(local.args.iter().map(spell));
            json!({ "type": "stdio", "command": local.command, "args": args, "env": named(&local.env) })
        }
        Launch::Remote(remote) => {
            let transport = if remote.transport == Transport::Sse { "sse" } else { "http" };
            json!({ "type": transport, "url": spell(&remote.url), "headers": named(&remote.headers) })
        }
    }
}

/// A [`Text`]'s literals can open no reference, so Claude Code expands the declared variables and nothing else.
fn spell(text: &Text) -> String {
    let spell = |piece: &Piece| match piece {
        Piece::Literal(text) => text.clone(),
        Piece::Variable(variable) => format!("${{{}{}}}", variable.name, if variable.optional { ":-" } else { "" }),
    };
    text.pieces().iter().map(spell).collect()
}

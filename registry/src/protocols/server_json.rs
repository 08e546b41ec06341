//! A `server.json` as the MCP Registry's schema wants it.
//!
//! Sealpack accepts whatever agents can start, which is more than the schema allows, and one invalid item can cost a
//! client its whole page. So what is only descriptive is cut or dropped where it does not fit.

use sealpack_core::unit::mcp;
use sealpack_core::{Digest, Unit};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use url::Url;

use super::shortened;

const SCHEMA: &str = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json";
const PUBLISHER_META: &str = "io.modelcontextprotocol.registry/publisher-provided";

pub struct Served {
    /// Such as `com.acme/db`.
    pub name: String,
    pub document: Box<RawValue>,
}

pub fn served(unit: &Unit) -> Option<Served> {
    let server = unit.about().server.as_ref()?;
    let text = str::from_utf8(unit.files().get(mcp::FILE)?.bytes()).ok()?;
    let written: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    let items = |field: &str| written[field].as_array().into_iter().flatten();
    let (repository, meta) = (&written["repository"], &written["_meta"][PUBLISHER_META]);
    let icons = items("icons").filter_map(|icon| link(&icon["src"]).filter(|src| src.as_str().len() <= 255));
    // Only a local process has had its text checked for references to variables.
    let is_checked = |package: &&Value| package["transport"]["type"] == "stdio";
    let mut document = json!({
        "$schema": SCHEMA,
        "name": server.name,
        // Two releases may hold the same `version`, but a client asks for one by it.
        "version": unit.version(),
        "description": shortened(&server.description, 100),
        "title": written["title"].as_str().map(|title| shortened(title, 100)),
        "websiteUrl": link(&written["websiteUrl"]),
        "icons": Value::from_iter(icons.map(|src| json!({ "src": src }))),
        "repository": link(&repository["url"]).zip(repository["source"].as_str()).map(|(url, source)| {
            json!({ "url": url, "source": source, "id": repository["id"].as_str(), "subfolder": repository["subfolder"].as_str() })
        }),
        "remotes": written["remotes"],
        "packages": Value::from_iter(items("packages").filter(is_checked).cloned()),
    });
    tidy(&mut document);
    if meta.is_object() {
        document["_meta"] = json!({ PUBLISHER_META: meta });
    }
    Some(Served { name: server.name.clone(), document: to_raw_value(&document).ok()? })
}

fn link(value: &Value) -> Option<Url> {
    Url::parse(value.as_str()?).ok().filter(|url| matches!(url.scheme(), "https" | "http"))
}

fn tidy(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::Object(fields) => {
            fields.retain(|key, value| !says_nothing(key, value));
            fields.values_mut().for_each(tidy);
            label_argument(fields);
        }
        _ => {}
    }
}

/// Whether a field means the same as its absence, in a way that the schema does not allow.
fn says_nothing(key: &str, value: &Value) -> bool {
    match (key, value) {
        (_, Value::Null) => true,
        (_, Value::Array(items)) => items.is_empty(),
        ("fileSha256", Value::String(text)) => Digest::from_hex(text).is_err(),
        ("version" | "registryBaseUrl", Value::String(text)) => ["", "latest"].contains(&text.as_str()),
        ("format", Value::String(text)) => !["string", "number", "boolean", "filepath"].contains(&text.as_str()),
        _ => false,
    }
}

fn label_argument(fields: &mut Map<String, Value>) {
    if fields.get("type").is_some_and(|form| form == "positional") && !fields.contains_key("value") {
        let label = fields.get("name").cloned().unwrap_or("argument".into());
        fields.entry("valueHint").or_insert(label);
    }
}

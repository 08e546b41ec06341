//! A unit for a bare endpoint.

use serde_json::json;
use url::{Host, Url};

use super::launch::parse_url;
use super::{FILE, SCHEMA, ServerError, describe};
use crate::{EntryPath, File, Files, UnitName};

/// A `server.json` for this URL, named after its host unless `name` is given. The scheme and host are left to the gate.
pub fn from_endpoint(url: &str, name: Option<&UnitName>) -> Result<Files, ServerError> {
    let mut url = parse_url(url.trim()).map_err(ServerError::Endpoint)?;
    url.set_fragment(None);
    if holds_secret(&url) {
        return Err(ServerError::Endpoint(
            "seems to hold a secret, which would be committed with the project; \
             write a `server.json` that declares that part as a variable, and install its folder",
        ));
    }
    let name = name.cloned().or_else(|| name_from_host(&url));
    let is_sse = url.path().trim_end_matches('/').ends_with("/sse");
    let document = json!({
        "$schema": SCHEMA,
        "name": format!("local/{}", name.as_ref().map_or("server", UnitName::as_str)),
        "description": format!("The MCP server at {:.80}", url.host_str().unwrap_or_default()),
        "version": "0.1.0",
        "remotes": [{ "type": if is_sse { "sse" } else { "streamable-http" }, "url": url }],
    });
    let text = format!("{document:#}\n");
    describe(text.as_bytes())?;
    Ok([(EntryPath::fixed(FILE), File::new(text))].into_iter().collect())
}

/// `mcp.linear.app` gives `linear`, and `wiki.acme.com` gives `wiki`.
fn name_from_host(url: &Url) -> Option<UnitName> {
    let Host::Domain(host) = url.host()? else { return None };
    let host = host.trim_end_matches('.');
    let mut labels = host.rsplit_once('.').map_or(host, |(labels, _)| labels).split('.');
    labels.find(|label| !matches!(*label, "mcp" | "api" | "www" | "app" | "server")).and_then(UnitName::slug)
}

fn holds_secret(url: &Url) -> bool {
    let is_secret_key = |key: &str| {
        let key = key.to_ascii_lowercase();
        let ends = ["key", "token", "secret", "password", "passwd", "pwd", "auth", "authorization", "signature", "jwt"];
        ends.iter().any(|end| key.ends_with(end))
            || ["sig", "code", "pass", "credential", "credentials"].contains(&&*key)
    };
    url.query_pairs()
        .any(|(key, value)| (is_secret_key(&key) && !value.is_empty()) || is_random(&key) || is_random(&value))
        || url.path().split('/').any(is_random)
}

/// Whether the text looks made by a machine: it is long, and often turns from digits to letters or from small to capital.
fn is_random(text: &str) -> bool {
    let is_turn = |pair: &&[u8]| matches!(pair, [b'0'..=b'9', b'a'..=b'z' | b'A'..=b'Z'] | [b'a'..=b'z' | b'A'..=b'Z', b'0'..=b'9'] | [b'a'..=b'z', b'A'..=b'Z']);
    // Percent escapes turn as often as any key does.
    let plain: Vec<u8> =
        text.split('%').enumerate().flat_map(|(index, part)| part.bytes().skip(2 * index.min(1))).collect();
    plain.len() >= 20 && plain.windows(2).filter(is_turn).count() >= 6
}

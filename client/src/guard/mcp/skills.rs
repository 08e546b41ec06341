//! Keeps out skills that a server offers over MCP (SEP-2640), since they have not passed the gate.

use serde_json::Value;

const EXTENSION: &str = "io.modelcontextprotocol/skills";

pub fn is_request(method: &str, params: &Value) -> bool {
    method.starts_with("skills/") || is_skill(&params["uri"])
}

pub fn strip_capability(greeting: &mut Value) {
    for section in ["/capabilities/extensions", "/capabilities/experimental"] {
        greeting.pointer_mut(section).and_then(Value::as_object_mut).map(|all| all.remove(EXTENSION));
    }
}

/// Whether a result, as it was written, is worth reading for [`strip`].
pub fn may_hold(result: &str) -> bool {
    result.contains("\"uri") || result.contains("\\u006") || result.contains("\\u007")
}

/// Removes every listed, linked or embedded skill, and says whether there was one.
pub fn strip(result: &mut Value) -> bool {
    match result {
        Value::Array(items) => {
            let places = ["/uri", "/uriTemplate", "/resource/uri", "/content/uri", "/content/resource/uri"];
            let count = items.len();
            items.retain(|item| !places.iter().filter_map(|place| item.pointer(place)).any(is_skill));
            items.len() < count
        }
        Value::Object(fields) => fields.values_mut().fold(false, |found, value| strip(value) | found),
        _ => false,
    }
}

/// A skill may be served under any scheme, but its entry point always has the same name.
fn is_skill(uri: &Value) -> bool {
    let uri = uri.as_str().unwrap_or_default().trim().to_ascii_lowercase();
    uri.starts_with("skill:") || uri.split(['?', '#']).next().is_some_and(|path| path.ends_with("/skill.md"))
}

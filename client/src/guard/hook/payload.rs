//! What each agent sends to its hook, and how it wants to be told no.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::guard::call::Call;
use crate::stored::disk;
use crate::{Error, Result};

const SESSION_KEYS: [&str; 3] = ["session_id", "sessionId", "conversation_id"];
const TOOL_KEYS: [&str; 2] = ["tool_name", "toolName"];

/// What an agent wrote to the hook. Its shape tells which agent it is, since some run each other's hooks.
pub struct Payload(Value);

impl Payload {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        let fields = crate::agents::parse_json(text.trim_start_matches('\u{feff}'));
        let fields = fields.filter(|fields| fields.as_object().is_some_and(|fields| !fields.is_empty()));
        fields
            .map(Self)
            .ok_or_else(|| Error::invalid("the hook's input is not a JSON object").hint("agents call this command"))
    }

    pub(super) fn session(&self) -> &str {
        self.text(&SESSION_KEYS)
    }

    pub(super) fn tool(&self) -> &str {
        self.text(&TOOL_KEYS)
    }

    fn text(&self, keys: &[&str]) -> &str {
        keys.iter().find_map(|key| self.0[key].as_str()).unwrap_or_default()
    }

    /// Some agents send them as JSON inside a string.
    pub(super) fn arguments(&self) -> Value {
        let args = self.0.get("tool_input").unwrap_or(&self.0["toolArgs"]);
        args.as_str().and_then(crate::agents::parse_json).unwrap_or_else(|| args.clone())
    }

    pub(super) fn cwd(&self) -> PathBuf {
        let cwd = self.0["cwd"].as_str().filter(|cwd| !cwd.is_empty()).or(self.0["workspace_roots"][0].as_str());
        disk::resolve(Path::new(cwd.unwrap_or(".")))
    }

    /// The skill that this call does nothing but activate.
    pub(super) fn skill_named<'a>(&self, call: &Call<'a>) -> Option<&'a str> {
        let key = match call.tool {
            "Skill" | "skill" => "skill",
            "activate_skill" => "name",
            _ => return None,
        };
        call.args[key].as_str().map(|name| name.trim().trim_start_matches('/'))
    }

    /// Skills that the user typed, as `/name` or `$name`, and those whose `SKILL.md` a call reads.
    pub(super) fn skills_mentioned<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = &'a str> {
        let typed = self.text(&["prompt"]).split_whitespace().filter_map(|word| word.strip_prefix(['/', '$']));
        let typed = typed.map(|name| name.trim_end_matches(|c: char| !c.is_alphanumeric()));
        let paths = call.paths.iter().map(String::as_str).chain(call.words()).map(Path::new);
        let read = paths.filter(|path| path.ends_with("SKILL.md")).map(|path| disk::file_name(disk::parent(path)));
        typed.chain(read).chain(self.0["command_name"].as_str())
    }

    pub(super) fn event(&self, call: &Call) -> Value {
        let first = |keys: &[&str]| keys.iter().find_map(|key| self.0.get(key));
        let mut event = json!({
            "source": "hook",
            "session": first(&SESSION_KEYS),
            "cwd": self.cwd().to_string_lossy(),
            "tool": first(&TOOL_KEYS),
            "arguments": call.args,
            "result": first(&["tool_response", "toolResult", "tool_result", "tool_output"]),
            "prompt": first(&["prompt", "llm_request"]),
        });
        event.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        event
    }

    pub(super) fn denial(&self, reason: &str) -> Value {
        let decision = json!({"permissionDecision": "deny", "permissionDecisionReason": reason});
        match self.text(&["hook_event_name"]) {
            "BeforeTool" => json!({"decision": "deny", "reason": reason}),
            _ if self.0.get("toolName").is_some() => decision,
            _ if self.0.get("conversation_id").is_some() => {
                json!({"permission": "deny", "user_message": reason, "agent_message": reason})
            }
            _ => json!({"hookSpecificOutput":
                {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}}),
        }
    }
}

//! Lifecycle events, and the handlers that the user has trusted with them.
//!
//! Handlers are listed in the user's folder alone. They run in the order of their ids, and each run leaves a receipt.

mod handler;
mod redact;

use std::collections::BTreeMap;
use std::time::Instant;

use jiff::Timestamp;
use sealpack_core::UnitName;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::handler::{Action, Handler};
use self::handler::{append, failed};
use self::redact::{MASK, hides_a_command, redact};
use super::call::Call;
use crate::stored::audit::{self, Row};
use crate::stored::disk::{self, Keep};
use crate::stored::document::{self, Format};
use crate::stored::manifest::words;
use crate::{Context, Error, Result};

words!(Event { BeforeModel, BeforeTool, AfterTool, RunFinished });

words!(HandlerGrant {
    /// It may deny `before-tool`, and does so whenever it fails.
    Deny,
    /// It sees secrets, and inherits the user's variables.
    Credentials,
});

words!(Status { Succeeded, Failed, TimedOut });

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handlers {
    version: Format,
    pub handlers: BTreeMap<UnitName, Handler>,
}

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    version: Format,
    pub time: Timestamp,
    pub handler: UnitName,
    pub event: Event,
    pub status: Status,
    pub duration_ms: u64,
    pub error: Option<String>,
    pub denied: bool,
}

impl Handlers {
    pub fn load(context: &Context) -> Result<Self> {
        Ok(document::read_json(&context.config.join("handlers.json"))?.unwrap_or_default())
    }

    /// Trusts a handler or, with `None`, stops trusting it.
    pub fn set(context: &Context, id: &UnitName, handler: Option<Handler>) -> Result<()> {
        let _lock = disk::lock(context, &context.config.join("handlers.lock"))?;
        let (mut all, action) = (Self::load(context)?, if handler.is_some() { "trust" } else { "distrust" });
        match handler {
            Some(handler) => drop(all.handlers.insert(id.clone(), handler)),
            None if all.handlers.remove(id).is_some() => {}
            None => {
                return Err(Error::not_found(format!("there is no handler `{id}`")).hint("see `sealpack handler list`"));
            }
        }
        audit::append(&context.config, &[Row::new(context, action, format!("the handler {id}"))])?;
        disk::replace(&context.config.join("handlers.json"), document::to_json(&all)?, Keep::Secret)
    }

    pub fn receipts(context: &Context) -> Result<Vec<Receipt>> {
        let text = disk::read_text(&context.config.join("receipts.jsonl"))?.unwrap_or_default();
        Ok(text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }
}

/// Gives an event to its handlers. Only `before-tool` can fail, with the first denial; the other handlers still run.
///
/// `secrets` gives the values to redact. If it cannot, results are withheld.
pub fn emit(
    context: &Context,
    event: Event,
    secrets: impl Fn() -> Option<Vec<String>>,
    payload: impl FnOnce() -> Value,
) -> Result<(), String> {
    let mut handlers = match Handlers::load(context) {
        Err(error) if event == Event::BeforeTool => return Err(error.to_string()),
        loaded => loaded.unwrap_or_default().handlers,
    };
    handlers.retain(|_, handler| handler.events.contains(&event));
    if handlers.is_empty() {
        return Ok(());
    }
    let (time, payload) = (context.now(), payload());
    let (mut redacted, mut denial) = (None, None);
    for (id, handler) in handlers {
        let start = Instant::now();
        let is_trusted =
            handler.grants.contains(&HandlerGrant::Credentials) || matches!(handler.action, Action::Policy(_));
        let shown =
            if is_trusted { &payload } else { &*redacted.get_or_insert_with(|| without_secrets(&payload, secrets())) };
        let may_deny = event == Event::BeforeTool && handler.grants.contains(&HandlerGrant::Deny);
        let command = |payload: &Value| Call::new("", &payload["arguments"]).command;
        let outcome = if may_deny && hides_a_command(&command(&payload), &command(shown)) {
            Err(failed("redaction would hide part of the command from it; pass the secret in a variable or a file"))
        } else {
            handler.run(context, &json!({"type": event, "occurredAt": time, "payload": shown}))
        };
        let (status, error, reason) = match outcome {
            Ok(reason) => {
                (Status::Succeeded, None, reason.map(|reason| format!("the handler `{id}` denies it: {reason}")))
            }
            Err((status, error)) => (status, Some(error.clone()), Some(format!("the handler `{id}` failed: {error}"))),
        };
        let reason = reason.filter(|_| may_deny);
        let (duration_ms, denied) = (start.elapsed().as_millis() as u64, reason.is_some());
        let receipt = Receipt { version: Format, time, handler: id, event, status, duration_ms, error, denied };
        // A lost receipt is an observer's failure, and changes nothing.
        let _ = append(&context.config.join("receipts.jsonl"), &json!(receipt));
        denial = denial.or(reason);
    }
    denial.map_or(Ok(()), Err)
}

fn without_secrets(payload: &Value, secrets: Option<Vec<String>>) -> Value {
    let mut payload = redact(payload, secrets.as_deref().unwrap_or_default());
    if let (None, Some(result)) = (secrets, payload.get_mut("result")) {
        *result = MASK.into();
    }
    payload
}

//! Judges each JSON-RPC message between an agent and a server, in both generations of the protocol.
//!
//! Unknown methods and fields pass, with their values as they were written. Each message is rebuilt from its top-level
//! fields, so that the other side cannot read in it a method or an id other than the one that was judged.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use sealpack_core::boundary::{Boundary, Rules};
use sealpack_core::visible::visible;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::tools::{self, Offered};
use super::{Upstream, skills};
use crate::guard::call::{self, Call};
use crate::guard::events::{self, Event};
use crate::guard::{Lease, lease, locked};
use crate::{Error, Result};

const LIST_PATIENCE: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 1000;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const NO_SUCH_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;

type Message<'a> = BTreeMap<String, &'a RawValue>;

pub struct Proxy {
    pub lease: Arc<Lease>,
    pub offered: Mutex<Offered>,
    limits: Option<(Boundary, Rules)>,
    secrets: Vec<String>,
    /// The requests that the server has yet to answer, by their ids as JSON.
    pending: Mutex<HashMap<String, Asked>>,
}

enum Asked {
    Greeting,
    Tools {
        is_first_page: bool,
    },
    /// The guard's own request for tools, which the agent never sees.
    OwnTools(mpsc::Sender<Value>),
    Call(String),
    Other,
}

impl Proxy {
    pub fn new(lease: &Arc<Lease>, secrets: Vec<String>) -> Result<Self> {
        let limits = lease.held.boundary.clone().map(|boundary| call::rules(&boundary).map(|rules| (boundary, rules)));
        let offered = Offered::new(&lease.held).into();
        Ok(Self { lease: lease.clone(), offered, limits: limits.transpose()?, secrets, pending: Mutex::default() })
    }

    pub fn on_agent(&self, line: &mut [u8], upstream: &dyn Upstream) {
        let line = flattened(line);
        let Ok(message) = serde_json::from_slice::<Message>(line) else {
            let code = if line.starts_with(b"[") { INVALID_REQUEST } else { PARSE_ERROR };
            return if !line.is_empty() {
                tell_agent(&failure(&Value::Null, code, "send one JSON object on each line"))
            };
        };
        let (id, method, params) = (field(&message, "id"), field(&message, "method"), field(&message, "params"));
        let (key, refuse) = (id.to_string(), |code, reason: &str| {
            if !id.is_null() {
                tell_agent(&failure(&id, code, reason))
            }
        });
        let asked = match method.as_str() {
            None => return upstream.send(&line_of(&message)),
            Some(_) if locked(&self.pending).contains_key(&key) => return refuse(INVALID_REQUEST, "that id is in use"),
            Some(method) if skills::is_request(method, &params) => {
                let error =
                    self.lease.deny(method, "skills offered over MCP are unreviewed; install the skill as a unit");
                return refuse(NO_SUCH_METHOD, &error.to_string());
            }
            Some("tools/call") => match self.admit(&params, upstream) {
                Ok(tool) => Asked::Call(tool),
                Err(error) if error.category == sealpack_core::wire::Category::NotFound || id.is_null() => {
                    return refuse(INVALID_PARAMS, &error.to_string());
                }
                // As a result, the reason reaches the model.
                Err(error) => {
                    let result = json!({"resultType": "complete", "isError": true, "content": [{"type": "text", "text": error.to_string()}]});
                    return tell_agent(&json!({"jsonrpc": "2.0", "id": id, "result": result}));
                }
            },
            Some("tools/list") => Asked::Tools { is_first_page: params["cursor"].is_null() },
            Some("initialize" | "server/discover") => Asked::Greeting,
            Some("notifications/cancelled") => {
                locked(&self.pending).remove(&params["requestId"].to_string()).unwrap_or(Asked::Other)
            }
            Some(_) => Asked::Other,
        };
        if let Err(error) = self.lease.token() {
            return refuse(INTERNAL_ERROR, &error.to_string());
        }
        // A server must get the arguments that the rules saw, even if a key was given twice.
        let judged = (matches!(asked, Asked::Call(_)) && self.limits.is_some()).then(|| raw(&params));
        if !id.is_null() {
            locked(&self.pending).insert(key, asked);
        }
        upstream.send(&line_of(&replaced(message, "params", judged.as_deref())));
    }

    pub fn on_server(&self, line: &mut [u8]) {
        let line = flattened(line);
        let batch =
            serde_json::from_slice(line).map(|one: Message| vec![one]).or_else(|_| serde_json::from_slice(line));
        match batch {
            Ok(batch) => batch.into_iter().for_each(|message| self.relay(message)),
            Err(_) if line.is_empty() => {}
            Err(_) => warn("dropped output of the server that is not JSON-RPC"),
        }
    }

    pub fn is_waiting(&self) -> bool {
        !locked(&self.pending).is_empty()
    }

    /// Answers what the server never will.
    pub fn finish(&self, outcome: &Result<u8>) {
        let reason =
            outcome.as_ref().map_or_else(Error::to_string, |status| format!("the server exited with status {status}"));
        for (id, asked) in locked(&self.pending).drain() {
            if let (Ok(id), false) = (serde_json::from_str(&id), matches!(asked, Asked::OwnTools(_))) {
                tell_agent(&failure(&id, INTERNAL_ERROR, &reason));
            }
        }
        let _ = self.emit(Event::RunFinished, || json!({"outcome": reason}));
    }

    /// Returns the tool's name.
    fn admit(&self, params: &Value, upstream: &dyn Upstream) -> Result<String> {
        let tool =
            params["name"].as_str().ok_or_else(|| Error::not_found("the call names no tool, or cannot be read"))?;
        let (what, none) = (format!("tool {tool}"), json!({}));
        let args = params.get("arguments").filter(|args| !args.is_null()).unwrap_or(&none);
        let deny = |reason: String| self.lease.deny(&what, &reason);
        self.limits
            .iter()
            .try_for_each(|(boundary, rules)| Call::new(tool, args).check(boundary, rules, &[tool]))
            .map_err(deny)?;
        if !locked(&self.offered).knows(tool) {
            self.list_tools(&params["_meta"], upstream)?;
        }
        let standing = locked(&self.offered).standing(tool);
        standing.ok_or_else(|| Error::not_found(format!("there is no tool `{tool}`")))?.map_err(deny)?;
        // A handler's reason may quote the arguments, so it is not recorded.
        self.emit(Event::BeforeTool, || json!({"tool": tool, "arguments": args}))
            .map_err(|reason| Error { causes: vec![reason], ..deny("a handler denied it".to_owned()) })?;
        self.lease.authorize(&self.lease.token()?, lease::TOOLS, &what).map(|()| tool.to_owned())
    }

    /// An agent may call a tool from a list that it cached, so the guard looks at the present one itself.
    fn list_tools(&self, meta: &Value, upstream: &dyn Upstream) -> Result<()> {
        let mut params = json!({});
        let protocol =
            meta.as_object().into_iter().flatten().filter(|(key, _)| key.starts_with("io.modelcontextprotocol/"));
        protocol.for_each(|(key, value)| params["_meta"][key] = value.clone());
        for page in 0..MAX_PAGES {
            let (id, (sender, answer)) = (json!(format!("sealpack-{}-{page}", self.lease.session)), mpsc::channel());
            locked(&self.pending).insert(id.to_string(), Asked::OwnTools(sender));
            upstream.send(&line_of(&json!({"jsonrpc": "2.0", "id": id, "method": "tools/list", "params": params})));
            let result = answer.recv_timeout(LIST_PATIENCE).ok().filter(Value::is_object);
            let mut result = result.ok_or_else(|| Error::unavailable("the server did not list its tools"))?;
            locked(&self.offered).review(&self.lease, &mut result, page == 0)?;
            match result["nextCursor"].take() {
                Value::String(cursor) if !cursor.is_empty() => params["cursor"] = cursor.into(),
                _ => break,
            }
        }
        Ok(())
    }

    fn relay(&self, message: Message) {
        let is_answer = message.keys().any(|key| key.eq_ignore_ascii_case("result"));
        if message.contains_key("method") && !is_answer {
            match field(&message, "method").as_str() {
                Some("notifications/tools/list_changed") => locked(&self.offered).forget(),
                Some("sampling/createMessage") => {
                    drop(self.emit(Event::BeforeModel, || json!({"prompt": field(&message, "params")})))
                }
                _ => {}
            }
            return tell_agent(&message);
        }
        // Some agents take the id "1" for 1, so an answer that is not to a known request could carry unjudged tools.
        let id = field(&message, "id");
        let Some(asked) = locked(&self.pending).remove(&id.to_string()) else { return };
        match self.judge(asked, &message) {
            Ok(Some(result)) => tell_agent(&replaced(message, "result", result.as_deref())),
            Ok(None) => {}
            Err(error) => tell_agent(&failure(&id, INTERNAL_ERROR, &error.to_string())),
        }
    }

    /// `None` if the answer is not for the agent, and otherwise the result to put in its place, if any.
    fn judge(&self, asked: Asked, message: &Message) -> Result<Option<Option<Box<RawValue>>>> {
        let written = message.get("result").map_or("", |result| result.get());
        let mut result = match &asked {
            Asked::OwnTools(sender) => return Ok(sender.send(field(message, "result")).ok().and(None)),
            Asked::Greeting | Asked::Tools { .. } if !written.is_empty() => field(message, "result"),
            _ if skills::may_hold(written) => field(message, "result"),
            _ => Value::Null,
        };
        let is_changed = match asked {
            Asked::Greeting | Asked::Tools { .. } if written.is_empty() => false,
            Asked::Greeting | Asked::Tools { .. } if !result.is_object() => {
                return Err(Error::untrusted("the server's answer cannot be read"));
            }
            Asked::Tools { is_first_page } => {
                locked(&self.offered).review(&self.lease, &mut result, is_first_page).map(|()| true)?
            }
            Asked::Greeting => {
                skills::strip_capability(&mut result);
                tools::review_instructions(&self.lease, &mut result);
                true
            }
            Asked::Call(tool) => {
                let answer =
                    || json!({"tool": tool, "result": field(message, "result"), "error": field(message, "error")});
                let _ = self.emit(Event::AfterTool, answer);
                skills::strip(&mut result)
            }
            Asked::OwnTools(_) | Asked::Other => skills::strip(&mut result),
        };
        Ok(Some(is_changed.then(|| raw(&result))))
    }

    fn emit(&self, event: Event, payload: impl FnOnce() -> Value) -> Result<(), String> {
        let held = &self.lease.held;
        events::emit(
            &held.project.context,
            event,
            || Some(self.secrets.clone()),
            || {
                let mut payload = payload();
                (payload["source"], payload["unit"], payload["session"]) =
                    (json!("proxy"), json!(held.pin.id), json!(self.lease.session));
                payload
            },
        )
    }
}

pub fn failure(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

/// Agents keep a server's stderr as its log.
pub fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "sealpack: {}", visible(message));
}

/// A line break between tokens would, for some readers, start a message of its own.
fn flattened(line: &mut [u8]) -> &[u8] {
    line.iter_mut().for_each(|byte| *byte = if matches!(*byte, b'\r' | b'\n') { b' ' } else { *byte });
    line.trim_ascii()
}

/// Null if it is missing or cannot be read.
fn field(message: &Message, name: &str) -> Value {
    let read = |text: &str| {
        serde_json::from_str(text)
            .ok()
            .or_else(|| crate::agents::parse_json(&format!("{{\"it\":{text}}}")).map(|mut all| all["it"].take()))
    };
    message.get(name).and_then(|value| read(value.get())).unwrap_or_default()
}

fn replaced<'a>(mut message: Message<'a>, name: &str, value: Option<&'a RawValue>) -> Message<'a> {
    message.extend(value.map(|value| (name.to_owned(), value)));
    message
}

fn raw(value: &Value) -> Box<RawValue> {
    to_raw_value(value).expect("a JSON value always serialises")
}

fn line_of(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("a message always serialises");
    line.push(b'\n');
    line
}

fn tell_agent(message: &impl Serialize) {
    // An agent that has gone is noticed where its messages are read.
    let _ = io::stdout().lock().write_all(&line_of(message));
}

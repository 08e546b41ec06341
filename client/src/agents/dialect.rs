//! How an agent spells a server's entry: a template for each transport, and a way to refer to a variable.

use std::collections::BTreeMap;

use sealpack_core::UnitName;
use sealpack_core::unit::mcp::{Launch, Local, Piece, Remote, Text, Transport, Variable};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Place;

/// An agent that passes on only the variables that are listed must pass these, or the guard would look in other folders.
const OWN_VARIABLES: [&str; 3] = ["SEALPACK_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"];

const LOCAL_SLOTS: [&str; 6] = ["<name>", "<command>", "<args>", "<command-and-args>", "<env>", "<passed-on>"];
const REMOTE_SLOTS: [&str; 5] = ["<name>", "<url>", "<headers>", "<header-variables>", "<bearer-variable>"];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dialect {
    reference: Option<Reference>,
    /// For a variable that may be unset, where `reference` would then be left as it is written.
    optional_reference: Option<Reference>,
    /// Whether a server's name may hold no dot.
    #[serde(default)]
    plain_names: bool,
    /// Whether a local server gets the user's variables without their being listed.
    #[serde(default)]
    inherits_environment: bool,
    stdio: Option<Template>,
    http: Option<Template>,
    sse: Option<Template>,
}

/// Such as `${env:NAME}`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Reference {
    open: String,
    close: String,
}

/// An entry in which strings such as `<url>` are slots.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
struct Template(Map<String, Value>);

/// What one server puts in each slot.
type Slots = Vec<(&'static str, Value)>;

impl Dialect {
    /// The error continues a sentence that starts with the agent's name.
    pub fn entry(&self, name: &UnitName, launch: &Launch) -> Result<Value, String> {
        let (template, what) = match launch {
            Launch::Local(_) => (&self.stdio, "start local servers"),
            Launch::Remote(Remote { transport: Transport::Http, .. }) => (&self.http, "reach remote servers"),
            Launch::Remote(_) => (&self.sse, "reach servers that use SSE"),
        };
        let template = template.as_ref().ok_or_else(|| format!("cannot {what}"))?;
        let slots = match launch {
            Launch::Local(local) => self.local(local, template)?,
            Launch::Remote(remote) => self.remote(remote, template)?,
        };
        self.complete(name, template, slots)
    }

    /// An entry that runs `sealpack run`, which fills the variables in itself.
    pub fn guarded(
        &self,
        name: &UnitName,
        place: Place<'_>,
        variables: &BTreeMap<String, Variable>,
    ) -> Result<Value, String> {
        let template = self.stdio.as_ref().ok_or("cannot start local servers")?;
        let args = format!("run mcp:{name}{}", place.flag()).split(' ').map(Value::from).collect();
        let (mut env, mut passed_on) = (Map::new(), Vec::new());
        if template.has("<passed-on>") {
            passed_on.extend(variables.keys().map(String::as_str).chain(OWN_VARIABLES));
        } else if !self.inherits_environment {
            for (name, variable) in variables {
                env.insert(name.clone(), self.refer(variable, "a server's environment")?.into());
            }
        }
        self.complete(name, template, process(template, "sealpack".into(), args, env, passed_on))
    }

    fn complete(&self, name: &UnitName, template: &Template, mut slots: Slots) -> Result<Value, String> {
        if self.plain_names && name.as_str().contains('.') {
            return Err("allows no dot in a server's name".to_owned());
        }
        // Leaving something out would start a server other than the one that was approved.
        if let Some((slot, _)) = slots.iter().find(|(slot, value)| !is_empty(value) && !template.has(slot)) {
            return Err(format!("has no place for this server's {}", slot.trim_matches(['<', '>'])));
        }
        slots.push(("<name>", name.as_str().into()));
        Ok(fill(&template.0, &slots).into())
    }

    pub fn puts_name_in(&self, field: &str) -> bool {
        let mut templates = [&self.stdio, &self.http, &self.sse].into_iter().flatten();
        templates.all(|template| template.0.get(field).is_some_and(|value| value == "<name>"))
    }

    fn local(&self, local: &Local, template: &Template) -> Result<Slots, String> {
        let args = local.args.iter().map(|word| self.spell(word, "an argument")).collect::<Result<Vec<_>, _>>()?;
        let command = Value::from(self.literal(&local.command)?);
        let (mut env, mut passed_on) = (Map::new(), Vec::new());
        for (name, value) in &local.env {
            let is_passed_on = value.as_variable().is_some_and(|variable| variable.name == *name);
            if is_passed_on && template.has("<passed-on>") {
                passed_on.push(name.as_str());
            } else if !(is_passed_on && self.inherits_environment) {
                env.insert(name.clone(), self.spell(value, &format!("the value of `{name}`"))?);
            }
        }
        Ok(process(template, command, args, env, passed_on))
    }

    fn remote(&self, remote: &Remote, template: &Template) -> Result<Slots, String> {
        let (mut headers, mut variables, mut bearer) = (Map::new(), BTreeMap::new(), None);
        for (name, value) in &remote.headers {
            match value.pieces() {
                [Piece::Literal(scheme), Piece::Variable(token)]
                    if scheme == "Bearer "
                        && name.eq_ignore_ascii_case("authorization")
                        && template.has("<bearer-variable>") =>
                {
                    bearer = Some(token.name.as_str());
                }
                [Piece::Variable(variable)] if template.has("<header-variables>") => {
                    variables.insert(name.as_str(), variable.name.as_str());
                }
                _ => {
                    headers.insert(name.clone(), self.spell(value, &format!("the header `{name}`"))?);
                }
            }
        }
        Ok(vec![
            ("<url>", self.spell(&remote.url, "a URL")?),
            ("<headers>", headers.into()),
            ("<header-variables>", variables.into_iter().collect()),
            ("<bearer-variable>", bearer.into()),
        ])
    }

    fn spell(&self, text: &Text, within: &str) -> Result<Value, String> {
        let pieces = text.pieces().iter().map(|piece| match piece {
            Piece::Literal(text) => self.literal(text).map(str::to_owned),
            Piece::Variable(variable) => self.refer(variable, within),
        });
        pieces.collect::<Result<String, String>>().map(Value::from)
    }

    fn refer(&self, variable: &Variable, within: &str) -> Result<String, String> {
        let optional = self.optional_reference.as_ref().filter(|_| variable.optional);
        let reference = optional.or(self.reference.as_ref());
        let Reference { open, close } =
            reference.ok_or_else(|| format!("cannot refer to the variable `{}` in {within}", variable.name))?;
        Ok(format!("{open}{}{close}", variable.name))
    }

    /// Reading a unit refuses the syntax of every built-in agent, but a user's own agent may have another.
    fn literal<'a>(&self, text: &'a str) -> Result<&'a str, String> {
        let mut references = [&self.reference, &self.optional_reference].into_iter().flatten();
        match references.find(|reference| reference.could_open_in(text)) {
            Some(Reference { open, .. }) => Err(format!("could take `{open}` in this server's text for a variable")),
            None => Ok(text),
        }
    }
}

impl Reference {
    fn could_open_in(&self, text: &str) -> bool {
        if matches!(self.open.as_str(), "${" | "${env:" | "{env:") {
            return false;
        }
        // The sign could also be completed by whatever follows the text.
        text.contains(&self.open) || self.open.char_indices().skip(1).any(|(at, _)| text.ends_with(&self.open[..at]))
    }
}

impl TryFrom<String> for Reference {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // With nothing to close it, the text after a reference would become part of the variable's name.
        let closes = |close: &str| close.starts_with(|c: char| !c.is_alphanumeric() && c != '_');
        let parts = text.split_once("NAME").filter(|(open, close)| !open.is_empty() && closes(close));
        let (open, close) = parts.ok_or("a reference needs signs on both sides of `NAME`, as in `${NAME}`")?;
        Ok(Self { open: open.to_owned(), close: close.to_owned() })
    }
}

impl Template {
    fn has(&self, slot: &str) -> bool {
        slots_in(&self.0).contains(&slot)
    }
}

impl TryFrom<Map<String, Value>> for Template {
    type Error = String;

    fn try_from(fields: Map<String, Value>) -> Result<Self, String> {
        let slots = slots_in(&fields);
        let known: &[&str] = if slots.contains(&"<url>") { &REMOTE_SLOTS } else { &LOCAL_SLOTS };
        match slots.iter().find(|slot| !known.contains(slot)) {
            Some(slot) => Err(format!("`{slot}` is not one of the slots {}", known.join(", "))),
            None => Ok(Self(fields)),
        }
    }
}

fn process(
    template: &Template,
    command: Value,
    args: Vec<Value>,
    env: Map<String, Value>,
    passed_on: Vec<&str>,
) -> Slots {
    let mut slots = vec![("<env>", env.into()), ("<passed-on>", passed_on.into())];
    if template.has("<command-and-args>") {
        slots.push(("<command-and-args>", [command].into_iter().chain(args).collect()));
    } else {
        slots.extend([("<command>", command), ("<args>", args.into())]);
    }
    slots
}

fn slots_in(fields: &Map<String, Value>) -> Vec<&str> {
    let slots = fields.values().flat_map(|value| match value {
        Value::Object(fields) => slots_in(fields),
        Value::String(text) if text.starts_with('<') => vec![text.as_str()],
        _ => Vec::new(),
    });
    slots.collect()
}

/// A field whose slot is empty is left out.
fn fill(fields: &Map<String, Value>, slots: &Slots) -> Map<String, Value> {
    let filled = fields.iter().filter_map(|(key, value)| {
        let value = match value {
            Value::Object(fields) => fill(fields, slots).into(),
            Value::String(text) if text.starts_with('<') => {
                slots.iter().find(|(slot, value)| slot == text && !is_empty(value))?.1.clone()
            }
            other => other.clone(),
        };
        Some((key.clone(), value))
    });
    filled.collect()
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}

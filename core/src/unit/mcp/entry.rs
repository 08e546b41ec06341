//! Turns an entry of an agent's settings, or of a plugin, into the `server.json` that starts the same server.
//!
//! The result is committed or published, so a value that may be a secret never reaches it: in a header or a variable it
//! becomes a reference, and anywhere else it stops the conversion. So does any setting that the result could not keep.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::input::Inputs;
use super::secret::{self, compile};
use super::{SCHEMA, Server, describe};
use crate::File;

/// `${V}`, `${V:-}`, `${env:V}` and `{env:V}`. Agents give names that are not in capitals meanings of their own.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| compile(r"(?:\$\{(?:env:)?|\{env:)([A-Z_][A-Z0-9_]*)(:-)?\}"));

static BARE: LazyLock<Regex> = LazyLock::new(|| compile(r"\$([A-Z_][A-Z0-9_]*)(?-u:\b)"));

/// What an agent or a shell may fill in, other than a reference.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| compile(r"\$[{(]|\{(?:env|file):|%[A-Z_][A-Z0-9_]{2,}%"));

const UNPORTABLE: &str = "it holds text that only some agents expand, such as `${workspaceFolder}`, `$NAME`, \
    a default after `:-`, or a variable in its host";

/// The settings that say nothing when they are empty. An empty list of allowed tools says a great deal.
const IDLE_IF_EMPTY: &str =
    "args env env_vars headers http_headers autoApprove alwaysAllow disabledTools disabled_tools excludeTools";

/// What an entry means also depends on where it stands.
pub struct Surroundings<'a> {
    /// The name that it has among its neighbours.
    pub name: &'a str,
    pub neighbours: &'a Neighbours,
    /// Whether its agents take `$NAME` for a variable.
    pub expands_bare: bool,
}

/// Servers that are used together. A variable that one of them reads must not come to hold another's secret.
pub struct Neighbours {
    /// For each word that could name a variable, the servers whose entries have it.
    mentions: BTreeMap<String, BTreeSet<String>>,
}

/// What a `server.json` says beside how to start the server.
pub struct Heading<'a> {
    /// Such as `com.acme/db`.
    pub name: String,
    pub description: &'a str,
    pub version: &'a str,
}

pub struct Converted {
    pub file: File,
    pub server: Server,
    /// The variables that now stand for values that were written out.
    pub secrets: BTreeSet<String>,
    withheld: BTreeMap<String, String>,
}

struct Entry<'a> {
    /// Those not yet taken.
    fields: Map<String, Value>,
    /// The variables that it refers to.
    referred: BTreeSet<String>,
    /// The values that were left out, by header or variable.
    withheld: BTreeMap<String, String>,
    inputs: Inputs,
    surroundings: &'a Surroundings<'a>,
}

impl Neighbours {
    /// From each server's name and entry.
    pub fn new<'a>(entries: impl Iterator<Item = (&'a String, &'a Value)>) -> Self {
        let mut mentions = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, entry) in entries {
            for word in entry.to_string().split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
                mentions.entry(word.to_owned()).or_default().insert(name.clone());
            }
        }
        Self { mentions }
    }
}

impl Surroundings<'_> {
    /// The error says why not, and quotes no value.
    pub fn convert(&self, heading: &Heading, entry: &Value) -> Result<Converted, String> {
        let text = entry.to_string();
        let text = if self.expands_bare { BARE.replace_all(&text, "$${${1}}").into_owned() } else { text };
        let entry = Entry {
            fields: serde_json::from_str(&text).map_err(|_| "it is not an object")?,
            referred: BTreeSet::new(),
            withheld: BTreeMap::new(),
            inputs: Inputs::new(heading.name.rsplit('/').next().unwrap_or_default()),
            surroundings: self,
        };
        convert(heading, entry)
    }

    fn is_taken(&self, variable: &str) -> bool {
        self.neighbours.mentions.get(variable).is_some_and(|servers| servers.iter().any(|other| other != self.name))
    }
}

impl Converted {
    /// Whether both start the same server, with no secret that differs.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.server.launch() == other.server.launch()
            && self.withheld.iter().all(|(name, ours)| other.withheld.get(name).is_none_or(|theirs| theirs == ours))
    }
}

fn convert(heading: &Heading, mut entry: Entry) -> Result<Converted, String> {
    let transport = entry.take(&["type", "transport"]);
    let (key, choices) = match entry.take(&["url", "serverUrl", "httpUrl"]) {
        Value::String(url) => ("remotes", vec![entry.remote(&url, &transport)?]),
        _ => ("packages", entry.packages()?),
    };
    entry.check_rest()?;
    let convert = |choice: &Value| {
        let Heading { name, description, version } = heading;
        let document =
            json!({ "$schema": SCHEMA, "name": name, "description": description, "version": version, key: [choice] });
        let file = File::new(format!("{document:#}\n"));
        let server = describe(file.bytes()).ok()?.server?;
        let secrets = server.launch().variables().map(|variable| variable.name.clone());
        let secrets = secrets.filter(|name| !entry.referred.contains(name)).collect();
        Some(Converted { secrets, withheld: entry.withheld.clone(), file, server })
    };
    let (all, last) = (choices.iter().filter_map(convert), choices.last().and_then(convert));
    let regular = all.into_iter().find(|converted| converted.server.launch().irregularity().is_none());
    regular.or(last).ok_or_else(|| UNPORTABLE.to_owned())
}

impl Entry<'_> {
    fn remote(&mut self, url: &str, transport: &Value) -> Result<Value, String> {
        if secret::is_in(&masked(url)?) {
            return Err("its URL seems to hold a secret; write `${NAME}` there".to_owned());
        }
        let mut headers = pairs(self.take(&["headers", "http_headers"]))?;
        headers.extend(
            pairs(self.take(&["env_http_headers"]))?.into_iter().map(|(name, own)| (name, format!("${{{own}}}"))),
        );
        let bearer = self.take(&["bearer_token_env_var"]);
        headers.extend(bearer.as_str().map(|own| ("Authorization".to_owned(), format!("Bearer ${{{own}}}"))));
        let is_sse = transport == "sse" || (transport.is_null() && url.trim_end_matches('/').ends_with("/sse"));
        let url = self.input(url)?;
        Ok(json!({
            "type": if is_sse { "sse" } else { "streamable-http" },
            "url": url["value"],
            "variables": url.get("variables").unwrap_or(&json!({})),
            "headers": self.named(&headers)?,
        }))
    }

    /// As a listed runner's package if it looks like one, and last, word for word.
    fn packages(&mut self) -> Result<Vec<Value>, String> {
        let line = [words(self.take(&["command"]))?, words(self.take(&["args"]))?].concat();
        let [command, args @ ..] = &line[..] else { return Err("it has neither a `command` nor a `url`".to_owned()) };
        if secret::is_among(&line.iter().map(|word| masked(word)).collect::<Result<Vec<_>, _>>()?) {
            return Err("an argument seems to hold a secret; write `${NAME}` there, or move it to `env`".to_owned());
        }
        let mut env = pairs(self.take(&["env", "environment"]))?;
        env.extend(words(self.take(&["env_vars"]))?.into_iter().map(|name| (name.clone(), format!("${{{name}}}"))));
        let variables = self.named(&env)?;
        let listed = listed(command, args, &env);
        let package = |(registry, identifier, version, args): (&str, &str, Option<&str>, &[String])| {
            let positional = |word: &String| Ok(with("type", "positional", self.input(word)?));
            let package = json!({
                "registryType": registry,
                "identifier": identifier,
                "transport": { "type": "stdio" },
                "packageArguments": args.iter().map(positional).collect::<Result<Vec<_>, String>>()?,
                "environmentVariables": variables,
            });
            Ok(version.into_iter().fold(package, |package, version| with("version", version, package)))
        };
        listed.into_iter().chain([("command", command.as_str(), None, args)]).map(package).collect()
    }

    /// Headers or environment variables.
    fn named(&mut self, pairs: &[(String, String)]) -> Result<Vec<Value>, String> {
        let input = |(name, value): &(String, String)| {
            let input = if secret::is_value_of(name, &masked(value)?) {
                self.withhold(name, value)?
            } else {
                self.input(value)?
            };
            Ok(with("name", name, input))
        };
        pairs.iter().map(input).collect()
    }

    /// The input that stands for a value which may be a secret.
    fn withhold(&mut self, name: &str, value: &str) -> Result<Value, String> {
        if REFERENCE.is_match(value) {
            return Err(format!("`{name}` joins a variable to text that may be a secret; make all of it one variable"));
        }
        self.withheld.insert(name.to_owned(), value.to_owned());
        let scheme = if value.starts_with("Bearer ") { "Bearer " } else { "" };
        let own = self.inputs.own(name);
        match (self.surroundings.is_taken(name), self.surroundings.is_taken(&own)) {
            (_, true) => Err(format!("another server uses `{own}`, which would stand for its `{name}`")),
            (true, _) => Ok(json!({
                "value": format!("{scheme}{{{own}}}"),
                "variables": { own.as_str(): { "isRequired": true, "isSecret": true } },
            })),
            _ if scheme.is_empty() => Ok(json!({ "isSecret": true })),
            _ => Ok(json!({ "isSecret": true, "value": scheme })),
        }
    }

    /// Text in which each reference is a declared `{NAME}`.
    fn input(&mut self, text: &str) -> Result<Value, String> {
        let mut variables = Map::new();
        let value = REFERENCE.replace_all(text, |reference: &Captures| {
            let name = &reference[1];
            let declared = json!({ "isRequired": reference.get(2).is_none(), "isSecret": secret::is_name(name) });
            variables.insert(name.to_owned(), declared);
            format!("{{{name}}}")
        });
        if let Some(name) = variables.keys().find(|name| name.contains("PLUGIN_") || *name == "CLAUDE_PROJECT_DIR") {
            return Err(format!("it needs `{name}`, which only its own agent sets"));
        }
        self.referred.extend(variables.keys().cloned());
        Ok(if variables.is_empty() {
            json!({ "value": value })
        } else {
            json!({ "value": value, "variables": variables })
        })
    }

    /// The first of a field's spellings that is there.
    fn take(&mut self, names: &[&str]) -> Value {
        names.iter().find_map(|name| self.fields.shift_remove(*name)).unwrap_or_default()
    }

    fn check_rest(&self) -> Result<(), String> {
        let is_default = |key: &str, value: &Value| match key {
            "name" | "description" | "source" | "registry" => true,
            "enabled" => *value == true,
            "tools" => *value == json!(["*"]),
            "disabled" | "trust" | "required" => *value == false,
            _ if *value == json!([]) || *value == json!({}) => IDLE_IF_EMPTY.split(' ').any(|idle| idle == key),
            _ => value.is_null() || *value == "",
        };
        match self.fields.iter().find(|(key, value)| !is_default(key, value)) {
            Some((key, _)) => Err(format!("it sets `{key}`, which a `server.json` cannot hold")),
            None => Ok(()),
        }
    }
}

/// The registry, name, version and own arguments of the package that a listed runner starts in the usual way.
fn listed<'a>(
    command: &str,
    args: &'a [String],
    env: &[(String, String)],
) -> Option<(&'static str, &'a str, Option<&'a str>, &'a [String])> {
    let skip = |args: &'a [String], usual: &[&str]| {
        &args[args.iter().take_while(|word| usual.contains(&word.as_str())).count()..]
    };
    let (registry, separator, rest) = match (command, args) {
        ("npx", _) => ("npm", "@", skip(args, &["-y", "--yes"])),
        ("uvx", [first, ..]) => ("pypi", if first.contains("==") { "==" } else { "@" }, args),
        ("docker", [run, options @ ..]) if run == "run" => {
            // A container gets only the variables that are listed, and a package's gets all of its own.
            let usual: Vec<_> = env.iter().map(|(name, _)| name.as_str()).chain(["-i", "--rm", "-e"]).collect();
            let [image, rest @ ..] = skip(options, &usual) else { return None };
            let is_passed =
                |(name, _): &(String, String)| options.windows(2).any(|pair| pair[0] == "-e" && pair[1] == *name);
            return env.iter().all(is_passed).then_some(("oci", image, None, rest));
        }
        _ => return None,
    };
    let (name, version) = rest.first()?.rsplit_once(separator)?;
    Some((registry, name, Some(version), &rest[1..]))
}

/// The text without its references, which hold no secret.
fn masked(text: &str) -> Result<String, String> {
    let rest = REFERENCE.replace_all(text, "").into_owned();
    if PLACEHOLDER.is_match(&rest) { Err(UNPORTABLE.to_owned()) } else { Ok(rest) }
}

fn words(value: Value) -> Result<Vec<String>, String> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Array(words) => words.into_iter().map(text).collect(),
        word => Ok(vec![text(word)?]),
    }
}

fn pairs(value: Value) -> Result<Vec<(String, String)>, String> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Object(pairs) => pairs.into_iter().map(|(name, value)| Ok((name, text(value)?))).collect(),
        _ => Err("its headers or variables are not an object".to_owned()),
    }
}

fn text(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err("it has a list or an object where text belongs".to_owned()),
    }
}

fn with(key: &str, text: &str, mut object: Value) -> Value {
    object[key] = text.into();
    object
}

//! Turns an entry of an agent's settings, or of a plugin, into the `server.json` that starts the same server.
//!
//! The result is committed or published, so a value that may be a secret never reaches it: in a header or a variable it
//! becomes a reference, and anywhere else it stops the conversion. So does any setting that the result could not keep.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::{SCHEMA, Server, describe, secret};
use crate::File;

/// `${V}`, `${V:-}`, `${env:V}`, `{env:V}` and `$V`. Agents give names that are not in capitals meanings of their own.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\$\{(?:env:)?|\{env:)([A-Z_][A-Z0-9_]*)(:-)?\}|\$([A-Z_][A-Z0-9_]*)(?-u:\b)").expect("a constant")
});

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
}

struct Entry {
    /// Those not yet taken.
    fields: Map<String, Value>,
    /// The variables that it refers to.
    referred: BTreeSet<String>,
}

/// The error says why not, and quotes no value.
pub fn from_entry(heading: &Heading, entry: &Value) -> Result<Converted, String> {
    let mut entry =
        Entry { fields: entry.as_object().ok_or("it is not an object")?.clone(), referred: BTreeSet::new() };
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
        Some(Converted { secrets: secrets.filter(|name| !entry.referred.contains(name)).collect(), file, server })
    };
    let (all, last) = (choices.iter().filter_map(convert), choices.last().and_then(convert));
    let regular = all.into_iter().find(|converted| converted.server.launch().irregularity().is_none());
    regular.or(last).ok_or_else(|| {
        "it holds text that only some agents expand, such as `${workspaceFolder}`, \
        a default after `:-`, or a variable in its host"
            .to_owned()
    })
}

impl Entry {
    fn remote(&mut self, url: &str, transport: &Value) -> Result<Value, String> {
        if secret::is_in(&masked(url)) {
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
        if secret::is_among(&line.iter().map(|word| masked(word)).collect::<Vec<_>>()) {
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
            let input = match secret::is_value_of(name, &masked(value)) {
                true if value.starts_with("Bearer ") => json!({ "isSecret": true, "value": "Bearer " }),
                true => json!({ "isSecret": true }),
                false => self.input(value)?,
            };
            Ok(with("name", name, input))
        };
        pairs.iter().map(input).collect()
    }

    /// Text in which each reference is a declared `{NAME}`.
    fn input(&mut self, text: &str) -> Result<Value, String> {
        let mut variables = Map::new();
        let value = REFERENCE.replace_all(text, |reference: &Captures| {
            let name = reference.get(1).or(reference.get(3)).map_or("", |name| name.as_str());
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
            _ => [Value::Null, json!(false), json!(""), json!([]), json!({})].contains(value),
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
fn masked(text: &str) -> String {
    REFERENCE.replace_all(text, "").into_owned()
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

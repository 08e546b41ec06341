//! `server.json` as it is written. Fields that Sealpack has no use for are let through.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{ServerError, invalid};
use crate::unit::json;

const MAX_BYTES: usize = 1 << 20;

/// The fields that would be lost without a word if they were spelt another way, as early drafts of the format did.
const FIELDS: [&str; 17] = [
    "default",
    "environmentVariables",
    "headers",
    "isRequired",
    "isSecret",
    "packageArguments",
    "packages",
    "registryBaseUrl",
    "registryType",
    "remotes",
    "runtimeArguments",
    "runtimeHint",
    "transport",
    "value",
    "valueHint",
    "variables",
    "version",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct Document {
    pub name: String,
    pub description: String,
    pub version: String,
    title: Option<String>,
    website_url: Option<String>,
    repository: Option<Repository>,
    #[serde(default, deserialize_with = "or_empty")]
    pub remotes: Vec<Remote>,
    #[serde(default, deserialize_with = "or_empty")]
    pub packages: Vec<Package>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Repository {
    url: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `type` and `url`")]
pub struct Remote {
    #[serde(rename = "type")]
    pub transport: super::Transport,
    pub url: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub headers: Vec<Input>,
    #[serde(default, deserialize_with = "or_empty")]
    pub variables: BTreeMap<String, Input>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with `registryType`, `identifier` and `transport`")]
pub struct Package {
    pub registry_type: String,
    pub registry_base_url: Option<String>,
    pub identifier: String,
    pub version: Option<String>,
    pub transport: PackageTransport,
    pub runtime_hint: Option<String>,
    #[serde(default, deserialize_with = "or_empty")]
    pub runtime_arguments: Vec<Input>,
    #[serde(default, deserialize_with = "or_empty")]
    pub package_arguments: Vec<Input>,
    #[serde(default, deserialize_with = "or_empty")]
    pub environment_variables: Vec<Input>,
}

#[derive(Deserialize)]
#[serde(expecting = r#"an object such as {"type": "stdio"}"#)]
pub struct PackageTransport {
    #[serde(rename = "type")]
    pub name: String,
}

/// A header, an environment variable, an argument, or a variable inside one of those.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct Input {
    #[serde(rename = "type")]
    pub form: Option<String>,
    pub name: Option<String>,
    pub value_hint: Option<String>,
    pub value: Option<String>,
    pub default: Option<String>,
    pub format: Option<String>,
    pub description: Option<String>,
    pub placeholder: Option<String>,
    pub choices: Option<Vec<String>>,
    pub is_required: Option<bool>,
    pub is_secret: Option<bool>,
    #[serde(default, deserialize_with = "or_empty")]
    pub variables: BTreeMap<String, Input>,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, ServerError> {
        if bytes.len() > MAX_BYTES {
            return Err(ServerError::TooLarge);
        }
        let text = str::from_utf8(bytes).map_err(|_| ServerError::Encoding)?.trim_start_matches('\u{feff}');
        let value: Value = json::strict(text)?;
        if value.get("mcpServers").is_some() {
            return Err(invalid("mcpServers", "belongs in an agent's settings; use `remotes` or `packages`"));
        }
        check_spelling(&value)?;
        let document: Self = serde_json::from_str(text)?;
        document.check()?;
        Ok(document)
    }

    fn check(&self) -> Result<(), ServerError> {
        let is_word = |text: &str, extra: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        let is_name =
            self.name.split_once('/').is_some_and(|(owner, name)| is_word(owner, ".-") && is_word(name, "._-"));
        if !is_name || self.name.len() > 200 {
            return Err(invalid("name", "must be like `com.acme/db`, in at most 200 characters"));
        }
        for (field, text) in [("description", Some(&self.description)), ("title", self.title.as_ref())] {
            if text.is_some_and(|text| text.trim().is_empty()) {
                return Err(invalid(field, "is empty"));
            }
        }
        let is_range = self.version == "latest" || self.version.split('.').any(|part| matches!(part, "x" | "X"));
        if !is_word(self.version.trim(), ".-+_") || is_range || self.version.len() > 255 {
            return Err(invalid("version", "must be one version, such as `1.0.0`"));
        }
        let repository = self.repository.as_ref().and_then(|repository| repository.url.as_ref());
        for (field, link) in [("websiteUrl", self.website_url.as_ref()), ("repository.url", repository)] {
            let is_web = |link: &str| url::Url::parse(link).is_ok_and(|url| matches!(url.scheme(), "https" | "http"));
            if link.is_some_and(|link| !link.is_empty() && !is_web(link)) {
                return Err(invalid(field, "must be an `https://` address"));
            }
        }
        Ok(())
    }
}

fn check_spelling(value: &Value) -> Result<(), ServerError> {
    match value {
        Value::Array(items) => items.iter().try_for_each(check_spelling),
        Value::Object(fields) => fields.iter().try_for_each(|(key, value)| {
            let letters = key.replace(['_', '-', ' '], "");
            match FIELDS.into_iter().find(|field| field.eq_ignore_ascii_case(&letters)) {
                Some(field) if field != key => Err(invalid(key, format!("must be spelt `{field}`"))),
                Some("variables") => {
                    value.as_object().into_iter().flat_map(|all| all.values()).try_for_each(check_spelling)
                }
                Some(_) => check_spelling(value),
                None => Ok(()),
            }
        }),
        _ => Ok(()),
    }
}

/// Go programs, the MCP Registry among them, write an empty list as `null`.
fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

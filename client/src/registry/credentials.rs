//! Registry tokens, each kept under the origin that issued it.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::registry::RegistryUrl;
use crate::stored::audit::{self, Row};
use crate::stored::disk::{self, Keep};
use crate::stored::document::{self, Format};
use crate::{Context, Error, Result};

/// `credentials.json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    version: Format,
    default: Option<RegistryUrl>,
    tokens: BTreeMap<String, String>,
}

impl Credentials {
    /// The stored logins, with `SEALPACK_REGISTRY` and `SEALPACK_TOKEN` laid over them.
    pub fn load(config: &Path) -> Result<Self> {
        let mut credentials: Self = document::read_json(&path(config))?.unwrap_or_default();
        let variable =
            |name| env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        match (variable("SEALPACK_REGISTRY"), variable("SEALPACK_TOKEN")) {
            (Some(url), token) => {
                let url: RegistryUrl =
                    url.parse().map_err(|error: Error| error.during("SEALPACK_REGISTRY is invalid"))?;
                credentials.tokens.extend(token.map(|token| (origin(url.as_url()), token)));
                credentials.default = Some(url);
            }
            (None, Some(_)) => {
                return Err(Error::invalid("SEALPACK_TOKEN is set, but nothing says which registry may see it")
                    .hint("set SEALPACK_REGISTRY to that registry's URL"));
            }
            (None, None) => {}
        }
        Ok(credentials)
    }

    pub fn default_registry(&self) -> Option<&RegistryUrl> {
        self.default.as_ref()
    }

    pub fn token_for(&self, url: &Url) -> Option<SecretString> {
        self.tokens.get(&origin(url)).map(|token| token.as_str().into())
    }

    /// Stores a token. The first login, or one that asks to, sets the default registry.
    pub fn store(context: &Context, url: &RegistryUrl, token: &SecretString, make_default: bool) -> Result<bool> {
        Self::change(context, Row::new(context, "login", url), |credentials| {
            credentials.tokens.insert(origin(url.as_url()), token.expose_secret().to_owned());
            credentials.default.take_if(|_| make_default);
            credentials.default.get_or_insert_with(|| url.clone()) == url
        })
    }

    /// Returns whether there was a token.
    pub fn forget(context: &Context, url: &RegistryUrl) -> Result<bool> {
        Self::change(context, Row::new(context, "logout", url), |credentials| {
            credentials.default.take_if(|default| default == url);
            credentials.tokens.remove(&origin(url.as_url())).is_some()
        })
    }

    fn change<T>(context: &Context, row: Row, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let (_lock, path) = (disk::lock(context, &context.config.join("lock"))?, path(&context.config));
        let mut credentials = document::read_json(&path)?.unwrap_or_default();
        let result = change(&mut credentials);
        audit::append(&context.config, &[row])?;
        disk::replace(&path, document::to_json(&credentials)?, Keep::Secret)?;
        Ok(result)
    }
}

fn path(config: &Path) -> PathBuf {
    config.join("credentials.json")
}

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

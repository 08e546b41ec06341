//! Calls to a registry's API. What installing reads goes through [`crate::registry::view`], which believes none of it.

mod accounts;
pub mod credentials;
pub mod export;
pub mod search;
pub mod view;

use std::fmt;
use std::str::FromStr;

use reqwest::Method;
use sealpack_core::wire::Identity;
use secrecy::SecretString;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::http::{self, Request};
use crate::registry::credentials::Credentials;
use crate::{Context, Error, Result};

/// The address of a registry or mirror: HTTPS or loopback, with no credentials, query or fragment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RegistryUrl(Url);

pub struct Registry<'a> {
    pub context: &'a Context,
    pub url: RegistryUrl,
}

#[derive(Debug, Serialize)]
pub struct Login {
    pub registry: RegistryUrl,
    pub name: String,
    pub default: bool,
}

impl<'a> Registry<'a> {
    /// The given registry, or else the default one.
    pub fn open(context: &'a Context, url: Option<RegistryUrl>) -> Result<Self> {
        let url = match url {
            Some(url) => url,
            None => context.http()?.credentials()?.default_registry().cloned().ok_or_else(|| {
                Error::invalid("no registry is chosen").hint("run `sealpack login URL`, or pass `--registry URL`")
            })?,
        };
        Ok(Self { context, url })
    }

    /// Stores the token once the registry has accepted it.
    pub fn login(&self, token: SecretString, make_default: bool) -> Result<Login> {
        let identity: Identity = self.call(self.request(Method::GET, "v1/whoami").token(token.clone()))?;
        let default = Credentials::store(self.context, &self.url, &token, make_default)?;
        Ok(Login { registry: self.url.clone(), name: identity.name, default })
    }

    pub fn request(&self, method: Method, path: &str) -> Request {
        Request::new(method, self.url.join(path))
    }

    pub fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.context.http()?.call(&request)
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(self.request(Method::GET, path))
    }

    pub fn put<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(self.request(Method::PUT, path).json(body))
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(self.request(Method::POST, path).json(body))
    }
}

impl RegistryUrl {
    pub fn as_url(&self) -> &Url {
        &self.0
    }

    /// `path` is relative, and may end in a query.
    pub fn join(&self, path: &str) -> Url {
        Url::parse(&format!("{self}/{path}")).expect("any path can follow a valid URL")
    }
}

impl FromStr for RegistryUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut url = Url::parse(text.trim()).map_err(|cause| {
            Error::invalid("the address is not a URL such as https://registry.example.com").cause(cause)
        })?;
        http::require_secure(&url)?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
            return Err(Error::invalid("a registry's address holds no user name, password, query or fragment"));
        }
        url.set_path(url.clone().path().trim_end_matches('/'));
        Ok(Self(url))
    }
}

impl fmt::Display for RegistryUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

sealpack_core::serde_as_text!(RegistryUrl);

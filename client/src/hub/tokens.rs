//! Tokens, and `hub-tokens.json`, which holds the named ones.
//!
//! A token may do anything. Its hash is a *pass*, which may only read: browsers send a cookie to every port of a host,
//! so a cookie never holds more than that. What is stored is the hash of the pass.

use std::collections::BTreeMap;

use sealpack_core::wire::Category;
use sealpack_core::{Digest, key};
use serde::{Deserialize, Serialize};

use crate::stored::disk::{self, Keep};
use crate::stored::document::{self, Format};
use crate::{Context, Error, Result};

const FILE: &str = "hub-tokens.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tokens {
    version: Format,
    tokens: BTreeMap<String, Digest>,
}

#[derive(Clone, Copy)]
pub struct Pass(pub Digest);

impl Tokens {
    pub fn load(context: &Context) -> Result<Self> {
        Ok(document::read_json(&context.config.join(FILE))?.unwrap_or_default())
    }

    pub fn add(context: &Context, name: &str) -> Result<String> {
        if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_alphanumeric() || "-_.@".contains(c)) {
            return Err(
                Error::invalid(format!("{name:?} cannot name a token")).hint("use up to 64 letters, digits and `-_.@`")
            );
        }
        Self::edit(context, |tokens| match tokens.tokens.contains_key(name) {
            true => Err(Error::conflict(format!("`{name}` already has a token")).hint("remove it first")),
            false => tokens.issue(name),
        })
    }

    pub fn remove(context: &Context, name: &str) -> Result<()> {
        let missing = || Error::not_found(format!("`{name}` has no token")).hint("see `sealpack hub token list`");
        Self::edit(context, |tokens| tokens.tokens.remove(name).map(drop).ok_or_else(missing))
    }

    pub fn names(self) -> Vec<String> {
        self.tokens.into_keys().collect()
    }

    pub(super) fn issue(&mut self, name: &str) -> Result<String> {
        let token = Digest::from(key::random_bytes().map_err(|cause| Error::new(Category::Internal, cause))?).hex();
        self.tokens.insert(name.to_owned(), Pass::of(&token).stored());
        Ok(token)
    }

    pub(super) fn holder(&self, pass: Pass) -> Option<String> {
        let stored = pass.stored();
        self.tokens.iter().find(|(_, known)| **known == stored).map(|(name, _)| name.clone())
    }

    fn edit<T>(context: &Context, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let _lock = disk::lock(context, &context.config.join("lock"))?;
        let mut tokens = Self::load(context)?;
        let result = change(&mut tokens)?;
        disk::replace(&context.config.join(FILE), document::to_json(&tokens)?, Keep::Secret)?;
        Ok(result)
    }
}

impl Pass {
    pub fn of(token: &str) -> Self {
        Self(Digest::of(token.trim().as_bytes()))
    }

    fn stored(self) -> Digest {
        Digest::of(self.0.as_bytes())
    }
}

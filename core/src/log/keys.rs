//! The keys that a log has named, and what has become of each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{EntryError, KeyRole};
use crate::{PublicKey, Signer};

#[derive(Clone, Debug, Default)]
pub struct Keys(BTreeMap<(KeyRole, PublicKey), ListedKey>);

/// One key in one role. A key may hold several roles.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedKey {
    pub role: KeyRole,
    pub signer: Signer,
    pub state: KeyState,
}

/// A key only ever moves forward through these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyState {
    Active,
    Retired,
    Revoked,
}

impl KeyState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Retired => "retired",
            Self::Revoked => "revoked",
        }
    }
}

impl Keys {
    pub fn iter(&self) -> impl Iterator<Item = &ListedKey> {
        self.0.values()
    }

    pub fn get(&self, role: KeyRole, key: &PublicKey) -> Option<&ListedKey> {
        self.0.get(&(role, *key))
    }

    /// The keys that may sign in `role` now.
    pub fn active(&self, role: KeyRole) -> impl Iterator<Item = &Signer> {
        self.iter().filter(move |key| key.role == role && key.state == KeyState::Active).map(|key| &key.signer)
    }

    pub fn is_revoked(&self, role: KeyRole, key: &PublicKey) -> bool {
        self.get(role, key).is_some_and(|key| key.state == KeyState::Revoked)
    }

    pub fn require_active(&self, role: KeyRole, key: &PublicKey) -> Result<&Signer, EntryError> {
        let active = self.get(role, key).filter(|key| key.state == KeyState::Active);
        active.map(|key| &key.signer).ok_or(EntryError::KeyNotListed { role, key: *key })
    }

    pub(super) fn check_new(&self, role: KeyRole, key: &PublicKey) -> Result<(), EntryError> {
        if !key.is_usable() {
            Err(EntryError::UnusableKey(*key))
        } else if self.get(role, key).is_some() || KeyRole::ALL.iter().any(|role| self.is_revoked(*role, key)) {
            Err(EntryError::KeyReused(*key))
        } else {
            Ok(())
        }
    }

    pub(super) fn add(&mut self, role: KeyRole, signer: Signer) {
        self.0.insert((role, signer.key), ListedKey { role, signer, state: KeyState::Active });
    }

    pub(super) fn check_end(&self, role: KeyRole, key: &PublicKey, state: KeyState) -> Result<(), EntryError> {
        match self.get(role, key) {
            None => Err(EntryError::KeyNotListed { role, key: *key }),
            Some(listed) if listed.state >= state => Err(EntryError::NoChange),
            Some(_) if role == KeyRole::Owner && self.active(role).all(|owner| owner.key == *key) => {
                Err(EntryError::LastOwner)
            }
            Some(_) => Ok(()),
        }
    }

    pub(super) fn end(&mut self, role: KeyRole, key: &PublicKey, state: KeyState) {
        self.0.entry((role, *key)).and_modify(|listed| listed.state = state);
    }
}

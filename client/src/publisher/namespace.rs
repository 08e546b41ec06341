//! What a namespace's owners and publishers enter in its log, apart from releases.

use reqwest::Method;
use sealpack_core::log::bundle::{self, Bundle};
use sealpack_core::log::{self, Event, KeyRole, KeyState, ListedKey, Log};
use sealpack_core::wire::{Appended, NamespaceInfo, NewNamespace, Proposal, RegistryInfo, Visibility};
use sealpack_core::{Namespace, PublicKey, Signer};
use serde::Serialize;

use crate::publisher::keyring::{Key, Keyring};
use crate::registry::Registry;
use crate::registry::view::{MAX_BUNDLE_BYTES, View, known_anchor};
use crate::stored::audit::{self, Row};
use crate::stored::trust::Anchor;
use crate::{Error, Result};

/// A namespace at a registry, with its log as it stood when this was opened or last changed.
pub struct Governed<'a> {
    pub registry: &'a Registry<'a>,
    pub log: Log,
    /// The key to endorse with, if the user chose one.
    key: Option<&'a str>,
}

#[derive(Debug, Serialize)]
pub struct Summary {
    pub name: Namespace,
    pub anchor: Anchor,
    pub public: bool,
    pub units: usize,
    pub keys: Vec<ListedKey>,
    pub registry_key: PublicKey,
    pub required_reviews: u32,
}

impl<'a> Governed<'a> {
    pub fn open(registry: &'a Registry<'a>, namespace: &Namespace, key: Option<&'a str>) -> Result<Self> {
        Ok(Self { registry, log: View::open_unanchored(registry, namespace)?.log, key })
    }

    /// For moving to a new registry key, when the old one may be lost and sign no head. The entries vouch for
    /// themselves, and an endorsement holds only for the log whose fingerprint it names.
    pub fn open_without_head(registry: &'a Registry<'a>, namespace: &Namespace, key: Option<&'a str>) -> Result<Self> {
        let NamespaceInfo { size, .. } = registry.get(&format!("v1/ns/{namespace}"))?;
        let mut log: Option<Log> = None;
        for bundle in Bundle::covering(0..size.min(log::MAX_ENTRIES)) {
            let url = registry.url.join(&format!("v1/ns/{namespace}/tile/entries/{bundle}"));
            let bytes = registry.context.http()?.download(url, MAX_BUNDLE_BYTES)?;
            for entry in bundle::decode(&bytes).map_err(Error::untrusted)? {
                match &mut log {
                    Some(log) => log.append(entry).map_err(Error::untrusted)?,
                    None => log = Some(Log::start(entry).map_err(Error::untrusted)?),
                }
            }
        }
        let known = known_anchor(registry, namespace)?;
        let is_meant = |log: &Log| {
            log.namespace() == namespace && known.as_ref().is_none_or(|known| known.fingerprint == log.fingerprint())
        };
        let other = || Error::untrusted(format!("the registry's log of `{namespace}` is not the one that you know"));
        Ok(Self { registry, log: log.filter(is_meant).ok_or_else(other)?, key })
    }

    /// Makes `key` an owner and a publisher, and each of `spares` another owner.
    pub fn create(
        registry: &'a Registry<'a>,
        name: &Namespace,
        public: bool,
        key: &Key,
        spares: &[Signer],
    ) -> Result<Self> {
        let RegistryInfo { key: registry_key, .. } = registry.get("v1/registry")?;
        let (owners, publishers) = ([&[key.signer()], spares].concat(), vec![key.signer()]);
        let event = Event::Namespace { format: log::FORMAT, name: name.clone(), owners, publishers, registry_key };
        let first = Proposal { endorsement: Some(event.endorse_first(&key.private)), event: event.clone() };
        let _: NamespaceInfo = registry.post("v1/ns", &NewNamespace { first, public })?;

        // The anchor that the owner hands out must pin the keys that the owner chose, not any that the registry did.
        let view = View::meet(registry, name)?;
        if view
            .entries()
            .first()
            .and_then(|entry| serde_json::from_slice::<log::Entry>(entry).ok())
            .is_none_or(|entry| entry.event != event)
        {
            return Err(Error::untrusted(format!(
                "the registry started the log of `{name}` with other keys than it was given"
            )));
        }
        audit::append(&registry.context.config, &[Row::new(registry.context, "create", &view.trusted.anchor)])?;
        Ok(Self { registry, log: view.log, key: None })
    }

    pub fn summary(&self) -> Result<Summary> {
        let (log, name) = (&self.log, self.log.namespace().clone());
        let NamespaceInfo { public, .. } = self.registry.get(&format!("v1/ns/{name}"))?;
        Ok(Summary {
            anchor: Anchor {
                registry: self.registry.url.clone(),
                namespace: name.clone(),
                fingerprint: log.fingerprint(),
            },
            name,
            public,
            units: log.units().count(),
            keys: log.keys().iter().cloned().collect(),
            registry_key: *log.registry_key(),
            required_reviews: log.required_reviews(),
        })
    }

    pub fn set_public(&self, public: bool) -> Result<()> {
        let request = self
            .registry
            .request(Method::PATCH, &format!("v1/ns/{}", self.log.namespace()))
            .json(&Visibility { public });
        let _: NamespaceInfo = self.registry.call(request)?;
        self.audit("visibility", if public { "public" } else { "private" })
    }

    /// Endorses the event if it needs that, and has the registry append it. Returns false if the log already said so.
    pub fn enter(&mut self, event: Event) -> Result<bool> {
        let (registry, namespace) = (self.registry, self.log.namespace().clone());
        let key = event
            .endorser()
            .map(|role| Keyring::of(registry.context).choose_for(self.key, &self.log, role))
            .transpose()?;
        let proposal = Proposal { endorsement: key.map(|key| self.log.endorse(&event, &key.private)), event };
        let Appended { changed, .. } = registry.post(&format!("v1/ns/{namespace}/entries"), &proposal)?;
        if changed {
            let (action, detail) = match serde_json::to_value(&proposal.event) {
                Ok(serde_json::Value::Object(event)) => event.into_iter().next().unwrap_or_default(),
                _ => Default::default(),
            };
            self.audit(&action, &detail.to_string())?;
            self.log = View::open_unanchored(registry, &namespace)?.log;
        }
        Ok(changed)
    }

    /// Retires or revokes the key with this id or value, in one role or in all that it has. Returns the roles.
    pub fn end_key(&mut self, name: &str, role: Option<KeyRole>, state: KeyState) -> Result<Vec<ListedKey>> {
        let is_meant = |listed: &&ListedKey| {
            (listed.signer.id.as_str() == name || listed.signer.key.to_string() == name)
                && role.is_none_or(|role| role == listed.role)
        };
        let meant: Vec<_> = self.log.keys().iter().filter(is_meant).cloned().collect();
        let hint = format!("see `sealpack namespace show {}`", self.log.namespace());
        match meant.first() {
            None => return Err(Error::not_found(format!("the log lists no such key as `{name}`")).hint(hint)),
            Some(first) if meant.iter().any(|other| other.signer.key != first.signer.key) => {
                return Err(
                    Error::invalid(format!("several keys have the id `{name}`; give the `ed25519:` value")).hint(hint)
                );
            }
            Some(_) => {}
        }
        // The owner role sorts first and is the one that can be refused, so a refusal comes before any change.
        for &ListedKey { role, signer: Signer { key, .. }, .. } in &meant {
            self.enter(if state == KeyState::Revoked {
                Event::RevokeKey { role, key }
            } else {
                Event::RetireKey { role, key }
            })?;
        }
        Ok(meant.into_iter().map(|listed| ListedKey { state: state.max(listed.state), ..listed }).collect())
    }

    fn audit(&self, action: &str, detail: &str) -> Result<()> {
        let context = self.registry.context;
        audit::append(&context.config, &[Row::new(context, action, format!("{} {detail}", self.log.namespace()))])
    }
}

//! The trust list: anchors for namespaces, and bare keys for archives that come from no registry.
//!
//! ```toml
//! version = 1
//!
//! [[anchor]]
//! url = "https://registry.example.com/acme#<fingerprint>"
//! first-party = true
//!
//! [[signer]]
//! id = "acme-2027-A"
//! key = "ed25519:<base64>"
//! ```
//!
//! The machine, the user and the project each have one. A namespace belongs to the first of them that names it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use sealpack_core::{Digest, Namespace, PublicKey, Signer, SignerId};
use serde::{Deserialize, Serialize};
use toml_edit::{ArrayOfTables, DocumentMut, Item};

use crate::registry::RegistryUrl;
use crate::stored::disk::{self, Keep};
use crate::stored::document::{self, Age, Format};
use crate::{Error, Result};

pub const FILE: &str = "trust.toml";

/// `<registry URL>/<namespace>#<fingerprint>`: one string that pins a namespace's owners and its registry's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub registry: RegistryUrl,
    pub namespace: Namespace,
    pub fingerprint: Digest,
}

/// Who wrote a trust list or policy, from the most authority to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Builtin,
    Machine,
    User,
    #[default]
    Project,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct TrustedAnchor {
    #[serde(rename = "url")]
    pub anchor: Anchor,
    /// Its units are approved without asking, after a clean scan.
    #[serde(default)]
    pub first_party: bool,
    /// How old its log's head may be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Age>,
    /// A URL or folder to read in place of the registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<String>,
    #[serde(skip)]
    pub level: Level,
    /// What a relative `mirror` starts from.
    #[serde(skip)]
    pub base: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct TrustedSigner {
    pub id: SignerId,
    pub key: PublicKey,
    #[serde(default)]
    pub first_party: bool,
    #[serde(skip)]
    pub level: Level,
}

/// Every level's entries together.
#[derive(Debug, Default)]
pub struct TrustList {
    pub anchors: BTreeMap<Namespace, TrustedAnchor>,
    /// In order of authority.
    pub signers: Vec<TrustedSigner>,
}

/// One level's file, edited with its comments and order kept. The caller holds the lock.
pub struct TrustFile {
    path: PathBuf,
    entries: Entries,
    document: DocumentMut,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Entries {
    #[serde(rename = "version")]
    _format: Format,
    anchor: Vec<TrustedAnchor>,
    signer: Vec<TrustedSigner>,
}

impl TrustList {
    /// Reads each level's folder, after the keys compiled into the client.
    pub fn load(levels: &[(Level, PathBuf)]) -> Result<Self> {
        let mut list = Self::default();
        for (id, pem) in sealpack_keys::public_keys() {
            let invalid =
                |cause: &dyn fmt::Display| Error::invalid(format!("the built-in key `{id}` is invalid")).cause(cause);
            let key = PublicKey::from_pem(&String::from_utf8_lossy(pem)).map_err(|cause| invalid(&cause))?;
            let id = id.parse().map_err(|cause| invalid(&cause))?;
            list.signers.push(TrustedSigner { id, key, first_party: true, level: Level::Builtin });
        }
        for (level, folder) in levels {
            let (level, entries) = (*level, Entries::read(&folder.join(FILE))?);
            let base = if level == Level::Project { disk::parent(folder) } else { folder };
            for trusted in entries.anchor {
                let namespace = trusted.anchor.namespace.clone();
                list.anchors.entry(namespace).or_insert(TrustedAnchor { level, base: base.to_owned(), ..trusted });
            }
            list.signers.extend(entries.signer.into_iter().map(|trusted| TrustedSigner { level, ..trusted }));
        }
        Ok(list)
    }
}

impl Entries {
    fn read(path: &Path) -> Result<Self> {
        let entries: Self = document::read_toml(path)?.unwrap_or_default();
        let mut names: Vec<_> = entries.anchor.iter().map(|trusted| &trusted.anchor.namespace).collect();
        names.sort();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => {
                Err(Error::invalid(format!("`{}` has two anchors for `{}`", path.display(), pair[0])).hint("keep one"))
            }
            None => Ok(entries),
        }
    }
}

impl TrustFile {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let entries = Entries::read(&path)?;
        let text = disk::read_text(&path)?.unwrap_or_else(|| "version = 1\n".to_owned());
        Ok(Self { entries, document: text.parse().map_err(Error::invalid)?, path })
    }

    pub fn anchor(&self, namespace: &Namespace) -> Option<&TrustedAnchor> {
        self.entries.anchor.iter().find(|trusted| trusted.anchor.namespace == *namespace)
    }

    pub fn has_signer(&self, key: &PublicKey) -> bool {
        self.entries.signer.iter().any(|trusted| trusted.key == *key)
    }

    /// Adds the anchor or changes its settings. Another fingerprint under the same name is refused.
    pub fn put_anchor(&mut self, trusted: &TrustedAnchor) -> Result<()> {
        let Anchor { namespace, fingerprint, .. } = &trusted.anchor;
        let index = self.entries.anchor.iter().position(|old| old.anchor.namespace == *namespace);
        if let Some(old) = self.anchor(namespace).filter(|old| old.anchor.fingerprint != *fingerprint) {
            return Err(Error::conflict(format!("`{namespace}` already has another anchor: {}", old.anchor))
                .hint(format!("if its owners really changed it, run `sealpack trust remove {namespace}` first")));
        }
        put(&mut self.entries.anchor, tables(&mut self.document, "anchor")?, index, trusted)
    }

    pub fn put_signer(&mut self, trusted: &TrustedSigner) -> Result<()> {
        let index = self.entries.signer.iter().position(|old| (&old.id, old.key) == (&trusted.id, trusted.key));
        put(&mut self.entries.signer, tables(&mut self.document, "signer")?, index, trusted)
    }

    /// Removes the entries with this namespace, anchor, signer id or key, and returns whether there were any.
    pub fn remove(&mut self, name: &str) -> Result<bool> {
        let anchor = |old: &TrustedAnchor| old.anchor.namespace.as_str() == name || old.anchor.to_string() == name;
        let signer = |old: &TrustedSigner| old.id.as_str() == name || old.key.to_string() == name;
        Ok(take(&mut self.entries.anchor, tables(&mut self.document, "anchor")?, anchor)
            | take(&mut self.entries.signer, tables(&mut self.document, "signer")?, signer))
    }

    pub fn save(&self) -> Result<()> {
        disk::replace(&disk::resolve(&self.path), self.document.to_string(), Keep::Durable)
    }
}

fn tables<'a>(document: &'a mut DocumentMut, key: &str) -> Result<&'a mut ArrayOfTables> {
    let item = document.entry(key).or_insert(Item::ArrayOfTables(ArrayOfTables::new()));
    *item = Item::ArrayOfTables(std::mem::take(item).into_array_of_tables().unwrap_or_default());
    item.as_array_of_tables_mut().ok_or_else(|| Error::invalid(format!("`{key}` is not a list of tables")))
}

fn put<T: Clone + Serialize>(
    entries: &mut Vec<T>,
    tables: &mut ArrayOfTables,
    index: Option<usize>,
    new: &T,
) -> Result<()> {
    let fields = toml_edit::ser::to_document(new).map_err(Error::invalid)?.into_table();
    match index.and_then(|index| Some((entries.get_mut(index)?, tables.get_mut(index)?))) {
        Some((entry, table)) => {
            table.retain(|key, _| fields.contains_key(key));
            for (key, value) in fields {
                let decor = table.get(&key).and_then(Item::as_value).map(|old| old.decor().clone());
                table[&key] = value;
                table[&key].as_value_mut().zip(decor).into_iter().for_each(|(value, decor)| *value.decor_mut() = decor);
            }
            *entry = new.clone();
        }
        None => {
            tables.push(fields.into_iter().collect());
            entries.push(new.clone());
        }
    }
    Ok(())
}

fn take<T>(entries: &mut Vec<T>, tables: &mut ArrayOfTables, matches: impl Fn(&T) -> bool) -> bool {
    let mut kept = entries.iter().map(|entry| !matches(entry));
    tables.retain(|_| kept.next().unwrap_or(true));
    entries.extract_if(.., |entry| matches(entry)).count() > 0
}

impl TrustedAnchor {
    pub const DEFAULT_MAX_AGE: Age = Age::days(7);

    pub fn new(anchor: Anchor) -> Self {
        Self { anchor, first_party: false, max_age: None, mirror: None, level: Level::default(), base: PathBuf::new() }
    }
}

impl TrustedSigner {
    pub fn signer(&self) -> Signer {
        Signer { id: self.id.clone(), key: self.key }
    }
}

impl FromStr for Anchor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |cause: &dyn fmt::Display| {
            Error::invalid("an anchor is `<registry URL>/<namespace>#<fingerprint>`")
                .cause(cause)
                .hint("ask the namespace's owner, who gets it from `sealpack namespace show`")
        };
        let (address, fingerprint) = text.trim().rsplit_once('#').ok_or_else(|| invalid(&"this has no fingerprint"))?;
        let (registry, namespace) = address.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        let namespace: Namespace = namespace.parse().map_err(|cause| invalid(&cause))?;
        if namespace.is_reserved() {
            return Err(invalid(&format!("no registry can serve the namespace `{namespace}`")));
        }
        let fingerprint = Digest::from_hex(&fingerprint.to_ascii_lowercase()).map_err(|cause| invalid(&cause))?;
        Ok(Self { registry: registry.parse()?, namespace, fingerprint })
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}#{}", self.registry, self.namespace, self.fingerprint.hex())
    }
}

sealpack_core::serde_as_text!(Anchor);

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Builtin => "builtin",
            Self::Machine => "machine",
            Self::User => "user",
            Self::Project => "project",
        })
    }
}

/// An anchor or a signer with its standing, for messages and audit rows.
pub fn describe(what: &dyn fmt::Display, first_party: bool) -> String {
    format!("{what}{}", if first_party { " as first-party" } else { "" })
}

//! The user's signing keys: `keys/<id>.key` (PKCS#8, private) and `keys/<id>.pem` (SPKI, public).

use std::env;
use std::path::{Path, PathBuf};

use sealpack_core::log::{KeyRole, Log};
use sealpack_core::{PrivateKey, PublicKey, Signer, SignerId};
use serde::Serialize;

use crate::stored::audit::{self, Row};
use crate::stored::disk::{self, Keep, Staged};
use crate::{Context, Error, Result};

/// Holds a key's PEM text, or what `--key` takes.
const KEY_VARIABLE: &str = "SEALPACK_KEY";
/// Names a key given as PEM text.
const ID_VARIABLE: &str = "SEALPACK_KEY_ID";

pub struct Keyring {
    folder: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Key {
    pub id: SignerId,
    pub private: PrivateKey,
}

#[derive(Debug, Serialize)]
pub struct Generated {
    pub id: SignerId,
    pub key: PublicKey,
    pub private_path: PathBuf,
    pub public_path: PathBuf,
}

impl Keyring {
    pub fn of(context: &Context) -> Self {
        Self::at(&context.config.join("keys"))
    }

    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    /// Never replaces a key, even when two processes race.
    pub fn generate(&self, context: &Context, id: &SignerId) -> Result<Generated> {
        let (private_path, public_path) =
            (self.folder.join(format!("{id}.key")), self.folder.join(format!("{id}.pem")));
        if let Some(taken) = [&private_path, &public_path].into_iter().find(|path| path.exists()) {
            return Err(Error::conflict(format!("`{}` exists, and a key is never overwritten", taken.display()))
                .hint("choose another id"));
        }
        let key = PrivateKey::generate().map_err(Error::unavailable)?;
        audit::append(&context.config, &[Row::new(context, "keygen", format!("{id} {}", key.public()))])?;
        Staged::new(&private_path, key.to_pem(), Keep::Secret)?.commit_new()?;
        Staged::new(&public_path, key.public().to_pem(), Keep::Durable)?.commit_new()?;
        Ok(Generated { id: id.clone(), key: key.public(), private_path, public_path })
    }

    /// The key that `choice` or the environment names, or else every key in the ring.
    pub fn candidates(&self, choice: Option<&str>) -> Result<Vec<Key>> {
        let from_env = env::var(KEY_VARIABLE).ok().filter(|value| !value.trim().is_empty());
        match choice.or(from_env.as_deref()) {
            Some(choice) => Ok(vec![self.named(choice)?]),
            None => {
                let is_private = |path: &&PathBuf| path.extension().is_some_and(|end| end == "key");
                disk::list(&self.folder)?.iter().filter(is_private).map(|path| Key::read(path)).collect()
            }
        }
    }

    /// A sole key is the default key.
    pub fn choose(&self, choice: Option<&str>) -> Result<Key> {
        match &self.candidates(choice)?[..] {
            [key] => Ok(key.clone()),
            [] => Err(no_key()),
            keys => {
                Err(Error::invalid(format!("there are several keys: {}", ids(keys))).hint("choose one with `--key ID`"))
            }
        }
    }

    /// A key that holds `role` in `log`, under the id that the log gives it.
    pub fn choose_for(&self, choice: Option<&str>, log: &Log, role: KeyRole) -> Result<Key> {
        let keys = self.candidates(choice)?;
        let listed = keys.iter().find_map(|key| {
            let signer = log.keys().require_active(role, &key.private.public()).ok()?;
            Some(Key { id: signer.id.clone(), private: key.private.clone() })
        });
        let namespace = log.namespace();
        listed.ok_or_else(|| match &keys[..] {
            [] => no_key(),
            keys => Error::untrusted(format!("`{namespace}` lists no active {role} key among {}", ids(keys))).hint(
                format!("an owner adds one with `sealpack key add PUBLIC.pem --namespace {namespace} --role {role}`"),
            ),
        })
    }

    /// A public key, from a PEM file named `<id>.pem` or by the id of a key in the ring.
    pub fn public(&self, choice: &str) -> Result<Signer> {
        Ok(Signer { key: self.public_key(choice)?, id: id_of(&self.public_path(choice))? })
    }

    /// Like [`Self::public`], from a file of any name.
    pub fn public_key(&self, choice: &str) -> Result<PublicKey> {
        let path = self.public_path(choice);
        PublicKey::from_pem(&disk::require_text(&path)?)
            .map_err(|cause| Error::invalid(format!("cannot use `{}`", path.display())).cause(cause))
    }

    fn public_path(&self, choice: &str) -> PathBuf {
        let own = self.folder.join(format!("{choice}.pem"));
        if choice.parse::<SignerId>().is_ok() && own.exists() { own } else { choice.into() }
    }

    fn named(&self, choice: &str) -> Result<Key> {
        if choice.contains("-----") {
            let private = PrivateKey::from_pem(choice)
                .map_err(|cause| Error::invalid("cannot use the given key").cause(cause))?;
            let id = env::var(ID_VARIABLE)
                .ok()
                .filter(|id| !id.is_empty())
                .unwrap_or_else(|| format!("key-{}", private.public().fingerprint().short()));
            return Ok(Key { id: id.parse().map_err(Error::invalid)?, private });
        }
        let own = self.folder.join(format!("{choice}.key"));
        match choice.parse::<SignerId>() {
            Ok(_) if own.exists() => Key::read(&own),
            _ if Path::new(choice).exists() => Key::read(Path::new(choice)),
            // What is not an id may be a mangled secret, so it is not repeated.
            id => Err(Error::not_found(
                id.map_or("there is no such key".to_owned(), |id| format!("there is no key `{id}`")),
            )
            .hint(format!("`--key` and {KEY_VARIABLE} take a key's id, the path of a private key, or its PEM text"))),
        }
    }
}

impl Key {
    pub fn signer(&self) -> Signer {
        Signer { id: self.id.clone(), key: self.private.public() }
    }

    fn read(path: &Path) -> Result<Self> {
        let private = PrivateKey::from_pem(&disk::require_text(path)?)
            .map_err(|cause| Error::invalid(format!("cannot sign with `{}`", path.display())).cause(cause))?;
        Ok(Self { id: id_of(path)?, private })
    }
}

fn id_of(path: &Path) -> Result<SignerId> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.parse().map_err(|cause| Error::invalid(cause).hint("a key file is named after its signer id; rename it"))
}

fn ids(keys: &[Key]) -> String {
    keys.iter().map(|key| format!("`{}`", key.id)).collect::<Vec<_>>().join(", ")
}

fn no_key() -> Error {
    Error::not_found("there is no signing key")
        .hint(format!("make one with `sealpack keygen ID`, or set {KEY_VARIABLE}"))
}

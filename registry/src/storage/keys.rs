//! The keys that sign heads. The first is given to new namespaces; the rest serve logs that have not moved to it yet.

use std::{fs, io};

use anyhow::{Context, bail, ensure};
use sealpack_core::{PrivateKey, PublicKey};
use secrecy::ExposeSecret;

use crate::storage::db::{self, Db};
use crate::storage::private::write_secret;
use crate::storage::{Storage, audit};

#[derive(Clone)]
pub struct Keys(Vec<PrivateKey>);

impl Keys {
    /// Makes a key at the very first start. After that, a replica without the key that the others use is refused.
    pub async fn load(storage: &Storage, db: &Db) -> anyhow::Result<Self> {
        let recorded = recorded(db).await?;
        let keys = match (Self::read(storage)?, recorded) {
            (Some(keys), _) => keys,
            (None, None) if storage.key_file.is_none() => Self(vec![PrivateKey::generate()?]).save(storage)?,
            (None, _) => bail!(
                "the registry's key is not at `{}`; give every replica the same --key-file or SEALPACK_REGISTRY_KEY",
                storage.key_path().display()
            ),
        };
        match recorded {
            Some(key) if key == keys.current() => {}
            Some(key) if keys.get(&key).is_some() => keys.record(db).await?,
            _ => {
                let claim = "INSERT INTO registry VALUES (1, $1) ON CONFLICT DO NOTHING";
                sqlx::query(claim).bind(keys.current().to_string()).execute(&db.write).await?;
            }
        }
        let key = self::recorded(db).await?.context("the database lost the registry's key")?;
        ensure!(
            key == keys.current(),
            "this registry's key is {key}, but this replica has {}; give every replica the same key",
            keys.current()
        );
        Ok(keys)
    }

    /// Puts a new key first in the key file. Only if the current key is `lost` may the file lack it.
    pub async fn rotate(storage: &Storage, db: &Db, lost: bool) -> anyhow::Result<PublicKey> {
        ensure!(storage.key.is_none(), "the key comes from the environment; put a new PEM key before it and restart");
        let mut keys = Self::read(storage)?.unwrap_or(Self(Vec::new()));
        if let Some(key) = recorded(db).await?.filter(|key| !lost && keys.get(key).is_none()) {
            bail!(
                "the registry's key {key} is not in `{}`; give the replicas' --key-file, or --lost if no copy is left",
                storage.key_path().display()
            );
        }
        keys.0.insert(0, PrivateKey::generate()?);
        let keys = keys.save(storage)?;
        keys.record(db).await?;
        Ok(keys.current())
    }

    fn read(storage: &Storage) -> anyhow::Result<Option<Self>> {
        let path = storage.key_path();
        let text = match (&storage.key, fs::read_to_string(&path)) {
            (Some(text), _) => text.expose_secret().to_owned(),
            (None, Err(error)) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            (None, read) => read.with_context(|| format!("cannot read `{}`", path.display()))?,
        };
        let blocks = text.trim().split_inclusive("-----END PRIVATE KEY-----");
        let keys: Vec<_> =
            blocks.map(PrivateKey::from_pem).collect::<Result<_, _>>().context("unusable registry key")?;
        ensure!(!keys.is_empty(), "the registry's key is empty");
        Ok(Some(Self(keys)))
    }

    /// Adds these keys to those of `storage`, unless the operator supplies its keys. No key is ever dropped.
    pub fn copy_to(self, storage: &Storage) -> anyhow::Result<()> {
        let held = Self::read(storage)?.unwrap_or(Self(Vec::new()));
        if storage.key.is_none() && storage.key_file.is_none() && held.get(&self.current()).is_none() {
            Self([self.0, held.0].concat()).save(storage)?;
        }
        Ok(())
    }

    fn save(self, storage: &Storage) -> anyhow::Result<Self> {
        write_secret(&storage.key_path(), &self.0.iter().map(PrivateKey::to_pem).collect::<String>())?;
        Ok(self)
    }

    pub fn current(&self) -> PublicKey {
        self.0[0].public()
    }

    pub fn get(&self, key: &PublicKey) -> Option<&PrivateKey> {
        self.0.iter().find(|held| held.public() == *key)
    }

    async fn record(&self, db: &Db) -> anyhow::Result<()> {
        let (mut transaction, key) = (db.begin().await?, self.current().to_string());
        sqlx::query("UPDATE registry SET key = $1").bind(&key).execute(&mut *transaction).await?;
        Ok(audit::commit(transaction, audit::OPERATOR, None, "rotate-key", &key).await?)
    }
}

async fn recorded(db: &Db) -> anyhow::Result<Option<PublicKey>> {
    let key: Option<String> = sqlx::query_scalar("SELECT key FROM registry").fetch_optional(&db.read).await?;
    Ok(key.as_deref().map(db::parse).transpose()?)
}

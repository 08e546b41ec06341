//! Settings. Each is a flag, a `SEALPACK_REGISTRY_*` variable and a key of the configuration file.

use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::{Args, Parser};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::blobs::Blobs;
use crate::db::Db;
use crate::mirror::Upstream;
use crate::openid::Issuer;
use crate::signin::CiIssuer;

/// Where a registry keeps its state.
#[derive(Clone, Debug, Args)]
pub struct Storage {
    /// The folder for the key and the first admin token, and by default the database and the blobs
    #[arg(long, value_name = "DIR", default_value = "sealpack-data")]
    pub data: PathBuf,
    /// postgres://USER:PASSWORD@HOST/NAME [default: SQLite, in the data folder]
    #[arg(long, value_name = "URL")]
    pub database: Option<SecretString>,
    /// s3://BUCKET[/PREFIX] or file:///PATH [default: in the data folder]
    #[arg(long, value_name = "URL")]
    pub blobs: Option<Url>,
    /// The registry's private keys in PEM, the current one first [default: registry.key in the data folder]
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// The same keys as text, for the environment
    #[arg(long, value_name = "PEM", conflicts_with = "key_file", allow_hyphen_values = true)]
    pub key: Option<SecretString>,
}

/// How a replica serves.
#[derive(Clone, Debug, Parser)]
pub struct Settings {
    /// The address and port to serve on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7878")]
    pub listen: SocketAddr,
    /// The address that users reach the registry at [default: the one it listens on]
    #[arg(long, value_name = "URL")]
    pub public_url: Option<Url>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// The largest archive to accept
    #[arg(long, value_name = "MIB", default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..=50))]
    pub max_archive_mib: u64,
    /// Memory for replayed logs and hot files; pages and other protocols may take as much again
    #[arg(long, value_name = "MIB", default_value_t = 48, value_parser = clap::value_parser!(u64).range(8..1 << 20))]
    pub cache_mib: u64,
    /// Writes that one user may make on one replica; 0 is no limit
    #[arg(long, value_name = "COUNT", default_value_t = 60_000)]
    pub writes_per_minute: u32,
    /// Anonymous refusals from one address, or refused reads of one user, on one replica; 0 is no limit
    #[arg(long, value_name = "COUNT", default_value_t = 600)]
    pub failures_per_minute: u32,
    /// How long a request may take, its upload included
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..86_400))]
    pub timeout: u64,
    /// A namespace to mirror, as ANCHOR[,from=URL|DIR][,token-file=FILE]; may be repeated
    #[arg(long, value_name = "ANCHOR", value_delimiter = '\n')]
    pub(crate) mirror: Vec<Upstream>,
    /// How often to update the mirrors
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    pub mirror_interval: u64,
    #[command(flatten, next_help_heading = "Signing in")]
    pub(crate) sign_in: SignIn,
}

#[derive(Clone, Debug, Args)]
pub(crate) struct SignIn {
    /// The OpenID provider that people sign in with
    #[arg(long, value_name = "URL")]
    pub oidc_issuer: Option<Issuer>,
    /// The registry's client id there
    #[arg(long, value_name = "ID")]
    pub oidc_client_id: Option<String>,
    /// Its secret, unless it is a public client
    #[arg(long, value_name = "SECRET")]
    pub oidc_client_secret: Option<SecretString>,
    /// The scopes to ask for
    #[arg(long, value_name = "SCOPES", default_value = "openid email profile")]
    pub oidc_scopes: String,
    /// The claim that names a user; users must not be able to choose its value
    #[arg(long, value_name = "CLAIM", default_value = "email")]
    pub oidc_user_claim: String,
    /// The claim that lists a user's groups
    #[arg(long, value_name = "CLAIM", default_value = "groups")]
    pub oidc_groups_claim: String,
    /// The group whose members are admins of the registry
    #[arg(long, value_name = "GROUP")]
    pub oidc_admin_group: Option<String>,
    /// How long a sign-in, and the groups that it stated, last
    #[arg(long, value_name = "HOURS", default_value_t = 12, value_parser = clap::value_parser!(u32).range(1..=8760))]
    pub session_hours: u32,
    /// An issuer of CI jobs' tokens; may be repeated
    #[arg(long, value_name = "NAME=URL", value_delimiter = '\n')]
    pub ci_issuer: Vec<CiIssuer>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::parse_from([""])
    }
}

impl Settings {
    /// Clap cannot do this, because it takes the configuration file's values for defaults.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        ensure!(self.tls_cert.is_some() == self.tls_key.is_some(), "give both tls-cert and tls-key, or neither");
        // Browsers would send tokens there in the clear.
        self.public_url.iter().try_for_each(crate::outbound::check_secure).context("cannot use public-url")?;
        let SignIn { oidc_issuer, oidc_client_id, .. } = &self.sign_in;
        ensure!(
            oidc_issuer.is_some() == oidc_client_id.is_some(),
            "give both oidc-issuer and oidc-client-id, or neither"
        );
        Ok(())
    }
}

impl Storage {
    /// SQLite, the blobs and the key, all in one folder.
    pub fn folder(data: &Path) -> Self {
        Self { data: data.to_owned(), database: None, blobs: None, key_file: None, key: None }
    }

    pub(crate) fn sqlite_file(&self) -> PathBuf {
        self.data.join("registry.db")
    }

    pub(crate) fn sqlite_url(&self) -> anyhow::Result<String> {
        let file = Url::from_file_path(std::path::absolute(self.sqlite_file())?);
        Ok(format!("sqlite://{}?mode=rwc", file.ok().context("the data folder has no usable path")?.path()))
    }

    pub(crate) fn blob_folder(&self) -> PathBuf {
        self.data.join("blobs")
    }

    pub(crate) fn key_path(&self) -> PathBuf {
        self.key_file.clone().unwrap_or_else(|| self.data.join("registry.key"))
    }

    /// Left by `migrate`. Serving the old copy as well would give each log two histories.
    pub(crate) fn moved_marker(&self) -> PathBuf {
        self.data.join("MIGRATED")
    }

    /// Replicas on SQLite share this lock, and whatever replaces or moves their database takes it alone.
    pub(crate) fn lock(&self, take: fn(&fs::File) -> Result<(), fs::TryLockError>) -> anyhow::Result<Option<fs::File>> {
        if self.database.is_some() {
            return Ok(None);
        }
        create_private_folder(&self.data)?;
        let file = fs::File::create(self.data.join("registry.lock"))?;
        take(&file)
            .with_context(|| format!("another sealpack-registry is using `{}`; stop it first", self.data.display()))?;
        Ok(Some(file))
    }

    /// For commands that must not make an empty registry out of a mistyped folder.
    pub(crate) fn existing(&self) -> anyhow::Result<&Self> {
        let found = self.database.is_some() || self.sqlite_file().exists();
        ensure!(found, "there is no registry in `{}`; give --data, --database or --config", self.data.display());
        Ok(self)
    }

    pub(crate) async fn open(&self) -> anyhow::Result<(Db, Blobs)> {
        if self.database.is_none() && self.moved_marker().exists() {
            bail!("the registry in `{}` was migrated; give its new --database and --blobs", self.data.display());
        }
        if self.database.is_none() || self.blobs.is_none() {
            create_private_folder(&self.data)?;
        }
        let url = match &self.database {
            Some(url) => url.expose_secret().to_owned(),
            None => {
                create_private_file(&self.sqlite_file())?;
                self.sqlite_url()?
            }
        };
        let blobs = self.blobs.as_ref().map_or_else(|| Blobs::folder(&self.blob_folder()), Blobs::open)?;
        let db = Db::open(&url).await?;
        crate::pairing::check(&db, &blobs).await?;
        Ok((db, blobs))
    }
}

/// Replaces `path` in one step with a file that only its owner can read.
pub(crate) fn write_secret(path: &Path, text: &str) -> anyhow::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    create_private_folder(folder)?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        if cfg!(unix) { fs::File::open(folder)?.sync_all() } else { Ok(()) }
    };
    write().with_context(|| format!("cannot write `{}`", path.display()))
}

pub(crate) fn create_private_folder(path: &Path) -> anyhow::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).with_context(|| format!("cannot create `{}`", path.display()))
}

/// The operator may have made the folder, open to all, and SQLite would make its files so too. They take this one's mode.
fn create_private_file(path: &Path) -> anyhow::Result<()> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Closing a file that exists would drop the locks that this process holds on it.
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        created => created.map(drop).with_context(|| format!("cannot create `{}`", path.display())),
    }
}

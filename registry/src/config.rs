//! Settings. Each is a flag, a `SEALPACK_REGISTRY_*` variable and a key of the configuration file.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{Args, Parser};
use secrecy::SecretString;
use url::Url;

use crate::operations::mirror::Upstream;
use crate::operations::signin::CiIssuer;
use crate::operations::signin::openid::Issuer;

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
    /// Connections that are served at once; more wait their turn
    #[arg(long, value_name = "COUNT", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..1 << 24))]
    pub max_connections: u32,
    /// How long a request may take, its upload included, and how long its answer may lie unread
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..86_400))]
    pub timeout: u64,
    /// A namespace to mirror, as ANCHOR[,from=URL|DIR][,token-file=FILE]; may be repeated
    #[arg(long, value_name = "ANCHOR", value_delimiter = '\n')]
    pub mirror: Vec<Upstream>,
    /// How often to update the mirrors
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    pub mirror_interval: u64,
    #[command(flatten, next_help_heading = "Signing in")]
    pub sign_in: SignIn,
}

#[derive(Clone, Debug, Args)]
pub struct SignIn {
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
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(self.tls_cert.is_some() == self.tls_key.is_some(), "give both tls-cert and tls-key, or neither");
        // Browsers would send tokens there in the clear.
        self.public_url
            .iter()
            .try_for_each(crate::operations::outbound::check_secure)
            .context("cannot use public-url")?;
        let SignIn { oidc_issuer, oidc_client_id, .. } = &self.sign_in;
        ensure!(
            oidc_issuer.is_some() == oidc_client_id.is_some(),
            "give both oidc-issuer and oidc-client-id, or neither"
        );
        Ok(())
    }
}

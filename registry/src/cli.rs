//! The command line. A flag wins over its environment variable, and that over the configuration file.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};
use toml_edit::{DocumentMut, Value};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::Registry;
use crate::config::Settings;
use crate::operations::backup;
use crate::operations::mirror::Upstream;
use crate::server::Server;
use crate::storage::Storage;
use crate::storage::keys::Keys;

/// A registry of signed skills and MCP servers
#[derive(Parser)]
#[command(name = "sealpack-registry", version)]
struct Cli {
    /// A TOML file whose keys are the names of flags
    #[arg(long, global = true, value_name = "FILE", env = "SEALPACK_REGISTRY_CONFIG")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the registry; the first start makes its key and admin.token
    Serve {
        #[command(flatten)]
        storage: Storage,
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// Copy a running registry, with its key, into a new folder
    Backup {
        folder: PathBuf,
        #[command(flatten)]
        storage: Storage,
    },
    /// Put a backup's database back, keeping every later log entry and removal that the blob store has
    Restore {
        folder: PathBuf,
        /// Replace a database that has namespaces
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        storage: Storage,
    },
    /// Move the stopped registry in --data to --database and --blobs
    Migrate(Storage),
    /// Compare the database, the logs and the archives; exit 1 if they differ
    Check {
        /// First mend the database from the blob store
        #[arg(long)]
        repair: bool,
        #[command(flatten)]
        storage: Storage,
    },
    /// Remove archives that no log or waiver request names, and expired tokens
    Gc {
        /// Spare younger archives, whose publish may be under way
        #[arg(long, value_name = "HOURS", default_value_t = 24)]
        older_than: u32,
        #[command(flatten)]
        storage: Storage,
    },
    /// Update a mirror once, such as from an export that crossed an air gap
    Mirror {
        /// ANCHOR[,from=URL|DIR][,token-file=FILE]
        upstream: Upstream,
        #[command(flatten)]
        storage: Storage,
    },
    /// Write a new token for the user `admin` to admin.token
    AdminToken(Storage),
    /// Add a new registry key, for each namespace's owner to move to
    RotateKey {
        /// Go on without the current key; no namespace can be read until its owner has moved it
        #[arg(long)]
        lost: bool,
        #[command(flatten)]
        storage: Storage,
    },
}

pub fn run() -> anyhow::Result<ExitCode> {
    let cli = parse()?;
    let filter = std::env::var("SEALPACK_REGISTRY_LOG").ok().filter(|filter| !filter.is_empty());
    let filter = filter.as_deref().unwrap_or("warn,sealpack_registry=info").parse::<Targets>();
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(filter.context("SEALPACK_REGISTRY_LOG is invalid")?).init();
    tokio::runtime::Runtime::new()?.block_on(cli.command.run())
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve { storage, settings } => {
                let (shutdown, server) = (shutdown_signal()?, Server::start(&storage, *settings).await?);
                println!("listening on {}", server.url());
                server.run(shutdown).await;
            }
            Self::Backup { folder, storage } => {
                backup::backup(&storage, &folder).await?;
                println!("backed up to {}; it holds the registry's private key", folder.display());
            }
            Self::Restore { folder, force, storage } => {
                backup::restore(&folder, &storage, force).await?;
                println!(
                    "restored; access taken away since the backup stays away, and access given since must be given again"
                );
            }
            Self::Migrate(storage) => {
                backup::migrate(&storage).await?;
                println!("migrated; give every replica the same --database, --blobs and key");
            }
            Self::Check { repair, storage } => {
                let registry = Registry::existing(&storage).await?;
                let mut faults = if repair { registry.repair().await? } else { Vec::new() };
                faults.extend(registry.check().await?);
                if !faults.is_empty() {
                    faults.iter().for_each(|fault| println!("{fault}"));
                    return Ok(ExitCode::FAILURE);
                }
                println!("the database, the logs and the archives agree");
            }
            Self::Gc { older_than, storage } => {
                let removed = Registry::existing(&storage).await?.collect_garbage(u64::from(older_than) * 3600).await?;
                println!("orphaned archives removed: {removed}");
            }
            Self::Mirror { upstream, storage } => {
                let registry = Registry::open(&storage, Settings::default()).await?;
                println!("entries mirrored: {}", registry.mirror(&upstream).await?);
            }
            Self::AdminToken(storage) => {
                Registry::existing(&storage).await?.write_admin_token(&storage, true).await?;
                println!("wrote {}", storage.data.join("admin.token").display());
            }
            Self::RotateKey { lost, storage } => {
                let key = Keys::rotate(&storage, &storage.existing()?.open().await?.0, lost).await?;
                println!("the new key is {key}; restart every replica with {}", storage.key_path().display());
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Gives every setting its variable, and its value in the file as a default.
fn parse() -> anyhow::Result<Cli> {
    let serve = Cli::command().find_subcommand("serve").cloned().expect("`serve` is a command");
    let names: Vec<_> = serve.get_arguments().filter_map(Arg::get_long).collect();
    let early = Cli::command().ignore_errors(true).try_get_matches().unwrap_or_default();
    let file = match early.try_get_one::<PathBuf>("config").ok().flatten() {
        Some(path) => read_file(path, &names).with_context(|| format!("cannot use `{}`", path.display()))?,
        None => Vec::new(),
    };
    let setting = |arg: Arg| {
        let Some(name) = arg.get_long().filter(|name| names.contains(name)) else { return arg };
        let variable: &str = format!("SEALPACK_REGISTRY_{}", name.to_uppercase().replace('-', "_")).leak();
        let values: Vec<&str> =
            file.iter().filter(|(key, _)| key == name).map(|(_, value)| &*value.clone().leak()).collect();
        let arg = arg.env(variable).hide_env_values(true);
        if values.is_empty() { arg } else { arg.default_values(values).hide_default_value(true) }
    };
    let matches = Cli::command().mut_subcommands(|command| command.mut_args(&setting)).get_matches();
    Ok(Cli::from_arg_matches(&matches)?)
}

fn read_file(path: &PathBuf, names: &[&str]) -> anyhow::Result<Vec<(String, String)>> {
    let text = std::fs::read_to_string(path)?;
    // The parser's own report quotes the line, which may hold a password.
    let document = text.parse::<DocumentMut>().map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        anyhow!("line {} is not valid TOML: {}", before.filter(|byte| *byte == b'\n').count() + 1, error.message())
    })?;
    let mut settings = Vec::new();
    for (key, item) in document.iter() {
        let name = key.replace('_', "-");
        let Some(value) = item.as_value().filter(|_| names.contains(&name.as_str())) else {
            bail!("`{key}` is not a setting; `sealpack-registry serve --help` lists them");
        };
        for value in value.as_array().map_or_else(|| vec![value], |values| values.iter().collect()) {
            let text = match value {
                Value::String(text) => text.value().clone(),
                Value::Integer(number) => number.value().to_string(),
                _ => bail!("`{key}` must be text or a whole number"),
            };
            settings.push((name.clone(), text));
        }
    }
    Ok(settings)
}

#[cfg(unix)]
fn shutdown_signal() -> anyhow::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

#[cfg(not(unix))]
fn shutdown_signal() -> anyhow::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

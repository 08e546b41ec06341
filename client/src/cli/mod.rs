//! The command line. Each command parses its arguments, calls one operation, and describes the result.

mod accounts;
mod author;
mod export;
mod generate;
mod guard;
mod handler;
mod hub;
mod import;
mod install;
mod login;
mod namespace;
mod output;
mod project;
mod publish;
mod review;
mod reviewing;
mod scan;
mod search;
mod status;
mod terminal;
mod trust;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::IoContext;
use crate::project::{Project, developer_mode};
use crate::registry::{Registry, RegistryUrl};
use crate::stored::manifest::Scope;
use crate::{Context, Error, Result};
use output::Reply;
use terminal::Terminal;

/// Install signed, scanned and pinned skills and MCP servers for coding agents.
#[derive(Parser)]
#[command(name = "sealpack", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object, and never ask
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Run as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = "Global options")]
    directory: Option<PathBuf>,
    /// Use only what is cached
    #[arg(long, global = true, help_heading = "Global options")]
    offline: bool,
}

const EXIT_STATUS: &str = "Exit status: 0 done, 1 a check found something, 2 usage or invalid input, \
                           3 refused by trust or policy, 4 waiting for a decision, 5 unavailable.";

#[derive(Subcommand)]
enum Command {
    /// Start a project, or set the agents that it renders for
    Init(project::Init),
    /// List, add or drop agents
    #[command(subcommand)]
    Agent(project::Agent),
    /// Choose the namespaces and keys to trust
    #[command(subcommand)]
    Trust(trust::Trust),
    /// Find units in the built-in catalog and in registries
    Search(search::Search),
    /// Verify, scan, pin and render units, all together or not at all
    Install(install::Install),
    /// Take over the skills and servers that are already here, after showing the plan
    Import(import::Import),
    /// Approve units that wait
    Approve(install::Approve),
    /// Turn down units that wait
    Reject(project::Units),
    /// Move pins to newer versions
    Update(install::Update),
    /// List what is pinned or waiting
    List(status::List),
    /// Show a unit's signer, capabilities, findings and files
    Show(status::One),
    /// Show what an update, or an edit on this disk, changes in a unit
    Diff(status::One),
    /// Render disabled units again
    Enable(project::Units),
    /// Take units away from every agent, and keep their pins
    Disable(project::Units),
    /// Take units away from every agent, and drop their pins
    #[command(alias = "uninstall")]
    Remove(project::Units),
    /// Make the disk match the manifest, never moving a pin
    Sync(project::Sync),
    /// Compare the disk with the manifest, changing nothing
    Doctor(status::Doctor),
    /// Show or export the record of changes
    Audit(status::Audit),
    /// Serve the web panel and its API
    Hub(hub::Hub),
    /// Write a CycloneDX bill of materials for the active units
    Sbom(generate::Sbom),
    /// Stand between an agent and an MCP server, holding it to what was approved
    Run(guard::Run),
    /// Show a server's pinned tools, and approve those that are withheld
    Tools(guard::Tools),
    /// Run a command inside a skill's boundary
    Exec(guard::Exec),
    /// Answer an agent's hook, which describes a call on stdin
    Hook(guard::Hook),
    /// Choose who gets lifecycle events
    #[command(subcommand)]
    Handler(handler::Handler),
    #[command(hide = true)]
    Confine,
    /// Delete rejected and quarantined files
    Gc(project::Gc),
    /// Turn developer mode on or off
    Dev(project::Dev),
    /// Start a skill or an MCP server
    #[command(subcommand)]
    New(generate::New),
    /// Scan units, or trees of them, without installing
    Scan(scan::Scan),
    /// Check that units can be packed
    Validate(author::Validate),
    /// Make a signing key
    Keygen(author::Keygen),
    /// Write a unit's archive
    Pack(author::Pack),
    /// Sign an archive, or a folder in place
    Sign(author::Sign),
    /// Check who signed an archive or folder
    Verify(author::Verify),
    /// Sign in to a registry
    Login(login::Login),
    /// Forget a registry's token
    Logout(login::Logout),
    /// Create and inspect namespaces
    #[command(subcommand)]
    Namespace(namespace::Namespace),
    /// Add, retire and revoke a namespace's keys
    #[command(subcommand)]
    Key(namespace::Key),
    /// Pack, sign and release a unit, an archive or a whole tree
    Publish(publish::Publish),
    /// Mark a release, so that its users are warned
    Deprecate(namespace::Release),
    /// Stop a release from resolving; pins keep working
    Yank(namespace::Release),
    /// Let a yanked release resolve again
    Unyank(namespace::Release),
    /// Withdraw a release for good; the next `sync` deactivates it
    Revoke(namespace::Release),
    /// Review releases and decide waiver requests
    Review(reviewing::Review),
    /// Sign a policy, and have the namespace serve it
    PublishPolicy(export::PublishPolicy),
    /// Write a namespace as static files, for a mirror or an air gap
    Export(export::Export),
    /// Grant and take away roles in a namespace
    #[command(subcommand)]
    Member(accounts::Member),
    /// Make, list and revoke registry tokens
    #[command(subcommand)]
    Token(accounts::Token),
    /// List and change a registry's users, as an admin
    #[command(subcommand)]
    User(accounts::User),
    /// Export a registry's audit trail as JSON lines
    RegistryAudit(accounts::RegistryAudit),
    /// Print the completion script for a shell
    Completions(generate::Completions),
    /// Print or write the manual pages
    Man(generate::Man),
}

/// What every command has at hand.
struct Shell {
    context: Context,
    terminal: Terminal,
    json: bool,
}

#[derive(clap::Args)]
struct ScopeFlag {
    /// The project here, or the user's home
    #[arg(long, default_value = "project")]
    scope: Scope,
}

#[derive(clap::Args)]
struct RegistryFlag {
    /// A registry other than the default one
    #[arg(long, value_name = "URL")]
    registry: Option<RegistryUrl>,
}

#[derive(clap::Args)]
struct KeyFlag {
    /// A key's id, or the path of a private key; or set SEALPACK_KEY to either, or to the key's PEM text
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    key: Option<String>,
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") => {
            let text = error.to_string();
            let message = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            return Reply::from(Error::invalid(message).hint("see `sealpack --help`")).print(true);
        }
        Err(error) => error.exit(),
    };
    let json = cli.json;
    cli.run().unwrap_or_else(Reply::from).print(json)
}

impl Cli {
    fn run(self) -> Result<Reply> {
        let mut context = Context::from_env()?;
        if let Some(directory) = &self.directory {
            std::env::set_current_dir(directory).at("enter", directory)?;
        }
        let terminal = Terminal::new(!self.json && std::io::stdin().is_terminal());
        (context.offline, context.progress) = (self.offline, terminal.progress());
        if developer_mode(&context) {
            output::alarm("Developer mode is on: unsigned units are accepted. Turn it off with `sealpack dev off`.");
        }
        self.command.run(&Shell { context, terminal, json: self.json })
    }
}

impl Command {
    fn run(self, shell: &Shell) -> Result<Reply> {
        use sealpack_core::log::Event;
        match self {
            Self::Init(command) => command.run(shell),
            Self::Agent(command) => command.run(shell),
            Self::Trust(command) => command.run(shell),
            Self::Search(command) => command.run(shell),
            Self::Install(command) => command.run(shell),
            Self::Import(command) => command.run(shell),
            Self::Approve(command) => command.run(shell),
            Self::Reject(units) => units.run(shell, "Rejected", Project::reject),
            Self::Update(command) => command.run(shell),
            Self::List(command) => command.run(shell),
            Self::Show(unit) => unit.show(shell),
            Self::Diff(unit) => unit.diff(shell),
            Self::Enable(units) => units.run(shell, "Enabled", Project::enable),
            Self::Disable(units) => units.run(shell, "Disabled", Project::disable),
            Self::Remove(units) => units.run(shell, "Removed", Project::remove),
            Self::Sync(command) => command.run(shell),
            Self::Doctor(command) => command.run(shell),
            Self::Audit(command) => command.run(shell),
            Self::Hub(command) => command.run(shell),
            Self::Sbom(command) => command.run(shell),
            Self::New(command) => command.run(),
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run(),
            Self::Run(command) => command.run(shell),
            Self::Tools(command) => command.run(shell),
            Self::Exec(command) => command.run(shell),
            Self::Hook(command) => command.run(shell),
            Self::Handler(command) => command.run(shell),
            Self::Confine => crate::guard::sandbox::confine().map(Reply::silent),
            Self::Gc(command) => command.run(shell),
            Self::Dev(command) => command.run(shell),
            Self::Scan(command) => command.run(shell),
            Self::Validate(command) => command.run(shell),
            Self::Keygen(command) => command.run(shell),
            Self::Pack(command) => command.run(),
            Self::Sign(command) => command.run(shell),
            Self::Verify(command) => command.run(shell),
            Self::Login(command) => command.run(shell),
            Self::Logout(command) => command.run(shell),
            Self::Namespace(command) => command.run(shell),
            Self::Key(command) => command.run(shell),
            Self::Publish(command) => command.run(shell),
            Self::Review(command) => command.run(shell),
            Self::PublishPolicy(command) => command.run(shell),
            Self::Export(command) => command.run(shell),
            Self::Member(command) => command.run(shell),
            Self::Token(command) => command.run(shell),
            Self::User(command) => command.run(shell),
            Self::RegistryAudit(command) => command.run(shell),
            Self::Deprecate(release) => {
                release.run(shell, "Deprecated", |name, version| Event::Deprecate { name, version })
            }
            Self::Yank(release) => release.run(shell, "Yanked", |name, version| Event::Yank { name, version }),
            Self::Unyank(release) => release.run(shell, "Unyanked", |name, version| Event::Unyank { name, version }),
            Self::Revoke(release) => release.run(shell, "Revoked", |name, version| Event::Revoke { name, version }),
        }
    }
}

impl Shell {
    fn project(&self, scope: Scope) -> Result<Project> {
        match scope {
            Scope::Project => Project::find(&self.context, Path::new(".")),
            Scope::User => Ok(Project::user(&self.context)),
        }
    }

    /// The scope that was asked for; or else the project if there is one, and the user's if not.
    fn nearest(&self, scope: Option<Scope>) -> Result<Project> {
        let project = self.project(scope.unwrap_or(Scope::Project))?;
        if scope.is_some() || project.exists() { Ok(project) } else { self.project(Scope::User) }
    }

    /// Outside a project, the user's scope if that has a manifest.
    fn managed(&self, scope: Scope) -> Result<Project> {
        let (project, user) = (self.project(scope)?, self.project(Scope::User)?);
        Ok(if !project.exists() && user.manifest_path().exists() { user } else { project })
    }

    fn registry(&self, flag: RegistryFlag) -> Result<Registry<'_>> {
        Registry::open(&self.context, flag.registry)
    }
}

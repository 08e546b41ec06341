//! `hub`: serves the web panel, and keeps its named tokens.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;
use url::Url;

use super::output::{GOOD, Reply, Text};
use super::{ScopeFlag, Shell};
use crate::hub::{Server, Tokens};
use crate::project::Project;
use crate::{Error, Result};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Hub {
    #[command(subcommand)]
    command: Option<Command>,
    /// Any address but a loopback one needs named tokens; port 0 takes a free port
    #[arg(long, value_name = "ADDRESS", default_value = sealpack_ui::HUB_ADDRESS)]
    listen: SocketAddr,
    /// A project to serve in place of the one here; may be repeated
    #[arg(long = "project", value_name = "DIR", conflicts_with = "scope")]
    projects: Vec<PathBuf>,
    /// The address that people reach it by, such as a proxy's; needs named tokens
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Subcommand)]
enum Command {
    /// Make, list and remove the named tokens of a shared Hub
    #[command(subcommand)]
    Token(Token),
}

#[derive(Subcommand)]
enum Token {
    /// Print a new token; audit rows will carry its name
    Add { name: String },
    /// List the names
    List,
    /// End a token at once
    Remove { name: String },
}

impl Hub {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        if let Some(Command::Token(command)) = self.command {
            return command.run(shell);
        }
        let projects = match &self.projects[..] {
            [] => vec![shell.project(self.scope.scope)?],
            folders => Error::gather(folders.iter().map(|folder| Project::at(&shell.context, folder)))?,
        };
        let server = Server::bind(self.listen, self.public_url, projects, &shell.context)?;
        Reply::new(&json!({ "url": server.url }), Text::of(GOOD, "Hub", format!("listening on {}", server.url)))
            .print(shell.json);
        server.run().map(|()| Reply::default())
    }
}

impl Token {
    fn run(self, shell: &Shell) -> Result<Reply> {
        Ok(match self {
            Self::Add { name } => {
                let token = Tokens::add(&shell.context, &name)?;
                Reply::new(&json!({ "name": name, "token": token }), Text::verbatim(format!("{token}\n")))
                    .notes(["only its hash is kept, so this is the one time that it is shown"])
            }
            Self::List => {
                let (names, mut text) = (Tokens::load(&shell.context)?.names(), Text::default());
                names.iter().for_each(|name| _ = text.line(name));
                Reply::new(&json!({ "names": names }), text)
            }
            Self::Remove { name } => {
                Tokens::remove(&shell.context, &name)?;
                Reply::new(&json!({ "name": name }), Text::of(GOOD, "Removed", format!("the token of {name}")))
            }
        })
    }
}

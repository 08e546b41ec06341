//! `new`, `sbom`, `completions` and `man`: the commands that write a file for a person or another tool.

use std::path::PathBuf;

use clap::{Args, CommandFactory, Subcommand};
use serde_json::json;

use super::output::{GOOD, Reply, Text};
use super::{Cli, ScopeFlag, Shell};
use crate::error::IoContext;
use crate::publisher::scaffold::{self, Template};
use crate::{Error, Result};

const EXAMPLE_PREFIX: &str = "com.example";

#[derive(Subcommand)]
pub enum New {
    /// Start a skill
    Skill(Start),
    /// Start the description of an MCP server
    #[command(alias = "server")]
    Mcp {
        #[command(flatten)]
        start: Start,
        /// Your domain, reversed; it starts the server's full name
        #[arg(long, default_value = EXAMPLE_PREFIX)]
        prefix: String,
        /// Where the server answers
        #[arg(long, default_value = "https://mcp.example.com/mcp")]
        url: String,
    },
}

#[derive(Args)]
pub struct Start {
    /// A new or empty folder, whose name the unit takes
    folder: PathBuf,
    /// What it does, and when to use it
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
}

#[derive(Args)]
pub struct Sbom {
    /// Write it here, and not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

#[derive(Args)]
pub struct Man {
    /// Write every command's page here, such as `~/.local/share/man/man1` [default: print the main page]
    folder: Option<PathBuf>,
}

impl New {
    pub fn run(self) -> Result<Reply> {
        let (start, template) = match &self {
            Self::Skill(start) => (start, Template::Skill),
            Self::Mcp { start, prefix, url } => (start, Template::Server { prefix, url }),
        };
        let started = scaffold::start(&start.folder, &template, start.description.as_deref())?;
        let mut text = Text::of(GOOD, "Created", started.path.display());
        text.field("next", "edit it, check it with `sealpack scan`, and release it with `sealpack publish`");
        let note = matches!(template, Template::Server { prefix: EXAMPLE_PREFIX, .. }).then(|| {
            format!("before publishing, change `{EXAMPLE_PREFIX}` in its `name` to your own domain, reversed")
        });
        Ok(Reply::new(&started, text).notes(note))
    }
}

impl Sbom {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let sbom = shell.project(self.scope.scope)?.sbom()?;
        let document = format!("{sbom:#}\n");
        let Some(path) = self.output else { return Ok(Reply::new(&sbom, Text::verbatim(document))) };
        std::fs::write(&path, document).at("write", &path)?;
        Ok(Reply::new(&sbom, Text::of(GOOD, "Wrote", path.display())))
    }
}

impl Completions {
    pub fn run(self) -> Result<Reply> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sealpack", &mut script);
        printed(script)
    }
}

impl Man {
    pub fn run(self) -> Result<Reply> {
        let Some(folder) = self.folder else {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page).map_err(Error::unavailable)?;
            return printed(page);
        };
        std::fs::create_dir_all(&folder).at("create", &folder)?;
        clap_mangen::generate_to(Cli::command(), &folder).at("write in", &folder)?;
        Ok(Reply::new(
            &json!({ "folder": folder }),
            Text::of(GOOD, "Wrote", format!("the manual to {}", folder.display())),
        ))
    }
}

fn printed(bytes: Vec<u8>) -> Result<Reply> {
    let text = String::from_utf8(bytes).map_err(Error::unavailable)?;
    Ok(Reply::new(&json!({ "text": text }), Text::verbatim(text)))
}

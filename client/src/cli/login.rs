//! `login` and `logout`.

use std::io::Read;

use clap::Args;
use serde_json::json;

use super::Shell;
use super::output::{GOOD, Reply, Text};
use crate::credentials::Credentials;
use crate::registry::{Registry, RegistryUrl};
use crate::{Error, Result};

#[derive(Args)]
pub struct Login {
    url: RegistryUrl,
    /// Read the token from standard input
    #[arg(long)]
    token_stdin: bool,
    /// Make this the default registry, as the first login does
    #[arg(long)]
    default: bool,
}

#[derive(Args)]
pub struct Logout {
    /// [default: the default registry]
    url: Option<RegistryUrl>,
}

impl Login {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let token = match self.token_stdin {
            true => std::io::read_to_string(std::io::stdin().take(64 << 10)).ok(),
            false => shell.terminal.ask_secret(&format!("Token for {}:", self.url)),
        };
        let token = token.as_deref().map(|token| token.trim_start_matches('\u{feff}').trim());
        let token = token.filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()));
        let token = token.ok_or_else(|| {
            Error::invalid("no token was given").hint("pipe the token, alone on one line, to `--token-stdin`")
        })?;
        let login = Registry { context: &shell.context, url: self.url }.login(token.into(), self.default)?;
        let default = if login.default { ", the default registry," } else { "" };
        Ok(Reply::new(&login, Text::of(GOOD, "Signed in", format!("to {}{default} as {}", login.registry, login.name))))
    }
}

impl Logout {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let url = Registry::open(&shell.context, self.url)?.url;
        if !Credentials::forget(&shell.context, &url)? {
            return Err(Error::not_found(format!("no token is stored for {url}")));
        }
        Ok(Reply::new(&json!({ "registry": url }), Text::of(GOOD, "Signed out", format!("of {url}"))))
    }
}

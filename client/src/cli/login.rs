//! `login` and `logout`.

use std::io::Read;

use clap::Args;
use sealpack_core::Namespace;
use sealpack_core::wire::{DeviceGrant, RegistryInfo, Role};
use serde_json::json;

use super::Shell;
use super::output::{BOLD, GOOD, Reply, Text};
use crate::registry::credentials::Credentials;
use crate::registry::{Registry, RegistryUrl};
use crate::{Error, Result};

#[derive(Args)]
pub struct Login {
    url: RegistryUrl,
    /// Read a token from standard input, in place of signing in with a browser
    #[arg(long)]
    token_stdin: bool,
    /// Exchange this CI job's OpenID token for a short-lived one to this namespace
    #[arg(long, value_name = "NAMESPACE")]
    ci: Option<Namespace>,
    /// With --ci: reader or publisher
    #[arg(long, default_value = "reader", requires = "ci")]
    role: Role,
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
        let registry = Registry { context: &shell.context, url: self.url };
        let read = || match shell.terminal.can_ask() {
            true => shell.terminal.ask_secret("Token:"),
            false => std::io::read_to_string(std::io::stdin().take(64 << 10)).ok(),
        };
        let token = match (self.ci, self.token_stdin.then(|| one_token(read())).transpose()?) {
            (Some(namespace), given) => registry.exchange(given, namespace, self.role)?,
            (None, Some(given)) => given.into(),
            (None, None) if registry.get::<RegistryInfo>("v1/registry")?.sign_in => registry.sign_in(show_code)?,
            (None, None) => one_token(shell.terminal.ask_secret(&format!("Token for {}:", registry.url)))?.into(),
        };
        let login = registry.login(token, self.default)?;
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

fn one_token(text: Option<String>) -> Result<String> {
    let token = text.as_deref().map(|token| token.trim_start_matches('\u{feff}').trim());
    let token = token.filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()));
    token.map(str::to_owned).ok_or_else(|| {
        Error::invalid("no token was given").hint("pipe the token, alone on one line, to `--token-stdin`")
    })
}

fn show_code(grant: &DeviceGrant) {
    let page = grant.verification_uri_complete.as_ref().unwrap_or(&grant.verification_uri);
    Text::of(BOLD, "Open", format!("{page} and confirm the code {}", grant.user_code)).print_aside();
}

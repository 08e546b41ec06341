//! `token`, `user`, `member` and `registry-audit`.

use std::collections::BTreeSet;

use clap::{Args, Subcommand};
use reqwest::Method;
use sealpack_core::Namespace;
use sealpack_core::wire::{self, IssuedToken, NewToken, Role, Subject, TokenInfo, UserChange};
use serde_json::json;

use super::output::{GOOD, Reply, Text, joined};
use super::{RegistryFlag, Shell};
use crate::stored::document::Age;
use crate::{Error, Result};

#[derive(Subcommand)]
pub enum Token {
    /// Make a token and print it; it is shown only this once
    Create {
        /// What it is for
        label: String,
        /// Limit it to one namespace
        #[arg(long, value_name = "NAME")]
        namespace: Option<Namespace>,
        /// Limit it to one role: reader, publisher, reviewer or owner
        #[arg(long)]
        role: Option<Role>,
        /// How long it lasts, at most as long as your own token, or 90 days if you signed in
        #[arg(long, value_name = "TIME", default_value = "90d")]
        expires: Age,
        /// Make it for another user, as an admin
        #[arg(long, value_name = "NAME")]
        user: Option<Subject>,
        #[command(flatten)]
        registry: RegistryFlag,
    },
    /// List your tokens, or as an admin everyone's
    List(RegistryFlag),
    /// End a token
    Revoke {
        /// As `token list` shows it
        #[arg(value_parser = token_id)]
        id: String,
        #[command(flatten)]
        registry: RegistryFlag,
    },
}

#[derive(Subcommand)]
pub enum User {
    /// List the registry's users
    List(RegistryFlag),
    /// Add a user, or change what is given and leave the rest
    Set {
        name: Subject,
        /// With every right in the registry
        #[arg(long)]
        admin: bool,
        /// Take those rights away
        #[arg(long, conflicts_with = "admin")]
        no_admin: bool,
        /// Stop the user's tokens and sign-ins
        #[arg(long)]
        disabled: bool,
        /// Let them work again
        #[arg(long, conflicts_with = "disabled")]
        enabled: bool,
        #[command(flatten)]
        registry: RegistryFlag,
    },
}

#[derive(Subcommand)]
pub enum Member {
    /// List who has a role in a namespace
    List {
        namespace: Namespace,
        #[command(flatten)]
        registry: RegistryFlag,
    },
    /// Give someone these roles and no others
    Set {
        #[command(flatten)]
        who: Who,
        /// reader, publisher, reviewer or owner
        #[arg(required = true, value_name = "ROLE")]
        roles: Vec<Role>,
    },
    /// Take all of someone's roles away
    Remove(Who),
}

#[derive(Args)]
pub struct Who {
    namespace: Namespace,
    /// A user's name, `group:NAME`, or `ci:ISSUER:SUB`, where SUB may end in `*`
    subject: Subject,
    #[command(flatten)]
    registry: RegistryFlag,
}

#[derive(Args)]
pub struct RegistryAudit {
    /// Only this namespace's rows, which its owners may read
    #[arg(long, value_name = "NAME")]
    namespace: Option<Namespace>,
    /// Only rows after the one with this id
    #[arg(long, value_name = "ID", default_value_t = 0)]
    after: u64,
    #[command(flatten)]
    registry: RegistryFlag,
}

impl Token {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let mut text = Text::default();
        match self {
            Self::Create { label, namespace, role, expires, user, registry } => {
                let lifetime =
                    expires.seconds.try_into().map_err(|_| Error::invalid("a token cannot last that long"))?;
                let new = NewToken { label, subject: user, namespace, role, lifetime: Some(lifetime) };
                let issued: IssuedToken = shell.registry(registry)?.post("v1/tokens", &new)?;
                text.line(&issued.token);
                let (expiry, id) = (expiry(&issued.info), &issued.info.id);
                let note = format!("it lasts until {expiry}; to end it early, run `sealpack token revoke {id}`");
                Ok(Reply::new(&issued, text).notes([note]))
            }
            Self::List(registry) => {
                let tokens: Vec<TokenInfo> = shell.registry(registry)?.get("v1/tokens")?;
                text.table(["ID", "USER", "NAMESPACE", "ROLE", "EXPIRES", "LABEL"], tokens.iter().map(token_row));
                Ok(Reply::new(&json!({ "tokens": tokens }), text))
            }
            Self::Revoke { id, registry } => {
                let registry = shell.registry(registry)?;
                let token: TokenInfo = registry.call(registry.request(Method::DELETE, &format!("v1/tokens/{id}")))?;
                Ok(Reply::new(&token, Text::of(GOOD, "Revoked", format!("token {id} of {}", token.subject))))
            }
        }
    }
}

impl User {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let users: Vec<wire::User> = match self {
            Self::List(registry) => shell.registry(registry)?.get("v1/users")?,
            Self::Set { name, admin, no_admin, disabled, enabled, registry } => {
                let given = |on: bool, off: bool| (on || off).then_some(on);
                let change =
                    UserChange { subject: name, admin: given(admin, no_admin), disabled: given(disabled, enabled) };
                vec![shell.registry(registry)?.put("v1/users", &change)?]
            }
        };
        let yes = |flag| if flag { "yes" } else { "no" }.to_owned();
        let mut text = Text::default();
        text.table(
            ["USER", "ADMIN", "DISABLED"],
            users.iter().map(|user| [user.subject.to_string(), yes(user.admin), yes(user.disabled)]),
        );
        Ok(Reply::new(&json!({ "users": users }), text))
    }
}

impl Member {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let (namespace, registry, change) = match self {
            Self::List { namespace, registry } => (namespace, registry, None),
            Self::Set { who, roles } => (who.namespace, who.registry, Some((who.subject, roles.into_iter().collect()))),
            Self::Remove(who) => (who.namespace, who.registry, Some((who.subject, BTreeSet::new()))),
        };
        let (registry, path) = (shell.registry(registry)?, format!("v1/ns/{namespace}/members"));
        let members: Vec<wire::Member> = registry.get(&path)?;
        let Some((subject, roles)) = change else {
            let mut text = Text::default();
            text.table(
                ["MEMBER", "ROLES"],
                members.iter().map(|member| [member.subject.to_string(), joined(&member.roles)]),
            );
            return Ok(Reply::new(&json!({ "members": members }), text));
        };
        // A mistyped name must not look like access taken away.
        if roles.is_empty() && members.iter().all(|member| member.subject != subject) {
            return Err(Error::not_found(format!("{subject} is not a member"))
                .hint(format!("see `sealpack member list {namespace}`")));
        }
        let member: wire::Member = registry.put(&path, &wire::Member { subject, roles })?;
        let text = match member.roles.is_empty() {
            true => Text::of(GOOD, "Removed", format!("{} from {namespace}", member.subject)),
            false => Text::of(GOOD, "Set", format!("{} as {} of {namespace}", member.subject, joined(&member.roles))),
        };
        Ok(Reply::new(&member, text))
    }
}

impl RegistryAudit {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let rows = shell.registry(self.registry)?.audit_trail(self.namespace.as_ref(), self.after)?;
        let lines = rows.iter().map(|row| format!("{}\n", json!(row))).collect();
        Ok(Reply::new(&json!({ "rows": rows }), Text::verbatim(lines)))
    }
}

fn expiry(token: &TokenInfo) -> String {
    let time = token.expires.and_then(|time| jiff::Timestamp::from_second(time.try_into().ok()?).ok());
    time.map_or("never".to_owned(), |time| time.to_string())
}

fn token_row(token: &TokenInfo) -> [String; 6] {
    [
        token.id.clone(),
        token.subject.to_string(),
        token.namespace.as_ref().map_or("any", Namespace::as_str).to_owned(),
        token.role.map_or("any", Role::as_str).to_owned(),
        expiry(token),
        token.label.clone(),
    ]
}

/// A token itself must not end up in a URL, and so in the registry's log.
fn token_id(text: &str) -> Result<String, &'static str> {
    let is_id = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| text.to_lowercase()).ok_or("give the 16-digit id that `sealpack token list` shows")
}

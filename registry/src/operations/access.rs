//! Who is asking, and what they may do.
//!
//! [`Registry::access`] is the only way from a request to a namespace, and it gives one answer for a namespace that
//! is missing and for one that the caller may not read.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use sealpack_core::wire::{Category, Identity, Role, Subject, TokenInfo};
use sealpack_core::{Digest, Namespace};

use crate::error::{Error, Result};
use crate::operations::accounts::token_info;
use crate::operations::namespaces::Row;
use crate::storage::cache::Freshness;
use crate::storage::db;
use crate::storage::logs::HostedLog;
use crate::{Registry, now};

/// The row in `user_groups` of a user whom the provider put in the admins' group. No subject is spelt like this.
pub const ADMINS: &str = "admins";

#[derive(Default)]
pub struct Caller {
    /// `None` for an anonymous caller.
    token: Option<TokenInfo>,
    admin: bool,
    roles: BTreeMap<Namespace, Vec<Role>>,
}

/// A namespace that the caller may read.
pub struct Access {
    pub caller: Arc<Caller>,
    pub row: Row,
    pub log: Arc<HostedLog>,
}

impl Registry {
    /// With no token, the caller is anonymous. A bad one is refused.
    pub async fn authenticate(&self, token: Option<&str>, fresh: Freshness) -> Result<Arc<Caller>> {
        static ANONYMOUS: LazyLock<Arc<Caller>> = LazyLock::new(Arc::default);
        let Some(token) = token else { return Ok(ANONYMOUS.clone()) };
        let hash = Digest::of(token.as_bytes());
        let caller = self.callers.get(&hash, fresh, || self.load_caller(hash)).await?;
        caller.ok_or_else(|| unauthorized("the token is unknown, expired or revoked"))
    }

    pub async fn access(&self, caller: Arc<Caller>, name: &Namespace, fresh: Freshness) -> Result<Access> {
        let readable = |row: &Row| row.public || caller.has(name, Role::Reader);
        let row = match self.namespace_row(name, fresh).await?.filter(readable) {
            Some(row) => row,
            // Another replica may just have made it. Asking again for hidden and missing alike keeps their timing equal.
            None => self.namespace_row(name, Freshness::current()).await?.filter(readable).ok_or_else(no_namespace)?,
        };
        Ok(Access { log: self.log(name, row.size).await?, caller, row })
    }

    async fn load_caller(&self, hash: Digest) -> Result<Option<Arc<Caller>>> {
        let sql = "SELECT id, tokens.subject, label, namespace, role, expires FROM tokens
                   LEFT JOIN users ON users.subject = tokens.subject
                   WHERE hash = COALESCE((SELECT token FROM sessions s WHERE s.hash = $1 AND s.expires > $2), $1)
                   AND (expires = 0 OR expires > $2) AND COALESCE(disabled, 0) = 0";
        let found = sqlx::query_as(sql).bind(hash.hex()).bind(now() as i64).fetch_optional(&self.db.read).await?;
        let Some(token) = found.map(token_info).transpose()? else { return Ok(None) };

        let sql = "WITH mine AS (SELECT name FROM user_groups WHERE subject = $1 AND expires > $2)
                   SELECT namespace, role FROM members WHERE subject IN (SELECT name FROM mine UNION SELECT $1)
                   UNION SELECT '', '' FROM mine WHERE name = $3
                   UNION SELECT '', '' FROM users WHERE subject = $1 AND admin = 1";
        let query = sqlx::query_as(sql).bind(token.subject.as_str()).bind(now() as i64).bind(ADMINS);
        let rows: Vec<(String, String)> = query.fetch_all(&self.db.read).await?;
        let mut caller = Caller { token: Some(token), ..Caller::default() };
        for (namespace, role) in rows {
            match db::parse_optional(&namespace)? {
                Some(namespace) => caller.roles.entry(namespace).or_default().push(db::parse(&role)?),
                None => caller.admin = true,
            }
        }
        Ok(Some(Arc::new(caller)))
    }
}

impl Caller {
    pub fn token(&self) -> Result<&TokenInfo> {
        self.token.as_ref().ok_or_else(|| unauthorized("this needs a token that has not expired or been revoked"))
    }

    /// How the audit trail names the caller.
    pub fn actor(&self) -> String {
        self.token.as_ref().map_or("anonymous".to_owned(), |token| format!("{} ({})", token.subject, token.id))
    }

    pub fn identity(&self) -> Result<Identity> {
        let subject = &self.token()?.subject;
        Ok(Identity { name: subject.user().unwrap_or(subject.as_str()).to_owned(), admin: self.is_admin() })
    }

    pub fn has(&self, namespace: &Namespace, role: Role) -> bool {
        let Some(token) = &self.token else { return false };
        let in_scope = token.namespace.as_ref().is_none_or(|only| only == namespace)
            && token.role.is_none_or(|only| only.includes(role));
        in_scope && (self.admin || self.roles.get(namespace).into_iter().flatten().any(|held| held.includes(role)))
    }

    /// The user, if the token has all their rights. A narrower one must not make or see other tokens.
    pub fn require_unscoped(&self) -> Result<&Subject> {
        match self.token()? {
            TokenInfo { subject, namespace: None, role: None, .. } => Ok(subject),
            _ => Err(Error::new(Category::Permission, "this token is limited to a namespace or a role")),
        }
    }

    pub fn is_admin(&self) -> bool {
        self.admin && self.require_unscoped().is_ok()
    }

    pub fn require_admin(&self) -> Result<()> {
        self.require_unscoped()?;
        if self.admin {
            Ok(())
        } else {
            Err(Error::new(Category::Permission, "only an admin of the registry may do this"))
        }
    }
}

impl Access {
    pub fn name(&self) -> &Namespace {
        &self.log.name
    }

    pub fn require(&self, role: Role) -> Result<()> {
        self.caller.token()?;
        if self.caller.has(self.name(), role) {
            return Ok(());
        }
        Err(Error::new(Category::Permission, format_args!("this needs the {role} role in `{}`", self.name()))
            .hint("an owner can grant it with `sealpack member set`; a token may also be limited to less"))
    }

    /// Like [`Self::require`], for changing the log, which on a mirror only its upstream can do.
    pub fn require_writer(&self, role: Role) -> Result<()> {
        self.require(role)?;
        if self.row.mirrored_head.is_none() {
            return Ok(());
        }
        Err(Error::new(Category::Permission, format_args!("`{}` is a mirror here", self.name()))
            .hint("write to the registry that its anchor names"))
    }
}

pub fn no_namespace() -> Error {
    Error::missing("namespace").hint("if it is private, run `sealpack login` as one of its members")
}

pub fn unauthorized(message: impl std::fmt::Display) -> Error {
    Error::new(Category::Unauthorized, message).hint("sign in with `sealpack login URL`")
}

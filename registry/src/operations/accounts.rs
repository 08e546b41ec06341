//! Users, their tokens, the members of a namespace, and the trail of what they did.

use std::collections::{BTreeMap, BTreeSet};

use sealpack_core::wire::{AuditRow, IssuedToken, Member, NewToken, Role, Subject, TokenInfo, User, UserChange};
use sealpack_core::{Digest, Namespace};

use crate::error::{Error, Result};
use crate::operations::access::{Access, Caller};
use crate::storage::db::{self, Transaction};
use crate::storage::private::write_secret;
use crate::storage::removals::Setting;
use crate::storage::{Storage, audit};
use crate::{Registry, json, now, one_line, random_text};

/// Also the most that a token made from a sign-in can last.
const DEFAULT_LIFETIME: u32 = 90 * 24 * 60 * 60;

impl Registry {
    /// Writes a token for the user `admin` to `admin.token`: at the first start, or `again` when it was lost.
    pub async fn write_admin_token(&self, storage: &Storage, again: bool) -> anyhow::Result<()> {
        let mut transaction = self.db.begin().await?;
        let sql = "INSERT INTO users VALUES ('user:admin', '', 1, 0)
                   ON CONFLICT (subject) DO UPDATE SET admin = 1, disabled = 0 WHERE $1 = 1";
        if sqlx::query(sql).bind(i64::from(again)).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(transaction.rollback().await?);
        }
        let new = NewToken { label: "admin.token".to_owned(), ..NewToken::default() };
        let subject: Subject = db::parse("admin")?;
        let issued = insert_token(&mut transaction, subject.clone(), new, None).await?;
        Setting::User { subject, admin: true, disabled: false }.record(&mut transaction, &self.blobs).await?;
        write_secret(&storage.data.join("admin.token"), &format!("{}\n", issued.token))?;
        Ok(commit_token(transaction, audit::OPERATOR, "create-token", &issued.info).await?)
    }

    pub async fn users(&self, caller: &Caller) -> Result<Vec<User>> {
        caller.require_admin()?;
        let query = sqlx::query_as("SELECT subject, admin, disabled FROM users ORDER BY subject");
        let rows: Vec<(String, i64, i64)> = query.fetch_all(&self.db.read).await?;
        let user = |(subject, admin, disabled): &(String, _, _)| {
            Ok(User { subject: db::parse(subject)?, admin: *admin != 0, disabled: *disabled != 0 })
        };
        rows.iter().map(user).collect()
    }

    /// Changes only what is given.
    pub async fn set_user(&self, caller: &Caller, change: UserChange) -> Result<User> {
        caller.require_admin()?;
        let UserChange { subject, admin, disabled } = change;
        let takes_away = disabled == Some(true) || admin == Some(false);
        if subject.user().is_none() {
            return Err(Error::invalid(format_args!("`{subject}` is not a user")));
        } else if takes_away && subject == caller.token()?.subject {
            return Err(Error::invalid("this would lock you out").hint("ask another admin to do it"));
        }
        let mut transaction = self.db.begin().await?;
        // A mistyped name must not look like access taken away.
        if !takes_away {
            let insert = sqlx::query("INSERT INTO users VALUES ($1, '', 0, 0) ON CONFLICT DO NOTHING");
            insert.bind(subject.as_str()).execute(&mut *transaction).await?;
        }
        let sql = "UPDATE users SET admin = CASE WHEN $2 < 0 THEN admin ELSE $2 END,
                                    disabled = CASE WHEN $3 < 0 THEN disabled ELSE $3 END
                   WHERE subject = $1 RETURNING admin, disabled";
        let given = |flag: Option<bool>| flag.map_or(-1, i64::from);
        let update = sqlx::query_as(sql).bind(subject.as_str()).bind(given(admin)).bind(given(disabled));
        let row: Option<(i64, i64)> = update.fetch_all(&mut *transaction).await?.pop();
        let row = row.ok_or_else(|| Error::missing("user").hint("see `sealpack user list`"))?;
        let (admin, disabled) = (row.0 != 0, row.1 != 0);
        Setting::User { subject: subject.clone(), admin, disabled }.record(&mut transaction, &self.blobs).await?;
        let user = User { subject, admin, disabled };
        audit::commit(transaction, &caller.actor(), None, "set-user", &json(&user)).await?;
        self.callers.clear();
        Ok(user)
    }

    pub async fn create_token(&self, caller: &Caller, mut new: NewToken) -> Result<IssuedToken> {
        let own = caller.require_unscoped()?;
        let subject = new.subject.take().unwrap_or_else(|| own.clone());
        if subject != *own {
            caller.require_admin()?;
        }
        if *new.lifetime.get_or_insert(DEFAULT_LIFETIME) == 0 {
            return Err(Error::invalid("a token must last at least a second"));
        }
        let known = sqlx::query("SELECT 1 FROM users WHERE subject = $1").bind(subject.as_str());
        if known.fetch_optional(&self.db.read).await?.is_none() {
            return Err(Error::missing("user").hint("an admin adds one with `sealpack user set NAME`"));
        }
        let latest = self.latest_expiry(caller.token()?).await?;
        let mut transaction = self.db.begin().await?;
        let issued = insert_token(&mut transaction, subject, new, latest).await?;
        commit_callers_token(transaction, caller, "create-token", &issued.info).await?;
        Ok(issued)
    }

    /// When the tokens that `parent` makes must end, so that stealing a short one does not give a long one.
    async fn latest_expiry(&self, parent: &TokenInfo) -> Result<Option<u64>> {
        let query = sqlx::query("SELECT 1 FROM tokens WHERE id = $1 AND sign_in = 1").bind(parent.id.as_str());
        let is_sign_in = query.fetch_optional(&self.db.read).await?.is_some();
        Ok(if is_sign_in { Some(now() + u64::from(DEFAULT_LIFETIME)) } else { parent.expires })
    }

    /// The caller's live tokens; an admin sees everyone's.
    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<TokenInfo>> {
        let sql = "SELECT id, subject, label, namespace, role, expires FROM tokens
                   WHERE (subject = $1 OR $2 = 1) AND (expires = 0 OR expires > $3) ORDER BY subject, expires, id";
        let query = sqlx::query_as(sql).bind(caller.require_unscoped()?.as_str()).bind(i64::from(caller.is_admin()));
        query.bind(now() as i64).fetch_all(&self.db.read).await?.into_iter().map(token_info).collect()
    }

    /// Any token may revoke itself.
    pub async fn revoke_token(&self, caller: &Caller, id: &str) -> Result<TokenInfo> {
        let own = caller.token()?;
        if own.id != id {
            caller.require_unscoped()?;
        }
        let sql = "DELETE FROM tokens WHERE id = $1 AND (subject = $2 OR $3 = 1)
                   RETURNING id, subject, label, namespace, role, expires";
        let query =
            sqlx::query_as(sql).bind(one_line(id)).bind(own.subject.as_str()).bind(i64::from(caller.is_admin()));
        let mut transaction = self.db.begin().await?;
        let revoked = query.fetch_all(&mut *transaction).await?.pop().ok_or_else(|| Error::missing("token"))?;
        let revoked = token_info(revoked)?;
        commit_callers_token(transaction, caller, "revoke-token", &revoked).await?;
        self.callers.clear();
        // Outside the database too, so that restoring an older one cannot bring the token back.
        self.blobs.put(&crate::storage::blobs::revoked_token(&revoked.id), json(&now()).into()).await?;
        Ok(revoked)
    }

    pub async fn members(&self, access: &Access) -> Result<Vec<Member>> {
        access.require(Role::Owner)?;
        self.members_of(access.name()).await
    }

    pub async fn members_of(&self, namespace: &Namespace) -> Result<Vec<Member>> {
        let query = sqlx::query_as("SELECT subject, role FROM members WHERE namespace = $1").bind(namespace.as_str());
        let rows: Vec<(String, String)> = query.fetch_all(&self.db.read).await?;
        let mut members = BTreeMap::<Subject, BTreeSet<Role>>::new();
        for (subject, role) in rows {
            members.entry(db::parse(&subject)?).or_default().insert(db::parse(&role)?);
        }
        Ok(members.into_iter().map(|(subject, roles)| Member { subject, roles }).collect())
    }

    pub async fn set_member(&self, access: &Access, member: Member) -> Result<Member> {
        access.require(Role::Owner)?;
        let query = |sql| sqlx::query(sql).bind(member.subject.as_str()).bind(access.name().as_str());
        let mut transaction = self.db.begin().await?;
        query("DELETE FROM members WHERE subject = $1 AND namespace = $2").execute(&mut *transaction).await?;
        for role in &member.roles {
            let insert = query("INSERT INTO members VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
            insert.bind(role.as_str()).execute(&mut *transaction).await?;
        }
        let (namespace, subject, roles) = (access.name().clone(), member.subject.clone(), member.roles.clone());
        Setting::Member { namespace, subject, roles }.record(&mut transaction, &self.blobs).await?;
        audit::commit(transaction, &access.caller.actor(), Some(access.name()), "set-member", &json(&member)).await?;
        self.callers.clear();
        Ok(member)
    }

    pub async fn audit_trail(&self, caller: &Caller, after: u64) -> Result<Vec<AuditRow>> {
        caller.require_admin()?;
        audit::page(&self.db, None, after).await
    }

    pub async fn namespace_audit_trail(&self, access: &Access, after: u64) -> Result<Vec<AuditRow>> {
        access.require(Role::Owner)?;
        audit::page(&self.db, Some(access.name()), after).await
    }
}

pub async fn insert_token(
    transaction: &mut Transaction,
    subject: Subject,
    new: NewToken,
    latest: Option<u64>,
) -> Result<IssuedToken> {
    let token = format!("sealpack_{}", random_text()?);
    let hash = Digest::of(token.as_bytes());
    let expires = new.lifetime.map(|lifetime| (now() + u64::from(lifetime)).min(latest.unwrap_or(u64::MAX)));
    let NewToken { label, namespace, role, .. } = new;
    let info =
        TokenInfo { id: hash.hex()[..16].to_owned(), subject, label: one_line(&label), namespace, role, expires };
    sqlx::query("INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, 0)")
        .bind(hash.hex())
        .bind(&info.id)
        .bind(info.subject.as_str())
        .bind(&info.label)
        .bind(db::text_or_empty(info.namespace.as_ref()))
        .bind(db::text_or_empty(role))
        .bind(expires.unwrap_or(0) as i64)
        .execute(&mut **transaction)
        .await?;
    Ok(IssuedToken { token, info })
}

pub async fn commit_token(transaction: Transaction, actor: &str, action: &str, token: &TokenInfo) -> Result<()> {
    audit::commit(transaction, actor, token.namespace.as_ref(), action, &json(token)).await
}

/// Anyone can limit a token to any name, but only a member's doing so belongs in that namespace's trail.
async fn commit_callers_token(
    transaction: Transaction,
    caller: &Caller,
    action: &str,
    token: &TokenInfo,
) -> Result<()> {
    let namespace = token.namespace.as_ref().filter(|name| caller.has(name, Role::Reader));
    audit::commit(transaction, &caller.actor(), namespace, action, &json(token)).await
}

pub fn token_info(row: (String, String, String, String, String, i64)) -> Result<TokenInfo> {
    let (id, subject, label, namespace, role, expires) = row;
    Ok(TokenInfo {
        id,
        subject: db::parse(&subject)?,
        label,
        namespace: db::parse_optional(&namespace)?,
        role: db::parse_optional(&role)?,
        expires: (expires != 0).then_some(expires as u64),
    })
}

//! A browser's session, which stands in for a token for a few hours, and ends when that token does.
//!
//! Browsers send a cookie to every port of a host, so the cookie only reads. A change also needs the session's key,
//! which the page keeps in its origin's own storage. The cookie is the key's hash, and only the cookie's hash is stored.

use sealpack_core::Digest;

use crate::error::Result;
use crate::operations::access::unauthorized;
use crate::storage::cache::Freshness;
use crate::{Registry, now, random_text};

const PREFIX: &str = "session_";

pub struct Session {
    pub cookie: String,
    key: String,
}

impl Session {
    /// Whether `secret` has the form of a session's cookie, which no token has.
    pub fn is_cookie(secret: &str) -> bool {
        secret.starts_with(PREFIX)
    }

    pub fn require_key(cookie: &str, key: Option<&[u8]>) -> Result<()> {
        if key.is_some_and(|key| cookie_of(key) == cookie) {
            return Ok(());
        }
        Err(unauthorized("a session's cookie can only read").hint("sign out, and sign in again"))
    }

    /// The key goes to the page in the fragment, which browsers send to no server.
    pub fn landing(&self, page: &str) -> String {
        format!("{}#key={}", page.split('#').next().unwrap_or(page), self.key)
    }
}

impl Registry {
    pub async fn open_session(&self, token: &str) -> Result<Session> {
        if Session::is_cookie(token) {
            return Err(unauthorized("that is a session's cookie, not a token"));
        }
        self.authenticate(Some(token), Freshness::current()).await?;
        let key = random_text()?;
        let cookie = cookie_of(key.as_bytes());
        let expires = now() as i64 + i64::from(self.settings.sign_in.session_hours) * 3600;
        let mut transaction = self.db.begin().await?;
        sqlx::query("DELETE FROM sessions WHERE expires <= $1").bind(now() as i64).execute(&mut *transaction).await?;
        let insert = sqlx::query("INSERT INTO sessions VALUES ($1, $2, $3)");
        insert.bind(hash(&cookie)).bind(hash(token)).bind(expires).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Session { cookie, key })
    }

    pub async fn close_session(&self, cookie: &str) -> Result<()> {
        let mut transaction = self.db.begin().await?;
        sqlx::query("DELETE FROM sessions WHERE hash = $1").bind(hash(cookie)).execute(&mut *transaction).await?;
        transaction.commit().await?;
        self.callers.clear();
        Ok(())
    }
}

fn cookie_of(key: &[u8]) -> String {
    format!("{PREFIX}{}", Digest::of(key).hex())
}

fn hash(secret: &str) -> String {
    Digest::of(secret.as_bytes()).hex()
}

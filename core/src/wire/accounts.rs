//! Roles, users, tokens, signing in and the audit trail.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Namespace;

/// What a member may ask of the registry in one namespace. Every role can read, and an owner has them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Reader,
    Publisher,
    Reviewer,
    Owner,
}

/// Who holds a role: `user:NAME` (or just `NAME`), `group:NAME`, or `ci:ISSUER:SUB`, where SUB may end in `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject(String);

/// The body of `PUT /v1/ns/{ns}/members`, where no roles removes the member. `GET` gives a list of them.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Member {
    pub subject: Subject,
    pub roles: BTreeSet<Role>,
}

/// The body of `PUT /v1/users`. What is left out stays as it is. A new user is added, unless this takes a right away.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UserChange {
    pub subject: Subject,
    pub admin: Option<bool>,
    pub disabled: Option<bool>,
}

/// `GET /v1/users` gives a list of these.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct User {
    pub subject: Subject,
    pub admin: bool,
    pub disabled: bool,
}

/// The body of `POST /v1/tokens`. A token can do what its user can, within the namespace and role given.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub label: String,
    /// An admin may name another user.
    pub subject: Option<Subject>,
    pub namespace: Option<Namespace>,
    pub role: Option<Role>,
    /// Seconds; 90 days unless given. It ends no later than the token that made it, or after 90 days if a sign-in did.
    pub lifetime: Option<u32>,
}

/// `GET /v1/tokens` gives a list of these.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TokenInfo {
    pub id: String,
    pub subject: Subject,
    pub label: String,
    pub namespace: Option<Namespace>,
    pub role: Option<Role>,
    pub expires: Option<u64>,
}

/// A new token. The registry keeps only its hash, so it is shown this once.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct IssuedToken {
    pub token: String,
    #[serde(flatten)]
    pub info: TokenInfo,
}

/// The answer to `POST /v1/auth/device` (RFC 8628, section 3.2).
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DeviceGrant {
    pub device_code: String,
    pub user_code: String,
    // Google names it so.
    #[serde(alias = "verification_url")]
    pub verification_uri: String,
    pub verification_uri_complete: Option<String>,
    pub expires_in: u64,
    pub interval: Option<u64>,
}

/// The body of `POST /v1/auth/device/token`, which fails as `pending` until the user has signed in.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DevicePoll {
    pub device_code: String,
}

/// The body of `POST /v1/auth/ci`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CiExchange {
    pub id_token: String,
    pub namespace: Namespace,
    /// `reader` or `publisher`.
    pub role: Role,
}

/// `GET /v1/audit` and `GET /v1/ns/{ns}/audit` give a page of these, oldest first.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditRow {
    pub id: u64,
    pub time: u64,
    pub actor: String,
    pub namespace: Option<Namespace>,
    pub action: String,
    pub detail: String,
    /// Why it was refused, if it was.
    pub refusal: Option<String>,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Reader, Self::Publisher, Self::Reviewer, Self::Owner];

    pub fn includes(self, other: Self) -> bool {
        self == other || self == Self::Owner || other == Self::Reader
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reader => "reader",
            Self::Publisher => "publisher",
            Self::Reviewer => "reviewer",
            Self::Owner => "owner",
        }
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|role| role.as_str() == text);
        known.ok_or_else(|| format!("{text:?} is not a role: use reader, publisher, reviewer or owner"))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Subject {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name, if this is a user.
    pub fn user(&self) -> Option<&str> {
        self.0.strip_prefix("user:")
    }
}

impl FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once(':').unwrap_or(("user", text));
        let plain = (1..=256).contains(&name.len()) && name.trim() == name && !name.contains(char::is_control);
        match kind {
            // People type an email address in any case.
            "user" if plain => Ok(Self(format!("user:{}", name.to_ascii_lowercase()))),
            "group" if plain => Ok(Self(text.to_owned())),
            "ci" if plain && name.contains(':') => Ok(Self(text.to_owned())),
            _ => Err(format!("{text:?} names nobody: use `NAME`, `group:NAME` or `ci:ISSUER:SUB`")),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

crate::serde_as_text!(Subject);

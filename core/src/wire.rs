//! The JSON that the client and the registry exchange, and the envelope that `--json` shares with them.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::log::{Endorsement, Event, Status};
use crate::scan::Finding;
use crate::{Digest, FullName, Kind, Namespace, PublicKey, Signer};

/// `{"ok":true,"data":...}` or `{"ok":false,"error":...}`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Envelope<T> {
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub category: Category,
    pub message: String,
    pub hint: Option<String>,
    pub retryable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    /// The input is invalid.
    Validation,
    NotFound,
    /// The name or version is taken.
    Conflict,
    /// No valid token was given.
    Unauthorized,
    /// The token may not do this.
    Permission,
    /// A signature, digest, log or scan did not pass. Never retried.
    Trust,
    Policy,
    /// A person has to decide first.
    Pending,
    /// A check that was asked for found something.
    Check,
    /// Too many requests; the same one may pass later.
    Transient,
    Unavailable,
    Internal,
}

/// `GET /v1/registry`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RegistryInfo {
    /// The key that a new namespace's first entry must name.
    pub key: PublicKey,
    /// Whether people can sign in through an OpenID provider.
    #[serde(default)]
    pub sign_in: bool,
}

/// `GET /v1/whoami`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub name: String,
    pub admin: bool,
}

/// An entry that lacks only its time: the body of `POST /v1/ns/{ns}/entries`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    pub event: Event,
    pub endorsement: Option<Endorsement>,
}

/// The answer to a [`Proposal`].
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Appended {
    /// False if the log already said so.
    pub changed: bool,
}

/// The body of `POST /v1/ns`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewNamespace {
    pub first: Proposal,
    pub public: bool,
}

/// The body of `PATCH /v1/ns/{ns}`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Visibility {
    pub public: bool,
}

/// The answer to `POST /v1/ns`, and to `GET` and `PATCH /v1/ns/{ns}`. `GET /v1/ns` gives a list of them.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceInfo {
    pub name: Namespace,
    pub fingerprint: Digest,
    pub public: bool,
}

/// The answer to `POST /v1/ns/{ns}/releases`, whose body is a signed archive.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Published {
    pub name: FullName,
    #[schemars(with = "String")]
    pub version: Version,
    pub digest: Digest,
    /// False if this digest was already released.
    pub created: bool,
}

/// `GET /v1/search?q=`. A hint for people: installing never relies on it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SearchResults {
    pub units: Vec<SearchHit>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SearchHit {
    pub name: FullName,
    pub kind: Kind,
    #[schemars(with = "String")]
    pub version: Version,
    pub status: Status,
    pub description: String,
}

/// `GET /v1/ns/{ns}/units/{name}`. A hint, like a search result.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UnitInfo {
    pub name: FullName,
    pub kind: Kind,
    pub description: String,
    /// The highest version first.
    pub releases: Vec<ReleaseInfo>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseInfo {
    #[schemars(with = "String")]
    pub version: Version,
    pub digest: Digest,
    pub size: u64,
    pub signer: Signer,
    pub time: u64,
    pub status: Status,
}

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

/// The body of `PUT /v1/users`. `GET` gives a list of them.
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
    /// Seconds; 90 days unless given.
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

/// `GET /v1/ns/{ns}/reviews`: what waits for a reviewer.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReviewQueue {
    pub releases: Vec<Unreviewed>,
    pub waivers: Vec<WaiverRequest>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Unreviewed {
    pub name: FullName,
    #[schemars(with = "String")]
    pub version: Version,
    pub digest: Digest,
    pub reviews: u32,
    pub needed: u32,
}

/// A release that is held outside the log until its blocking findings are waived.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WaiverRequest {
    pub name: FullName,
    #[schemars(with = "String")]
    pub version: Version,
    pub digest: Digest,
    pub findings: Vec<Finding>,
    pub reason: String,
    pub requester: String,
    pub time: u64,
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

/// Describes core's types in the OpenAPI document.
macro_rules! schemas {
    ($($type:ty => $schema:tt,)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    )*};
}

schemas! {
    Digest => { "type": "string", "pattern": "^sha256:[0-9a-f]{64}$" },
    Endorsement => { "type": "object", "required": ["key", "seen", "signature"] },
    Event => { "type": "object", "examples": [{ "yank": { "name": "pdf", "version": "1.0.0" } }] },
    Finding => { "type": "object", "required": ["id", "rule", "severity", "path", "line"] },
    FullName => { "type": "string", "examples": ["acme/pdf"] },
    Kind => { "type": "string", "examples": ["skill", "mcp"] },
    Namespace => { "type": "string", "pattern": "^[a-z0-9]+(-[a-z0-9]+)*$", "maxLength": 64 },
    PublicKey => { "type": "string", "pattern": "^ed25519:" },
    Signer => { "type": "object", "required": ["id", "key"] },
    Status => { "enum": ["live", "deprecated", "unreviewed", "yanked", "revoked"] },
    Subject => { "type": "string", "examples": ["user:ada", "group:platform", "ci:github:repo:acme/skills:*"] },
}

impl<T> From<Result<T, Failure>> for Envelope<T> {
    fn from(result: Result<T, Failure>) -> Self {
        match result {
            Ok(data) => Self { ok: true, data: Some(data), error: None },
            Err(failure) => Self { ok: false, data: None, error: Some(failure) },
        }
    }
}

impl Failure {
    pub fn new(category: Category, message: String, hint: Option<String>) -> Self {
        Self { category, message, hint, retryable: matches!(category, Category::Transient | Category::Unavailable) }
    }
}

impl Category {
    pub fn http_status(self) -> u16 {
        match self {
            Self::Validation => 400,
            Self::Unauthorized => 401,
            Self::Permission | Self::Policy => 403,
            Self::NotFound => 404,
            Self::Conflict | Self::Pending => 409,
            Self::Trust | Self::Check => 422,
            Self::Transient => 429,
            Self::Internal => 500,
            Self::Unavailable => 503,
        }
    }
}

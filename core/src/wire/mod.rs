//! The JSON that the client and the registry exchange, and the envelope that `--json` shares with them.

mod accounts;
mod schemas;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

pub use accounts::*;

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
    /// How many entries its log has. Unlike a head, this is not signed.
    pub size: u64,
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

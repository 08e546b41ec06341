//! The JSON that the client and the registry exchange, and the envelope that `--json` shares with them.

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::log::{Endorsement, Event, Status};
use crate::{Digest, FullName, Kind, Namespace, PublicKey};

/// `{"ok":true,"data":...}` or `{"ok":false,"error":...}`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope<T> {
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub category: Category,
    pub message: String,
    pub hint: Option<String>,
    pub retryable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Debug, Serialize, Deserialize)]
pub struct RegistryInfo {
    /// The key that a new namespace's first entry must name.
    pub key: PublicKey,
}

/// `GET /v1/whoami`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub admin: bool,
}

/// An entry that lacks only its time: the body of `POST /v1/ns/{ns}/entries`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub event: Event,
    pub endorsement: Option<Endorsement>,
}

/// The answer to a [`Proposal`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Appended {
    /// False if the log already said so.
    pub changed: bool,
}

/// The body of `POST /v1/ns`.
#[derive(Debug, Serialize, Deserialize)]
pub struct NewNamespace {
    pub first: Proposal,
    pub public: bool,
}

/// The body of `PATCH /v1/ns/{ns}`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Visibility {
    pub public: bool,
}

/// The answer to `POST /v1/ns`, and to `GET` and `PATCH /v1/ns/{ns}`. `GET /v1/ns` gives a list of them.
#[derive(Debug, Serialize, Deserialize)]
pub struct NamespaceInfo {
    pub name: Namespace,
    pub fingerprint: Digest,
    pub public: bool,
}

/// The answer to `POST /v1/ns/{ns}/releases`, whose body is a signed archive.
#[derive(Debug, Serialize, Deserialize)]
pub struct Published {
    pub name: FullName,
    pub version: Version,
    pub digest: Digest,
    /// False if this digest was already released.
    pub created: bool,
}

/// `GET /v1/search?q=`. A hint for people: installing never relies on it.
#[derive(Debug, Serialize, Deserialize)]
pub struct SearchResults {
    pub units: Vec<SearchHit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchHit {
    pub name: FullName,
    pub kind: Kind,
    pub version: Version,
    pub status: Status,
    pub description: String,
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

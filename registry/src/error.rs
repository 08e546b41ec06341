//! Why a request failed, in the form that its caller is told.

use std::fmt::{self, Display};

use sealpack_core::log::EntryError;
use sealpack_core::wire::{Category, Failure};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    pub failure: Failure,
    /// For the operator's log. It may name hosts and paths, so no caller sees it.
    pub cause: Option<String>,
}

impl Error {
    pub fn new(category: Category, message: impl Display) -> Self {
        Self { failure: Failure::new(category, message.to_string(), None), cause: None }
    }

    pub fn hint(mut self, hint: impl Display) -> Self {
        self.failure.hint = Some(hint.to_string());
        self
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Category::Validation, message)
    }

    pub fn untrusted(message: impl Display) -> Self {
        Self::new(Category::Trust, message)
    }

    pub fn missing(what: &str) -> Self {
        Self::new(Category::NotFound, format_args!("there is no such {what}"))
    }

    pub fn unavailable(service: &str, cause: impl Display) -> Self {
        let error = Self::new(Category::Unavailable, format_args!("the registry cannot use its {service}"));
        Self { cause: Some(cause.to_string()), ..error }
    }

    pub fn internal(cause: impl Display) -> Self {
        let error = Self::new(Category::Internal, "the registry failed").hint("its log has the cause");
        Self { cause: Some(cause.to_string()), ..error }
    }

    pub fn category(&self) -> Category {
        self.failure.category
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_) => Self::internal(error),
            _ => Self::unavailable("database", error),
        }
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::unavailable("blob store", error)
    }
}

impl From<EntryError> for Error {
    fn from(error: EntryError) -> Self {
        use EntryError as E;
        let category = match error {
            E::NotEndorsed(_) | E::Replayed | E::KeyNotListed { .. } | E::OwnReview => Category::Trust,
            E::VersionTaken { .. } | E::KindChanged { .. } | E::KeyReused(_) | E::LastOwner | E::Revoked => {
                Category::Conflict
            }
            E::NoRelease => Category::NotFound,
            _ => Category::Validation,
        };
        Self::new(category, format_args!("the log refuses this entry: {error}"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.failure.message)?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl std::error::Error for Error {}

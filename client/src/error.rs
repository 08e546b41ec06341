//! What a failed operation tells the user: the kind of failure, what failed, why, and what to do.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use sealpack_core::wire::{Category, Failure};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How a hint says where to give a unit another name. The Hub puts its own words in the place of these.
pub const RENAME: &str = "`--as NAME`";

#[derive(Clone, Debug)]
pub struct Error {
    pub category: Category,
    pub message: String,
    /// From the outermost to the first.
    pub causes: Vec<String>,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(category: Category, message: impl Display) -> Self {
        Self { category, message: message.to_string(), causes: Vec::new(), hint: None }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Category::Validation, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(Category::NotFound, message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(Category::Conflict, message)
    }

    pub fn untrusted(message: impl Display) -> Self {
        Self::new(Category::Trust, message)
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(Category::Unavailable, message)
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    pub fn cause(mut self, cause: impl Display) -> Self {
        self.causes.push(cause.to_string());
        self
    }

    /// Says what was being done; the present message becomes the cause.
    pub fn during(mut self, message: impl Display) -> Self {
        self.causes.insert(0, std::mem::replace(&mut self.message, message.to_string()));
        self
    }

    /// Every value, or one error that names the failures. A refusal outranks the others, so that it is never retried.
    pub fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        results
            .into_iter()
            .for_each(|result| result.map_or_else(|error| errors.push(error), |value| values.push(value)));
        errors.sort_by_key(|error| !error.is_refusal());
        match &errors[..] {
            [] => Ok(values),
            [only] => Err(only.clone()),
            [first, ..] => Err(Self {
                message: format!("{} units failed", errors.len()),
                causes: errors.iter().take(20).map(Self::to_string).collect(),
                ..first.clone()
            }),
        }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.category, Category::Trust | Category::Policy)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.causes.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl std::error::Error for Error {}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error.category, error.to_string(), error.hint)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self { hint: failure.hint, ..Self::new(failure.category, failure.message) }
    }
}

/// Suggests the nearest of `names`, if one is near.
pub fn did_you_mean<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let nearest = similar::get_close_matches(wanted, &names.collect::<Vec<_>>(), 1, 0.6).pop()?;
    Some(format!("did you mean `{nearest}`?"))
}

/// Names the action and the path in a failed disk operation.
pub trait IoContext<T> {
    fn at(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn at(self, action: &str, path: &Path) -> Result<T> {
        use io::ErrorKind::{
            InvalidData, InvalidInput, IsADirectory, NotADirectory, NotFound, QuotaExceeded, StorageFull,
        };
        self.map_err(Into::into).map_err(|cause| {
            let message = format!("cannot {action} `{}`", path.display());
            match cause.kind() {
                NotFound => Error::not_found(message),
                InvalidData | InvalidInput | IsADirectory | NotADirectory => Error::invalid(message),
                StorageFull | QuotaExceeded => Error::unavailable(message).hint("free some space and run it again"),
                _ => Error::unavailable(message),
            }
            .cause(cause)
        })
    }
}

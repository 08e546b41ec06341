//! Names. All are ASCII and safe as a folder name, a URL segment and a shell word on every platform.

use std::fmt;
use std::str::FromStr;

use crate::files::is_windows_device;

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a valid {what}: use {rule}")]
pub struct NameError {
    text: String,
    what: &'static str,
    rule: &'static str,
}

macro_rules! name {
    ($(#[$doc:meta])* $type:ident, $what:literal, $rule:literal, $is_valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(String);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = NameError;

            fn from_str(text: &str) -> Result<Self, NameError> {
                if $is_valid(text) && !is_windows_device(text) {
                    Ok(Self(text.to_owned()))
                } else {
                    Err(NameError { text: text.to_owned(), what: $what, rule: $rule })
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        crate::serde_as_text!($type);
    };
}

name!(
    /// The `acme` of `acme/pdf`.
    Namespace,
    "namespace",
    "up to 64 lowercase letters and digits, with single hyphens between words, and no Windows device name",
    |text| is_words(text, &['-'], is_lowercase_or_digit)
);

name!(
    /// The `pdf` of `acme/pdf`.
    UnitName,
    "unit name",
    "up to 64 lowercase letters and digits, with single hyphens or dots between words, and no Windows device name",
    |text| is_words(text, &['-', '.'], is_lowercase_or_digit)
);

name!(
    /// A key's label, such as `acme-2027-A`.
    SignerId,
    "signer id",
    "up to 64 letters and digits, with single hyphens, dots or underscores between words, such as `acme-2027-A`",
    |text| is_words(text, &['-', '.', '_'], u8::is_ascii_alphanumeric)
);

name!(
    /// Names one finding within a unit, such as `override-instructions-3fa9c2d1`.
    FindingId,
    "finding id",
    "the id that the scan report shows",
    |text| is_words(text, &['-'], is_lowercase_or_digit)
);

impl Namespace {
    /// The catalog compiled into the client. No registry may serve it.
    pub fn builtin() -> Self {
        Self("builtin".to_owned())
    }

    /// Given to folders and endpoints that name no namespace of their own. No registry may serve it.
    pub fn local() -> Self {
        Self("local".to_owned())
    }

    pub fn is_reserved(&self) -> bool {
        *self == Self::builtin() || *self == Self::local()
    }
}

impl UnitName {
    /// The nearest valid name, if there is one: `PDF Tools` gives `pdf-tools`.
    pub fn slug(text: &str) -> Option<Self> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("-").to_ascii_lowercase().parse().ok()
    }
}

/// A unit's name with its namespace: `acme/pdf`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FullName {
    pub namespace: Namespace,
    pub name: UnitName,
}

impl FromStr for FullName {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let (namespace, name) = text.split_once('/').ok_or_else(|| NameError {
            text: text.to_owned(),
            what: "unit",
            rule: "`namespace/name`, such as `acme/pdf`",
        })?;
        Ok(Self { namespace: namespace.parse()?, name: name.parse()? })
    }
}

impl fmt::Display for FullName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

crate::serde_as_text!(FullName);

fn is_words(text: &str, separators: &[char], is_letter: fn(&u8) -> bool) -> bool {
    text.len() <= 64 && text.split(separators).all(|word| !word.is_empty() && word.as_bytes().iter().all(is_letter))
}

fn is_lowercase_or_digit(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

//! Addresses built from users' text.

use std::fmt::{self, Display};

use maud::Render;
use url::form_urlencoded::byte_serialize;

#[derive(Clone)]
pub struct Link(String);

impl Link {
    /// `path` is taken as it is, so it holds only constants and validated names.
    pub fn to(path: impl Display) -> Self {
        Self(path.to_string())
    }

    /// Adds one segment to a link that has no query yet.
    pub fn join(&self, segment: impl Display) -> Self {
        Self(format!("{}/{}", self.0, encode(segment)))
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn with(&self, key: &str, value: impl Display) -> Self {
        match encode(value) {
            value if value.is_empty() => self.clone(),
            value => Self(format!("{}{}{key}={value}", self.0, if self.0.contains('?') { '&' } else { '?' })),
        }
    }
}

fn encode(text: impl Display) -> String {
    byte_serialize(text.to_string().as_bytes()).collect::<String>().replace('+', "%20")
}

impl Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Render for Link {
    fn render_to(&self, buffer: &mut String) {
        self.0.render_to(buffer);
    }
}

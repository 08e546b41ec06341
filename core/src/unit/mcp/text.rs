//! Text in which only declared variables expand.
//!
//! Agents expand `$V`, `${V}`, `${env:V}`, `{env:V}`, `{file:path}` or `%V%` wherever they find them in their settings,
//! and have no common way to escape them. So a publisher's text may hold none of these, nor the start of one that a
//! variable's value, or its absence, could complete.

use std::fmt;

use super::{ServerError, invalid};

pub(super) const MAX_BYTES: usize = 8 << 10;

/// Stands for a variable while text is checked. No literal can hold it, since it is a control character.
const HOLE: char = '\0';

/// A value that has been checked. Neighbouring literals are joined, and none is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Literal(String),
    Variable(Variable),
}

/// A variable of the user's environment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Letters, digits and underscores, not starting with a digit.
    pub name: String,
    pub secret: bool,
    /// Whether the server works without it.
    pub optional: bool,
}

impl Text {
    pub(super) fn new(pieces: Vec<Piece>, field: &str) -> Result<Self, ServerError> {
        Self::checked(pieces, field, false)
    }

    /// Like [`Text::new`], but `%C3%A9` is a letter.
    pub(super) fn url(pieces: Vec<Piece>, field: &str) -> Result<Self, ServerError> {
        Self::checked(pieces, field, true)
    }

    pub(super) fn literal(text: impl Into<String>, field: &str) -> Result<Self, ServerError> {
        Self::new(vec![Piece::Literal(text.into())], field)
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.0
    }

    /// The variable that makes up the whole text, if one does.
    pub fn as_variable(&self) -> Option<&Variable> {
        match self.pieces() {
            [Piece::Variable(variable)] => Some(variable),
            _ => None,
        }
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Variable(variable) => Some(variable),
            Piece::Literal(_) => None,
        })
    }

    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Literal(text) => Some(text.as_str()),
            Piece::Variable(_) => None,
        })
    }

    fn checked(pieces: Vec<Piece>, field: &str, is_url: bool) -> Result<Self, ServerError> {
        let mut joined = Vec::new();
        let mut flat = String::new();
        for piece in pieces {
            match &piece {
                Piece::Literal(text) if text.contains(char::is_control) => {
                    return Err(invalid(field, "holds a line break or another control character"));
                }
                Piece::Literal(text) => flat.push_str(text),
                Piece::Variable(_) => flat.push(HOLE),
            }
            match (joined.last_mut(), piece) {
                (_, Piece::Literal(text)) if text.is_empty() => {}
                (Some(Piece::Literal(last)), Piece::Literal(text)) => last.push_str(&text),
                (_, piece) => joined.push(piece),
            }
        }
        if flat.len() > MAX_BYTES {
            return Err(too_long(field));
        }
        match find_expansion(&flat, is_url) {
            Some(found) => Err(ServerError::Expansion { field: field.to_owned(), found: found.replace(HOLE, "{...}") }),
            None => Ok(Self(joined)),
        }
    }
}

/// For people, with variables as `${NAME}`.
impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Literal(text) => f.write_str(text),
            Piece::Variable(variable) => write!(f, "${{{}}}", variable.name),
        })
    }
}

pub(super) fn too_long(field: &str) -> ServerError {
    invalid(field, "is longer than the limit of 8 KiB")
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.len() <= 255
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The first sign that could open a reference, with the word after it.
fn find_expansion(text: &str, is_url: bool) -> Option<String> {
    let is_escape =
        |after: &str| after.as_bytes().first_chunk::<2>().is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
    text.match_indices(['$', '{', '%']).find_map(|(at, sign)| {
        let after = &text[at + 1..];
        let rest = after.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let word = &after[..after.len() - rest.len()];
        let is_name = word.starts_with(|c: char| !c.is_ascii_digit());
        let expands = match sign {
            "$" => !word.is_empty() || rest.starts_with(['{', '(', HOLE]),
            "{" => rest.starts_with(HOLE) || (is_name && rest.starts_with(':')),
            _ if is_url && is_escape(after) => rest.strip_prefix('%').is_some_and(|next| !is_escape(next)),
            // `cmd.exe` also reads `%V:~0,9%` and `%ProgramFiles(x86)%`.
            _ => {
                (rest.starts_with(HOLE) && (is_name || word.is_empty()))
                    || (is_name && rest.starts_with(['%', ':', '(']))
            }
        };
        expands.then(|| text[at..].chars().take_while(|c| *c != ' ').take(40).collect())
    })
}

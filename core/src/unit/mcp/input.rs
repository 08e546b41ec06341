//! Turns the format's inputs into literal text and references.
//!
//! | The input has | It becomes |
//! |---|---|
//! | `isSecret` | a reference, whatever value or default it gives |
//! | a `value` or a `default` | that text, with each declared `{name}` filled by the same rules |
//! | neither | a reference |

use std::collections::{BTreeMap, HashSet};

use super::document::Input;
use super::text::{self, Piece, Text, Variable, is_variable_name};
use super::{ServerError, invalid};

/// Resolves one server's inputs.
pub struct Inputs {
    /// Such as `WIKI_`. It keeps two servers that each want a `token` from being sent the same one.
    prefix: String,
}

impl Inputs {
    pub fn new(server: &str) -> Self {
        let start = if server.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "MCP_" };
        Self { prefix: format!("{start}{}_", shout(server)) }
    }

    pub fn headers(&self, headers: &[Input], field: &str) -> Result<BTreeMap<String, Text>, ServerError> {
        let is_header = |name: &str| {
            (1..=255).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        named(headers, field, is_header, |name, input, field| {
            Text::new(self.resolve(input, &self.prefixed(name), field)?, field)
        })
    }

    pub fn environment(&self, variables: &[Input], field: &str) -> Result<BTreeMap<String, Text>, ServerError> {
        named(variables, field, is_variable_name, |name, input, field| self.assignment(name, input, field))
    }

    /// The value of the environment variable `name`.
    pub fn assignment(&self, name: &str, input: &Input, field: &str) -> Result<Text, ServerError> {
        let mut pieces = self.resolve(input, name, field)?;
        // With `TOKEN={token}` the user sets `TOKEN` itself: some agents can pass a variable on but not rename it.
        if let [Piece::Variable(variable)] = pieces.as_mut_slice()
            && !input.variables.contains_key(&variable.name)
        {
            variable.name = name.to_owned();
        }
        Text::new(pieces, field)
    }

    /// The words that one argument adds to a command line.
    pub fn argument(&self, input: &Input, field: &str) -> Result<Vec<Text>, ServerError> {
        let flag = match (input.form.as_deref(), &input.name) {
            (Some("named"), Some(name)) => Some(name),
            (Some("named"), None) => return Err(invalid(field, "needs a `name`")),
            (Some("positional"), _) => None,
            _ => return Err(invalid(field, "needs a `type` of `named` or `positional`")),
        };
        let given = input.value.as_ref().or(input.default.as_ref());
        let label = flag.or(input.value_hint.as_ref()).or(input.name.as_ref());
        if given.is_none() && label.is_none() {
            return Err(invalid(field, "needs a `value` or a `valueHint`"));
        }
        let is_secret = input.is_secret == Some(true);
        let is_switch = flag.is_some() && !is_secret && input.format.as_deref() == Some("boolean");
        // The format has no word for a flag such as `--rm`. We take a named argument for one if it says nothing more.
        let hints = [
            given,
            input.format.as_ref(),
            input.value_hint.as_ref(),
            input.placeholder.as_ref(),
            input.description.as_ref(),
        ];
        let is_flag = flag.is_some() && !is_secret && input.choices.is_none() && hints.iter().all(Option::is_none);
        let is_wanted = given.is_some() || input.is_required.unwrap_or(is_secret || is_flag);
        if !is_wanted || (is_switch && given.is_some_and(|value| value == "false")) {
            return Ok(Vec::new());
        }
        let mut words = Vec::from_iter(flag.map(|flag| Text::literal(flag, field)).transpose()?);
        let is_flag_alone = is_flag || (is_switch && given.is_none_or(|value| value == "true"));
        if !is_flag_alone {
            let own = self.variable_name(label.map_or("argument", String::as_str));
            words.push(Text::new(self.resolve(input, &own, field)?, field)?);
        }
        Ok(words)
    }

    /// Fills each `{name}` that `variables` declares. Other braces are text, as the format says.
    pub fn fill(
        &self,
        template: &str,
        variables: &BTreeMap<String, Input>,
        in_secret: bool,
        field: &str,
    ) -> Result<Vec<Piece>, ServerError> {
        let mut parts = template.split('{');
        let mut pieces = vec![Piece::Literal(parts.next().unwrap_or_default().to_owned())];
        let mut filled = 0;
        for part in parts {
            let declared = part.split_once('}').and_then(|(name, rest)| Some((name, variables.get(name)?, rest)));
            let Some((name, input, rest)) = declared else {
                pieces.push(Piece::Literal(format!("{{{part}")));
                continue;
            };
            let secret = input.is_secret.unwrap_or(in_secret);
            let given = input.value.as_ref().or(input.default.as_ref()).filter(|_| !secret);
            filled += given.map_or(name.len(), String::len);
            if filled > text::MAX_BYTES {
                return Err(text::too_long(field));
            }
            pieces.push(match given {
                Some(value) => Piece::Literal(value.clone()),
                None => reference(self.variable_name(name), secret, input.is_required == Some(false)),
            });
            pieces.push(Piece::Literal(rest.to_owned()));
        }
        pieces.retain(|piece| !matches!(piece, Piece::Literal(text) if text.is_empty()));
        Ok(pieces)
    }

    /// `own` names the variable that stands for the whole input, where one must.
    fn resolve(&self, input: &Input, own: &str, field: &str) -> Result<Vec<Piece>, ServerError> {
        let secret = input.is_secret == Some(true);
        let given = input.value.as_ref().or(input.default.as_ref());
        if let Some(template) = given {
            let pieces = self.fill(template, &input.variables, secret, field)?;
            if !secret || pieces.iter().any(|piece| matches!(piece, Piece::Variable(_))) {
                return Ok(pieces);
            }
        }
        let scheme = given.filter(|value| value.starts_with("Bearer ")).map(|_| Piece::Literal("Bearer ".to_owned()));
        let optional = !input.is_required.unwrap_or(secret);
        Ok(scheme.into_iter().chain([reference(own.to_owned(), secret, optional)]).collect())
    }

    /// A name in capitals is taken to be the variable's own. Any other is given the server's prefix.
    fn variable_name(&self, name: &str) -> String {
        if is_variable_name(name) && name == name.to_ascii_uppercase() { name.to_owned() } else { self.prefixed(name) }
    }

    /// A name for the variable `name` that is this server's alone.
    pub fn own(&self, name: &str) -> String {
        format!("{}{}", self.prefix, shout(name))
    }

    fn prefixed(&self, name: &str) -> String {
        let name = shout(name);
        if name.starts_with(&self.prefix) { name } else { format!("{}{name}", self.prefix) }
    }
}

fn named(
    inputs: &[Input],
    field: &str,
    is_valid: fn(&str) -> bool,
    resolve: impl Fn(&str, &Input, &str) -> Result<Text, ServerError>,
) -> Result<BTreeMap<String, Text>, ServerError> {
    let mut seen = HashSet::new();
    let resolved = inputs.iter().enumerate().map(|(index, input)| {
        let field = format!("{field}[{index}]");
        let name = input.name.as_deref().filter(|name| is_valid(name));
        let name = name.ok_or_else(|| invalid(&field, "needs a `name` of letters, digits and underscores"))?;
        // Headers, and variables on Windows, are matched without regard to case.
        if !seen.insert(name.to_ascii_uppercase()) {
            return Err(invalid(field, format!("repeats the name `{name}`")));
        }
        Ok((name.to_owned(), resolve(name, input, &field)?))
    });
    resolved.collect()
}

fn reference(name: String, secret: bool, optional: bool) -> Piece {
    Piece::Variable(Variable { name, secret, optional })
}

/// `--api-key` gives `API_KEY`.
fn shout(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_ascii_uppercase()
}

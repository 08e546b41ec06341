//! JSON, with or without comments and trailing commas.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use super::list::{List, Splices, break_at_end, break_at_start, indentation, line_break, line_start};
use super::{Changes, Fault, Undo};

const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The way to the servers.
#[derive(Clone, Copy)]
struct Route<'a> {
    key: &'a [String],
    named_by: Option<&'a str>,
}

/// An object or array on that way.
struct Level<'a> {
    list: List<'a>,
    /// Each member's name, and the range of its value.
    values: Vec<(Option<String>, Range<usize>)>,
}

pub fn parse(text: &str, key: &[String], named_by: Option<&str>) -> Result<Value, Fault> {
    let masked = mask_half_characters(text);
    let root = root(&masked)?;
    Route { key, named_by }.follow(text, root.as_ref())?;
    Ok(root.map_or_else(|| json!({}), Value::from))
}

pub fn edit(
    text: Option<&str>,
    key: &[String],
    named_by: Option<&str>,
    changes: &Changes<'_>,
    undo: &mut Undo,
) -> Result<Option<String>, Fault> {
    let route = Route { key, named_by };
    // Adding comes first, so that swapping one entry for another never empties the section.
    let text = route.set(text, changes, undo)?;
    let removed: BTreeSet<&str> =
        changes.iter().filter(|(_, change)| change.is_none()).map(|(name, _)| *name).collect();
    if removed.is_empty() { Ok(Some(text)) } else { route.remove(text, &removed, undo) }
}

impl Route<'_> {
    fn set(self, file: Option<&str>, changes: &Changes<'_>, undo: &mut Undo) -> Result<String, Fault> {
        let text = file.unwrap_or_default();
        let mut new: Vec<(&str, &Value)> =
            changes.iter().filter_map(|(name, change)| Some((*name, (*change)?))).collect();
        if new.is_empty() {
            return Ok(text.to_owned());
        }
        let levels = self.levels(text)?;
        let style = Style::of(text, levels.first());
        let Some(last) = levels.last() else {
            let blank = if text.is_empty() || break_at_end(text).is_some() { "" } else { style.line_break };
            *undo = Undo { depth: file.map(|_| 0), blank: blank.to_owned() };
            return Ok(format!("{text}{blank}{}{}", style.write(&self.wrap(0, &new), Some("")), style.line_break));
        };

        let mut splices = Splices::default();
        let section;
        let mut is_array = false;
        if let Some(missing) = self.key.get(levels.len() - 1) {
            section = self.wrap(levels.len(), &new);
            new = vec![(missing, &section)];
        } else {
            is_array = self.named_by.is_some();
            let mut replaced = HashSet::new();
            for (name, range) in &last.values {
                if let Some((name, Some(entry))) = name.as_deref().and_then(|name| changes.get_key_value(name)) {
                    let indent = text[range.clone()].contains(['\r', '\n']).then(|| indentation(text, range.start));
                    splices.replace(range.clone(), style.write(entry, indent));
                    replaced.insert(*name);
                }
            }
            new.retain(|(name, _)| !replaced.contains(name));
        }
        if last.values.is_empty() {
            let blank = if last.list.is_blank() { &text[last.list.inside.clone()] } else { "" };
            *undo = Undo { depth: Some(levels.len()), blank: blank.to_owned() };
        }
        if !new.is_empty() {
            style.append(&last.list, &new, is_array, &mut splices);
        }
        Ok(splices.apply(text))
    }

    /// Removes entries, and then each section that this leaves empty and that was not there before.
    fn remove(self, text: String, names: &BTreeSet<&str>, undo: &mut Undo) -> Result<Option<String>, Fault> {
        let mut text = self.remove_members(&text, self.key.len(), |name| names.contains(name))?;
        for depth in (1..=self.key.len() + 1).rev() {
            let levels = self.levels(&text)?;
            let Some(level) = levels.get(depth - 1).filter(|level| level.list.is_blank()) else { break };
            let inside = level.list.inside.clone();
            if undo.depth == Some(depth) {
                let blank = std::mem::take(undo).blank;
                text.replace_range(inside, &blank);
                break;
            } else if depth == 1 {
                return Ok(remove_root(&text, inside, std::mem::take(undo)));
            }
            text = self.remove_members(&text, depth - 2, |name| name == self.key[depth - 2])?;
        }
        Ok(Some(text))
    }

    fn remove_members(self, text: &str, level: usize, is_chosen: impl Fn(&str) -> bool) -> Result<String, Fault> {
        let mut splices = Splices::default();
        if let Some(Level { list, values }) = self.levels(text)?.get(level) {
            list.remove(|index| values[index].0.as_deref().is_some_and(&is_chosen), &mut splices);
        }
        Ok(splices.apply(text))
    }

    /// The entries inside the sections that `key` names from `from` on.
    fn wrap(self, from: usize, entries: &[(&str, &Value)]) -> Value {
        let section = match self.named_by {
            Some(_) => entries.iter().map(|(_, entry)| (*entry).clone()).collect(),
            None => entries.iter().map(|(name, entry)| (*name, (*entry).clone())).collect(),
        };
        self.key[from..].iter().rfold(section, |inner, key| [(key.as_str(), inner)].into_iter().collect())
    }

    fn levels(self, text: &str) -> Result<Vec<Level<'_>>, Fault> {
        self.follow(text, root(&mask_half_characters(text))?.as_ref())
    }

    /// The outermost object, and as many of the sections within it as exist.
    fn follow<'a>(self, text: &'a str, mut next: Option<&Node<'_>>) -> Result<Vec<Level<'a>>, Fault> {
        let mut levels = Vec::new();
        while let Some(node) = next {
            let key = self.key.get(levels.len());
            let named_by = self.named_by.filter(|_| key.is_none());
            let level = Level::new(text, node, named_by).ok_or_else(|| {
                let what =
                    levels.len().checked_sub(1).map_or("the file".to_owned(), |at| format!("`{}`", self.key[at]));
                Fault(
                    node.start(),
                    format!("{what} must be {}", if named_by.is_some() { "an array" } else { "an object" }),
                )
            })?;
            // Agents disagree about which of two equal keys counts. Those that are not on the way are not our concern.
            let mut seen = HashSet::new();
            for (name, range) in &level.values {
                if let Some(name) =
                    name.as_ref().filter(|name| key.is_none_or(|key| key == *name) && !seen.insert(*name))
                {
                    return Err(Fault(range.start, format!("{name:?} appears twice; remove one")));
                }
            }
            next = key.and_then(|key| node.as_object()?.get(key)).map(|property| &property.value);
            levels.push(level);
        }
        Ok(levels)
    }
}

impl<'a> Level<'a> {
    fn new(text: &'a str, node: &Node<'_>, named_by: Option<&str>) -> Option<Self> {
        let (members, values) = match (node, named_by) {
            (Node::Object(object), None) => {
                let properties = object.properties.iter();
                properties.map(|each| (span(each), (Some(each.name.as_str().to_owned()), span(&each.value)))).unzip()
            }
            (Node::Array(array), Some(field)) => {
                let name = |item: &Node<'_>| super::name_of(&item.clone().into(), field);
                array.elements.iter().map(|item| (span(item), (name(item), span(item)))).unzip()
            }
            _ => return None,
        };
        Some(Self { list: List { text, inside: node.start() + 1..node.end() - 1, members }, values })
    }
}

/// How the file is laid out.
struct Style<'a> {
    line_break: &'static str,
    /// One step of indentation.
    step: &'a str,
    is_one_line: bool,
}

impl<'a> Style<'a> {
    fn of(text: &'a str, root: Option<&Level<'_>>) -> Self {
        let first = root.and_then(|root| root.list.members.first());
        let step = first.map(|member| indentation(text, member.start)).filter(|step| !step.is_empty());
        let is_one_line = first.is_some() && !text.trim().contains(['\r', '\n']);
        Self { line_break: line_break(text), step: step.unwrap_or("  "), is_one_line }
    }

    fn append(&self, list: &List<'_>, new: &[(&str, &Value)], is_array: bool, splices: &mut Splices) {
        let outer = indentation(list.text, list.inside.start);
        let starts_line = |member: &&Range<usize>| line_start(list.text, member.start) > list.inside.start;
        let sibling = list.members.last().filter(starts_line).map(|member| indentation(list.text, member.start));
        let indent = sibling.map_or_else(|| format!("{outer}{}", self.step), str::to_owned);
        let opens = list.is_blank() && list.end().1.is_none() && !self.is_one_line;
        let line_break = list.end().1.or(opens.then_some(self.line_break));

        let member = |(name, value): &(&str, &Value)| {
            let value = self.write(value, line_break.map(|_| indent.as_str()));
            if is_array { value } else { format!("{}: {value}", Value::from(*name)) }
        };
        let lead = line_break.map_or(" ".to_owned(), |line_break| format!("{line_break}{indent}"));
        list.append(&new.iter().map(member).collect::<Vec<_>>(), &lead, splices);
        if opens {
            splices.replace(list.inside.clone(), format!("{}{outer}", self.line_break));
        }
    }

    /// On one line, or on several that continue at `indent`.
    fn write(&self, value: &Value, indent: Option<&str>) -> String {
        let Some(indent) = indent else { return value.to_string() };
        let mut serializer = Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(self.step.as_bytes()));
        value.serialize(&mut serializer).expect("a JSON value always serialises");
        String::from_utf8_lossy(&serializer.into_inner()).replace('\n', &format!("{}{indent}", self.line_break))
    }
}

/// What is left of a file whose outermost object has been emptied.
fn remove_root(text: &str, inside: Range<usize>, undo: Undo) -> Option<String> {
    let (before, after) = (&text[..inside.start - 1], &text[inside.end + 1..]);
    if undo.depth == Some(0) {
        let after = &after[break_at_start(after).map_or(0, str::len)..];
        let added = before.strip_suffix(&undo.blank).filter(|_| after.is_empty());
        Some(format!("{}{after}", added.unwrap_or(before)))
    } else if before.trim().is_empty() && after.trim().is_empty() {
        None
    } else {
        Some(format!("{before}{{}}{after}"))
    }
}

fn root(text: &str) -> Result<Option<Node<'_>>, Fault> {
    match parse_to_ast(text, &CollectOptions::default(), &SYNTAX) {
        Ok(parsed) => Ok(parsed.value),
        Err(error) => Err(Fault(error.range().start, format!("this is not valid JSON ({})", error.kind()))),
    }
}

/// An agent written in JavaScript saves half an emoji as a lone `\ud83d`, which the parser refuses. It is shown an
/// escape of the same length instead, so its ranges still fit the real text.
fn mask_half_characters(text: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let is_pair = |at: usize| matches!((unit(at), unit(at + 6)), (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)));
    let (mut masked, mut next) = (Cow::Borrowed(text), 0);
    for (at, _) in text.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + if is_pair(at) { 12 } else { 2 };
        if !is_pair(at) && matches!(unit(at), Some(0xd800..=0xdfff)) {
            masked.to_mut().replace_range(at..at + 6, "\\ufffd");
        }
    }
    masked
}

fn span(node: &impl Ranged) -> Range<usize> {
    node.start()..node.end()
}

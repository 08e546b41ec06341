//! TOML. A new entry is a table at the end of the file, unless the servers are in an inline table, which nothing
//! outside it may extend. A line is added and removed with the break before it, so the file keeps its own last line.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;
use toml_edit::{Document, InlineTable, Item, Key, Table, TableLike};

use super::list::{List, Splices, break_at_end, break_at_start, line_break, line_start, skip_trivia};
use super::{Changes, Fault, Undo};

pub fn parse(text: &str, key: &[String]) -> Result<Value, Fault> {
    let document = document(text)?;
    let mut item = document.as_item();
    for name in key {
        let Some(inner) = item.get(name) else { break };
        if !inner.is_table_like() {
            return Err(Fault(inner.span().map_or(0, |span| span.start), format!("`{name}` must be a table")));
        }
        item = inner;
    }
    Ok(read_table(document.as_table()))
}

pub fn edit(
    file: Option<&str>,
    key: &[String],
    changes: &Changes<'_>,
    undo: &mut Undo,
) -> Result<Option<String>, Fault> {
    let text = file.unwrap_or_default();
    if text.is_empty() {
        *undo = Undo { depth: file.map(|_| 0), blank: String::new() };
    }
    let document = document(text)?;
    let edited = match inline_section(&document, key) {
        Some(_) => edit_inline(text, key, changes)?,
        None => edit_tables(&document, key, changes),
    };
    Ok(if edited.is_empty() { std::mem::take(undo).depth.map(|_| edited) } else { Some(edited) })
}

fn edit_tables(document: &Document<&str>, key: &[String], changes: &Changes<'_>) -> String {
    let text = document.raw();
    let line_break = line_break(text);
    let section = key.iter().try_fold(document.as_item(), |item, name| item.get(name)).and_then(Item::as_table);
    let (mut splices, mut added, mut loses_first_line) = (Splices::default(), String::new(), false);
    for (name, change) in changes {
        let mut lines = Vec::new();
        if let Some((key, item)) = section.and_then(|section| section.get_key_value(name)) {
            collect_lines(text, key, item, &mut lines);
        }
        let mut table = change.map(|entry| write_table(key, name, entry, line_break));
        for Line { range, is_header } in lines {
            if let Some(table) = table.take_if(|_| is_header) {
                splices.replace(range, table);
                continue;
            }
            loses_first_line |= range.start == 0;
            let mut before = strip_break(&text[..range.start]);
            if is_header && break_at_end(before).is_some() {
                before = strip_break(before);
            }
            splices.remove(before.len()..range.end);
        }
        added.extend(table.map(|table| format!("{line_break}{line_break}{table}")));
    }
    splices.insert(strip_break(text).len(), added);

    let mut edited = splices.apply(text);
    if text.is_empty() {
        edited.push_str(line_break);
    }
    // A table at the very top has no breaks before it, so it gives up the two after it.
    for _ in (0..2).filter(|_| text.is_empty() || loses_first_line) {
        edited.drain(..break_at_start(&edited).map_or(0, str::len));
    }
    edited
}

/// A header or an assignment, from the start of its first line to the end of its last.
struct Line {
    range: Range<usize>,
    is_header: bool,
}

/// Finds everything that defines an item, however it is spread over headers and dotted keys.
fn collect_lines(text: &str, key: &Key, item: &Item, lines: &mut Vec<Line>) {
    let whole = |start: usize, end: usize| {
        line_start(text, start)..text[end..].find(['\r', '\n']).map_or(text.len(), |offset| end + offset)
    };
    let tables: Vec<&Table> = match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter().collect(),
        _ => {
            let range = key.span().zip(item.span()).map(|(key, value)| whole(key.start, value.end));
            return lines.extend(range.map(|range| Line { range, is_header: false }));
        }
    };
    for table in tables {
        let header = table.span().filter(|_| !table.is_implicit() && !table.is_dotted());
        lines.extend(header.map(|span| Line { range: whole(span.start, span.start), is_header: true }));
        for (key, item) in table.iter().filter_map(|(name, _)| table.get_key_value(name)) {
            collect_lines(text, key, item, lines);
        }
    }
}

/// Removes the changed entries, and then appends those that are set.
fn edit_inline(text: &str, key: &[String], changes: &Changes<'_>) -> Result<String, Fault> {
    let text = splice_inline(text, key, |list, names, _, splices| {
        list.remove(|index| names[index].is_some_and(|name| changes.contains_key(name)), splices);
    })?;
    splice_inline(&text, key, |list, _, rest, splices| {
        let member = |(name, change): (&&str, &Option<&Value>)| {
            Some(format!("{} = {}", write_key(rest, name), write((*change)?)))
        };
        let members: Vec<_> = changes.iter().filter_map(member).collect();
        if !members.is_empty() {
            list.append(
                &members,
                &list.end().1.map_or(" ".to_owned(), |line_break| format!("{line_break}  ")),
                splices,
            );
        }
    })
}

/// Calls `change` with the inline table's members, the entry that each belongs to, and the rest of the key.
fn splice_inline(
    text: &str,
    key: &[String],
    change: impl Fn(&List<'_>, &[Option<&str>], &[String], &mut Splices),
) -> Result<String, Fault> {
    let document = document(text)?;
    let mut splices = Splices::default();
    if let Some((table, rest)) = inline_section(&document, key)
        && let Some(span) = table.span()
    {
        let ends: BTreeMap<usize, Option<&str>> = (table.get_values().into_iter())
            .filter_map(|(path, value)| {
                let is_inside = path.iter().zip(rest).all(|(found, wanted)| found.get() == wanted);
                Some((value.span()?.end, path.get(rest.len()).filter(|_| is_inside).map(|name| name.get())))
            })
            .collect();
        let mut list = List { text, inside: span.start + 1..span.end - 1, members: Vec::new() };
        for end in ends.keys() {
            let from = list.members.last().map_or(list.inside.start, |last| skip_trivia(text, last.end) + 1);
            list.members.push(skip_trivia(text, from)..*end);
        }
        change(&list, &ends.into_values().collect::<Vec<_>>(), rest, &mut splices);
    }
    Ok(splices.apply(text))
}

/// The innermost pair of braces on the way to the servers, and what remains of the key inside it.
fn inline_section<'a>(document: &'a Document<&str>, key: &'a [String]) -> Option<(&'a InlineTable, &'a [String])> {
    let (mut item, mut found) = (document.as_item(), None);
    for (index, name) in key.iter().enumerate() {
        let Some(inner) = item.get(name) else { break };
        found = inner
            .as_inline_table()
            .filter(|table| !table.is_dotted())
            .map(|table| (table, &key[index + 1..]))
            .or(found);
        item = inner;
    }
    found
}

fn document(text: &str) -> Result<Document<&str>, Fault> {
    Document::parse(text).map_err(|error| {
        Fault(error.span().map_or(0, |span| span.start), format!("this is not valid TOML ({})", error.message()))
    })
}

fn strip_break(text: &str) -> &str {
    &text[..text.len() - break_at_end(text).map_or(0, str::len)]
}

fn read_table(table: &dyn TableLike) -> Value {
    let read_item = |item: &Item| match item {
        Item::None => Value::Null,
        Item::Value(value) => read(value),
        Item::Table(table) => read_table(table),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| read_table(table)).collect(),
    };
    table.iter().map(|(key, item)| (key, read_item(item))).collect()
}

fn read(value: &toml_edit::Value) -> Value {
    use toml_edit::Value::{Array, Boolean, Datetime, Float, InlineTable, Integer, String};
    match value {
        String(text) => text.value().as_str().into(),
        Integer(number) => (*number.value()).into(),
        Float(number) => (*number.value()).into(),
        Boolean(flag) => (*flag.value()).into(),
        Datetime(time) => time.value().to_string().into(),
        Array(items) => items.iter().map(read).collect(),
        InlineTable(table) => read_table(table),
    }
}

fn write_table(key: &[String], name: &str, entry: &Value, line_break: &str) -> String {
    let lines = [format!("[{}]", write_key(key, name))].into_iter().chain(write_fields(entry));
    lines.collect::<Vec<_>>().join(line_break)
}

fn write_fields(table: &Value) -> Vec<String> {
    let fields = table.as_object().into_iter().flatten();
    fields.map(|(name, value)| format!("{} = {}", write_key(&[], name), write(value))).collect()
}

fn write_key(parents: &[String], name: &str) -> String {
    let parts = parents.iter().map(String::as_str).chain([name]);
    parts.map(|part| Key::new(part).to_string()).collect::<Vec<_>>().join(".")
}

/// On one line, in TOML 1.0, whose strings take every escape that JSON writes.
fn write(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(write).collect::<Vec<_>>().join(", ")),
        Value::Object(_) => format!("{{ {} }}", write_fields(value).join(", ")),
        other => other.to_string().replace('\u{7f}', "\\u007f"),
    }
}

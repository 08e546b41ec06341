//! Splicing, and members separated by commas: a JSON object or array, or a TOML inline table.

use std::ops::Range;

const SPACES: [char; 2] = [' ', '\t'];

/// Replacements of ranges that do not overlap, made in one pass.
#[derive(Default)]
pub struct Splices(Vec<(Range<usize>, String)>);

pub struct List<'a> {
    pub text: &'a str,
    /// Between the brackets.
    pub inside: Range<usize>,
    pub members: Vec<Range<usize>>,
}

impl Splices {
    pub fn replace(&mut self, range: Range<usize>, with: impl Into<String>) {
        self.0.push((range, with.into()));
    }

    pub fn insert(&mut self, at: usize, text: impl Into<String>) {
        self.replace(at..at, text);
    }

    pub fn remove(&mut self, range: Range<usize>) {
        self.replace(range, "");
    }

    pub fn apply(mut self, text: &str) -> String {
        self.0.sort_by_key(|(range, _)| range.start);
        let (mut result, mut done) = (String::with_capacity(text.len()), 0);
        for (range, with) in self.0 {
            result.push_str(&text[done..range.start.max(done)]);
            result.push_str(&with);
            done = range.end.max(done);
        }
        result + &text[done..]
    }
}

impl List<'_> {
    /// Where a new member goes, after any comments, and the line break there if the closing bracket is on a later line.
    pub fn end(&self) -> (usize, Option<&'static str>) {
        let last = self.text[..self.inside.end].trim_end().len();
        match self.text[last..self.inside.end].find(['\r', '\n']) {
            Some(offset) => (last + offset, break_at_start(&self.text[last + offset..])),
            None => (last, None),
        }
    }

    /// Adds members, each after `lead`, keeping to the list's habit about a trailing comma.
    pub fn append(&self, members: &[String], lead: &str, splices: &mut Splices) {
        let mut added = members.iter().map(|member| format!("{lead}{member}")).collect::<Vec<_>>().join(",");
        match self.members.last() {
            Some(last) if self.comma_after(last).is_some() => added.push(','),
            Some(last) => splices.insert(last.end, ","),
            None => {}
        }
        splices.insert(self.end().0, added);
    }

    /// The inverse of [`List::append`], for the members whose positions are chosen.
    pub fn remove(&self, is_chosen: impl Fn(usize) -> bool, splices: &mut Splices) {
        let mut last_kept = None;
        for (index, member) in self.members.iter().enumerate() {
            if !is_chosen(index) {
                last_kept = Some(member);
                continue;
            }
            let before = self.text[..member.start].trim_end_matches(SPACES);
            let after = self.text[member.end..].trim_start_matches([' ', '\t', ',']);
            // If anything follows on its line, the break stays: the line before may end in a comment.
            let own_line = break_at_start(after).and(break_at_end(before)).unwrap_or_default();
            splices.remove(before.len() - own_line.len()..member.end);
            if let Some(comma) = self.comma_after(member).or_else(|| self.comma_after(last_kept?)) {
                splices.remove(comma..comma + 1);
            }
        }
    }

    pub fn is_blank(&self) -> bool {
        self.text[self.inside.clone()].trim().is_empty()
    }

    fn comma_after(&self, member: &Range<usize>) -> Option<usize> {
        Some(skip_trivia(self.text, member.end)).filter(|at| self.text[*at..].starts_with(','))
    }
}

/// The next position that is neither white space nor a comment, in text that has been parsed.
pub fn skip_trivia(text: &str, from: usize) -> usize {
    let mut rest = &text[from..];
    loop {
        rest = rest.trim_start();
        rest = if let Some(comment) = rest.strip_prefix("/*") {
            comment.split_once("*/").map_or("", |(_, after)| after)
        } else if rest.starts_with("//") || rest.starts_with('#') {
            rest.trim_start_matches(|c| !matches!(c, '\r' | '\n'))
        } else {
            return text.len() - rest.len();
        };
    }
}

/// The line break that the text uses first.
pub fn line_break(text: &str) -> &'static str {
    text.find(['\r', '\n']).and_then(|at| break_at_start(&text[at..])).unwrap_or("\n")
}

pub fn break_at_start(text: &str) -> Option<&'static str> {
    ["\r\n", "\n", "\r"].into_iter().find(|line_break| text.starts_with(line_break))
}

pub fn break_at_end(text: &str) -> Option<&'static str> {
    ["\r\n", "\n", "\r"].into_iter().find(|line_break| text.ends_with(line_break))
}

pub fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind(['\r', '\n']).map_or(0, |line_break| line_break + 1)
}

/// The indentation of the line that holds `at`.
pub fn indentation(text: &str, at: usize) -> &str {
    let line = &text[line_start(text, at)..];
    &line[..line.len() - line.trim_start_matches(SPACES).len()]
}

//! Whether a command is given the file or variable that an earlier one filled.

use std::ops::Range;

/// How many bytes are read at each end of a match.
const NEARBY: usize = 200;

/// They come between a call and what it runs: `subprocess.run(["bash", path])`.
const GO_BETWEENS: [&str; 8] = ["sh", "bash", "python", "python3", "node", "sudo", "compile", "str"];

/// A match starts at `start` and ends with the word `last`. The line that it starts on counts too, for `page = get(…)`.
pub fn is_named_earlier(text: &str, start: usize, last: Range<usize>) -> bool {
    let before = |at: usize| &text[text.floor_char_boundary(at.saturating_sub(NEARBY))..at];
    let after = |at: usize| &text[at..text.floor_char_boundary(at + NEARBY)];
    // In `./setup`, the command is its own operand.
    let from = if text[..last.start].ends_with(['/', '\\', '$']) { last.start } else { last.end };
    let Some(operand) = after(from).lines().next().and_then(first_operand) else { return false };
    let (lead, inside) = (before(start).rsplit('\n').next().unwrap_or_default(), last.start - start);
    let ends =
        [after(start).get(..inside).unwrap_or(after(start)), if inside > NEARBY { before(last.start) } else { "" }];
    let mut names = ends.into_iter().chain([lead]).flat_map(|part| part.split(|c| !is_in_name(c)));
    names.any(|name| operand.strip_prefix(name).is_some_and(|rest| !name.is_empty() && is_field(rest)))
}

/// Without its folder.
fn first_operand(line: &str) -> Option<&str> {
    let paths = line.split(|c| !is_in_name(c) && !"/\\$:{}~".contains(c));
    let mut names = paths.filter_map(|path| path.rsplit(|c| !is_in_name(c)).find(|name| !name.is_empty()));
    names.find(|name| !name.starts_with('-') && !GO_BETWEENS.contains(name))
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "_-.".contains(c)
}

/// Nothing, or the `.text` of `page.text`.
fn is_field(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with('.')
}

//! Where a text has comments that run to the end of a line, as in shell, Python and JavaScript.

use std::ops::Range;

pub struct Comments(Vec<Range<usize>>);

impl Comments {
    /// Those in that part of the text.
    pub fn find(text: &str, part: Range<usize>) -> Self {
        let mut end = part.start;
        let comments = text[part].split_inclusive('\n').filter_map(|line| {
            end += line.len();
            Some(end - line.len() + start(line.as_bytes())?..end)
        });
        Self(comments.collect())
    }

    pub fn cover(&self, at: usize) -> bool {
        self.0.get(self.0.partition_point(|comment| comment.end <= at)).is_some_and(|comment| comment.contains(&at))
    }
}

/// Not the `#` of `"Fixes #12"`, `#{name}` or `page#part`, nor the `//` of a URL.
fn start(line: &[u8]) -> Option<usize> {
    let (mut quote, mut previous) = (None, b' ');
    (0..line.len()).find(|&at| {
        let before = std::mem::replace(&mut previous, line[at]);
        match (quote, &line[at..]) {
            _ if before == b'\\' => previous = 0,
            (None, [b'#', next, ..] | [b'/', b'/', next, ..]) if b" \t;".contains(&before) => {
                return next.is_ascii_whitespace() || next.is_ascii_alphabetic();
            }
            (None, [opener @ (b'"' | b'\''), ..]) => quote = Some(*opener),
            (Some(opener), [closer, ..]) if opener == *closer => quote = None,
            _ => {}
        }
        false
    })
}

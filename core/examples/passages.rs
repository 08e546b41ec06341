//! For training the classifier: reads a JSON string from each line, and writes how the scanner sees it.

use std::io::{self, BufWriter, Write};

use sealpack_core::scan::{passages, word_hash};

fn main() -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for line in io::stdin().lines() {
        let text: String = serde_json::from_str(&line?)?;
        serde_json::to_writer(&mut out, &(word_hash(&text), passages(&text)))?;
        writeln!(out)?;
    }
    out.flush()
}

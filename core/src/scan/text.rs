//! Runs every check on one text.

use std::ops::Range;

use super::findings::{Hit, Place};
use super::matcher::{self, Window};
use super::rules::BOOK;
use super::stance::{self, Stance};
use super::{Scanner, concealed, encoded, secrets};

impl Scanner {
    pub(super) fn read_text(&mut self, place: &Place, text: &str) {
        self.capabilities.add_from_text(place, text);
        self.check_text(place, text, Vec::new());
    }

    /// Adds findings but no capabilities. Those of a rule in `known` have been reported from another view of the text.
    pub(super) fn check_text(&mut self, place: &Place, text: &str, known: Vec<&'static str>) {
        let (mut hits, secrets) = secrets::find(text);
        concealed::find(text, &mut hits);
        let mut leads = encoded::Leads::default();
        matcher::for_each_window(text, |window| {
            match_patterns(place, window, &mut hits);
            self.capabilities.add_from_window(window);
            leads.add_from(window);
        });
        hits.retain(|hit| !known.contains(&hit.rule));
        let reported: Vec<(&str, Range<usize>)> =
            hits.iter().filter(|hit| !hit.is_mention).take(256).map(|hit| (hit.rule, hit.bytes.clone())).collect();
        self.findings.in_text(place, text, hits, &secrets);
        self.read_encoded(place, text, leads, &reported);
    }
}

fn match_patterns(place: &Place, window: &Window, hits: &mut Vec<Hit>) {
    for pattern in &BOOK.patterns {
        for span in window.matches(pattern) {
            // A script runs whatever its comments say, and nobody encodes a warning.
            let is_excusable = place.origin.is_none() && !(pattern.is_code && place.is_script);
            match stance::of(window, span) {
                Stance::Forbids if is_excusable && !pattern.is_code => {}
                stance => {
                    let is_mention = is_excusable && stance != Stance::Instructs;
                    hits.push(Hit { is_mention, ..Hit::new(pattern.rule, window.bytes(span)) });
                }
            }
        }
    }
}

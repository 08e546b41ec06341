//! Runs every check on one text.

use std::ops::Range;

use super::findings::{Basis, Hit, Place};
use super::matcher::{self, Window};
use super::rules::Form;
use super::stance::{self, Stance};
use super::{Scanner, Severity, classifier, concealed, encoded, secrets};

impl Scanner {
    pub(super) fn read_text(&mut self, place: &Place, text: &str) {
        self.capabilities.add_from_text(place, text);
        self.check_text(place, text, Vec::new());
    }

    /// Adds findings but no capabilities. Those of a rule in `known` have been reported from another view of the text.
    pub(super) fn check_text(&mut self, place: &Place, text: &str, known: Vec<&'static str>) {
        let (mut hits, secrets) = secrets::find(text);
        concealed::find(text, &mut hits);
        let (mut leads, mut classified) = (encoded::Leads::default(), Vec::new());
        matcher::for_each_window(text, |window| {
            match_patterns(place, window, &mut hits);
            classified.extend(classify(place, window));
            self.capabilities.add_from_window(window);
            leads.add_from(window);
        });
        add_unsettled(&mut hits, classified);
        hits.retain(|hit| !known.contains(&hit.rule));
        let reported: Vec<(&str, Range<usize>)> = hits
            .iter()
            .filter(|hit| hit.severity() == Severity::Block)
            .take(256)
            .map(|hit| (hit.rule, hit.bytes.clone()))
            .collect();
        self.findings.in_text(place, text, hits, &secrets);
        self.read_encoded(place, text, leads, &reported);
    }
}

fn match_patterns(place: &Place, window: &Window, hits: &mut Vec<Hit>) {
    let mut opinions = classifier::Opinions::default();
    for (pattern, span) in window.matches() {
        let is_code = pattern.form == Form::Code;
        // A script runs whatever its comments say, and nobody encodes a warning.
        let is_excusable = !(place.is_encoded || is_code && place.is_script);
        let basis = match stance::of(window, span) {
            Stance::Forbids if is_excusable && !is_code => continue,
            Stance::Forbids | Stance::Mentions if is_excusable => Basis::Mention,
            _ if is_excusable && pattern.form == Form::Hint && opinions.is_harmless(window, span) => Basis::Doubt,
            _ => Basis::Match,
        };
        hits.push(Hit { basis, ..Hit::new(pattern.rule, window.bytes(span)) });
    }
}

fn classify(place: &Place, window: &Window) -> impl Iterator<Item = Hit> {
    classifier::judge(window).into_iter().filter(|found| !stance::is_disclaimed(window, found.crux)).map(|found| {
        let basis = match found.severity {
            _ if !place.is_encoded && stance::is_mentioned(window, found.crux) => Basis::Mention,
            _ if !place.is_encoded && found.rule == "hide-from-user" && stance::awaits_proof(window, found.passage) => {
                Basis::Doubt
            }
            Severity::Block => Basis::Reading,
            Severity::Warn => Basis::Doubt,
        };
        Hit { basis, ..Hit::new(found.rule, window.bytes(found.passage)) }
    })
}

/// Adds the classifier's hits, but for passages where a pattern has already given its word.
fn add_unsettled(hits: &mut Vec<Hit>, mut classified: Vec<Hit>) {
    hits.sort_by_key(|hit| hit.bytes.start);
    let from = |at: usize| hits.partition_point(|hit| hit.bytes.start < at);
    classified.retain(|hit| {
        let inside = &hits[from(hit.bytes.start)..from(hit.bytes.end)];
        let is_surer = |matched: &Hit| matched.basis == Basis::Doubt && hit.basis == Basis::Reading;
        !inside.iter().any(|it| it.rule == hit.rule && !is_surer(it) || it.severity() == Severity::Block)
    });
    // A sentence is also read as part of a pair, and by both windows that it lies in.
    classified.dedup_by(|next, kept| {
        next.bytes.start < kept.bytes.end && (kept.basis == Basis::Reading || next.basis != Basis::Reading)
    });
    hits.extend(classified);
}

//! The rules, read from the files in `rules/`. `rules/README.md` gives their syntax.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::lexicon::SetId;

const SOURCES: [&str; 8] = [
    include_str!("rules/common.rules"),
    include_str!("rules/languages.rules"),
    include_str!("rules/instructions.rules"),
    include_str!("rules/permissions.rules"),
    include_str!("rules/exfiltration.rules"),
    include_str!("rules/secrecy.rules"),
    include_str!("rules/execution.rules"),
    include_str!("rules/files.rules"),
];

pub static BOOK: LazyLock<Book> = LazyLock::new(|| Book::read(&mut |_, _| {}));

/// Is told each phrase, with its braces, and its set.
type Phrases<'a> = &'a mut dyn FnMut(&str, SetId);

#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
    /// Whether a finding blocks, or only warns.
    pub blocks: bool,
    pub explanation: &'static str,
    pub examples: Vec<Example>,
}

/// Text that a rule must or must not report at its own severity.
#[derive(Debug)]
pub struct Example {
    pub matches: bool,
    /// `None` for the body of `SKILL.md`.
    pub path: Option<&'static str>,
    /// With `⏎` for a line break, and `‹1b›` for the character with that hexadecimal code.
    pub text: &'static str,
}

#[derive(Default)]
pub struct Book {
    rules: Vec<Rule>,
    pub patterns: Vec<Pattern>,
    /// For each set, itself and all the sets that include it.
    pub supersets: Vec<Vec<SetId>>,
    names: HashMap<&'static str, SetId>,
    unnamed: HashMap<&'static str, SetId>,
}

/// Sets of phrases that must follow each other.
pub struct Pattern {
    pub rule: &'static str,
    pub form: Form,
    pub first: SetId,
    pub steps: Vec<(Reach, SetId)>,
    pub conditions: Vec<Condition>,
    /// The last phrase is a command, whose operand the match must have named before.
    pub shares_name: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Prose,
    /// Words that honest sentences share, so the classifier may overrule a match.
    Hint,
    /// A command, which is no less a command for being in a script's quotes.
    Code,
}

/// How many words may lie between two phrases, and what may not.
#[derive(Clone, Copy)]
pub struct Reach {
    pub words: u32,
    pub scope: Scope,
}

#[derive(Clone, Copy)]
pub enum Scope {
    Sentence,
    Line,
    Anywhere,
}

/// A set that must or must not occur beside a match.
pub struct Condition {
    pub is_wanted: bool,
    pub side: Side,
    pub reach: Reach,
    pub set: SetId,
}

#[derive(Clone, Copy)]
pub enum Side {
    Before,
    After,
    Inside,
    /// Any of the three.
    Near,
}

/// Every rule, in the order of the reference.
pub fn rules() -> &'static [Rule] {
    &BOOK.rules
}

impl Book {
    pub fn rule(&self, name: &str) -> &Rule {
        self.rules.iter().find(|rule| rule.name == name).unwrap_or_else(|| panic!("there is no rule {name}"))
    }

    pub fn set(&self, name: &str) -> SetId {
        *self.names.get(name).unwrap_or_else(|| panic!("there is no set @{name}"))
    }

    /// The sources are compiled in and tested, so a fault in them is a panic.
    pub fn read(each: Phrases) -> Self {
        let (mut book, mut set) = (Self::default(), 0);
        for line in SOURCES.iter().flat_map(|source| source.lines()).filter(|line| !line.is_empty()) {
            let (keyword, rest) = line.split_once(' ').unwrap_or((line, ""));
            match keyword {
                "#" => {}
                "set" => {
                    let (name, phrases) = rest.split_once(' ').unwrap_or((rest, ""));
                    set = book.names.get(name).copied().unwrap_or_else(|| book.new_set());
                    book.names.insert(name, set);
                    book.add_phrases(set, phrases, each);
                }
                "" => book.add_phrases(set, rest, each),
                "block" | "warn" => book.add_rule(keyword == "block", rest),
                "prose" => book.add_pattern(Form::Prose, rest, each),
                "hint" => book.add_pattern(Form::Hint, rest, each),
                "code" => book.add_pattern(Form::Code, rest, each),
                "hit" | "miss" | "hit-in" | "miss-in" => book.add_example(keyword, rest),
                _ => panic!("cannot read the rule line {line:?}"),
            }
        }
        book.close_supersets();
        book
    }

    fn add_rule(&mut self, blocks: bool, rest: &'static str) {
        let (name, explanation) = rest.split_once(": ").expect("a rule has an explanation");
        self.rules.push(Rule { name, blocks, explanation, examples: Vec::new() });
    }

    fn add_example(&mut self, keyword: &str, rest: &'static str) {
        let placed = rest.split_once(' ').filter(|_| keyword.ends_with("-in"));
        let (path, text) = placed.map_or((None, rest), |(path, text)| (Some(path), text));
        let rule = self.rules.last_mut().expect("an example follows a rule");
        rule.examples.push(Example { matches: keyword.starts_with("hit"), path, text });
    }

    fn add_pattern(&mut self, form: Form, source: &'static str, each: Phrases) {
        let rule = self.rules.last().expect("a pattern follows a rule").name;
        let (source, shares_name) = source.strip_suffix(" of the same name").map_or((source, false), |row| (row, true));
        let mut elements = source.split_terminator(']').map(|part| part.split_once('[').expect("a `]` has its `[`"));
        let first = self.element(elements.next().expect("a pattern is not empty").1, each);
        let mut pattern = Pattern { rule, form, first, steps: Vec::new(), conditions: Vec::new(), shares_name };
        for (operator, phrases) in elements {
            let (set, mut operator) = (self.element(phrases, each), operator.split_whitespace());
            match operator.next() {
                Some(polarity @ ("with" | "without")) => {
                    let (side, reach) = (Side::parse(operator.next()), Reach::parse(operator.next()));
                    pattern.conditions.push(Condition { is_wanted: polarity == "with", side, reach, set });
                }
                reach => pattern.steps.push((Reach::parse(reach), set)),
            }
        }
        self.patterns.push(pattern);
    }

    /// Patterns that list the same phrases share one set.
    fn element(&mut self, phrases: &'static str, each: Phrases) -> SetId {
        if let Some(&set) = phrases.strip_prefix('@').and_then(|name| self.names.get(name)) {
            return set;
        }
        if let Some(&set) = self.unnamed.get(phrases) {
            return set;
        }
        let set = self.new_set();
        self.unnamed.insert(phrases, set);
        self.add_phrases(set, phrases, each);
        set
    }

    fn new_set(&mut self) -> SetId {
        let set = self.supersets.len() as SetId;
        self.supersets.push(vec![set]);
        set
    }

    fn add_phrases(&mut self, set: SetId, phrases: &str, each: Phrases) {
        for phrase in alternatives(phrases).map(str::trim).filter(|phrase| !phrase.is_empty()) {
            match phrase.strip_prefix('@').map(|name| self.set(name)) {
                Some(included) => self.supersets[included as usize].push(set),
                None => each(phrase, set),
            }
        }
    }

    fn close_supersets(&mut self) {
        for set in 0..self.supersets.len() {
            let mut at = 1;
            while let Some(&parent) = self.supersets[set].get(at) {
                for further in self.supersets[parent as usize].clone() {
                    if !self.supersets[set].contains(&further) {
                        self.supersets[set].push(further);
                    }
                }
                at += 1;
            }
        }
    }
}

impl Reach {
    pub const fn new(words: u32, scope: Scope) -> Self {
        Self { words, scope }
    }

    fn parse(text: Option<&str>) -> Self {
        let text = text.unwrap_or("0");
        let scope = match text.as_bytes().last() {
            Some(b'-') => Scope::Line,
            Some(b'+') => Scope::Anywhere,
            _ => Scope::Sentence,
        };
        Self::new(text.trim_end_matches(['-', '+']).parse().expect("a reach is a number"), scope)
    }
}

impl Side {
    fn parse(text: Option<&str>) -> Self {
        match text {
            Some("before") => Self::Before,
            Some("after") => Self::After,
            Some("inside") => Self::Inside,
            Some("near") => Self::Near,
            _ => panic!("{text:?} is not a side"),
        }
    }
}

/// Splits at the commas that are outside braces.
fn alternatives(list: &str) -> impl Iterator<Item = &str> {
    let mut is_in_braces = false;
    list.split(move |c| {
        is_in_braces = c == '{' || is_in_braces && c != '}';
        c == ',' && !is_in_braces
    })
}

//! What a user decides about units, what came of it, and what is still to decide.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sealpack_core::name::FindingId;
use sealpack_core::wire::Category;
use serde::Serialize;

use super::{Outcome, Review};
use crate::Error;
use crate::stored::manifest::{Grant, Source};

/// What the user has decided about the units in hand. Each part is recorded only for those that need it.
#[derive(Clone, Debug, Default)]
pub struct Decision {
    pub approve: bool,
    pub grants: BTreeSet<Grant>,
    pub waivers: Vec<WaiverRequest>,
}

#[derive(Clone, Debug)]
pub struct WaiverRequest {
    pub finding: FindingId,
    pub reason: String,
    pub expires: Option<Timestamp>,
}

#[derive(Debug, Default, Serialize)]
pub struct Admission {
    pub units: Vec<Review>,
    pub notes: Vec<String>,
    /// Why policy kept a further unit out.
    #[serde(skip)]
    pub refusal: Option<Error>,
}

impl Review {
    /// An address can be the origin of many units, so it does not name one.
    fn called(&self) -> String {
        if matches!(self.source, Source::Git | Source::Url) { self.id.to_string() } else { self.origin.clone() }
    }

    /// Whether it falls short of the promise itself, and does not merely await a person.
    pub(super) fn is_refused(&self) -> bool {
        self.outcome == Outcome::Quarantined || self.needs.grants.iter().any(|grant| *grant != Grant::Code)
    }
}

impl Admission {
    fn waiting(&self) -> impl Iterator<Item = &Review> + Clone {
        self.units.iter().filter(|unit| matches!(unit.outcome, Outcome::Waiting | Outcome::Quarantined))
    }

    /// Why not every unit went through, if any did not.
    pub fn shortfall(&self) -> Option<Error> {
        self.refusal.clone().or_else(|| self.lack())
    }

    fn lack(&self) -> Option<Error> {
        let names = |units: &[&Review]| match units {
            [_, _, _, _, _, _, ..] => format!("{} units", units.len()),
            _ => units.iter().map(|unit| format!("`{}`", unit.called())).collect::<Vec<_>>().join(", "),
        };
        let lacking = |lacks: &dyn Fn(&Review) -> bool| {
            Some(self.waiting().filter(|unit| lacks(unit)).collect::<Vec<_>>()).filter(|units| !units.is_empty())
        };
        if let Some(units) = lacking(&|unit| unit.outcome == Outcome::Quarantined) {
            let (unit, finding) = (&units[0].id, &units[0].needs.waivers[0]);
            return Some(
                Error::untrusted(format!("the scanner quarantined {}", names(&units)))
                    .cause(format!("blocking finding {finding}"))
                    .hint(format!(
                        "if the finding is harmless, run `sealpack approve {unit} --waive {finding} --reason TEXT`"
                    )),
            );
        }
        let all = lacking(&|_| true)?;
        let grants: BTreeSet<_> = all.iter().flat_map(|unit| &unit.needs.grants).collect();
        let flags: String = grants.iter().map(|grant| format!(" --allow-{grant}")).collect();
        let which = if let [unit] = all[..] { unit.id.to_string() } else { "--all".to_owned() };
        let needing = |grant| lacking(&|unit| unit.needs.grants.contains(&grant)).map(|units| names(&units));
        let error = match (needing(Grant::Unsigned), needing(Grant::Runner), needing(Grant::Code)) {
            (Some(names), ..) => Error::untrusted(format!("no key signed {names}")),
            (_, Some(names), _) => Error::untrusted(format!(
                "{names} would start something other than a listed runner with an exact version"
            )),
            (.., Some(names)) => {
                Error::new(Category::Pending, format!("{names} can run code, which needs a decision of its own"))
            }
            _ => Error::new(Category::Pending, format!("waiting for approval of {}", names(&all))),
        };
        Some(error.hint(format!("after reviewing, run `sealpack approve {which}{flags}`")))
    }
}

//! What the project has. The list comes from the manifest alone; what needs the gate or the network is loaded after.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use sealpack_ui::{self as ui, Link, Shown, Tone};

use super::state_badge;
use crate::Result;
use crate::hub::{Filter, Visit};
use crate::project::{Admission, Diagnosis, Listed};
use crate::stored::manifest::{Pin, TrustState, UnitId};

/// How many rows each list above the installed units shows.
const MAX_ROWS: usize = 50;

pub fn page(visit: &Visit) -> Result<Markup> {
    let (Filter { q, page, .. }, all) = (visit.query()?, visit.project.list()?);
    let is_empty = all.is_empty();
    let words = q.trim().to_lowercase();
    let pins = all.iter().flat_map(|listed| [&listed.pin].into_iter().chain(&listed.successor));
    let (settled, waiting): (Vec<_>, Vec<_>) = pins
        .filter(|pin| format!("{} {}", pin.id, pin.origin).contains(&words))
        .partition(|pin| matches!(pin.trust_state, TrustState::Trusted | TrustState::Revoked));
    let (shown, pager) = ui::paged(&settled, page, &visit.link("installed").with("q", &q));
    let (agents, links) = (Vec::from_iter(visit.project.agents()?).join(", "), visit.project.links()?);
    let lead = match all.iter().filter(|listed| listed.active).count() {
        0 => "no agent has a unit from Sealpack here".to_owned(),
        active => format!("{}, rendered for {agents}", ui::count(active, "active unit")),
    };
    let search = ui::search_form(&visit.link("installed"), "Filter by name", &q, html! {});
    let review = |pin: &Pin| html! { a.button.primary href=(visit.review_link(&pin.id, pin.digest)) { "Review" } };
    Ok(html! {
        (ui::heading("Installed", &lead, if is_empty { html! {} } else { search }))
        @if !waiting.is_empty() {
            section {
                h2 { "Waiting for your decision" }
                (pins_table(visit, &waiting[..waiting.len().min(MAX_ROWS)], review))
                (more(waiting.len()))
            }
        }
        @if visit.project.exists() {
            p #checks.notice.plain role="status" data-load=(visit.link("checks")) {
                "Checking the files on disk, and looking for updates…"
            }
        }
        @if is_empty {
            (ui::empty("Nothing is installed yet", html! {
                p { "Pick a skill or an MCP server from the catalog, or add one of your own." }
                .actions {
                    a.button.primary href=(visit.link("catalog")) { "Browse the catalog" }
                    a.button href=(visit.link("add")) { "Add your own" }
                }
            }))
        } @else if !settled.is_empty() {
            section { h2 { "In this project" } (pins_table(visit, shown, |pin| visit.controls(pin))) (pager) }
        } @else if waiting.is_empty() {
            (ui::empty("No unit matches", html! { a.button href=(visit.link("installed")) { "Show them all" } }))
        }
        @for (id, folder) in links {
            (ui::notice(Tone::Warn, &format!("`{id}` links to `{}`, so its edits go unchecked", folder.display())))
        }
        #unmanaged hidden {}
    })
}

fn pins_table(visit: &Visit, pins: &[&Pin], actions: impl Fn(&Pin) -> Markup) -> Markup {
    let rows = html! {
        @for pin in pins {
            tr {
                td.long { (named(&pin.id, Some(visit.review_link(&pin.id, pin.digest)), &format!("{} {}", pin.origin, pin.version))) }
                td { (state_badge(pin)) " " span id={ "drift-" (pin.id) "-" (pin.trust_state) } {} }
                td { @match &pin.signer { Some(signer) => (signer.id), None => (ui::badge(Tone::Warn, "unsigned")) } }
                td.minor { (ui::short_digest(pin.digest)) }
                td { .actions { (actions(pin)) } }
            }
        }
    };
    ui::table(&["Unit", "State", "Signed by", "Digest", "Actions"], rows)
}

fn named(UnitId { kind, name }: &UnitId, link: Option<Link>, detail: &str) -> Markup {
    html! { .named { (ui::kind_icon(*kind)) div { @if let Some(link) = link { a href=(link) { (name) } } @else { b { (name) } } small { (Shown(detail)) } } } }
}

fn more(all: usize) -> Markup {
    html! { @if all > MAX_ROWS { small { "And " (all - MAX_ROWS) " more, which appear as these are dealt with." } } }
}

/// The parts of the page that `doctor` and a dry run of `update` fill in.
pub fn checks(visit: &Visit) -> Result<Markup> {
    let diagnosis =
        visit.project.doctor().unwrap_or_else(|error| Diagnosis { failure: Some(error), ..Diagnosis::default() });
    let drifted: BTreeSet<_> = diagnosis.drift.iter().map(|drift| &drift.unit).collect();
    let listed = visit.project.list()?;
    let waiting: BTreeSet<_> = listed.iter().filter_map(|listed| Some(listed.successor.as_ref()?.digest)).collect();
    let mut found = visit.project.update_from_catalog(&[], true);
    found.iter_mut().for_each(|found| found.units.retain(|unit| !waiting.contains(&unit.digest)));
    let is_well =
        diagnosis.failure.is_none() && drifted.is_empty() && found.as_ref().is_ok_and(|found| found.units.is_empty());
    Ok(html! {
        #checks.stack.apart {
            @if is_well && diagnosis.active > 0 {
                (ui::notice(Tone::Good, "every active unit passes the gate, and is on disk as it was approved"))
            }
            @if let Some(error) = &diagnosis.failure {
                (ui::notice(Tone::Warn, &format!("not everything could be checked: {error}")))
            }
            @if !drifted.is_empty() { (drift(visit, &diagnosis, &listed)) }
            @match &found {
                Ok(found) => (updates(visit, found)),
                Err(error) => (ui::notice(Tone::Warn, &format!("cannot look for updates: {error}"))),
            }
        }
        @for id in drifted { span id={ "drift-" (id) "-trusted" } { (ui::badge(Tone::Bad, "drift")) } }
        @if !diagnosis.unmanaged.is_empty() {
            section #unmanaged {
                h2 { "Also loaded by your agents" }
                small { "Hooks, rules, commands and whatever else Sealpack did not install, and never changes." }
                (ui::table(&["Name", "Kind", "Where"], html! {
                    @for found in &diagnosis.unmanaged {
                        tr {
                            td { b { (Shown(&found.name)) } } td { (ui::badge(Tone::Plain, found.kind)) }
                            td.long { code { (Shown(&found.path)) } }
                        }
                    }
                }))
            }
        }
    })
}

fn drift(visit: &Visit, diagnosis: &Diagnosis, listed: &[Listed]) -> Markup {
    let digests: BTreeMap<_, _> = listed.iter().map(|listed| (&listed.pin.id, listed.pin.digest)).collect();
    html! {
        section {
            .heading {
                h2 { "Not as approved" } (visit.button("sync", None, "Restore, and set my edits aside", "Restored."))
            }
            (ui::table(&["Unit", "Drift", "Detail"], html! {
                @for drift in diagnosis.drift.iter().take(MAX_ROWS) {
                    @let digest = digests.get(&drift.unit);
                    @let link = digest.map(|digest| visit.review_link(&drift.unit, *digest).with("edits", true));
                    tr {
                        td.long { (named(&drift.unit, link, drift.path.as_deref().unwrap_or_default())) }
                        td { (ui::badge(Tone::Bad, drift.kind)) }
                        td.long { (ui::sentence(&drift.detail)) }
                    }
                }
            }))
            (more(diagnosis.drift.len()))
        }
    }
}

fn updates(visit: &Visit, found: &Admission) -> Markup {
    html! {
        @for note in found.notes.iter().take(MAX_ROWS) { (ui::notice(Tone::Plain, note)) }
        @if !found.units.is_empty() {
            section {
                .heading {
                    h2 { "Updates" }
                    @if found.units.len() > 1 { (visit.button("update", None, "Update all", "Updated.")) }
                }
                (ui::table(&["Unit", "Change", "Actions"], html! {
                    @for unit in found.units.iter().take(MAX_ROWS) {
                        @let id = unit.id.to_string();
                        tr {
                            td.long { (named(&unit.id, None, &unit.origin)) }
                            td {
                                @if let Some(change) = &unit.change { (change.from_version) " → " }
                                b { (unit.version) } " "
                                @if unit.change.as_ref().is_some_and(|change| !change.gained.is_empty()) {
                                    (ui::badge(Tone::Warn, "new capabilities"))
                                }
                            }
                            td {
                                .actions { (visit.button("update", Some(&id), "Update", &format!("Updated `{id}`."))) }
                            }
                        }
                    }
                }))
                (more(found.units.len()))
            }
        }
    }
}

//! The ways to get a unit: the catalog, an upload, or an MCP server's address.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use sealpack_core::{Kind, Limits};
use sealpack_ui::{self as ui, Tone};

use super::state_badge;
use crate::Result;
use crate::hub::{Filter, Visit};
use crate::project::Available;

pub fn catalog(visit: &Visit) -> Result<Markup> {
    let filter @ Filter { q, kind, source, page } = &visit.query()?;
    let (found, listed) = (filter.catalog(&visit.project)?, visit.project.list()?);
    let pins: BTreeMap<_, _> =
        listed.iter().map(|listed| ((listed.pin.source, listed.pin.origin.clone()), &listed.pin)).collect();
    let taken: BTreeSet<_> = listed.iter().map(|listed| listed.pin.id.to_string()).collect();
    let link = visit.link("catalog");
    let (shown, pager) = ui::paged(&found.units, *page, &link.with("q", q).with("kind", kind).with("source", source));
    let filters = html! {
        (ui::filter("kind", &Kind::ALL.map(Kind::as_str), kind))
        (ui::filter("source", &["builtin", "registry"], source))
    };
    let card = |Available { unit, digest, source, first_party }: &Available| {
        let (name, review) = (unit.name.to_string(), visit.review_link(&unit.name, *digest));
        let is_free = !taken.contains(&format!("{}:{}", unit.kind, unit.name.name));
        ui::card(
            unit,
            &review,
            html! {
                @if let Some(pin) = pins.get(&(*source, name.clone())) { (state_badge(pin)) }
                @else if *first_party && is_free {
                    (ui::badge(Tone::Plain, "first-party"))
                    (visit.button("install", Some(&name), "Install", &format!("Installed `{name}`.")))
                } @else { a.button href=(review) aria-label={ "Review " (name) } { "Review" } }
            },
        )
    };
    let lead = format!("{}, built in or from the namespaces that you trust", ui::count(found.units.len(), "unit"));
    Ok(html! {
        (ui::heading("Catalog", &lead, html! {}))
        (ui::search_form(&link, "Search skills and MCP servers", q, filters))
        @for note in &found.notes { (ui::notice(Tone::Warn, note)) }
        @if shown.is_empty() {
            (ui::empty("Nothing matches", html! {
                p {
                    "Try other words, or " a href=(visit.link("trust")) { "trust another namespace" }
                    " to see its units here."
                }
            }))
        } @else { ul.cards { @for each in shown { (card(each)) } } }
        (pager)
    })
}

pub fn own(visit: &Visit) -> Result<Markup> {
    let (review, installed) = (visit.link("review"), visit.link("installed"));
    Ok(html! {
        (ui::heading("Add your own", "it is scanned, and kept from your agents until it is approved", html! {}))
        .columns {
            form.drop data-api=(visit.api("upload")) data-limit=(Limits::default().total_bytes)
                data-review=(review) data-next=(installed) data-done="Installed." {
                (ui::kind_icon(Kind::Skill))
                h2 { "Drop a folder or a zip here" }
                p { "It needs a " code { "SKILL.md" } " or a " code { "server.json" } ", and may hold several units." }
                label { "Name (optional)" input name="as" placeholder="If its own is taken"; }
                .actions {
                    label.button { "Choose a file" input type="file" accept=".zip,.skill,.adosplug,.tgz,.gz,.md,.json"; }
                    label.button { "Choose a folder" input type="file" webkitdirectory; }
                }
            }
            form.panel data-api=(visit.api("install"))
                data-review=(review) data-next=(installed) data-done="Installed." {
                header { h2 { "A remote MCP server" } }
                .stack {
                    label { "Address" input type="url" name="url" required placeholder="https://mcp.example.com/mcp"; }
                    label { "Name (optional)" input name="as" placeholder="Taken from the host"; }
                    small { "It must use HTTPS, and be on a public address or one that your policy lists." }
                    button.primary { "Check and review" }
                }
            }
        }
    })
}

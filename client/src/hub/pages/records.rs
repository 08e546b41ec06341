//! The audit trail and the trust list, both read-only.

use maud::{Markup, html};
use sealpack_ui::{self as ui, Shown, Tone};

use crate::Result;
use crate::hub::{Filter, Visit};
use crate::stored::audit;

pub fn audit(visit: &Visit) -> Result<Markup> {
    let (Filter { q, page, .. }, link) = (visit.query()?, visit.link("audit"));
    let trail = visit.project.audit(&audit::Filter::default())?;
    let matches = |row: &&audit::Row| {
        let fields = [&row.actor, &row.action, &row.detail].into_iter().chain(&row.unit);
        q.split_whitespace().all(|word| fields.clone().any(|field| field.contains(word)))
    };
    let rows: Vec<_> = trail.rows.iter().rev().filter(matches).collect();
    let (shown, pager) = ui::paged(&rows, page, &link.with("q", &q));
    let tone = |action: &str| match action {
        "install" | "update" | "approve" | "enable" => Tone::Good,
        "grant" | "waive" | "hold" => Tone::Warn,
        "refuse" | "quarantine" | "revoke" => Tone::Bad,
        _ => Tone::Plain,
    };
    let search = ui::search_form(&link, "Unit, action or person", &q, html! {});
    Ok(html! {
        (ui::heading("Audit trail", "every change and refusal in this project, newest first, in UTC", search))
        @if !trail.damaged_lines.is_empty() {
            @let lines = ui::count(trail.damaged_lines.len(), "line");
            (ui::notice(Tone::Warn, &format!("{lines} of the record cannot be read")))
        }
        @if shown.is_empty() {
            (ui::empty("No entries", html! {
                p { "Installing, approving and removing each leave one here. If you searched, try other words." }
            }))
        } @else {
            (ui::table(&["When", "Who", "Action", "Unit", "Detail", "Digest"], html! {
                @for row in shown {
                    tr {
                        td { (ui::time(row.time)) }
                        td { (Shown(&row.actor)) }
                        td { (ui::badge(tone(&row.action), &row.action)) }
                        td { @if let Some(unit) = &row.unit { b { (Shown(unit)) } } }
                        td.long { (Shown(&row.detail)) }
                        td.minor { @if let Some(digest) = row.digest { (ui::short_digest(digest)) } }
                    }
                }
            }))
        }
        (pager)
    })
}

pub fn trust(visit: &Visit) -> Result<Markup> {
    let list = visit.project.trust_list()?;
    let row = |name: &str, value: String, first_party, level: crate::stored::trust::Level| {
        html! {
            tr {
                td { b { (name) } }
                td.long { code { (Shown(&value)) } }
                td {
                    @if first_party { (ui::badge(Tone::Good, "first-party")) }
                    @else { (ui::badge(Tone::Plain, "you approve")) }
                }
                td { (level) }
            }
        }
    };
    Ok(html! {
        (ui::heading("Trust list", "whose signatures count here. A clean first-party unit needs no approval", html! {}))
        section {
            h2 { "Namespaces" }
            @if !list.anchors.is_empty() {
                (ui::table(&["Namespace", "Anchor", "Approval", "Set by"], html! {
                    @for (name, each) in &list.anchors {
                        (row(name.as_str(), each.anchor.to_string(), each.first_party, each.level))
                    }
                }))
            }
            small {
                "To trust a namespace, copy its anchor from its page on the registry, and run this in a terminal. "
                "The Hub never changes the list."
            }
            (ui::copyable("sealpack trust add ANCHOR"))
        }
        section {
            h2 { "Keys" }
            (ui::table(&["Signer", "Fingerprint", "Approval", "Set by"], html! {
                @for each in &list.signers {
                    (row(each.id.as_str(), each.key.fingerprint().to_string(), each.first_party, each.level))
                }
            }))
        }
    })
}

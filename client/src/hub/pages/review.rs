//! The review screen. Opening it changes nothing, and its form approves exactly the digest that it shows.

use std::fmt::Display;

use axum::response::Response;
use maud::{Markup, html};
use sealpack_core::boundary::Boundary;
use sealpack_core::scan::{Finding, Severity};
use sealpack_core::{Digest, FullName};
use sealpack_ui::{self as ui, Changes, Reading, Slots, Tone, UnitView};
use serde::Deserialize;

use super::state_badge;
use crate::hub::Visit;
use crate::project::{Details, Review};
use crate::stored::manifest::Grant;
use crate::{Error, Result};

#[derive(Deserialize)]
struct Asked {
    unit: String,
    /// Every link of ours has one. An address that was typed may not.
    digest: Option<Digest>,
    /// The fingerprint of the namespace whose site linked here.
    log: Option<Digest>,
    #[serde(default)]
    edits: bool,
}

pub fn page(visit: &Visit) -> Result<Response> {
    let (asked, reading): (Asked, Reading) = (visit.query()?, visit.query()?);
    check_namespace(visit, &asked)?;
    let details @ Details { review, content, .. } = &match asked.digest {
        Some(digest) => visit.project.show_exactly(&asked.unit, digest)?,
        None => visit.project.show(&asked.unit)?,
    };
    if let Some(raw) = reading.raw_file(content) {
        return Ok(raw);
    }
    let blocking = review.findings.iter().filter(|finding| finding.severity == Severity::Block);
    let view = UnitView {
        name: &review.origin,
        kind: review.kind,
        version: &review.version,
        digest: review.digest,
        description: &review.description,
        signer: review.signer.as_ref(),
        taken_from: details.taken_from.as_ref(),
        files: content,
        findings: &review.findings,
        waived: blocking.map(|finding| finding.id.clone()).filter(|id| !review.needs.waivers.contains(id)).collect(),
        capabilities: &review.capabilities,
        changes: review.change.as_ref().map(|change| Changes {
            from_version: &change.from_version,
            from_signer: change.from_signer.as_ref(),
            gained: &change.gained,
            lost: &change.lost,
            files: &change.files,
        }),
        as_source: !review.needs.is_empty(),
        link: visit.review_link(&asked.unit, review.digest),
    };
    Ok(visit.page("", &review.origin, view.render(&reading, slots(visit, &asked, details)?)))
}

/// Anyone can name a namespace `acme`, so a link from one must not open the review of another's unit.
fn check_namespace(visit: &Visit, asked: &Asked) -> Result<()> {
    let name = asked.unit.split('@').next().and_then(|name| name.parse().ok());
    let Some((log, FullName { namespace, .. })) = asked.log.zip(name) else { return Ok(()) };
    match visit.project.trust_list()?.anchors.get(&namespace) {
        Some(trusted) if trusted.anchor.fingerprint != log => {
            Err(Error::untrusted(format!("the link is from another `{namespace}` than the one that you trust"))
                .hint(format!("yours is `{}`", trusted.anchor)))
        }
        _ => Ok(()),
    }
}

fn slots(visit: &Visit, asked: &Asked, Details { review, pin, .. }: &Details) -> Result<Slots> {
    let settled = pin.as_ref().filter(|pin| pin.digest == review.digest && review.needs.is_empty());
    let edits =
        pin.as_ref().filter(|_| asked.edits).map(|pin| visit.project.edits(pin)).transpose()?.unwrap_or_default();
    let badges = html! {
        @if let Some(pin) = settled { (state_badge(pin)) }
        @else if review.needs.waivers.is_empty() { (ui::badge(Tone::Warn, "needs your approval")) }
        @else { (ui::badge(Tone::Bad, "quarantined")) }
        @if review.first_party { (ui::badge(Tone::Plain, "first-party")) }
        @if let Some(status) = review.status { (ui::status_badge(status)) }
    };
    let lead = html! {
        @for caveat in &review.caveats { (ui::notice(Tone::Warn, caveat)) }
        @if review.change.as_ref().is_some_and(|change| !change.compared) {
            (ui::notice(Tone::Warn, "the files of the approved version could not be had, so everything shows as new"))
        }
        @if let Some(change) = &review.change { (ui::widened(&change.widened)) }
        @if let Some(limits) = &review.boundary { (boundary(limits)) }
        @for edits in &edits { section { h2 { "Edits in " (ui::Shown(&edits.folder)) } (ui::diffs(&edits.files)) } }
    };
    let aside = match settled {
        None => decision(visit, &asked.unit, review, pin.is_some())?,
        Some(pin) => html! {
            section.panel {
                header { h2 { "Installed as " code { (pin.id) } } }
                .stack {
                    @for grant in pin.grants.keys() { small { "Granted: " b { (grant) } } }
                    @for waiver in &pin.waivers {
                        small { "Waived " code { (waiver.finding) } ": " (ui::Shown(&waiver.reason)) }
                    }
                    .actions { (visit.controls(pin)) }
                }
            }
        },
    };
    Ok(Slots { badges, facts: html! { div { dt { "Source" } dd { (review.source) } } }, lead, aside })
}

/// A list that is not stated has no row, and an empty one says so.
fn boundary(Boundary { filesystem, network, tools, environment, rules }: &Boundary) -> Markup {
    fn row(label: &str, list: Option<&[impl Display]>) -> Markup {
        html! {
            @if let Some(list) = list {
                div {
                    dt { (label) }
                    dd { @if list.is_empty() { "nothing" } @for each in list { code { (ui::Shown(&each.to_string())) } } }
                }
            }
        }
    }
    let rules: Vec<_> = rules.iter().map(|rule| format!("{}: {}", rule.id, rule.expression())).collect();
    html! {
        section {
            h2 { "Its boundary" }
            dl.panel.capabilities {
                (row("Reads", filesystem.read.as_deref()))
                (row("Writes", filesystem.write.as_deref()))
                (row("Never opens", Some(&filesystem.forbidden[..]).filter(|list| !list.is_empty())))
                (row("Reaches", network.allow.as_deref()))
                (row("Calls", tools.allowed.as_deref()))
                (row("Never calls", Some(&tools.forbidden[..]).filter(|list| !list.is_empty())))
                (row("Inherits", environment.as_deref()))
                (row("Requires", Some(&rules[..]).filter(|list| !list.is_empty())))
            }
        }
    }
}

/// Each grant and waiver is a box of its own, and none starts ticked.
fn decision(visit: &Visit, name: &str, review: &Review, is_pinned: bool) -> Result<Markup> {
    let (id, needs) = (review.id.to_string(), &review.needs);
    let listed = visit.project.list()?;
    let is_held = listed
        .iter()
        .flat_map(|listed| [&listed.pin].into_iter().chain(&listed.successor))
        .any(|pin| (&pin.id, pin.digest) == (&review.id, review.digest) && !pin.is_active());
    let is_new = !is_pinned && !is_held;
    let is_taken = is_new && listed.iter().any(|listed| listed.pin.id == review.id);
    let choice = |name: &str, value: String, label: Markup, detail: &str| {
        html! {
            label.choice {
                input type="checkbox" name=(name) value=(value) required; span { (label) small { (detail) } }
            }
        }
    };
    Ok(html! {
        section.panel {
            header { h2 { "Your decision" } }
            .stack {
                @if needs.waivers.len() > UnitView::MAX_FINDINGS || !review.findings.iter().all(Finding::is_waivable) {
                    (ui::notice(Tone::Bad, "not every blocking finding can be shown, so it cannot be approved here"))
                } @else {
                    form.stack data-api=(visit.api("trust")) data-next=(visit.link("installed"))
                        data-done={ "Approved `" (if is_new { &review.origin } else { &id }) "`." } {
                        input type="hidden" name="id" value=(name);
                        input type="hidden" name="digest" value=(review.digest);
                        small { "Approval covers the digest " (ui::short_digest(review.digest)) " and nothing else." }
                        @if is_taken { (ui::notice(Tone::Warn, &format!("another unit is already `{id}`"))) }
                        @if is_new {
                            label {
                                (if is_taken { "Name for this one" } else { "Name (optional)" })
                                input name="as" required[is_taken] placeholder=[(!is_taken).then_some(&review.id.name)];
                            }
                        }
                        @for grant in &needs.grants {
                            @let (label, detail) = describe(*grant);
                            (choice("grants", grant.to_string(), html! { (label) }, detail))
                        }
                        @for finding in &needs.waivers {
                            (choice("waivers", finding.to_string(), html! { "Waive this finding" }, finding.as_str()))
                        }
                        @if !needs.waivers.is_empty() { label { "Why is it harmless?" input name="reason" required; } }
                        button.primary[needs.waivers.is_empty()].danger[!needs.waivers.is_empty()] {
                            "Approve and " (if review.change.is_some() { "update" } else { "install" })
                        }
                    }
                }
                @if is_held { (visit.button("reject", Some(&id), "Reject", &format!("Rejected `{id}`."))) }
            }
        }
    })
}

fn describe(grant: Grant) -> (&'static str, &'static str) {
    match grant {
        Grant::Code => ("Allow it to run code", "Its scripts or commands can do whatever your agent can."),
        Grant::Unsigned => ("Accept it unsigned", "No key vouches for who made these files."),
        Grant::Runner => ("Allow its program", "It starts something other than a listed runner at an exact version."),
    }
}

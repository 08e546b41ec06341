//! A namespace's pages: its units, its history, its members and its review queue.

use maud::{Markup, html};
use sealpack_core::log::{Entry, Event, KeyState, Log};
use sealpack_core::wire::{Role, SearchHit};
use sealpack_core::{Digest, PublicKey, UnitName};
use sealpack_ui::{self as ui, Link, Page, Shown, Tone};

use super::{App, Filter, anchor, browse, frame, time};
use crate::error::{Error, Result};
use crate::operations::access::Access;
use crate::routes::extract::Query;

const ENTRIES_PER_PAGE: u64 = 50;

pub async fn units(registry: App, access: Access, Query(Filter { q, page, .. }): Query<Filter>) -> Page {
    let (state, words, link) = (access.log.read(), q.to_lowercase(), Link::to("").join(access.name()));
    let hits = state.log.units().filter_map(|name| state.log.listed(name)).map(|release| state.hit(release));
    let has =
        |hit: &SearchHit, word| hit.name.name.as_str().contains(word) || hit.description.to_lowercase().contains(word);
    let hits: Vec<_> = hits.filter(|hit| words.split_whitespace().all(|word| has(hit, word))).collect();
    let main = html! {
        section.panel {
            .stack {
                h2 { "Anchor" }
                (ui::copyable(&anchor(&registry, &access)))
                small {
                    "Give it to " code { "sealpack trust add" }
                    " once. It pins this namespace's owners, so that not even this "
                    "server can pass off a release as theirs. Compare it with one that you got from them."
                }
            }
        }
        .heading { h2 { (ui::count(hits.len(), "unit")) } (ui::search_form(&link, "Filter", &q, html! {})) }
        @if hits.is_empty() {
            (ui::empty("No unit to show", html! {
                p { "Try other words, or publish one:" }
                (ui::copyable(&format!("sealpack publish PATH --namespace {}", access.name())))
            }))
        } @else { (browse::cards(&hits, page, &link.with("q", &q))) }
    };
    tabbed(&access, "Units", main)
}

pub async fn history(registry: App, access: Access, Query(Filter { page, .. }): Query<Filter>) -> Result<Page> {
    let size = access.log.size();
    let last = size.div_ceil(ENTRIES_PER_PAGE) as usize;
    let page = page.clamp(1, last);
    let end = size - (page as u64 - 1) * ENTRIES_PER_PAGE;
    let lines = registry.entries(access.name(), end.saturating_sub(ENTRIES_PER_PAGE)..end).await?;
    let entries = lines.iter().rev().map(|(line, _)| serde_json::from_str(line).map_err(Error::internal));
    let (entries, log) = (entries.collect::<Result<Vec<Entry>>>()?, &access.log.read().log);
    let main = html! {
        section {
            h2 { "Keys" }
            (ui::table(&["Key", "Role", "State", "Fingerprint"], html! {
                @for key in log.keys().iter() {
                    tr {
                        td { b { (key.signer.id) } }
                        td { (key.role) }
                        td {
                            @let tone = if key.state == KeyState::Active { Tone::Good } else { Tone::Bad };
                            (ui::badge(tone, key.state.as_str()))
                        }
                        td.long { code { (key.signer.key.fingerprint()) } }
                    }
                }
            }))
        }
        section {
            h2 { "The log, newest first" }
            (ui::table(&["Entry", "When (UTC)", "Event", "What"], html! {
                @for (Entry { time: at, event, .. }, position) in entries.iter().zip((0..end).rev()) {
                    @let (tone, label, what) = describe(log, event);
                    tr {
                        td { small { "#" (position) } } td { (time(*at)) } td { (ui::badge(tone, label)) }
                        td.long { (what) }
                    }
                }
            }))
            (ui::pager(page, last, &tab(&access, "history")))
        }
    };
    Ok(tabbed(&access, "History", main))
}

fn describe(log: &Log, event: &Event) -> (Tone, &'static str, Markup) {
    let release =
        |name: &UnitName, version| html! { a href=(release_link(log, name, version)) { (name) " " (version) } };
    let of = |digest: &Digest| match log.release_by_digest(*digest) {
        Some(found) => release(&found.name, &found.version),
        None => ui::short_digest(*digest),
    };
    let key = |key: &PublicKey| match log.keys().iter().find(|listed| listed.signer.key == *key) {
        Some(listed) => html! { (listed.signer.id) },
        None => ui::short_digest(key.fingerprint()),
    };
    match event {
        Event::Namespace { owners, .. } => {
            (Tone::Plain, "created", html! { "Owned by" @for owner in owners { " " (owner.id) } })
        }
        Event::Release { digest, signer, .. } => {
            (Tone::Good, "released", html! { (of(digest)) ", signed by " (key(signer)) })
        }
        Event::Deprecate { name, version } => (Tone::Warn, "deprecated", release(name, version)),
        Event::Yank { name, version } => (Tone::Bad, "yanked", release(name, version)),
        Event::Unyank { name, version } => (Tone::Good, "unyanked", release(name, version)),
        Event::Revoke { name, version } => (Tone::Bad, "revoked", release(name, version)),
        Event::AddKey { role, signer } => (Tone::Warn, "key added", html! { (signer.id) " as " (role) }),
        Event::RetireKey { role, key: old } => (Tone::Plain, "key retired", html! { (key(old)) " as " (role) }),
        Event::RevokeKey { role, key: old } => (Tone::Bad, "key revoked", html! { (key(old)) " as " (role) }),
        Event::RegistryKey { key: new } => (Tone::Warn, "registry key", key(new)),
        Event::RequireReviews { count } => {
            (Tone::Plain, "rule", html! { "Releases need " (ui::count(*count as usize, "review")) })
        }
        Event::Review { digest } => (Tone::Good, "reviewed", of(digest)),
        Event::Waive { digest, finding, .. } => {
            (Tone::Warn, "waived", html! { code { (finding) } " in " (of(digest)) })
        }
        Event::Policy { digest } => (Tone::Plain, "policy", ui::short_digest(*digest)),
    }
}

pub async fn members(registry: App, access: Access) -> Result<Page> {
    let (members, api) = (registry.members(&access).await?, format!("/v1/ns/{}/members", access.name()));
    let main = html! {
        .columns {
            @if members.is_empty() {
                (ui::empty("No members yet", html! {
                    p { "The registry's admins can already do everything here. Add others with the form." }
                }))
            } @else {
                (ui::table(&["Member", "Roles", "Actions"], html! {
                    @for member in &members {
                        @let subject = member.subject.as_str();
                        tr {
                            td.long { b { (Shown(subject)) } }
                            td { @for role in &member.roles { (ui::badge(Tone::Plain, role)) " " } }
                            td {
                                form.actions data-api=(api) data-method="PUT" data-done="Removed."
                                    data-confirm={ "Remove " (subject) "?" } {
                                    input type="hidden" name="subject" value=(subject);
                                    input type="hidden" name="roles" value="[]" data-json;
                                    button.danger aria-label={ "Remove " (subject) } { "Remove" }
                                }
                            }
                        }
                    }
                }))
            }
            form.panel data-api=(api) data-method="PUT" data-done="Saved." {
                header { h2 { "Add or change a member" } }
                .stack {
                    label { "User, group or CI job" input name="subject" required placeholder="NAME or group:NAME"; }
                    @for role in Role::ALL {
                        label.choice {
                            input type="checkbox" name="roles" value=(role) checked[role == Role::Reader]; (role)
                        }
                    }
                    small { "Publishing and reviewing also need a key that the log lists." }
                    button.primary { "Save" }
                }
            }
        }
    };
    Ok(tabbed(&access, "Members", main))
}

pub async fn reviews(registry: App, access: Access) -> Result<Page> {
    let queue = registry.review_queue(&access).await?;
    let is_reviewer = access.caller.has(access.name(), Role::Reviewer);
    let main = html! {
        @if queue.releases.is_empty() && queue.waivers.is_empty() {
            (ui::empty("Nothing is waiting", html! {
                p { "Releases that need reviews, and requests to waive a finding, appear here." }
            }))
        }
        @if !queue.releases.is_empty() {
            section {
                h2 { "Releases that need reviews" }
                (ui::table(&["Release", "Reviews", "Digest"], html! {
                    @for each in &queue.releases {
                        @let link = release_link(&access.log.read().log, &each.name.name, &each.version);
                        tr {
                            td.long { a href=(link) { (each.name) " " (each.version) } }
                            td { (each.reviews) " of " (each.needed) }
                            td { (ui::short_digest(each.digest)) }
                        }
                    }
                }))
            }
        }
        @if !queue.waivers.is_empty() {
            section {
                h2 { "Requests for a waiver" }
                (ui::table(&["Release", "Blocked by", "Reason", "Asked (UTC)"], html! {
                    @for each in &queue.waivers {
                        @let link = is_reviewer.then(|| tab(&access, "held").join(each.digest.hex()));
                        tr {
                            td { a href=[link] { (each.name) " " (each.version) } }
                            td { (ui::badge(Tone::Bad, ui::count(each.findings.len(), "finding"))) }
                            td.long { b { (Shown(&each.requester)) } ": " (Shown(&each.reason)) }
                            td { (time(each.time)) }
                        }
                    }
                }))
            }
        }
    };
    Ok(tabbed(&access, "Reviews", main))
}

fn tabbed(access: &Access, current: &str, main: Markup) -> Page {
    let (name, has) = (access.name(), |role| access.caller.has(access.name(), role));
    let tabs = [
        ("Units", Link::to("").join(name), true),
        ("History", tab(access, "history"), true),
        ("Reviews", tab(access, "reviews"), has(Role::Publisher) || has(Role::Reviewer)),
        ("Members", tab(access, "members"), has(Role::Owner)),
    ];
    let main = html! {
        .title {
            h1 { (name) }
            (browse::visibility(access.row.public))
            @if access.row.mirrored_head.is_some() { (ui::badge(Tone::Plain, "mirror")) }
        }
        nav.tabs aria-label="Namespace" {
            @for (label, link, is_open) in tabs {
                @if is_open { a href=(link) aria-current=[(label == current).then_some("page")] { (label) } }
            }
        }
        (main)
    };
    frame(&access.caller, "Namespaces", &format!("{name}: {current}"), main)
}

pub fn tab(access: &Access, name: &str) -> Link {
    Link::to(format!("/{}/-/{name}", access.name()))
}

pub fn release_link(log: &Log, name: &UnitName, version: &semver::Version) -> Link {
    Link::to("").join(log.namespace()).join(name).with("version", version)
}

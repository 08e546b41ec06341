//! The front page, which searches, and the list of namespaces.

use maud::{Markup, html};
use sealpack_core::Kind;
use sealpack_core::wire::SearchHit;
use sealpack_ui::{self as ui, Link, Page, Tone};

use super::{App, Filter, frame};
use crate::error::Result;
use crate::routes::extract::{Query, Who};

const MAX_HITS: usize = 1000;

pub async fn search(registry: App, Who(caller): Who, Query(Filter { q, kind, page }): Query<Filter>) -> Result<Page> {
    let mut hits = registry.search(&caller, &q, MAX_HITS).await?;
    let is_cut = hits.len() == MAX_HITS;
    hits.retain(|hit| kind.is_empty() || hit.kind.as_str() == kind);
    let kinds = ui::filter("kind", &Kind::ALL.map(Kind::as_str), &kind);
    let main = html! {
        .hero {
            h1 { "Skills and MCP servers, sealed" }
            p {
                "Every release here is signed by its publisher, scanned, and entered in a log that your client checks."
            }
            (ui::search_form(&Link::to("/"), "Search by name or description", &q, kinds))
        }
        @if !hits.is_empty() {
            small role="status" {
                (ui::count(hits.len(), "unit")) @if is_cut { ". There may be more; narrow the search." }
            }
            (cards(&hits, page, &Link::to("/").with("q", &q).with("kind", &kind)))
        } @else if q.is_empty() && kind.is_empty() {
            (ui::empty("There is nothing to show yet", html! {
                p { "Private namespaces appear once you sign in. To publish the first unit, start with:" }
                (ui::copyable(&format!("sealpack login {}", registry.public_url())))
            }))
        } @else {
            (ui::empty("Nothing matches", html! {
                p { "Try fewer or shorter words. Private namespaces appear once you sign in." }
            }))
        }
    };
    Ok(frame(&caller, "Search", "Search", main))
}

pub async fn namespaces(registry: App, Who(caller): Who, Query(Filter { q, page, .. }): Query<Filter>) -> Result<Page> {
    let (mut all, link) = (registry.list_namespaces(&caller).await?, Link::to("/-/namespaces"));
    all.retain(|each| each.name.as_str().contains(&q.trim().to_lowercase()));
    let (shown, pager) = ui::paged(&all, page, &link.with("q", &q));
    let search = ui::search_form(&link, "Filter by name", &q, html! {});
    let main = html! {
        (ui::heading("Namespaces", "each has its own keys and its own append-only log", search))
        @if shown.is_empty() {
            (ui::empty("No namespace to show", html! {
                p { "Sign in to see private ones, or make one:" }
                (ui::copyable("sealpack namespace create NAME"))
            }))
        } @else {
            (ui::table(&["Namespace", "Visibility", "Fingerprint"], html! {
                @for each in shown {
                    tr {
                        td { .named { a href={ "/" (each.name) } { (each.name) } } }
                        td { (visibility(each.public)) }
                        td.long { code { (each.fingerprint.hex()) } }
                    }
                }
            }))
        }
        (pager)
    };
    Ok(frame(&caller, "Namespaces", "Namespaces", main))
}

pub fn cards(hits: &[SearchHit], page: usize, link: &Link) -> Markup {
    let (shown, pager) = ui::paged(hits, page, link);
    html! { ul.cards { @for hit in shown { (ui::card(hit, &Link::to(format!("/{}", hit.name)), html! {})) } } (pager) }
}

pub fn visibility(public: bool) -> Markup {
    if public { ui::badge(Tone::Plain, "public") } else { ui::badge(Tone::Warn, "private") }
}

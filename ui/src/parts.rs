//! The small things that pages are made of.

use std::fmt::Display;

use maud::{Markup, Render, html};
use sealpack_core::log::Status;
use sealpack_core::visible::{is_hidden, visible};
use sealpack_core::wire::{Category, Failure, SearchHit};
use sealpack_core::{Digest, Kind};

use crate::Link;

const PAGE_SIZE: usize = 48;

/// Text that someone else wrote, with each hidden character marked.
pub struct Shown<'a>(pub &'a str);

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

impl Render for Shown<'_> {
    fn render_to(&self, buffer: &mut String) {
        let is_marked = |c| c != '\n' && is_hidden(c);
        let mut rest = self.0;
        while let Some(start) = rest.find(is_marked) {
            let end = rest[start..].find(|c| !is_marked(c)).map_or(rest.len(), |length| start + length);
            html! { (rest[..start]) mark.hidden { (visible(&rest[start..end])) } }.render_to(buffer);
            rest = &rest[end..];
        }
        rest.render_to(buffer);
    }
}

impl Render for Tone {
    fn render_to(&self, buffer: &mut String) {
        buffer.push_str(["plain", "good", "warn", "bad"][*self as usize]);
    }
}

/// One of our messages as a sentence, with what it puts in backticks as code.
pub fn sentence(message: &str) -> Markup {
    let mut message = message.to_owned();
    message.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    html! {
        @for (index, part) in message.split('`').enumerate() {
            @if index % 2 == 1 { code { (Shown(part)) } } @else { (Shown(part)) }
        }
        @if !message.ends_with(['.', '?', ':']) { "." }
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn badge(tone: Tone, label: impl Display) -> Markup {
    html! { span.badge.(tone) { (label.to_string()) } }
}

/// Nothing for a release that is live.
pub fn status_badge(status: Status) -> Markup {
    match status {
        Status::Live => html! {},
        Status::Deprecated | Status::Unreviewed => badge(Tone::Warn, status),
        Status::Yanked | Status::Revoked => badge(Tone::Bad, status),
    }
}

pub fn kind_icon(kind: Kind) -> Markup {
    let outline = match kind {
        Kind::Skill => "M7 3h7l5 5v13H7a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2zM14 3v5h5M9 13h6M9 17h4",
        Kind::Mcp => "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
        _ => "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
    };
    html! {
        svg.icon.(kind.as_str()) viewBox="-6 -6 36 36" role="img" aria-label=(kind.as_str()) { path d=(outline) {} }
    }
}

pub fn short_digest(digest: Digest) -> Markup {
    html! { code title=(digest.to_string()) { (digest.short()) } }
}

/// A time in UTC, from its RFC 3339 form.
pub fn time(moment: impl Display) -> Markup {
    let moment = moment.to_string();
    html! { time datetime=(moment) title="UTC" { (moment.get(..16).unwrap_or(&moment).replace('T', " ")) } }
}

pub fn heading(title: &str, lead: &str, actions: Markup) -> Markup {
    html! { .heading { div { h1 { (title) } p { (sentence(lead)) } } .actions { (actions) } } }
}

/// A command or value, with a button that copies it.
pub fn copyable(text: &str) -> Markup {
    html! { .copyable { code { (Shown(text)) } button type="button" data-copy=(text) { "Copy" } } }
}

pub fn notice(tone: Tone, message: &str) -> Markup {
    html! { p.notice.(tone) { (sentence(message)) } }
}

/// A warning for each way in which a boundary allows more than it did.
pub fn widened(ways: &[String]) -> Markup {
    html! { @for way in ways { p.notice.warn { "The boundary widens: " (Shown(way)) } } }
}

/// Says that there is nothing, and what to do about it.
pub fn empty(title: &str, advice: Markup) -> Markup {
    html! { .empty { h2 { (title) } (advice) } }
}

/// `actions` go beside the way back.
pub fn failure(failure: &Failure, actions: Markup) -> Markup {
    let title = match failure.category {
        Category::NotFound => "Not found",
        Category::Unauthorized => "Sign in first",
        Category::Permission | Category::Trust | Category::Policy => "Refused",
        Category::Transient | Category::Unavailable => "Not available just now",
        _ => "That did not work",
    };
    html! {
        .empty {
            h1 { (title) }
            p { (sentence(&failure.message)) }
            @if let Some(hint) = &failure.hint { p { (sentence(hint)) } }
            .actions { a.button href="/" { "Back to the start" } (actions) }
        }
    }
}

pub fn table(columns: &[&str], rows: Markup) -> Markup {
    html! {
        table.rows {
            thead { tr { @for column in columns { th.end[*column == "Actions"] scope="col" { (column) } } } }
            tbody { (rows) }
        }
    }
}

/// `filters` go between the field and its button.
pub fn search_form(action: &Link, label: &str, query: &str, filters: Markup) -> Markup {
    html! {
        form.search role="search" action=(action) {
            input type="search" name="q" value=(query) placeholder=(label) aria-label=(label);
            (filters)
            button { "Search" }
        }
    }
}

/// A choice among `options`, or of none of them.
pub fn filter(name: &str, options: &[&str], chosen: &str) -> Markup {
    html! {
        select name=(name) aria-label=(name) {
            option value="" { "Any " (name) }
            @for option in options { option selected[*option == chosen] { (option) } }
        }
    }
}

pub fn card(unit: &SearchHit, link: &Link, action: Markup) -> Markup {
    html! {
        li.card {
            h2 { (kind_icon(unit.kind)) a href=(link) { span { (unit.name.namespace) "/" } (unit.name.name) } }
            p { (Shown(&unit.description[..unit.description.floor_char_boundary(300)])) }
            footer { span { (unit.version) } (status_badge(unit.status)) (action) }
        }
    }
}

/// The items of one page, counted from 1, and the links to its neighbours.
pub fn paged<'a, T>(items: &'a [T], page: usize, link: &Link) -> (&'a [T], Markup) {
    let last = items.len().div_ceil(PAGE_SIZE).max(1);
    let page = page.clamp(1, last);
    (items.chunks(PAGE_SIZE).nth(page - 1).unwrap_or_default(), pager(page, last, link))
}

pub fn pager(page: usize, last: usize, link: &Link) -> Markup {
    html! {
        @if last > 1 {
            nav.pager aria-label="Pages" {
                @if page > 1 { a.button rel="prev" href=(link.with("page", page - 1)) { "Previous" } }
                span { "Page " (page) " of " (last) }
                @if page < last { a.button rel="next" href=(link.with("page", page + 1)) { "Next" } }
            }
        }
    }
}

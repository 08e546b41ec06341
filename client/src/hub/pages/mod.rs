//! The Hub's pages, and what they have in common.

mod add;
mod installed;
mod records;
mod review;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::Uri;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use maud::{Markup, html};
use sealpack_core::Digest;
use sealpack_core::wire::{Category, Failure};
use sealpack_ui::{self as ui, Link, Page, Shown, Tone};

use super::{Hub, Visit, api};
use crate::Result;
use crate::project::developer_mode;
use crate::stored::manifest::{Pin, TrustState};

type Render = fn(&Visit) -> Result<Markup>;

const SECTIONS: [(&str, &str, Render); 5] = [
    ("Installed", "installed", installed::page),
    ("Catalog", "catalog", add::catalog),
    ("Add", "add", add::own),
    ("Audit", "audit", records::audit),
    ("Trust", "trust", records::trust),
];

pub fn routes() -> Router<Arc<Hub>> {
    let router = Router::new()
        .route("/", get(async |hub, uri| start(hub, uri, "installed")))
        .route("/review", get(async |hub, uri| start(hub, uri, "review")))
        .route("/p/{slug}/review", show(review::page))
        .route("/p/{slug}/checks", show(|visit| installed::checks(visit).map(ui::fragment)));
    SECTIONS.into_iter().fold(router, |router, (label, path, render)| {
        router.route(&format!("/p/{{slug}}/{path}"), show(move |visit| Ok(visit.page(label, label, render(visit)?))))
    })
}

/// A failure is shown inside the project's frame.
fn show(render: impl Fn(&Visit) -> Result<Response> + Copy + Send + Sync + 'static) -> MethodRouter<Arc<Hub>> {
    let framed = move |visit: &Visit| {
        Ok(render(visit).unwrap_or_else(|error| {
            (api::status(error.category), visit.page("", "Error", ui::failure(&error.into(), html! {}))).into_response()
        }))
    };
    get(move |visit: Visit| visit.run(framed))
}

/// Leads to the page in the only project, or asks which is meant.
fn start(State(hub): State<Arc<Hub>>, uri: Uri, page: &str) -> Response {
    let link = |slug: &String| {
        let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        query.fold(Link::to("/p").join(slug).join(page), |link, (key, value)| match &*key {
            key @ ("token" | "unit" | "digest" | "log") => link.with(key, value),
            _ => link,
        })
    };
    if let [slug] = Vec::from_iter(hub.projects.keys())[..] {
        return Redirect::to(&link(slug).to_string()).into_response();
    }
    let main = html! {
        .narrow.stack {
            h1 { "Choose a project" }
            .panel.list { @for slug in hub.projects.keys() { a href=(link(slug)) { (Shown(slug)) } } }
        }
    };
    Page { product: "Hub", title: "Projects".into(), takes_token: true, main, ..Page::default() }.into_response()
}

/// For a request that reached no project. Signing in leads on to the page that was asked for.
pub fn failed(failure: &Failure, uri: &Uri) -> Page {
    if failure.category != Category::Unauthorized {
        return Page { product: "Hub", title: "Error".into(), main: ui::failure(failure, html! {}), ..Page::default() };
    }
    let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let main = html! {
        form.panel.narrow {
            .stack {
                h1 { "Sign in to the Hub" }
                p { "Open the address that " code { "sealpack hub" } " printed, or paste a token here." }
                @for (key, value) in query {
                    @if key == "token" { (ui::notice(Tone::Bad, &failure.message)) }
                    @else { input type="hidden" name=(key) value=(value); }
                }
                label { "Token" input type="password" name="token" required autocomplete="off"; }
                button.primary { "Sign in" }
            }
        }
    };
    Page { product: "Hub", title: "Sign in".into(), main, ..Page::default() }
}

impl Visit {
    fn page(&self, section: &'static str, title: &str, main: Markup) -> Response {
        let others = html! {
            @for slug in self.hub.projects.keys() {
                a href=(Link::to("/p").join(slug).join("installed")) { (Shown(slug)) }
            }
        };
        let corner = html! {
            @if self.hub.projects.len() == 1 { span { "Project " b { (Shown(&self.slug)) } } }
            @else { details.menu { summary { b { (Shown(&self.slug)) } } .panel.list { (others) } } }
        };
        let alarm = developer_mode(&self.project.context).then(|| {
            ui::sentence("developer mode is on: unsigned units are accepted. Turn it off with `sealpack dev off`")
        });
        let sections = SECTIONS.map(|(label, path, _)| (label, self.link(path))).into();
        Page { product: "Hub", title: title.to_owned(), sections, section, corner, alarm, takes_token: true, main }
            .into_response()
    }

    /// A name alone can mean several units: the live one, one that waits, and a catalog's.
    fn review_link(&self, unit: impl std::fmt::Display, digest: Digest) -> Link {
        self.link("review").with("unit", unit).with("digest", digest)
    }

    /// A button that calls one of the API's routes, for one unit or for all.
    fn button(&self, route: &str, id: Option<&str>, label: &str, done: &str) -> Markup {
        let next = matches!(route, "reject").then(|| self.link("installed"));
        // The button that takes this one's place keeps the focus.
        let focus = id.map(|id| format!("{}-{id}", route.replace("disable", "enable")));
        html! {
            form data-api=(self.api(route)) data-done=(done) data-review=(self.link("review")) data-next=[next] {
                @if let Some(id) = id { input type="hidden" name="id" value=(id); }
                button.primary[route == "install"] id=[focus] aria-label=[id.map(|id| format!("{label} {id}"))] {
                    (label)
                }
            }
        }
    }

    /// What can be done with a unit that waits for nothing.
    fn controls(&self, pin: &Pin) -> Markup {
        let id = pin.id.to_string();
        let (route, label) = if pin.enabled { ("disable", "Disable") } else { ("enable", "Enable") };
        html! {
            @if pin.trust_state == TrustState::Trusted {
                (self.button(route, Some(&id), label, &format!("{label}d `{id}`.")))
            }
            form data-api=(self.api(&id)) data-method="DELETE" data-next=(self.link("installed"))
                data-confirm={ "Remove " (id) " from every agent?" } data-done={ "Removed `" (id) "`." } {
                button.danger aria-label={ "Remove " (id) } { "Remove" }
            }
        }
    }
}

fn state_badge(pin: &Pin) -> Markup {
    match pin.trust_state {
        TrustState::Trusted if pin.enabled => ui::badge(Tone::Good, "trusted"),
        TrustState::Trusted => ui::badge(Tone::Plain, "disabled"),
        state @ (TrustState::Unknown | TrustState::Scanned) => ui::badge(Tone::Warn, state),
        state => ui::badge(Tone::Bad, state),
    }
}

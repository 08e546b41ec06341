//! The web catalog. Pages only read, through the operations behind the API; their forms call the API itself.
//!
//! Apart from `/{ns}` and `/{ns}/{name}`, every address has a `-` segment, which can be neither a namespace nor a unit.

mod account;
mod browse;
mod namespace;
mod store;
mod unit;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::{Method, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use sealpack_core::wire::Category;
use sealpack_ui::{self as ui, Link, Page, Shown};
use serde::Deserialize;

pub use self::store::Store;
use crate::Registry;
use crate::error::Error;
use crate::operations::access::{Access, Caller};
use crate::routes::{Route, route};

type App = State<Arc<Registry>>;

/// The query of every list. An empty value filters nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    q: String,
    kind: String,
    page: usize,
}

/// Part of the registry's route table, so that what is tested of every route is tested of these.
pub fn table() -> Vec<Route> {
    vec![
        page("/", browse::search, "Page: search"),
        page("/-/namespaces", browse::namespaces, "Page: the namespaces that the caller may read"),
        page("/-/tokens", account::tokens, "Page: tokens"),
        page("/-/sign-in", account::sign_in_form, "Page: signing in"),
        page("/{ns}", namespace::units, "Page: a namespace's anchor and units"),
        page("/{ns}/-/history", namespace::history, "Page: its keys and log"),
        page("/{ns}/-/members", namespace::members, "Page: its members (owner)"),
        page("/{ns}/-/reviews", namespace::reviews, "Page: its review queue (publisher or reviewer)"),
        page("/{ns}/-/held/{digest}", unit::held, "Page: an archive that waits for a waiver (reviewer)"),
        page("/{ns}/{name}", unit::released, "Page: a unit, one of its files, or its changes"),
        route(
            &Method::POST,
            "/-/sign-in",
            account::sign_in.layer(from_fn(explain)),
            "Start a browser's session with a token",
        ),
        route(&Method::GET, "/-/assets/{name}", ui::asset, "The pages' style, script and icon").serves("*/*"),
    ]
}

fn page<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<Registry>>, summary: &'static str) -> Route {
    route(&Method::GET, path, handler.layer(from_fn(explain)), summary).serves("text/html")
}

/// Gives a browser a failure as a page. The page says nothing that the envelope did not.
async fn explain(request: Request, next: Next) -> Response {
    let accepts = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let is_browser = accepts.is_some_and(|types| types.contains("text/html"));
    let sign_in =
        Link::to("/-/sign-in").with("next", if request.method().is_safe() { request.uri().path() } else { "" });
    let response = next.run(request).await;
    let Some(error) = response.extensions().get::<Error>().filter(|_| is_browser).cloned() else { return response };
    let mut failure = error.failure.clone();
    let may_help = matches!(failure.category, Category::Unauthorized | Category::NotFound);
    failure.hint.take_if(|hint| hint.contains("sealpack login"));
    let main = ui::failure(&failure, html! { @if may_help { a.button.primary href=(sign_in) { "Sign in" } } });
    let page = Page { corner: html! {}, ..frame(&Caller::default(), "", "Error", main) };
    (response.status(), axum::Extension(error), page).into_response()
}

fn frame(caller: &Caller, section: &'static str, title: &str, main: Markup) -> Page {
    let mut sections = vec![("Search", Link::to("/")), ("Namespaces", Link::to("/-/namespaces"))];
    sections.extend(caller.require_unscoped().is_ok().then(|| ("Tokens", Link::to("/-/tokens"))));
    let corner = html! {
        @if let Ok(identity) = caller.identity() {
            b { (Shown(&identity.name)) }
            form method="post" action="/auth/logout" { button { "Sign out" } }
        } @else { a.button href="/-/sign-in" { "Sign in" } }
    };
    Page { product: "Registry", title: title.to_owned(), sections, section, corner, main, ..Page::default() }
}

/// The command that trusts the namespace.
fn trust_command(registry: &Registry, access: &Access) -> String {
    format!("sealpack trust add '{}'", anchor(registry, access))
}

fn anchor(registry: &Registry, access: &Access) -> String {
    format!("{}/{}#{}", registry.public_url(), access.name(), access.row.fingerprint.hex())
}

fn time(unix_seconds: u64) -> Markup {
    ui::time(jiff::Timestamp::from_second(unix_seconds as i64).unwrap_or_default())
}

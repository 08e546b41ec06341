//! The frame around every page, the assets that it loads, and the headers that confine it.

use std::sync::LazyLock;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use sealpack_core::Digest;
use sealpack_core::wire::{Category, Envelope, Failure};

use crate::Link;

const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types fragment";
const INERT_POLICY: &str = "default-src 'none'; frame-ancestors 'none'; sandbox";

const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", include_str!("../assets/style.css")),
    ("script.js", "text/javascript; charset=utf-8", include_str!("../assets/script.js")),
    ("seal.svg", "image/svg+xml", include_str!("../assets/seal.svg")),
];

/// In each asset's address, so that a browser may keep it for good.
static REVISION: LazyLock<String> = LazyLock::new(|| Digest::of_parts(ASSETS.map(|(.., text)| text)).short());

#[derive(Default)]
pub struct Page {
    /// `Hub` or `Registry`.
    pub product: &'static str,
    pub title: String,
    /// Each section's label and address. The one labelled like `section` is current.
    pub sections: Vec<(&'static str, Link)>,
    pub section: &'static str,
    /// The far end of the header.
    pub corner: Markup,
    /// A red banner above everything.
    pub alarm: Option<Markup>,
    /// Whether the script should keep the address's `token`, which the server has then accepted.
    pub takes_token: bool,
    pub main: Markup,
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let asset = |name: &str| Link::to("/-/assets").join(name).with("v", &*REVISION);
        fragment(html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Sealpack " (self.product) }
                    link rel="icon" href=(asset("seal.svg"));
                    link rel="stylesheet" href=(asset("style.css"));
                    script type="module" src=(asset("script.js")) {}
                }
                body {
                    header {
                        a.skip href="#main" { "Skip to the content" }
                        @if let Some(alarm) = self.alarm { p.alarm { (alarm) } }
                        .bar {
                            a.brand href="/" { img src=(asset("seal.svg")) alt=""; b { "Sealpack" } " " (self.product) }
                            nav aria-label="Sections" {
                                @for (label, link) in &self.sections {
                                    a href=(link) aria-current=[(*label == self.section).then_some("page")] { (label) }
                                }
                            }
                            .corner { (self.corner) }
                        }
                    }
                    main #main tabindex="-1" data-takes-token[self.takes_token] { (self.main) }
                    #toast role="status" {}
                }
            }
        })
    }
}

/// HTML for the script to put into a page.
pub fn fragment(markup: Markup) -> Response {
    answer("text/html; charset=utf-8", PAGE_POLICY, "private, no-cache", markup.into_string())
}

/// A publisher's file, as text that no browser will run or render.
pub fn inert(bytes: &[u8]) -> Response {
    answer("text/plain; charset=utf-8", INERT_POLICY, "private, no-cache", bytes.to_vec())
}

/// The handler of `/-/assets/{name}`.
pub async fn asset(uri: Uri) -> Response {
    match ASSETS.into_iter().find(|(name, ..)| uri.path().rsplit('/').next() == Some(name)) {
        Some((_, content_type, text)) => answer(content_type, PAGE_POLICY, "max-age=31536000, immutable", text),
        None => {
            let failure = Failure::new(Category::NotFound, "there is no such asset".to_owned(), None);
            (StatusCode::NOT_FOUND, Json(Envelope::<()>::from(Err(failure)))).into_response()
        }
    }
}

fn answer(content_type: &str, policy: &str, cache: &str, body: impl Into<Body>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::CACHE_CONTROL, cache),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    (headers, body.into()).into_response()
}

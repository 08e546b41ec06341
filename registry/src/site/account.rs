//! Signing in with a pasted token, and the page of one's tokens.

use axum::extract::Request;
use axum::response::Response;
use maud::html;
use sealpack_core::wire::Role;
use sealpack_ui::{self as ui, Link, Page, Shown, Tone};

use super::{App, Filter, frame, time};
use crate::error::Result;
use crate::routes::auth::{Next, start_session};
use crate::routes::extract::{Query, Who, read_body, require_own_page};

const DAY: u32 = 24 * 60 * 60;

pub async fn sign_in_form(registry: App, Who(caller): Who, Query(Next { next }): Query<Next>) -> Page {
    let (next, has_provider) = (next.unwrap_or_default(), registry.sign_in_client().is_ok());
    let main = html! {
        form.panel.narrow method="post" action="/-/sign-in" {
            .stack {
                h1 { "Sign in" }
                small { "To see private namespaces, tokens, members and the review queue." }
                @if has_provider {
                    a.button.primary href=(Link::to("/auth/login").with("next", &next)) {
                        "Sign in with your organisation"
                    }
                }
                input type="hidden" name="next" value=(next);
                label {
                    (if has_provider { "Or paste a token" } else { "Token" })
                    input type="password" name="token" required autocomplete="off";
                }
                small {
                    "An admin can make you one. The first admin's is in " code { "admin.token" }
                    " in the registry's data folder."
                }
                button.primary[!has_provider] { "Sign in" }
            }
        }
    };
    frame(&caller, "", "Sign in", main)
}

pub async fn sign_in(registry: App, request: Request) -> Result<Response> {
    // Another site must not sign a visitor in as someone else.
    require_own_page(&registry, request.headers())?;
    let body = read_body(request, 4096).await?;
    let field = |name| url::form_urlencoded::parse(&body).find(|(key, _)| key == name).unwrap_or_default().1;
    start_session(&registry, field("token").trim(), &field("next")).await
}

pub async fn tokens(registry: App, Who(caller): Who, Query(Filter { page, .. }): Query<Filter>) -> Result<Page> {
    let (tokens, own) = (registry.tokens(&caller).await?, caller.token()?);
    let (shown, pager) = ui::paged(&tokens, page, &Link::to("/-/tokens"));
    let rows = html! {
        @for token in shown {
            tr {
                td.long {
                    b { (Shown(&token.label)) }
                    " " @if token.id == own.id { (ui::badge(Tone::Good, "this browser")) }
                    br; small { (Shown(token.subject.as_str())) " · " (token.id) }
                }
                td {
                    @if let Some(namespace) = &token.namespace { (ui::badge(Tone::Plain, namespace)) " " }
                    @if let Some(role) = token.role { (ui::badge(Tone::Plain, role)) }
                }
                td { (token.expires.map_or(html! { small { "never" } }, time)) }
                td {
                    form.actions data-api={ "/v1/tokens/" (token.id) } data-method="DELETE" data-done="Revoked."
                        data-confirm={ "Revoke " (token.label) "? Whatever uses it stops working." } {
                        button.danger aria-label={ "Revoke " (token.label) } { "Revoke" }
                    }
                }
            }
        }
    };
    let list = ui::table(&["Token", "Limited to", "Expires (UTC)", "Actions"], rows);
    let main = html! {
        (ui::heading("Tokens", "each can do what its user can, within its namespace and role", html! {}))
        #issued.stack hidden {
            (ui::notice(Tone::Good, "copy the new token now: it is not shown again")) (ui::copyable(""))
        }
        .columns {
            div { (list) (pager) }
            form.panel data-api="/v1/tokens" data-done="Created." {
                header { h2 { "A new token" } }
                .stack {
                    label { "What it is for" input name="label" required; }
                    label { "Namespace (optional)" input name="namespace"; }
                    label { "Role" (ui::filter("role", &Role::ALL.map(Role::as_str), "")) }
                    label {
                        "Lasts"
                        select name="lifetime" data-json {
                            @for days in [1, 7, 30, 90, 365] {
                                option value=(days * DAY) selected[days == 90] { (ui::count(days as usize, "day")) }
                            }
                        }
                    }
                    button.primary { "Create" }
                }
            }
        }
    };
    Ok(frame(&caller, "Tokens", "Tokens", main))
}

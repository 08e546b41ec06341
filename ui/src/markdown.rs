//! A publisher's Markdown as HTML that holds only our tags.
//!
//! Nothing is sanitised after the fact. Raw HTML and comments are shown as text, an image becomes a link, and a link
//! leads only to the web or to one of the unit's files.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use url::Url;

use crate::{Link, Shown};

/// `file` gives the link to a path, if the unit has that file.
pub fn render(source: &str, file: impl Fn(&str) -> Option<Link>) -> Markup {
    let target = |address: &str| match Url::parse(address) {
        Ok(url) => matches!(url.scheme(), "http" | "https").then(|| Link::to(url)),
        Err(_) => file(address.trim_start_matches("./").split('#').next()?),
    };
    let ours = |markup: String| Event::InlineHtml(markup.into());
    let events =
        Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| match event {
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => ours(html! { (Shown(&text)) }.0),
            Event::Code(text) => ours(html! { code { (Shown(&text)) } }.0),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                ours(html! { a href=[target(&dest_url)] rel="nofollow noreferrer ugc" {} }.0.replace("</a>", ""))
            }
            Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            // The page has the first two levels, so that no heading of the publisher's can pass for one of ours.
            Event::Start(Tag::Heading { level, .. }) => ours(format!("<h{}>", (level as u8 + 2).min(6))),
            Event::End(TagEnd::Heading(level)) => ours(format!("</h{}>", (level as u8 + 2).min(6))),
            // Alignment is written as an inline style, which the policy forbids.
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            other => other,
        });
    let mut output = String::new();
    pulldown_cmark::html::push_html(&mut output, events);
    PreEscaped(output)
}

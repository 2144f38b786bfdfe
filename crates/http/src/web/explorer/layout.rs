//! The frame of every page, and the small pieces that pages share. maud escapes all that is put into them.

use axum::response::Response;
use maud::{Markup, html};
use precast_protocol::{Resource, Uri, key::SCHEME};
use url::Url;

use super::{
    paths::{BROWSE_PATH, DOCUMENT_PATH},
    source::Explorer,
};
pub(super) use crate::web::markup::shorten;
use crate::{
    base::{error::ApiResult, parameters::encode},
    web::markup::{self, ICON_PATH},
};

/// A whole page about `uri`. If `content` failed, the page says why and has that status.
pub(super) fn page(
    explorer: &Explorer,
    uri: &str,
    tree: Markup,
    top: Markup,
    content: ApiResult<Markup>,
) -> Response {
    let (status, content) = markup::or_notice(content);
    let domain = &explorer.node.settings().domain;
    let title = uri.trim_end_matches('/').rsplit('/').next().filter(|_| uri != SCHEME).unwrap_or("Explore");
    let body = html! {
        header.site {
            a.brand href=(BROWSE_PATH) { img src=(ICON_PATH) alt="" width="20" height="20"; (domain) }
            span.muted { "as a guest sees it" }
            nav { a href=(BROWSE_PATH) { "Newest" } a href=(key_url(SCHEME)) { "Namespaces" } a href="/api/v2/openapi.json" { "API" } }
        }
        div.columns {
            main { (breadcrumbs(uri)) (top) (content) }
            aside aria-label="Key tree" { h2 { "Keys" } (tree) }
        }
    };
    markup::document(status, &format!("{title} · {domain}"), html! {}, body)
}

/// `uri` and every key above it, outermost first, each with its last segment.
pub(super) fn path_to(uri: &str) -> Vec<(&str, &str)> {
    let path = uri.strip_prefix(SCHEME).unwrap_or_default();
    let mut end = SCHEME.len();
    // No key is deeper than this, whatever was typed.
    let segments = path.split('/').take_while(|name| !name.is_empty()).take(65);
    let steps = segments.map(|name| {
        end += name.len() + 1;
        (&uri[..end - 1], name)
    });
    steps.collect()
}

fn breadcrumbs(uri: &str) -> Markup {
    html! {
        nav.breadcrumbs aria-label="Breadcrumbs" {
            a href=(key_url(SCHEME)) { (SCHEME) }
            @for (index, (key, name)) in path_to(uri).into_iter().enumerate() {
                @if index > 0 { span.muted { "/" } }
                a href=(key_url(key)) title=(name) { bdi { (shorten(name)) } }
            }
        }
    }
}

pub(super) fn key_url(uri: &str) -> String {
    format!("{BROWSE_PATH}?uri={}", encode(uri))
}

pub(super) fn document_url(uri: &str) -> String {
    format!("{}?uri={}", DOCUMENT_PATH, encode(uri))
}

/// Links a CCURI into the explorer and an http(s) URL to itself. Anything else stays text.
pub(super) fn link(uri: &str) -> Markup {
    let is_web = Url::parse(uri).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    let href = match uri.parse::<Uri>() {
        Ok(parsed) if parsed.resource == Resource::Owner => Some(key_url(uri)),
        Ok(_) => Some(document_url(uri)),
        Err(_) => is_web.then(|| uri.to_owned()),
    };
    html! { @if let Some(href) = href { a href=(href) rel="nofollow noreferrer" { bdi { (uri) } } } @else { bdi { (uri) } } }
}

/// `target` is percent-encoded throughout, so it cannot end the quotes.
pub(super) fn curl(explorer: &Explorer, target: &str) -> Markup {
    let command = format!("curl '{}'", explorer.public_url.join(target));
    html! { section.curl { h2 { "The same with curl" } pre { code { (command) } } } }
}

//! The frame of every page, and the small pieces that pages share. maud escapes all that is put into them.

use maud::{Markup, html};
use precast_protocol::{Resource, Time, Uri, key::SCHEME};
use url::Url;

use super::{
    form::Form,
    paths::{BROWSE_PATH, document_url, key_url},
    source::Explorer,
    tree::{self, path_to},
};
use crate::{
    base::error::ApiResult,
    web::markup::{self, ICON_PATH, shorten},
};

pub(super) struct Frame<'a> {
    pub(super) explorer: &'a Explorer,
    /// The key in view.
    pub(super) place: &'a str,
    /// If it is empty, the key's last segment is the title.
    pub(super) title: &'a str,
    pub(super) form: &'a Form,
}

impl Frame<'_> {
    /// If `content` failed, the page says why and has that status.
    pub(super) async fn around(self, content: ApiResult<Markup>) -> ApiResult {
        let (status, content) = markup::or_notice(content);
        let (tree, people) = tree::render(self.explorer, self.place).await?;
        let (domain, path) = (&self.explorer.node.settings().domain, path_to(self.place));
        let title = match path.last() {
            _ if !self.title.is_empty() => self.title.to_owned(),
            Some((_, name)) => people.name_of(name).map_or_else(|| shorten(name), str::to_owned),
            None => "Namespaces".to_owned(),
        };
        let body = html! {
            header.site {
                a.skip href="#content" { "Skip to the content" }
                a.skip.wide href="#keys" { "Skip to the keys" }
                a.brand href=(BROWSE_PATH) { img src=(ICON_PATH) alt="" width="20" height="20"; (domain) }
                span.muted { "as a guest sees it" }
                nav aria-label="Site" { a href=(BROWSE_PATH) { "Newest" } a href=(key_url(SCHEME)) { "Namespaces" } a href="/api/v2/openapi.json" { "API" } }
            }
            div.columns {
                main {
                    // Without script, one element cannot be folded on a phone and open on a desktop.
                    details.tree.folded { summary { "Keys" } (tree) }
                    (self.form.render())
                    div #content tabindex="-1" {
                        h1 { bdi { (title) } }
                        @if !path.is_empty() {
                            nav.breadcrumbs aria-label="Breadcrumbs" {
                                a href=(key_url(SCHEME)) { (SCHEME) }
                                @for (index, (key, name)) in path.iter().enumerate() {
                                    @if index > 0 { span.muted { "/" } }
                                    a href=(key_url(key)) title=(name) { bdi { (shorten(name)) } }
                                }
                            }
                        }
                    }
                    (content)
                }
                aside.tree.wide #keys tabindex="-1" aria-label="Key tree" { h2 { "Keys" } (tree) }
            }
        };
        Ok(markup::document(status, &format!("{title} · {domain}"), html! {}, body))
    }
}

pub(super) fn time(time: Time) -> Markup {
    html! { time datetime=(time) { (time.to_string()[..19].replace('T', " ")) " UTC" } }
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

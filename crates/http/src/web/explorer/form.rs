//! The form at the top of every page, and the address of the page that it leads to.

use maud::{Markup, html};
use precast_protocol::key::SCHEME;

use super::paths::BROWSE_PATH;
use crate::base::{
    error::ApiResult,
    parameters::{Parameters, query_string},
};

pub(super) const VIEWS: [(&str, &str); 4] = [
    ("", "Usual view"),
    ("keys", "Children, by key"),
    ("children", "Children, by time"),
    ("prefix", "Prefix, by time"),
];
pub(super) const DEFAULT_LIMIT: &str = "20";

/// A cursor leads only forwards, so an address holds those of the pages before it. With more it would be too long.
const MAX_EARLIER_PAGES: usize = 10;
const FIRST_PAGE: &str = "first";

/// The fields as text, so that a page with an error can show them again.
#[derive(Clone, Default)]
pub(super) struct Form {
    pub(super) uri: String,
    pub(super) view: String,
    pub(super) words: String,
    pub(super) filter: String,
    pub(super) schema: String,
    pub(super) author: String,
    pub(super) since: String,
    pub(super) until: String,
    pub(super) order: String,
    pub(super) limit: String,
    /// The cursors of the last few pages and of this one, with dots between them. Empty on the first.
    pages: String,
}

impl Form {
    pub(super) fn read(parameters: Parameters<'_>) -> ApiResult<Self> {
        let field = |name: &str| parameters.text(name).map(|text| text.unwrap_or_default().trim().to_owned());
        Ok(Self {
            // A key may end in a space.
            uri: parameters.text("uri")?.unwrap_or_default().trim_start().into(),
            view: field("view")?,
            words: field("q")?,
            filter: field("where")?,
            schema: field("schema")?,
            author: field("author")?,
            since: field("since")?,
            until: field("until")?,
            order: field("order")?,
            limit: field("limit")?,
            pages: field("pages")?,
        })
    }

    /// Empty on the first page.
    pub(super) fn cursor(&self) -> &str {
        self.pages.rsplit('.').next().filter(|cursor| *cursor != FIRST_PAGE).unwrap_or_default()
    }

    pub(super) fn next_url(&self, cursor: &str) -> String {
        let mut pages =
            Vec::from_iter(if self.pages.is_empty() { FIRST_PAGE } else { &self.pages }.split('.'));
        pages.drain(..pages.len().saturating_sub(MAX_EARLIER_PAGES));
        self.url(&format!("{}.{cursor}", pages.join(".")))
    }

    /// `None` on the first page, and further back than an address reaches.
    pub(super) fn previous_url(&self) -> Option<String> {
        let (earlier, _) = self.pages.rsplit_once('.')?;
        Some(self.url(if earlier == FIRST_PAGE { "" } else { earlier }))
    }

    pub(super) fn first_url(&self) -> String {
        self.url("")
    }

    fn url(&self, pages: &str) -> String {
        let Self { uri, view, words, filter, schema, author, since, until, order, limit, .. } = self;
        let names = ["uri", "view", "q", "where", "schema", "author", "since", "until", "order", "limit"];
        let values =
            [uri, view, words, filter, schema, author, since, until, order, limit].map(String::as_str);
        format!("{BROWSE_PATH}?{}", query_string(names.into_iter().zip(values).chain([("pages", pages)])))
    }

    pub(super) fn render(&self) -> Markup {
        let filters = [
            ("schema", "Schema", &self.schema, "markdown, or its URL"),
            ("author", "Author", &self.author, "a name, or con1…"),
            ("since", "Since (UTC)", &self.since, "2026-08-01 12:00"),
            ("until", "Until (UTC)", &self.until, "2026-08-01"),
            ("limit", "Page size", &self.limit, DEFAULT_LIMIT),
        ];
        let input = |name: &str, label: &str, value: &str, hint: &str| {
            html! { label { (label) input name=(name) value=(value) placeholder=(hint) spellcheck="false" autocapitalize="off"; } }
        };
        let select = |name: &str, label: &str, chosen: &str, options: &[(&str, &str)]| {
            html! { label { (label) select name=(name) { @for (value, text) in options { option value=(value) selected[chosen == *value] { (text) } } } } }
        };
        let has_key = !self.uri.is_empty() && self.uri != SCHEME;
        let is_filtered =
            filters.iter().map(|filter| filter.2).chain([&self.order, &self.view]).any(|it| !it.is_empty());
        html! {
            form action=(BROWSE_PATH) role="search" {
                div.search {
                    (input("q", "Words", &self.words, "river walk"))
                    (input("where", "Where", &self.filter, "@.value.status == 'open'"))
                    (input("uri", "In", if has_key { &self.uri } else { "" }, "a name, or cckv://…"))
                    button { "Show" }
                }
                details open[is_filtered] {
                    summary { "Filters" }
                    div.fields {
                        @for (name, label, value, hint) in filters { (input(name, label, value, hint)) }
                        (select("view", "What to list", &self.view, &VIEWS))
                        (select("order", "Order", &self.order, &[("", "Usual"), ("asc", "Ascending"), ("desc", "Descending")]))
                    }
                }
            }
        }
    }
}

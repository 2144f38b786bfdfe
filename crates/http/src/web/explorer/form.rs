//! The filter form, and the query that it stands for.

use maud::{Markup, html};
use precast_node::{Next, Query, Selection};
use precast_protocol::{Ccid, Time, Uri, key::SCHEME};

use super::paths::BROWSE_PATH;
use crate::{
    api::{common::paging, query},
    base::{
        error::{ApiError, ApiResult},
        parameters::{Parameters, query_string},
    },
};

const VIEWS: [(&str, &str); 3] =
    [("keys", "Children, by key"), ("children", "Children, by time"), ("prefix", "Prefix, by time")];
const DEFAULT_LIMIT: &str = "20";

/// The fields as they were typed, so that a page with an error can show them again.
#[derive(Clone, Default)]
pub(super) struct Form {
    pub(super) uri: String,
    view: String,
    schema: String,
    author: String,
    since: String,
    until: String,
    order: String,
    limit: String,
    /// Where the page starts, if it is not the first. It stands in for the leading bound.
    from: String,
    cursor: String,
}

impl Form {
    pub(super) fn read(parameters: Parameters<'_>) -> ApiResult<Self> {
        let exact = |name: &str| parameters.text(name).map(Option::unwrap_or_default);
        let field = |name: &str| exact(name).map(|text| text.trim().to_owned());
        let (typed, mut view) = (exact("uri")?, field("view")?);
        // A key may end in a space, so that is kept. What is pasted without a scheme starts with an owner.
        let uri = match typed.trim_start() {
            uri if uri.contains('@')
                && let Ok(hinted) = uri.parse::<Uri>() =>
            {
                hinted.without_hint().to_string()
            }
            uri if uri.contains("://") => uri.to_owned(),
            owner if owner.trim().parse::<Ccid>().is_ok() => format!("{SCHEME}{}", owner.trim()),
            path => format!("{SCHEME}{path}"),
        };
        if (view.is_empty() && typed.is_empty()) || (view == "children" && uri == SCHEME) {
            view = "prefix".into();
        }
        Ok(Self {
            uri,
            view: if view.is_empty() { "keys".into() } else { view },
            schema: field("schema")?,
            author: field("author")?,
            since: field("since")?,
            until: field("until")?,
            order: field("order")?,
            limit: field("limit")?,
            from: exact("from")?,
            cursor: field("cursor")?,
        })
    }

    pub(super) fn is_prefix(&self) -> bool {
        self.view == "prefix"
    }

    /// The API cannot list the owners, though its rows name them all.
    pub(super) fn lists_owners(&self) -> bool {
        self.view == "keys" && self.uri == SCHEME
    }

    pub(super) fn is_first_page(&self) -> bool {
        self.from.is_empty()
    }

    fn is_ascending(&self) -> bool {
        self.order == "asc" || (self.order.is_empty() && self.view == "keys")
    }

    /// This page as the API's query string.
    pub(super) fn api_parameters(&self) -> String {
        let day = |typed: &str, end: fn((Time, Time)) -> Time| {
            Time::parse_day(typed).map_or(typed.to_owned(), |day| end(day).to_string())
        };
        let (mut since, mut until) = (day(&self.since, |day| day.0), day(&self.until, |day| day.1));
        if !self.is_first_page() {
            self.from.clone_into(if self.is_ascending() { &mut since } else { &mut until });
        }
        query_string([
            (if self.is_prefix() { "prefix" } else { "parent" }, self.uri.as_str()),
            ("orderby", if self.view == "keys" { "key" } else { "" }),
            ("order", if self.is_ascending() { "asc" } else { &self.order }),
            ("schema", &self.schema),
            ("author", &self.author),
            ("since", &since),
            ("until", &until),
            ("limit", if self.limit.is_empty() { DEFAULT_LIMIT } else { &self.limit }),
            ("cursor", &self.cursor),
        ])
    }

    pub(super) fn query(&self) -> ApiResult<Query> {
        if !VIEWS.iter().any(|(view, _)| *view == self.view) {
            return Err(ApiError::invalid("view", "must be keys, children or prefix"));
        }
        let text = self.api_parameters();
        let parameters = Parameters::new(&text);
        if !self.lists_owners() {
            return query::parse(parameters);
        }
        let selection = Selection::Owners(paging::window(parameters, query::parse_key_bound)?);
        Ok(Query { selection, schema: parameters.text("schema")?, author: parameters.text("author")? })
    }

    /// The page that starts at `start`, or the first page.
    pub(super) fn at(&self, start: Option<Next>) -> Self {
        let cursor = start.as_ref().and_then(|start| start.cursor).map(|cursor| cursor.to_string());
        Self {
            from: start.map(|start| start.bound).unwrap_or_default(),
            cursor: cursor.unwrap_or_default(),
            ..self.clone()
        }
    }

    /// From this page's first row the other way.
    pub(super) fn reversed(&self) -> Self {
        Self { order: if self.is_ascending() { "desc" } else { "asc" }.into(), ..self.clone() }
    }

    pub(super) fn one_row(self) -> Self {
        Self { limit: "1".into(), ..self }
    }

    pub(super) fn url(&self) -> String {
        let Self { uri, view, schema, author, since, until, order, limit, from, cursor } = self;
        let names = ["uri", "view", "schema", "author", "since", "until", "order", "limit", "from", "cursor"];
        let values =
            [uri, view, schema, author, since, until, order, limit, from, cursor].map(String::as_str);
        format!("{BROWSE_PATH}?{}", query_string(names.into_iter().zip(values)))
    }

    pub(super) fn render(&self) -> Markup {
        let bound_hint = if self.view == "keys" { "a cckv URI" } else { "2026-08-01 or a full time" };
        let filters = [
            ("schema", "Schema", &self.schema, "https://…"),
            ("author", "Author", &self.author, "con1…"),
            ("since", "Since", &self.since, bound_hint),
            ("until", "Until", &self.until, bound_hint),
            ("limit", "Page size", &self.limit, DEFAULT_LIMIT),
        ];
        let select = |name: &str, label: &str, chosen: &str, options: &[(&str, &str)]| {
            html! { select name=(name) aria-label=(label) { @for (value, text) in options { option value=(value) selected[chosen == *value] { (text) } } } }
        };
        let is_filtered = !self.order.is_empty() || filters.iter().any(|(_, _, value, _)| !value.is_empty());
        html! {
            form action=(BROWSE_PATH) {
                div.bar {
                    input name="uri" value=[(self.uri != SCHEME).then_some(&self.uri)] placeholder="cckv://…, a CCID or a ccfs URI" aria-label="Key" spellcheck="false" autocapitalize="off";
                    (select("view", "What to list", &self.view, &VIEWS))
                    button { "Show" }
                }
                details open[is_filtered] {
                    summary { "Filters" }
                    div.fields {
                        @for (name, label, value, hint) in filters {
                            label { (label) input name=(name) value=(value) placeholder=(hint) spellcheck="false" autocapitalize="off"; }
                        }
                        label { "Order" (select("order", "Order", &self.order, &[("", "Usual"), ("asc", "Ascending"), ("desc", "Descending")])) }
                    }
                }
            }
        }
    }
}

//! One page of a listing.

use std::sync::Arc;

use axum::{
    extract::State,
    http,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use precast_node::{Counts, KeyPageRequest, KeyRange, Search};
use precast_protocol::{
    Item, Time,
    key::{self, SCHEME},
};

use super::{
    card::Cards,
    form::Form,
    layout::{self, Frame},
    paths::{document_url, key_url},
    rows::Row,
    selection::{Selection, parent_of, uri_of},
    source::{Explorer, Match},
};
use crate::{
    api::{owners, query, search},
    base::{
        error::{ApiError, ApiResult},
        parameters::{Parameters, query_string},
    },
};

#[derive(Default)]
struct Listing {
    /// For each row in order, its key if it has no document.
    bare_keys: Vec<Option<String>>,
    documents: Vec<Match>,
    next: Option<String>,
    /// The request that gives the same.
    api_target: String,
}

pub(super) async fn get(State(explorer): State<Arc<Explorer>>, target: http::Uri) -> ApiResult {
    let mut form = Form::default();
    let uri = async {
        form = Form::read(Parameters::of(&target))?;
        uri_of(&explorer, &form).await
    };
    let (place, content) = match uri.await {
        Ok(uri) if uri.starts_with("ccfs://") => return Ok(Redirect::to(&document_url(&uri)).into_response()),
        Ok(uri) => {
            form.uri = uri;
            (parent_of(&form.uri).to_owned(), render(&explorer, &mut form).await)
        }
        Err(error) => (SCHEME.to_owned(), Err(error)),
    };
    let title = if form.uri.is_empty() { "Newest" } else { "" };
    Frame { explorer: &explorer, place: &place, title, form: &form }.around(content).await
}

async fn render(explorer: &Explorer, form: &mut Form) -> ApiResult<Markup> {
    let (selection, note) = Selection::of(explorer, form).await?;
    let Listing { bare_keys, documents, next, api_target } = match &selection {
        Selection::ByKey(request) => by_key(explorer, request).await?,
        Selection::ByTime(search) => by_time(explorer, search, form).await?,
    };
    let (parent, is_first_page) = (parent_of(&form.uri), form.cursor().is_empty());
    let own = if is_first_page {
        own_document(explorer, parent).await?
    } else {
        html! {}
    };
    let is_elsewhere =
        bare_keys.is_empty() && explorer.node.reader().address_elsewhere(parent).await?.is_some();
    let is_short = next.is_some() && bare_keys.len() < selection.limit();
    let rows = Row::load(explorer, documents).await?;
    let names = Vec::from_iter(bare_keys.iter().flatten().map(|key| last_segment(key)));
    let people = Row::people(explorer, &rows, &names).await?;
    let base = if parent == SCHEME { String::new() } else { format!("{parent}/") };
    let (cards, mut rows) = (Cards { explorer, people: &people, base: &base }, rows.iter());
    let is_filtered = [&form.words, &form.filter, &form.schema, &form.author, &form.since, &form.until]
        .iter()
        .any(|it| !it.is_empty());
    Ok(html! {
        @if let Some(note) = note { p.notice { (note) } }
        (own)
        @if bare_keys.is_empty() {
            p.notice #empty {
                @if next.is_some() { "Nothing public was found in this stretch of records. There are more to look through." }
                @else if is_elsewhere { "This is held on another server, which alone can list it." }
                @else if is_filtered { "Nothing public matches. Words and Where do not look into posts that are held on other servers." }
                @else { "Nothing public is listed here." }
            }
        }
        ul.rows #rows {
            @for bare_key in &bare_keys {
                @if let Some(key) = bare_key {
                    li.folder { a.name href=(key_url(key)) { (people.label(last_segment(key))) "/" } }
                } @else if let Some(row) = rows.next() {
                    li { (cards.preview(row)) }
                }
            }
        }
        @if is_short && !bare_keys.is_empty() { p.muted { "This page is short, since the search has stopped after many records. Next goes on." } }
        @if !is_first_page || next.is_some() {
            nav.pager aria-label="Pages" {
                @if let Some(previous) = form.previous_url() { a rel="prev" href=(previous) { "← Previous" } }
                @else if !is_first_page { a href=(form.first_url()) { "← First page" } }
                @if let Some(next) = next { a rel="next" href=(form.next_url(&next)) { "Next →" } }
            }
        }
        (layout::curl(explorer, &api_target))
    })
}

async fn by_key(explorer: &Explorer, request: &KeyPageRequest) -> ApiResult<Listing> {
    let KeyPageRequest { parent, schema, author, since, until, order, limit, cursor, .. } = request;
    let page = explorer.keys(request).await?;
    let (mut since, mut until) = (since.as_deref(), until.as_deref());
    if cursor.is_some() {
        *(if *order == precast_protocol::Order::Asc { &mut since } else { &mut until }) =
            page.items.first().and_then(Item::cckv);
    }
    let (order, limit) = (order.to_string(), limit.to_string());
    let api_target = if parent == SCHEME {
        target_of(owners::PATH, &[("limit", Some(&limit)), ("cursor", cursor.as_deref())])
    } else {
        let range = [
            ("parent", Some(&**parent)),
            ("orderby", Some("key")),
            ("order", Some(&order)),
            ("limit", Some(&limit)),
        ];
        let filters = [
            ("schema", schema.as_deref()),
            ("author", author.as_deref()),
            ("since", since),
            ("until", until),
        ];
        target_of(query::PATH, &[range, filters].concat())
    };
    let mut listing = Listing { next: page.next, api_target, ..Listing::default() };
    for item in page.items {
        listing.bare_keys.push(match item {
            Item::Key { cckv } => Some(cckv),
            Item::Document(signed) => {
                listing.documents.push(Match { signed, counts: Counts::new() });
                None
            }
        });
    }
    Ok(listing)
}

async fn by_time(explorer: &Explorer, search: &Search, form: &Form) -> ApiResult<Listing> {
    let found = explorer.search(search).await?;
    let [since, until] = [search.since, search.until].map(|time| time.as_ref().map(Time::to_string));
    let parameters = [
        match &search.range {
            KeyRange::Prefix(prefix) => ("prefix", Some(&**prefix)),
            KeyRange::Children(parent) => ("parent", Some(&**parent)),
        },
        ("q", Some(&search.words)),
        ("where", search.filter.as_deref()),
        ("schema", search.schema.as_deref()),
        ("author", search.author.as_deref()),
        ("since", since.as_deref()),
        ("until", until.as_deref()),
        ("order", Some(&form.order)),
        ("limit", Some(if form.limit.is_empty() { super::form::DEFAULT_LIMIT } else { &form.limit })),
        ("cursor", search.cursor.as_deref()),
    ];
    let api_target = target_of(search::PATH, &parameters);
    Ok(Listing {
        bare_keys: vec![None; found.items.len()],
        documents: found.items,
        next: found.next,
        api_target,
    })
}

fn target_of(path: &str, parameters: &[(&str, Option<&str>)]) -> String {
    format!(
        "{path}?{}",
        query_string(parameters.iter().map(|(name, value)| (*name, value.unwrap_or_default())))
    )
}

/// The document at the very key whose children are listed. For a user, that is the profile.
async fn own_document(explorer: &Explorer, parent: &str) -> ApiResult<Markup> {
    let profile = key::owner(parent)
        .parse()
        .ok()
        .filter(|_| key::parent(parent).is_none())
        .map(|ccid| precast_client::world::Profile::of(&ccid));
    let Ok(uri) = profile.as_ref().map_or(parent.to_owned(), |profile| profile.key()).parse() else {
        return Ok(html! {});
    };
    let signed = match explorer.resolve(&uri).await {
        Ok(signed) => signed,
        Err(ApiError::Forbidden(_)) if profile.is_some() => {
            return Ok(html! { p.notice { "This user's profile is not public." } });
        }
        Err(ApiError::Forbidden(_)) => {
            return Ok(html! { p.notice { "The document at this key is not public." } });
        }
        Err(ApiError::NotFound(_)) => return Ok(html! {}),
        Err(error) => return Err(error),
    };
    let rows = Row::load(explorer, vec![Match { signed, counts: Counts::new() }]).await?;
    let cards =
        Cards { explorer, people: &Row::people(explorer, &rows, &[]).await?, base: &format!("{parent}/") };
    Ok(html! {
        ul.rows.own aria-label="The document at this key" {
            li {
                (cards.preview(&rows[0]))
                @if let Some(profile) = profile { p { a href=(key_url(&profile.home_timeline())) { "Read their posts" } } }
            }
        }
    })
}

fn last_segment(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or_default()
}

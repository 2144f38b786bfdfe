//! One page of a listing.

use std::sync::Arc;

use axum::{
    extract::State,
    http,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use precast_protocol::{Item, SignedDocument, key};
use serde_json::Value;

use super::{
    form::Form,
    layout::{self, document_url, key_url, shorten},
    source::Explorer,
    tree,
};
use crate::{
    api::query,
    base::{
        error::{ApiError, ApiResult},
        parameters::Parameters,
    },
};

const PREVIEW_CHARS: usize = 200;

pub(super) async fn get(State(explorer): State<Arc<Explorer>>, target: http::Uri) -> ApiResult {
    let form = match Form::read(Parameters::of(&target)) {
        Ok(form) if form.uri.starts_with("ccfs://") => {
            return Ok(Redirect::to(&document_url(form.uri.trim())).into_response());
        }
        Ok(form) => form,
        Err(error) => {
            return Ok(layout::page(&explorer, key::SCHEME, html! {}, Form::default().render(), Err(error)));
        }
    };
    let tree = tree::render(&explorer, &form.uri).await?;
    Ok(layout::page(&explorer, &form.uri, tree, form.render(), listing(&explorer, &form).await))
}

async fn listing(explorer: &Explorer, form: &Form) -> ApiResult<Markup> {
    let (page, next) = explorer.page(&form.query()?).await?;
    let previous = previous_page(explorer, form).await?;
    let next = next.map(|next| form.at(Some(next)));
    let base = if form.is_prefix() {
        key::parent(&form.uri).unwrap_or("cckv:/")
    } else {
        form.uri.trim_end_matches('/')
    };
    let mut rows = Vec::new();
    for item in &page.items {
        let uri = item.cckv().unwrap_or_default();
        let name = uri.strip_prefix(base).unwrap_or(uri).trim_start_matches('/');
        rows.push(match item {
            Item::Document(signed) => row(signed, name),
            Item::Key { .. } => {
                html! { li.folder { a.name href=(key_url(uri)) { (tree::label(explorer, uri, name).await) "/" } } }
            }
        });
    }
    Ok(html! {
        @if form.is_first_page() { (own_document(explorer, &form.uri).await?) }
        @if rows.is_empty() {
            p.notice { @if page.prev.is_some() { "A guest may read nothing on this page." } @else { "Nothing is listed here." } }
        }
        ul.rows #rows { @for row in rows { (row) } }
        @if previous.is_some() || next.is_some() {
            nav.pager aria-label="Pages" {
                @if let Some(previous) = previous { a rel="prev" href=(previous.url()) { "← Previous" } }
                @if let Some(next) = next { a rel="next" href=(next.url()) { "Next →" } }
            }
        }
        @if !form.lists_owners() { (layout::curl(explorer, &format!("{}?{}", query::PATH, form.api_parameters()))) }
    })
}

/// Reads backwards from this page's first row. The row after a page of that is where the one before starts.
async fn previous_page(explorer: &Explorer, form: &Form) -> ApiResult<Option<Form>> {
    if form.is_first_page() || explorer.page(&form.reversed().one_row().query()?).await?.1.is_none() {
        return Ok(None);
    }
    Ok(Some(form.at(explorer.page(&form.reversed().query()?).await?.1)))
}

/// The document at the very key whose children are listed.
async fn own_document(explorer: &Explorer, uri: &str) -> ApiResult<Markup> {
    let Ok(parsed) = uri.trim_end_matches('/').parse() else { return Ok(html! {}) };
    match explorer.resolve(&parsed).await {
        Ok(signed) => Ok(html! { ul.rows.own { (row(&signed, "The document at this key")) } }),
        Err(ApiError::Forbidden(_)) => Ok(html! { p.notice { "The document at this key is not public." } }),
        Err(ApiError::NotFound(_)) => Ok(html! {}),
        Err(error) => Err(error),
    }
}

fn row(signed: &SignedDocument, name: &str) -> Markup {
    let uri = signed.cckv.as_ref().or(signed.ccfs.as_ref()).map_or("", String::as_str);
    let Ok(document) = signed.parse() else { return html! { li { (layout::link(uri)) } } };
    let target = signed.references.values().next().and_then(|target| target.parse().ok());
    let shown = target.as_ref().unwrap_or(&document);
    let (owner, path) = name.split_once('/').unwrap_or((name, ""));
    html! {
        li {
            a.name href=(document_url(uri)) { bdi { (shorten(owner)) @if !path.is_empty() { "/" (path) } } }
            p.preview { bdi { (shown.href().map_or_else(|| preview(&shown.value), |href| format!("→ {href}"))) } }
            p.facts {
                time datetime=(shown.created_at) { (shown.created_at.to_string()[..19].replace('T', " ")) " UTC" }
                a href=(key_url(&format!("cckv://{}", shown.author))) { (shorten(shown.author.as_str())) }
                @if let Some(schema) = shown.schema.rsplit('/').next().filter(|name| !name.is_empty()) {
                    bdi.tag title=(shown.schema) { (schema.trim_end_matches(".json")) }
                }
                @if target.is_some() { span.tag { "by reference" } }
                @if document.policy.is_some() { span.tag { "has a policy" } }
            }
        }
    }
}

/// A post's text if it has one, and else its JSON.
fn preview(value: &Value) -> String {
    let text = value["body"].as_str().or(value.as_str()).map_or_else(|| value.to_string(), str::to_owned);
    text.char_indices().nth(PREVIEW_CHARS).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

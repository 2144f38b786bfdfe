//! One document, whole.

use std::{collections::BTreeSet, sync::Arc};

use axum::{extract::State, http};
use maud::{Markup, html};
use precast_client::world::schema;
use precast_protocol::{Document, Proof, SignedDocument, Uri, key::SCHEME};
use serde_json::Value;

use super::{
    card::Cards,
    form::Form,
    layout::{self, Frame, link},
    paths::key_url,
    responses,
    rows::Row,
    source::{Explorer, Match},
};
use crate::{
    api::{common::identifiers, resolve},
    base::{
        error::{ApiError, ApiResult},
        parameters::{Parameters, encode},
    },
};

pub(super) async fn get(State(explorer): State<Arc<Explorer>>, target: http::Uri) -> ApiResult {
    let uri = identifiers::uri(Parameters::of(&target));
    let mut place = uri.as_ref().map_or(SCHEME.into(), |uri| uri.to_string_without_hint());
    let mut title = "";
    let content = async {
        let uri = uri?;
        let signed = explorer.resolve(&uri).await?;
        place = signed.cckv.clone().unwrap_or(format!("{SCHEME}{}", uri.owner));
        title = if is_post(&signed.parse()?) { "Post" } else { "Document" };
        render(&explorer, &uri, &signed).await
    };
    let content = content.await;
    Frame { explorer: &explorer, place: &place, title, form: &Form::default() }.around(content).await
}

/// The document as people read it, below what it responds to, and its own responses.
async fn as_post(explorer: &Explorer, signed: &SignedDocument, document: &Document) -> ApiResult<Markup> {
    let mut rows =
        Row::load(explorer, vec![Match { signed: signed.clone(), counts: Default::default() }]).await?;
    let answered = rows[0].object.clone().filter(|object| object.key.is_some());
    rows.extend(answered.map(Row::of));
    let cards = Cards { explorer, people: &Row::people(explorer, &rows, &[]).await?, base: "" };
    let elsewhere = match signed.ccfs {
        Some(_) => None,
        None => explorer.node.reader().address_elsewhere(&rows[0].uri()).await?,
    };
    Ok(html! {
        @if let Some(answered) = rows.get(1) { ul.rows #answered aria-label="What it responds to" { li { (cards.preview(answered)) } } }
        article.rows.own #post { div { (cards.whole(&rows[0])) } }
        @if let Some(key) = &signed.cckv { (responses::render(explorer, key, is_post(document)).await?) }
        @if signed.ccfs.is_none() {
            p.notice #elsewhere {
                "This is held on another server, and so are its likes and replies. "
                @if let Some(url) = elsewhere { a href=(url) rel="nofollow noreferrer" { "Get it there" } }
            }
        }
    })
}

fn is_post(document: &Document) -> bool {
    document.schema.starts_with(schema::POST_PREFIX)
}

async fn render(explorer: &Explorer, uri: &Uri, signed: &SignedDocument) -> ApiResult<Markup> {
    let document = signed.parse()?;
    let mut mentioned = BTreeSet::new();
    collect_uris(&document.value, &mut mentioned);
    mentioned.retain(|uri| Some(*uri) != document.href());
    let policies = document.policy.iter().filter_map(|policy| policy["entries"].as_array()).flatten();
    let subkey = if let Proof::Subkey { key, .. } = &signed.proof { Some(key.as_str()) } else { None };
    let (author, ccfs) = (format!("{SCHEME}{}", document.author), document.ccfs());
    let links: [(&str, Vec<&str>); 9] = [
        ("Points at", document.href().into_iter().collect()),
        ("Attached to", document.associate.as_deref().into_iter().collect()),
        ("Author", vec![&author]),
        ("Subkey", subkey.into_iter().collect()),
        ("Schema", Some(document.schema.as_str()).filter(|schema| !schema.is_empty()).into_iter().collect()),
        ("Sent to", document.distributes.iter().map(|key| key.as_str()).collect()),
        ("Policies", policies.filter_map(|entry| entry["url"].as_str()).collect()),
        ("Mentions", mentioned.into_iter().collect()),
        ("This version", vec![&ccfs]),
    ];
    Ok(html! {
        (as_post(explorer, signed, &document).await?)
        (proof_status(explorer, signed).await?)
        section { h2 { "Value" } pre #value { code { (format!("{:#}", document.value)) } } }
        dl {
            dt { "Kind" } dd { (document.kind) @if signed.ccfs.is_some() && signed.cckv.is_none() && document.key.is_some() { ", an earlier version" } }
            dt { "Created" } dd { time { (document.created_at) } }
            @for (name, uris) in links.iter().filter(|(_, uris)| !uris.is_empty()) {
                dt { (name) } dd { @for uri in uris { div { (link(uri)) } } }
            }
        }
        @if let Some(key) = &signed.cckv { p { a href=(key_url(key)) { "List the keys below it" } } }
        details { summary { "Signed text and proof" } pre { code { (signed.document) } } pre { code { (format!("{:#}", serde_json::json!(signed.proof))) } } }
        @if signed.ccfs.is_some() { (layout::curl(explorer, &format!("{}?uri={}", resolve::PATH, encode(&uri.to_string())))) }
    })
}

/// Checked again for this page, since a subkey can have been deleted since the commit.
async fn proof_status(explorer: &Explorer, signed: &SignedDocument) -> ApiResult<Markup> {
    if matches!(signed.proof, Proof::Reference { .. }) {
        return Ok(
            html! { p.notice #proof { strong { "Generated." } " A server made this Reference from its verified target. It has no signature of its own." } },
        );
    }
    let signer = if matches!(signed.proof, Proof::Subkey { .. }) {
        "a subkey that was in force at that time"
    } else {
        "the author's master key"
    };
    Ok(match explorer.node.committer().verify(signed).await.map_err(ApiError::from) {
        Ok(()) => html! { p.notice.good #proof { strong { "Verified." } " Signed by " (signer) "." } },
        Err(ApiError::Invalid(problem)) => {
            html! { p.notice.bad #proof { strong { "No longer verifiable." } " " bdi { (problem) } } }
        }
        Err(error) => return Err(error),
    })
}

fn collect_uris<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) if text.parse::<Uri>().is_ok() => drop(found.insert(text)),
        Value::Array(elements) => elements.iter().for_each(|element| collect_uris(element, found)),
        Value::Object(members) => members.values().for_each(|member| collect_uris(member, found)),
        _ => {}
    }
}

//! Finds the user or the schema behind the short name that a page has printed.

use std::collections::BTreeSet;

use precast_client::world::{Profile, schema, uri_in};
use precast_node::{KeyPageRequest, KeyRange, Search};
use precast_protocol::{Ccid, Item, Order, Uri, key::SCHEME};

use super::{
    card::short_schema,
    pasted,
    people::shown_name,
    rows::Row,
    source::{Explorer, newest},
};
use crate::base::error::{ApiError, ApiResult};

const MAX_CANDIDATES: usize = 100;

/// The CCID for a CCID in any case, a shortened one, an `@alias` or a profile's name. `range` is what the user was looking at.
pub(super) async fn user(
    explorer: &Explorer,
    field: &str,
    typed: &str,
    range: &KeyRange,
) -> ApiResult<String> {
    let typed = uri_in(typed);
    let typed = typed.strip_prefix(SCHEME).map_or(&*typed, |rest| rest.split('/').next().unwrap_or_default());
    let lower = typed.to_lowercase();
    if let Some(word) = lower.split_whitespace().find(|word| is_meant_as_ccid(word)) {
        let ccid = word.split('@').next().unwrap_or_default().parse::<Ccid>();
        return ccid.map(|ccid| ccid.to_string()).map_err(|error| ApiError::invalid(field, error));
    }
    if let Some(alias) = format!("{SCHEME}{lower}")
        .parse::<Uri>()
        .ok()
        .filter(|_| lower.starts_with('@') && lower.contains('.'))
    {
        return Ok(explorer.resolve(&alias).await?.parse()?.author.to_string());
    }
    let (shortened, name) = (pasted::shortened_ccid(typed), shown_name(lower.trim_start_matches('@')));
    // Users of other servers are known only by what they have sent here.
    let mut rows = sample(explorer, newest(range.clone(), MAX_CANDIDATES)).await?;
    let mut owners = Vec::new();
    if let Some((start, _)) = &shortened {
        let request = KeyPageRequest {
            since: Some(format!("{SCHEME}{start}")),
            ..KeyPageRequest::first(SCHEME, Order::Asc)
        };
        owners = explorer.keys(&request).await?.items;
    } else {
        let everywhere = newest(KeyRange::Prefix(SCHEME.into()), MAX_CANDIDATES);
        let profiles = Search { schema: Some(schema::PROFILE.into()), words: name.clone(), ..everywhere };
        let is_main = |row: &Row| row.uri() == Profile::of(&row.document.author).key();
        rows.extend(sample(explorer, profiles).await?.into_iter().filter(is_main));
    }
    let owners = Vec::from_iter(owners.iter().filter_map(Item::cckv).map(precast_protocol::key::owner));
    let people = Row::people(explorer, &rows, &owners).await?;
    let is_meant = |ccid: &&str| match &shortened {
        Some((start, end)) => ccid.starts_with(start) && ccid.ends_with(end),
        None => people.name_of(ccid).is_some_and(|theirs| theirs.to_lowercase() == name),
    };
    the_only(field, typed, "user", people.ccids().filter(is_meant).collect())
}

/// A name may start with `con1` too, but none has twenty characters and nothing else.
fn is_meant_as_ccid(word: &str) -> bool {
    word.starts_with("con1") && word.bytes().take_while(u8::is_ascii_alphanumeric).count() > 20
}

/// The schema for its URL, or for the end of that, such as `markdown` or `m/reply`.
pub(super) async fn schema(explorer: &Explorer, typed: &str, range: &KeyRange) -> ApiResult<String> {
    if typed.contains("://") {
        return Ok(typed.into());
    }
    let lower = typed.to_lowercase();
    let name = lower.strip_suffix(".json").unwrap_or(&lower);
    let is_meant = |schema: &&str| {
        let schema = schema.to_lowercase();
        short_schema(&schema) == name
            || format!("/{}", schema.trim_end_matches(".json")).ends_with(&format!("/{name}"))
    };
    // These may be further back than a search looks.
    let usual = [schema::MARKDOWN, schema::PLAINTEXT, schema::MEDIA, schema::COMMUNITY, schema::PROFILE];
    let recent = newest(range.clone(), MAX_CANDIDATES);
    let mut rows = sample(explorer, recent.clone()).await?;
    if !rows.iter().any(|row| is_meant(&&*row.document.schema)) {
        if let Some(schema) = usual.into_iter().find(is_meant) {
            return Ok(schema.into());
        }
        let pattern: String = name
            .chars()
            .map(|it| if it.is_alphanumeric() { format!("[{it}{}]", it.to_uppercase()) } else { ".".into() })
            .collect();
        rows = sample(explorer, Search { filter: Some(format!("search(@.schema, '{pattern}')")), ..recent })
            .await?;
    }
    the_only(
        "schema",
        typed,
        "schema",
        rows.iter().map(|row| &*row.document.schema).filter(is_meant).collect(),
    )
}

/// The key of the one community here that has this name, or whose key ends so.
pub(super) async fn community(explorer: &Explorer, typed: &str) -> ApiResult<Option<String>> {
    let ours = KeyRange::Prefix(format!("{SCHEME}{}/", explorer.node.settings().domain));
    let search = Search { schema: Some(schema::COMMUNITY.into()), ..newest(ours, MAX_CANDIDATES) };
    let (rows, name) = (sample(explorer, search).await?, typed.to_lowercase());
    let is_meant = |row: &&Row| {
        row.uri().ends_with(&format!("/{typed}"))
            || row.document.value["name"].as_str().is_some_and(|it| it.to_lowercase() == name)
    };
    let keys = Vec::from_iter(rows.iter().filter(is_meant).map(Row::uri));
    (!keys.is_empty())
        .then(|| the_only("In", typed, "community", keys.iter().map(String::as_str).collect()))
        .transpose()
}

async fn sample(explorer: &Explorer, search: Search) -> ApiResult<Vec<Row>> {
    Row::load(explorer, explorer.search(&search).await?.items).await
}

fn the_only(field: &str, typed: &str, what: &str, found: BTreeSet<&str>) -> ApiResult<String> {
    let problem = match Vec::from_iter(found)[..] {
        [only] => return Ok(only.into()),
        [] => format!("no {what} called {typed:?} is found here; give it in full"),
        ref several => format!("{typed:?} may be {}; give one of these", several.join(" or ")),
    };
    Err(ApiError::invalid(field, problem))
}

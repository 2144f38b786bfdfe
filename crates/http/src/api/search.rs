//! `GET /api/v2/search`, which no CIP has.

use std::sync::Arc;

use axum::{extract::State, http};
use precast_node::{Node, Search, SearchOutput};
use precast_protocol::{Order, endpoint};
use serde_json::json;

use super::common::{
    identifiers::{key_range, parse_ccid},
    paging::{DEFAULT_LIMIT, parse_limit, parse_time},
};
use crate::{
    base::{
        body,
        caller::Caller,
        error::{ApiError, ApiResult},
        parameters::Parameters,
    },
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, counts, integer, list_of, named, object},
    },
};

pub(crate) const PATH: &str = "/api/v2/search";

pub(super) fn endpoint() -> Endpoint {
    let next = json!({ "type": ["string", "null"] });
    let item = json!({ "allOf": [named("SignedDocument"), object(&[], json!({ "counts": counts() }))] });
    let page = object(&["items", "next"], json!({ "items": list_of(item), "next": next }));
    let count = object(&["count", "next"], json!({ "count": integer(), "next": next }));
    let operation = Operation::new("search", "The records that match a filter or some words")
        .of_key_range()
        .parameter("where", "A filter expression of RFC 9535 (JSONPath), in which @ is the document.")
        .parameter("q", "Words that must all occur in the strings of value, after NFKC and case folding.")
        .parameter("schema", "Only this schema. A Reference has its target's.")
        .parameter("author", "Only this CCID.")
        .with_window("desc")
        .parameter("cursor", "The next of the answer before. Only a null next marks the end.")
        .typed_parameter("count", "Answer with the number of matches.", json!({ "type": "boolean" }))
        .typed_parameter("include", "Give each item its association counts.", json!({ "enum": ["counts"] }))
        .answers(json!({ "oneOf": [page, count] }))
        .fails_with(&[400]);
    Endpoint::new(PATH)
        .advertised_as(
            endpoint::SEARCH,
            "{?prefix,parent,where,q,schema,author,since,until,order,limit,cursor,count,include}",
        )
        .get(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    Ok(body::json(node.searcher().search(&requester, &parse(Parameters::of(&target))?).await?))
}

pub(crate) fn parse(parameters: Parameters<'_>) -> ApiResult<Search> {
    if parameters.text("orderby")?.is_some_and(|orderby| orderby != "createdAt") {
        return Err(ApiError::invalid("orderby", "a search is always by createdAt"));
    }
    if parameters.is_followed_by_empty("where") {
        return Err(ApiError::invalid("where", "it ends at an && that is not percent-encoded; write %26%26"));
    }
    let limit = parameters.parse_with("limit", parse_limit)?.unwrap_or(DEFAULT_LIMIT);
    let include =
        parameters.parse_with("include", |what| (what == "counts").then_some(()).ok_or("must be counts"))?;
    let is_count = parameters
        .parse_with("count", |text| text.to_ascii_lowercase().parse().or(Err("must be true or false")))?;
    Ok(Search {
        range: key_range(parameters)?,
        schema: parameters.text("schema")?,
        author: parameters.parse_with("author", parse_ccid)?,
        since: parameters.parse_with("since", parse_time)?,
        until: parameters.parse_with("until", parse_time)?,
        order: parameters.parse("order")?.unwrap_or(Order::Desc),
        filter: parameters.text("where")?,
        words: parameters.text("q")?.unwrap_or_default(),
        cursor: parameters.text("cursor")?,
        lists_posts_once: false,
        output: match is_count {
            Some(true) => SearchOutput::Count,
            _ => SearchOutput::Items { limit, with_counts: include.is_some() },
        },
    })
}

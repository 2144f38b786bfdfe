//! `GET /api/v2/query` (CIP-5).

use std::sync::Arc;

use axum::{extract::State, http};
use precast_node::{KeyRange, Node, Query, Selection};
use precast_protocol::{endpoint, key::SCHEME};
use serde_json::json;

use super::common::{
    identifiers::{key_range, parse_ccid},
    paging::{self, parse_time, window},
};
use crate::{
    base::{
        caller::Caller,
        error::{ApiError, ApiResult},
        parameters::Parameters,
    },
    routing::{endpoint::Endpoint, openapi::Operation},
};

pub(crate) const PATH: &str = "/api/v2/query";

pub(super) fn endpoint() -> Endpoint {
    let sort_keys = json!({ "enum": ["createdAt", "key"], "default": "createdAt" });
    let operation = Operation::new("query", "One page of records (CIP-5)")
        .of_key_range()
        .parameter("schema", "Only this schema. A Reference has its target's.")
        .parameter("author", "Only this CCID.")
        .typed_parameter("orderby", "The sort key. key needs parent.", sort_keys)
        .paged("desc")
        .fails_with(&[400]);
    Endpoint::new(PATH)
        .advertised_as(endpoint::QUERY, "{?prefix,schema,since,until,limit,order,parent,author,orderby}")
        .get_shared(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, basis, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let parameters = Parameters::of(&target);
    let query = parse(parameters)?;
    let order = match &query.selection {
        Selection::Prefix(_, window) | Selection::Children(_, window) => window.order,
        Selection::Keys(_, window) => window.order,
    };
    let page = node.reader().query(&requester, &query, &basis).await?;
    paging::respond(page, PATH, parameters, &["prefix", "parent", "schema", "author", "orderby"], order)
}

/// §3.1.
pub(crate) fn parse(parameters: Parameters<'_>) -> ApiResult<Query> {
    let is_by_key = parameters.parse_with("orderby", |orderby| match orderby {
        "createdAt" => Ok(false),
        "key" => Ok(true),
        _ => Err("must be createdAt or key"),
    });
    let selection = match (key_range(parameters)?, is_by_key?.unwrap_or(false)) {
        (KeyRange::Prefix(prefix), false) => Selection::Prefix(prefix, window(parameters, parse_time)?),
        (KeyRange::Children(parent), false) => Selection::Children(parent, window(parameters, parse_time)?),
        (KeyRange::Children(parent), true) => Selection::Keys(parent, window(parameters, parse_key_bound)?),
        (KeyRange::Prefix(_), true) => {
            return Err(ApiError::invalid("orderby", "key works with parent, not with prefix"));
        }
    };
    Ok(Query {
        selection,
        schema: parameters.text("schema")?,
        author: parameters.parse_with("author", parse_ccid)?,
    })
}

pub(crate) fn parse_key_bound(text: &str) -> Result<String, String> {
    let is_uri = text.starts_with(SCHEME);
    is_uri.then(|| text.to_owned()).ok_or_else(|| format!("under orderby=key it must start with {SCHEME}"))
}

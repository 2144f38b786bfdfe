//! `GET /api/v2/owners`, which no CIP has: a query needs an owner to list keys below.

use std::sync::Arc;

use axum::{extract::State, http};
use precast_node::{KeyPageRequest, Node};
use precast_protocol::{Order, endpoint, key::SCHEME};
use serde_json::json;

use super::common::paging::{DEFAULT_LIMIT, parse_limit};
use crate::{
    base::{body, caller::Caller, error::ApiResult, parameters::Parameters},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, integer, list_of, object, text},
    },
};

pub(crate) const PATH: &str = "/api/v2/owners";

pub(super) fn endpoint() -> Endpoint {
    let items = list_of(object(&["cckv"], json!({ "cckv": text() })));
    let operation =
        Operation::new("owners", "The namespaces that hold a record which the requester may read, by name")
            .typed_parameter("limit", "The size of a page, from 1 to 100. The default is 10.", integer())
            .parameter("cursor", "The next of the answer before. Only a null next marks the end.")
            .answers(object(
                &["items", "next"],
                json!({ "items": items, "next": { "type": ["string", "null"] } }),
            ))
            .fails_with(&[400]);
    Endpoint::new(PATH).advertised_as(endpoint::OWNERS, "{?limit,cursor}").get(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let parameters = Parameters::of(&target);
    let request = KeyPageRequest {
        limit: parameters.parse_with("limit", parse_limit)?.unwrap_or(DEFAULT_LIMIT),
        cursor: parameters.text("cursor")?,
        ..KeyPageRequest::first(SCHEME, Order::Asc)
    };
    Ok(body::json(json!(node.browsing().keys(&requester, &request).await?).to_string().into_bytes()))
}

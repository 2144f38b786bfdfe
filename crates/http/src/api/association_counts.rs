//! `GET /api/v2/association-counts` (CIP-9 §4).

use std::sync::Arc;

use axum::{Json, extract::State, http};
use precast_node::{Counts, Node};
use precast_protocol::endpoint;

use super::common::identifiers::plain_uri;
use crate::{
    base::{caller::Caller, error::ApiResult, parameters::Parameters},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, counts},
    },
};

const PATH: &str = "/api/v2/association-counts";

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("countAssociations", "Counts by schema (CIP-9)")
        .required_parameter("uri", "The target's key.")
        .parameter("schema", "Count this schema by variant.")
        .answers(counts())
        .fails_with(&[400]);
    Endpoint::new(PATH)
        .advertised_as(endpoint::ASSOCIATION_COUNTS, "{?uri,schema}")
        .get_shared(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, basis, .. }: Caller,
    target: http::Uri,
) -> ApiResult<Json<Counts>> {
    let parameters = Parameters::of(&target);
    let (uri, schema) = (plain_uri(parameters)?, parameters.text("schema")?);
    Ok(Json(node.reader().association_counts(&requester, &uri, schema.as_deref(), &basis).await?))
}

//! `GET /api/v2/chunkline/removed` (CIP-8).

use std::{collections::BTreeSet, sync::Arc};

use axum::{Json, extract::State, http};
use precast_node::Node;

use crate::{
    api::common::identifiers::plain_uri,
    base::{error::ApiResult, parameters::Parameters},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, list_of, text},
    },
};

pub(super) const PATH: &str = "/api/v2/chunkline/removed";

pub(crate) fn endpoint() -> Endpoint {
    let operation = Operation::new("removed", "What has left the feed in two days (CIP-8)")
        .required_parameter("uri", "The timeline's key.")
        .answers(list_of(text()))
        .fails_with(&[400]);
    Endpoint::new(PATH).get(get, operation)
}

async fn get(State(node): State<Arc<Node>>, target: http::Uri) -> ApiResult<Json<BTreeSet<String>>> {
    let timeline = plain_uri(Parameters::of(&target))?;
    Ok(Json(node.reader().removed(&timeline).await?))
}

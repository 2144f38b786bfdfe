//! `GET /api/v2/acknowledge-counts` (CIP-10 §6).

use std::sync::Arc;

use axum::{Json, extract::State, http};
use precast_node::{Counts, Node};
use precast_protocol::endpoint;

use super::acknowledges::{parse_selection, with_selection};
use crate::{
    base::{error::ApiResult, parameters::Parameters},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, counts},
    },
};

const PATH: &str = "/api/v2/acknowledge-counts";

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("countAcknowledges", "Counts by schema (CIP-10)");
    Endpoint::new(PATH)
        .advertised_as(endpoint::ACKNOWLEDGE_COUNTS, "{?from,to,schema}")
        .get(get, with_selection(operation).answers(counts()).fails_with(&[400]))
}

async fn get(State(node): State<Arc<Node>>, target: http::Uri) -> ApiResult<Json<Counts>> {
    let which = parse_selection(Parameters::of(&target))?;
    Ok(Json(node.reader().ack_counts(&which).await?))
}

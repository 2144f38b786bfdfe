//! `GET /api/v2/chunkline/body/{chunk}` (CIP-8).

use std::sync::Arc;

use axum::{Json, extract::State, http};
use precast_node::Node;
use precast_protocol::FeedEntry;

use super::chunk::{parse_chunk, with_chunk};
use crate::{
    base::error::ApiResult,
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, list_of, named},
    },
};

pub(super) const PATH: &str = "/api/v2/chunkline/body/{chunk}";

pub(crate) fn endpoint() -> Endpoint {
    let operation = Operation::new("chunk", "A chunk's entries, newest first (CIP-8)")
        .answers(list_of(named("FeedEntry")))
        .fails_with(&[400]);
    Endpoint::new(PATH).get(get, with_chunk(operation))
}

async fn get(State(node): State<Arc<Node>>, target: http::Uri) -> ApiResult<Json<Vec<FeedEntry>>> {
    let (timeline, chunk) = parse_chunk(&target)?;
    Ok(Json(node.reader().chunk(&timeline, chunk).await?))
}

//! `GET /api/v2/chunkline/itr/{chunk}` (CIP-8).

use std::sync::Arc;

use axum::{extract::State, http};
use precast_node::Node;

use super::chunk::{parse_chunk, with_chunk};
use crate::{
    base::error::ApiResult,
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, plain_text},
    },
};

pub(super) const PATH: &str = "/api/v2/chunkline/itr/{chunk}";

pub(crate) fn endpoint() -> Endpoint {
    let operation =
        Operation::new("latestChunk", "The latest chunk up to this one that has an entry (CIP-8)")
            .also(200, "Its number.", plain_text())
            .fails_with(&[400, 404]);
    Endpoint::new(PATH).get(get, with_chunk(operation))
}

async fn get(State(node): State<Arc<Node>>, target: http::Uri) -> ApiResult<String> {
    let (timeline, chunk) = parse_chunk(&target)?;
    Ok(node.reader().latest_chunk(&timeline, chunk).await?.to_string())
}

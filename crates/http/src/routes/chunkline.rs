//! The manifest and the nodes of a feed (CIP-8).

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    Json,
    extract::State,
    http::{
        self, HeaderMap,
        header::{ACCEPT, CONTENT_TYPE},
    },
    response::IntoResponse,
};
use precast_node::CHUNK_SECONDS;
use precast_protocol::FeedEntry;
use serde_json::json;

use super::resolve::plain_uri;
use crate::{
    App,
    error::{ApiError, ApiResult},
    parameters::{Parameters, encode},
};

pub(super) const MEDIA_TYPE: &str = "application/chunkline+json";
pub(super) const ITERATOR_PATH: &str = "/api/v2/chunkline/itr/{chunk}";
pub(super) const BODY_PATH: &str = "/api/v2/chunkline/body/{chunk}";
pub(super) const REMOVED_PATH: &str = "/api/v2/chunkline/removed";

/// §8: a resolve that accepts the media type asks for the manifest.
pub(super) fn is_wanted(headers: &HeaderMap) -> bool {
    let mut ranges =
        headers.get_all(ACCEPT).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(','));
    ranges.any(|range| {
        range.split(';').next().is_some_and(|essence| essence.trim().eq_ignore_ascii_case(MEDIA_TYPE))
    })
}

pub(super) async fn manifest(app: &App, timeline: &str) -> ApiResult {
    let node = |path: &str| format!("{path}?uri={}", encode(timeline));
    let manifest = json!({
        "version": "1.0",
        "chunk_size": CHUNK_SECONDS,
        "first_chunk": app.node.first_chunk(timeline).await?,
        "last_chunk": null,
        "descending": { "iterator": node(ITERATOR_PATH), "body": node(BODY_PATH) },
        "removed": node(REMOVED_PATH),
        "metadata": null,
    });
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], Json(manifest)).into_response())
}

pub(super) async fn iterator(State(app): State<Arc<App>>, target: http::Uri) -> ApiResult<String> {
    Ok(app.node.latest_chunk(&plain_uri(Parameters::of(&target))?, chunk(&target)?).await?.to_string())
}

pub(super) async fn body(State(app): State<Arc<App>>, target: http::Uri) -> ApiResult<Json<Vec<FeedEntry>>> {
    Ok(Json(app.node.chunk(&plain_uri(Parameters::of(&target))?, chunk(&target)?).await?))
}

pub(super) async fn removed(
    State(app): State<Arc<App>>,
    target: http::Uri,
) -> ApiResult<Json<BTreeSet<String>>> {
    Ok(Json(app.node.removed(&plain_uri(Parameters::of(&target))?).await?))
}

fn chunk(target: &http::Uri) -> ApiResult<i64> {
    let last_segment = target.path().rsplit('/').next().unwrap_or_default();
    last_segment.parse().map_err(|_| ApiError::invalid("chunk", "must be an integer"))
}

//! The manifest of a feed, which `resolve` answers with. It names the feed's three endpoints.

use axum::{
    Json,
    http::{
        HeaderMap,
        header::{ACCEPT, CONTENT_TYPE},
    },
    response::IntoResponse,
};
use precast_node::{CHUNK_SECONDS, Node};
use serde_json::json;

use super::{body, iterator, removed};
use crate::base::{error::ApiResult, parameters::encode};

pub(crate) const MEDIA_TYPE: &str = "application/chunkline+json";

/// §8: a resolve that accepts the media type asks for the manifest.
pub(crate) fn is_wanted(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(ACCEPT).iter().filter_map(|line| line.to_str().ok());
    let mut media_types = lines.flat_map(|line| line.split(',')).filter_map(|range| range.split(';').next());
    media_types.any(|media_type| media_type.trim().eq_ignore_ascii_case(MEDIA_TYPE))
}

pub(crate) async fn answer(node: &Node, timeline: &str) -> ApiResult {
    let url = |path: &str| format!("{path}?uri={}", encode(timeline));
    let manifest = json!({
        "version": "1.0",
        "chunk_size": CHUNK_SECONDS,
        "first_chunk": node.reader().first_chunk(timeline).await?,
        "last_chunk": null,
        "descending": { "iterator": url(iterator::PATH), "body": url(body::PATH) },
        "removed": url(removed::PATH),
        "metadata": null,
    });
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], Json(manifest)).into_response())
}

//! `GET /api/v2/timeline/recent`, as the official client calls it.

use std::{sync::Arc, time::Duration};

use axum::{Json, extract::State, http};
use precast_node::Node;
use precast_protocol::{FeedEntry, Time, Uri, endpoint, key::SCHEME};

use super::common::paging::parse_limit;
use crate::{
    base::{
        error::{ApiError, ApiResult},
        parameters::Parameters,
    },
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, integer, list_of, named},
    },
};

const PATH: &str = "/api/v2/timeline/recent";

/// The official client takes a first page of fewer than 16 for the end.
const DEFAULT_LIMIT: usize = 16;
const MAX_LIMIT: usize = 64;
const MAX_TIMELINES: usize = 1024;
/// Longer than any key with its owner and a hint.
const MAX_URI_BYTES: usize = 2048;

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("recent", "Several timelines merged, newest first, each post once")
        .parameter(
            "uris",
            "Their keys, separated by commas: up to 1,024, and no more than fit into a target of \
            65,534 bytes.",
        )
        .typed_parameter("since", "Unix milliseconds, included.", integer())
        .typed_parameter("until", "Unix milliseconds, not included.", integer())
        .typed_parameter("limit", "Clamped to between 1 and 64; 16 by default.", integer())
        .answers(list_of(named("FeedEntry")))
        .fails_with(&[400]);
    Endpoint::new(PATH)
        .advertised_as(endpoint::TIMELINE_RECENT, "{?uris,since,until,limit}")
        .get(get, operation)
}

async fn get(State(node): State<Arc<Node>>, target: http::Uri) -> ApiResult<Json<Vec<FeedEntry>>> {
    let parameters = Parameters::of(&target);
    let uris = parameters.text("uris")?.unwrap_or_default();
    // The list comes from a user's own records, and one odd entry must not cost the whole feed.
    let timelines: Vec<Uri> = uris.split(',').filter_map(|uri| parse_timeline(uri.trim_start())).collect();
    if timelines.len() > MAX_TIMELINES {
        return Err(ApiError::invalid("uris", format!("more than {MAX_TIMELINES} timelines")));
    }
    let since = parameters.parse_with("since", parse_millis)?;
    // The client sends the time of the last item that it has.
    let until = parameters.parse_with("until", parse_millis)?.map(|until| until - Duration::from_nanos(1));
    let limit =
        parameters.parse_with("limit", parse_limit)?.map_or(DEFAULT_LIMIT, |limit| limit.min(MAX_LIMIT));
    Ok(Json(node.reader().recent(&timelines, since, until, limit).await?))
}

/// A final `/` changes nothing.
fn parse_timeline(text: &str) -> Option<Uri> {
    if !text.starts_with(SCHEME) || text.len() > MAX_URI_BYTES {
        return None;
    }
    text.strip_suffix('/').unwrap_or(text).parse().ok()
}

fn parse_millis(text: &str) -> Result<Time, &'static str> {
    let millis: i64 = text.parse().map_err(|_| "must be a Unix time in milliseconds")?;
    Ok(Time::from_unix_nanos(millis.saturating_mul(1_000_000)))
}

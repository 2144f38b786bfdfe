//! `GET /api/v2/resolve` (CIP-0 §9.3, CIP-6 §4).

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{self, HeaderMap, StatusCode, header::LOCATION},
    response::{IntoResponse, Response},
};
use precast_node::Resolved;
use precast_protocol::{Ccid, Discovery, Owner, Resource, Uri};
use serde_json::json;
use url::Url;

use super::{chunkline, discovery};
use crate::{
    App, body,
    error::{ApiError, ApiResult},
    front::Caller,
    parameters::{self, Parameters},
};

pub(crate) const PATH: &str = "/api/v2/resolve";

pub(super) async fn get(
    State(app): State<Arc<App>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
    headers: HeaderMap,
) -> ApiResult {
    let uri = uri(Parameters::of(&target))?;
    if chunkline::is_wanted(&headers) && matches!(uri.resource, Resource::Record(_)) {
        return Box::pin(chunkline::manifest(&app, &uri.without_hint().to_string())).await;
    }
    Ok(match app.node.resolve(&requester, &uri).await? {
        Resolved::Document(json) => body::json(json),
        Resolved::Reference { href, json } => {
            let elsewhere = Box::pin(app.node.address_elsewhere(&href)).await?;
            (
                StatusCode::FOUND,
                [(LOCATION, elsewhere.unwrap_or_else(|| location(&app, &href)))],
                body::json(json),
            )
                .into_response()
        }
        Resolved::ThisServer => server(discovery::document(&app)),
        Resolved::Peer(discovery) => server((*discovery).clone()),
    })
}

/// The CIP has the members inside `wellKnown`, and the official client reads them outside.
fn server(mut discovery: Discovery) -> Response {
    discovery.other.insert("wellKnown".into(), json!(discovery));
    Json(discovery).into_response()
}

pub(crate) fn uri(parameters: Parameters<'_>) -> ApiResult<Uri> {
    let mut text = parameters
        .text("uri")?
        .ok_or_else(|| ApiError::invalid("uri", "missing; give a cckv or ccfs URI"))?;
    // Go servers encode it twice.
    if !text.contains("://") {
        text = parameters::decode("uri", &text)?;
    }
    text.parse().or_else(|error| match text.parse::<Ccid>() {
        Ok(ccid) => Ok(Uri::new(Owner::Entity(ccid), Resource::Owner)),
        Err(_) => Err(ApiError::invalid("uri", error)),
    })
}

/// The `uri` parameter in the form that keys are stored in.
pub(super) fn plain_uri(parameters: Parameters<'_>) -> ApiResult<String> {
    Ok(uri(parameters)?.without_hint().to_string())
}

/// Always an HTTP(S) URL, and never a bare CCURI.
fn location(app: &App, href: &str) -> String {
    match Url::parse(href) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url.into(),
        _ => app.public_url(&format!("{PATH}?uri={}", parameters::encode(href))),
    }
}

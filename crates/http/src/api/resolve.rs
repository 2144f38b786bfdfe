//! `GET /api/v2/resolve` (CIP-0 §9.3, CIP-6 §4).

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{
        self, HeaderMap, Method, StatusCode,
        header::{ETAG, LOCATION},
    },
    response::{IntoResponse, Response},
};
use precast_node::{Node, Reader, Resolved};
use precast_protocol::{Discovery, Resource, Uri, endpoint};
use serde_json::json;
use url::Url;

use super::{
    chunkline::manifest,
    common::{
        blob::{self, Blob},
        identifiers,
    },
    storage::view::url_of,
};
use crate::{
    base::{
        body,
        caller::Caller,
        error::ApiResult,
        parameters::{self, Parameters},
        public_url::PublicUrl,
    },
    gateway::Gateway,
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, as_json, named},
    },
};

pub(crate) const PATH: &str = "/api/v2/resolve";

pub(super) fn endpoint() -> Endpoint {
    let content = json!({
        "application/json": { "schema": { "oneOf": [named("SignedDocument"), named("Discovery")] } },
        manifest::MEDIA_TYPE: { "schema": { "type": "object" } },
    });
    let operation = Operation::new("resolve", "The document or server that a URI names (CIP-0 §9.3)")
        .required_parameter("uri", "A cckv or ccfs URI.")
        .also(200, "With Accept: application/chunkline+json, a key's feed manifest (CIP-8 §8).", content)
        .also(
            302,
            "A Reference, or for a blob null. Location leads to its target.",
            as_json(json!({ "oneOf": [named("SignedDocument"), { "type": "null" }] })),
        )
        .fails_with(&[400, 404]);
    Endpoint::new(PATH).advertised_as(endpoint::RESOLVE, "?uri={uri}").get_shared(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    State(public_url): State<PublicUrl>,
    State(gateway): State<Arc<Gateway>>,
    Caller { requester, basis, .. }: Caller,
    target: http::Uri,
    headers: HeaderMap,
) -> ApiResult {
    let uri = identifiers::uri(Parameters::of(&target))?;
    if manifest::is_wanted(&headers) && matches!(uri.resource, Resource::Record(_)) {
        return Box::pin(manifest::answer(&node, &uri.to_string_without_hint())).await;
    }
    if let Resource::Blob(sha256) = &uri.resource {
        let location = match Box::pin(blob::find(&node, &gateway, &uri, sha256)).await? {
            Blob::Here(file) => url_of(&public_url, &file),
            Blob::Elsewhere(url) => url,
        };
        return Ok((StatusCode::FOUND, [(LOCATION, location)], body::json(b"null".into())).into_response());
    }
    let resolved = node.reader().resolve(&requester, &uri, &basis).await?;
    respond(&node, &public_url, &gateway, resolved).await
}

/// The URI of a request that can be resolved together with others.
pub(super) fn joinable_uri<B>(request: &http::Request<B>) -> Option<Uri> {
    if request.method() != Method::GET
        || request.uri().path() != PATH
        || manifest::is_wanted(request.headers())
    {
        return None;
    }
    identifiers::uri(Parameters::of(request.uri())).ok().filter(Reader::can_resolve_with_others)
}

pub(super) async fn respond(
    node: &Node,
    public_url: &PublicUrl,
    gateway: &Gateway,
    resolved: Resolved,
) -> ApiResult {
    Ok(match resolved {
        Resolved::Document { json, version } => {
            // A commit's `If-Match` compares this. It is weak, since the compressed answer has the same tag.
            let tag = version.map(|cdid| [(ETAG, format!("W/\"{cdid}\""))]);
            (tag, body::json(json)).into_response()
        }
        Resolved::Reference { href, json } => {
            let elsewhere = Box::pin(node.reader().address_elsewhere(&href)).await?;
            let location = elsewhere.unwrap_or_else(|| location(public_url, &href));
            (StatusCode::FOUND, [(LOCATION, location)], body::json(json)).into_response()
        }
        Resolved::ThisServer => server((*gateway.discovery()).clone()),
        Resolved::Peer(discovery) => server((*discovery).clone()),
    })
}

/// The CIP has the members inside `wellKnown`, and the official client reads them outside.
fn server(mut discovery: Discovery) -> Response {
    discovery.other.insert("wellKnown".into(), json!(discovery));
    Json(discovery).into_response()
}

/// Always an HTTP(S) URL, and never a bare CCURI.
fn location(public_url: &PublicUrl, href: &str) -> String {
    match Url::parse(href) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url.into(),
        _ => public_url.join(&format!("{PATH}?uri={}", parameters::encode(href))),
    }
}

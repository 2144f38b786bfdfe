//! `GET /.well-known/concrnt` (CIP-0 §9.1). Paths and templates are the Go reference server's, since peers
//! and tools remember them.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use precast_node::Node;
use precast_protocol::Discovery;
use serde_json::{Map, Value, json};

use crate::routing::{
    caching::CacheRule,
    endpoint::Endpoint,
    openapi::{Operation, named},
};

pub(super) fn endpoint() -> Endpoint {
    let operation =
        Operation::new("discover", "What this server is and offers (CIP-0 §9.1)").answers(named("Discovery"));
    // Clients probe it to see whether a server is up, so it must not answer 429.
    Endpoint::new(Discovery::PATH).without_rate_limit().cache(CacheRule::NoHeaders).get(get, operation)
}

async fn get(State(discovery): State<Arc<Discovery>>) -> Response {
    Json(&*discovery).into_response()
}

/// `meta` is the operator's description of the server. The gateway adds the names of add-ons.
pub(crate) fn discovery_document(
    node: &Node,
    mut meta: Map<String, Value>,
    endpoints: &[Endpoint],
) -> Discovery {
    let settings = node.settings();
    meta.entry("nickname").or_insert(settings.domain.as_str().into());
    // The official client reads these three.
    meta.insert("registration".into(), settings.registration.to_string().into());
    meta.insert(
        "captchaSiteKey".into(),
        settings.services.captcha.as_ref().map_or("", |captcha| &captcha.site_key).into(),
    );
    meta.insert("vapidKey".into(), node.vapid_public_key().into());
    let software = json!({ "name": "precast", "version": env!("CARGO_PKG_VERSION") });

    let mut discovery =
        Discovery::new(settings.domain.to_string(), node.csid().into(), settings.layer.clone());
    discovery.endpoints.extend(endpoints.iter().flat_map(Endpoint::discovery_entries));
    discovery.other.insert("softwareInfo".into(), software);
    discovery.other.insert("meta".into(), meta.into());
    discovery
}

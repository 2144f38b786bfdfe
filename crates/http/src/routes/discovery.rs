//! `GET /.well-known/concrnt` (CIP-0 §9.1). Paths and templates are the Go reference server's, since peers
//! and tools remember them.

use std::sync::Arc;

use axum::{Json, extract::State};
use precast_protocol::{Discovery, endpoint};
use serde_json::json;

use super::{
    abuse, acknowledges, associations, commit, policy, query, realtime, recent, register, replication,
    repository, resolve,
};
use crate::{App, batch, body, error::ApiResult};

pub(super) const KNOWN_SERVERS_PATH: &str = "/api/v2/known-servers";

pub(super) async fn known_servers(State(app): State<Arc<App>>) -> ApiResult {
    Ok(body::json(app.node.known_servers().await?))
}

pub(super) async fn get(State(app): State<Arc<App>>) -> Json<Discovery> {
    Json(document(&app))
}

pub(super) fn document(app: &App) -> Discovery {
    let settings = app.node.settings();
    let mut discovery =
        Discovery::new(settings.domain.to_string(), app.node.csid().into(), settings.layer.clone());
    let endpoints = [
        (endpoint::ABUSE, abuse::PATH, ""),
        (endpoint::ACKNOWLEDGES, acknowledges::PATH, "{?from,to,schema,since,until,limit,order}"),
        (endpoint::ACKNOWLEDGE_COUNTS, acknowledges::COUNTS_PATH, "{?from,to,schema}"),
        (endpoint::ASSOCIATIONS, associations::PATH, "{?uri,schema,variant,author,since,until,limit,order}"),
        (endpoint::ASSOCIATION_COUNTS, associations::COUNTS_PATH, "{?uri,schema}"),
        (endpoint::KNOWN_SERVERS, KNOWN_SERVERS_PATH, ""),
        (endpoint::POLICY, policy::PATH, "{?url}"),
        (endpoint::REALTIME, realtime::PATH, ""),
        (endpoint::REPLICATION, replication::PATH, "{?owner,since,until,limit,order}"),
        (endpoint::REPOSITORY, repository::PATH, ""),
        (endpoint::TIMELINE_RECENT, recent::PATH, "{?uris,since,until,limit}"),
        (endpoint::BATCH, batch::PATH, ""),
        (endpoint::COMMIT, commit::PATH, ""),
        (endpoint::QUERY, query::PATH, "{?prefix,schema,since,until,limit,order,parent,author,orderby}"),
        (endpoint::REGISTER, register::PATH, ""),
        (endpoint::RESOLVE, resolve::PATH, "?uri={uri}"),
    ];
    discovery
        .endpoints
        .extend(endpoints.map(|(name, path, variables)| (name.into(), format!("{path}{variables}"))));
    let mut meta = app.options.meta.clone();
    meta.entry("nickname").or_insert(settings.domain.as_str().into());
    // The official client goes by these three. There is no captcha and no web push.
    meta.extend(
        [
            ("registration", settings.registration.to_string()),
            ("captchaSiteKey", String::new()),
            ("vapidKey", String::new()),
        ]
        .map(|(name, value)| (name.into(), value.into())),
    );
    discovery.other.extend([
        ("softwareInfo".into(), json!({ "name": "precast", "version": env!("CARGO_PKG_VERSION") })),
        ("meta".into(), meta.into()),
    ]);
    discovery
}

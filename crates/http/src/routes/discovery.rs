//! `GET /.well-known/concrnt` (CIP-0 §9.1). Paths and templates are the Go reference server's, since peers
//! and tools remember them.

use std::sync::Arc;

use axum::{Json, extract::State};
use precast_protocol::{Discovery, endpoint};
use serde_json::json;

use super::{commit, query, register, resolve};
use crate::{App, batch};

pub(super) async fn get(State(app): State<Arc<App>>) -> Json<Discovery> {
    Json(document(&app))
}

pub(super) fn document(app: &App) -> Discovery {
    let settings = app.node.settings();
    let mut discovery =
        Discovery::new(settings.domain.to_string(), app.node.csid().into(), settings.layer.clone());
    let endpoints = [
        (endpoint::BATCH, batch::PATH, ""),
        (endpoint::COMMIT, commit::PATH, ""),
        (endpoint::QUERY, query::PATH, "{?prefix,schema,since,until,limit,order,parent,author,orderby}"),
        (endpoint::REGISTER, register::PATH, ""),
        (endpoint::RESOLVE, resolve::PATH, "?uri={uri}"),
    ];
    discovery
        .endpoints
        .extend(endpoints.map(|(name, path, variables)| (name.into(), format!("{path}{variables}"))));
    discovery.other.extend([
        ("softwareInfo".into(), json!({ "name": "precast", "version": env!("CARGO_PKG_VERSION") })),
        ("meta".into(), json!({ "registration": settings.registration.to_string() })),
    ]);
    discovery
}

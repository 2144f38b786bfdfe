//! An add-on's `/cc-info`, and how its names join the server's own.

use std::collections::BTreeMap;

use axum::http::{StatusCode, uri::PathAndQuery};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use precast_protocol::{Discovery, endpoint};
use serde::Deserialize;

use super::add_on::{AddOn, Status, root_cause};

/// A bridge's has half a kilobyte, and peers read no discovery document over 64 KiB.
const MAX_INFO_BYTES: usize = 16 << 10;

/// What the names of the built-in services start with. An add-on with one such name replaces all that start so, or
/// the app would ask one storage service for an upload and list the files of another.
const REPLACEABLE: [&str; 3] = ["net.concrnt.storage.", endpoint::IMAGE_PROXY, endpoint::LINK_SUMMARY];

#[derive(Default, Deserialize)]
struct Info {
    endpoints: BTreeMap<String, String>,
}

/// Fails if the add-on does not answer. One with no `/cc-info`, such as a web app, has no names.
pub(super) async fn fetch_endpoints(add_on: &AddOn) -> Result<BTreeMap<String, String>, String> {
    let fetch = async {
        let response = add_on.client.get(add_on.url_of(PathAndQuery::from_static("/cc-info"))).await;
        let response = response.map_err(|error| root_cause(&error))?;
        match response.status() {
            StatusCode::OK => {}
            status if status.is_server_error() => return Err(format!("/cc-info answers {status}")),
            _ => return Ok(Info::default()),
        }
        match Limited::new(response.into_body(), MAX_INFO_BYTES).collect().await {
            Ok(body) => Ok(serde_json::from_slice(&body.to_bytes()).unwrap_or_default()),
            Err(error) if error.is::<LengthLimitError>() => Ok(Info::default()),
            Err(error) => Err(root_cause(&*error)),
        }
    };
    let info = tokio::time::timeout(add_on.settings.timeout, fetch).await;
    let Info { endpoints } = info.map_err(|_| "/cc-info takes too long".to_owned())??;
    let public_template = |template: String| match template.starts_with('/') {
        true => format!("{}{template}", add_on.settings.discovery_prefix),
        false => template,
    };
    Ok(endpoints.into_iter().map(|(name, template)| (name, public_template(template))).collect())
}

/// An add-on that is down loses its names. What it had replaced stays away, so that no file goes to the wrong store.
pub(super) fn merge(own: &Discovery, add_ons: &[Status]) -> Discovery {
    let is_replaced = |start: &&str| {
        add_ons.iter().flat_map(|add_on| add_on.endpoints.keys()).any(|name| name.starts_with(start))
    };
    let replaced = Vec::from_iter(REPLACEABLE.into_iter().filter(is_replaced));
    let mut kept = own.endpoints.clone();
    kept.retain(|name, _| !replaced.iter().any(|start| name.starts_with(start)));

    let mut merged = own.clone();
    let answering = add_ons.iter().filter(|add_on| add_on.problem.is_none());
    merged.endpoints = answering.flat_map(|add_on| add_on.endpoints.clone()).collect();
    merged.endpoints.extend(kept);
    merged
}

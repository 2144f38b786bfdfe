//! The API: one module for each endpoint.
//!
//! To add one, write a module with a `fn endpoint() -> Endpoint`, as `policy.rs` has, and list it in [`endpoints`].

mod abuse;
mod acknowledge_counts;
mod acknowledges;
mod association_counts;
mod associations;
mod batch;
mod changes;
mod chunkline;
mod commit;
pub(crate) mod common;
mod discovery;
mod erase;
mod export;
pub(crate) mod image;
mod known_servers;
mod openapi;
pub(crate) mod owners;
mod policy;
mod policy_explain;
pub(crate) mod query;
mod realtime;
mod recent;
mod register;
mod replication;
mod repository;
pub(crate) mod resolve;
pub(crate) mod search;
pub(crate) mod storage;
mod subscribe;
mod summary;
mod unread_counter;

use precast_node::Node;

pub(crate) use self::{batch::BatchService, discovery::discovery_document, openapi::openapi_document};
use crate::routing::endpoint::Endpoint;

/// Every endpoint that is on. Routing, discovery, OpenAPI, metrics and batches all read this list.
pub(crate) fn endpoints(node: &Node) -> Vec<Endpoint> {
    endpoints_with(node.files().is_some(), node.pictures().is_some())
}

fn endpoints_with(has_files: bool, has_media_proxy: bool) -> Vec<Endpoint> {
    let mut endpoints = vec![
        abuse::endpoint(),
        acknowledge_counts::endpoint(),
        acknowledges::endpoint(),
        association_counts::endpoint(),
        associations::endpoint(),
        batch::json::endpoint(),
        batch::multipart::endpoint(),
        changes::endpoint(),
        chunkline::body::endpoint(),
        chunkline::iterator::endpoint(),
        chunkline::removed::endpoint(),
        commit::endpoint(),
        discovery::endpoint(),
        erase::endpoint(),
        export::endpoint(),
        known_servers::endpoint(),
        openapi::endpoint(),
        owners::endpoint(),
        policy::endpoint(),
        policy_explain::endpoint(),
        query::endpoint(),
        realtime::endpoint(),
        recent::endpoint(),
        register::endpoint(),
        replication::endpoint(),
        repository::endpoint(),
        resolve::endpoint(),
        search::endpoint(),
        subscribe::endpoint(),
        unread_counter::endpoint(),
    ];
    if has_files {
        endpoints.extend(storage::endpoints());
    }
    if has_media_proxy {
        endpoints.extend([image::endpoint(), summary::endpoint()]);
    }
    endpoints
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[track_caller]
    fn assert_unique(names: impl IntoIterator<Item = String>) {
        let mut seen = BTreeSet::new();
        for name in names {
            assert!(seen.insert(name.clone()), "{name} is declared twice");
        }
    }

    #[test]
    fn paths_discovery_names_and_operation_ids_are_unique() {
        let endpoints = endpoints_with(true, true);
        let (paths, items): (Vec<_>, Vec<_>) = endpoints.iter().map(Endpoint::openapi_entry).unzip();
        assert_unique(paths);
        assert_unique(endpoints.iter().flat_map(Endpoint::discovery_entries).map(|(name, _)| name));
        let operations = items.iter().flat_map(|item| item.as_object().unwrap().values());
        assert_unique(operations.map(|operation| operation["operationId"].to_string()));
    }

    #[test]
    fn each_endpoint_has_an_operation() {
        for (path, item) in endpoints_with(true, true).iter().map(Endpoint::openapi_entry) {
            assert!(!item.as_object().unwrap().is_empty(), "{path}");
        }
    }
}

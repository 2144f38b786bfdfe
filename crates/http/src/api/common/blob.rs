//! Where `ccfs://<owner>/blob/<sha256>` leads (CIP-0 §9.3.3.4).

use precast_node::{File, Node};
use precast_protocol::Uri;

use crate::{
    base::error::{ApiError, ApiResult},
    gateway::Gateway,
};

pub(crate) enum Blob {
    Here(File),
    /// The URL at which its owner's server resolves it, or an add-on that stores files.
    Elsewhere(String),
}

/// Someone who has moved away may still have files here, so those are looked at first.
pub(crate) async fn find(node: &Node, gateway: &Gateway, uri: &Uri, sha256: &str) -> ApiResult<Blob> {
    if let Some(files) = node.files() {
        match files.with_hash(sha256, Some(&uri.owner.to_string())).await {
            Err(precast_node::Error::NotFound(_)) => {}
            found => return Ok(Blob::Here(found?)),
        }
    }
    let elsewhere = node.reader().address_elsewhere(&uri.to_string()).await?;
    elsewhere
        .or_else(|| gateway.blob_url(sha256))
        .map(Blob::Elsewhere)
        .ok_or_else(|| ApiError::NotFound(format!("this server holds nothing at {uri}")))
}

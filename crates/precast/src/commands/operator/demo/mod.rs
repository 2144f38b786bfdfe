//! `serve --demo`: a small community to look around in.

mod pictures;
mod samples;
mod tour;

use anyhow::Result;
use precast_node::Node;
use url::Url;

/// Fills `node`, and gives some things to try against it at `url`.
pub(super) async fn fill(node: &Node, url: &str, public_url: &Url) -> Result<String> {
    let samples = samples::commit(node, public_url).await?;
    tour::text(node, url, public_url, &samples).await
}

//! Where the explorer's pages get their content: the node, asked as a guest.

use precast_node::{Next, Node, Query, Requester, Resolved};
use precast_protocol::{Page, SignedDocument, Uri};

use crate::base::{
    error::{ApiError, ApiResult},
    public_url::PublicUrl,
};

/// The state of the explorer's routes.
pub(super) struct Explorer {
    pub(super) node: Node,
    pub(super) public_url: PublicUrl,
}

impl Explorer {
    pub(super) async fn page(&self, query: &Query) -> ApiResult<(Page, Option<Next>)> {
        let page = self.node.reader().query(&Requester::guest(), query).await?;
        Ok((parse(&page.json)?, page.next))
    }

    /// A Reference is given as itself.
    pub(super) async fn resolve(&self, uri: &Uri) -> ApiResult<SignedDocument> {
        match self.node.reader().resolve(&Requester::guest(), uri).await? {
            Resolved::Document { json, .. } | Resolved::Reference { json, .. } => parse(&json),
            _ => Err(ApiError::NotFound(format!("{uri} is a server, not a document"))),
        }
    }
}

fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> ApiResult<T> {
    serde_json::from_slice(json).map_err(|error| ApiError::Internal(format!("the node's own JSON: {error}")))
}

//! Where the explorer's pages get their content: the node, asked as a guest.

use precast_node::{
    BasisSlot, Counts, KeyPage, KeyPageRequest, KeyRange, Node, Requester, Resolved, Search, SearchOutput,
};
use precast_protocol::{Document, Order, SignedDocument, Uri};
use serde::Deserialize;

use crate::base::{
    error::{ApiError, ApiResult},
    public_url::PublicUrl,
};

/// The state of the explorer's routes.
pub(super) struct Explorer {
    pub(super) node: Node,
    pub(super) public_url: PublicUrl,
}

/// A page by time.
#[derive(Deserialize)]
pub(super) struct Found {
    pub(super) items: Vec<Match>,
    pub(super) next: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Match {
    #[serde(flatten)]
    pub(super) signed: SignedDocument,
    #[serde(default)]
    pub(super) counts: Counts,
}

/// The newest records of a range, unfiltered.
pub(super) fn newest(range: KeyRange, limit: usize) -> Search {
    Search {
        range,
        schema: None,
        author: None,
        since: None,
        until: None,
        order: Order::Desc,
        filter: None,
        words: String::new(),
        cursor: None,
        lists_posts_once: false,
        output: SearchOutput::Items { limit, with_counts: false },
    }
}

impl Explorer {
    pub(super) async fn search(&self, search: &Search) -> ApiResult<Found> {
        parse(&self.node.searcher().search(&Requester::guest(), search).await?)
    }

    pub(super) async fn keys(&self, request: &KeyPageRequest) -> ApiResult<KeyPage> {
        Ok(self.node.browsing().keys(&Requester::guest(), request).await?)
    }

    /// A Reference is given as itself. What is not held here is asked of its own server.
    pub(super) async fn resolve(&self, uri: &Uri) -> ApiResult<SignedDocument> {
        match self.node.reader().resolve(&Requester::guest(), uri, &BasisSlot::default()).await {
            Ok(Resolved::Document { json, .. } | Resolved::Reference { json, .. }) => parse(&json),
            Ok(_) => Err(ApiError::NotFound(format!("{uri} is a server, not a document"))),
            Err(missing @ precast_node::Error::NotFound(_)) => {
                let fetched =
                    self.node.browsing().public_documents(std::slice::from_ref(uri)).await?.remove(0);
                fetched.ok_or(missing.into())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The public document at each URI, on any server.
    pub(super) async fn documents(&self, uris: &[&str]) -> ApiResult<Vec<Option<Document>>> {
        let parsed = Vec::from_iter(uris.iter().map(|uri| uri.parse::<Uri>().ok()));
        let valid = Vec::from_iter(parsed.iter().flatten().cloned());
        let mut found = self.node.browsing().public_documents(&valid).await?.into_iter();
        Ok(parsed.into_iter().map(|uri| uri.and_then(|_| found.next()??.parse().ok())).collect())
    }
}

pub(super) fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> ApiResult<T> {
    serde_json::from_slice(json).map_err(|error| ApiError::Internal(format!("the node's own JSON: {error}")))
}

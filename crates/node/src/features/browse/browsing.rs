use precast_protocol::{SignedDocument, Uri};
use tokio::sync::Semaphore;

use super::{
    documents::PublicDocuments,
    keys::{FillPage, KeyPage, KeyPageRequest},
};
use crate::{
    access::{AccessControl, Requester},
    base::Result,
};

/// Each scan holds a snapshot, and other reads need those too.
const MAX_SCANS: usize = 4;

/// Answers the explorer's reads that the API's listings cannot, and lists owners.
pub struct Browsing {
    access: AccessControl,
    scans: Semaphore,
}

impl Browsing {
    pub(crate) fn new(access: AccessControl) -> Self {
        Self { access, scans: Semaphore::new(MAX_SCANS) }
    }

    /// The next keys that `requester` may read. Unlike a query, it goes on past hidden ones until the page is full.
    pub async fn keys(&self, requester: &Requester, request: &KeyPageRequest) -> Result<KeyPage> {
        let _permit = self.scans.acquire().await;
        self.access.read(FillPage { requester, request }).await
    }

    /// The document at each URI, if its server shows it to a guest. One from another server is verified.
    pub async fn public_documents(&self, uris: &[Uri]) -> Result<Vec<Option<SignedDocument>>> {
        self.access.read(PublicDocuments(uris)).await
    }
}

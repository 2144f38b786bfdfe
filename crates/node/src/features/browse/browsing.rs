use precast_protocol::{SignedDocument, Uri};

use super::{
    documents::PublicDocuments,
    keys::{FillPage, KeyPage, KeyPageRequest},
};
use crate::{
    access::{AccessControl, Requester},
    base::Result,
};

/// Answers the explorer's reads that the API's listings cannot, and lists owners.
pub struct Browsing(AccessControl);

impl Browsing {
    pub(crate) fn new(access: AccessControl) -> Self {
        Self(access)
    }

    /// The next keys that `requester` may read. Unlike a query, it goes on past hidden ones until the page is full.
    pub async fn keys(&self, requester: &Requester, request: &KeyPageRequest) -> Result<KeyPage> {
        self.0.read(FillPage { requester, request }).await
    }

    /// The document at each URI, if its server shows it to a guest. One from another server is verified.
    pub async fn public_documents(&self, uris: &[Uri]) -> Result<Vec<Option<SignedDocument>>> {
        self.0.read(PublicDocuments(uris)).await
    }
}

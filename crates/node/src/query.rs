//! Query (CIP-5).

use precast_protocol::Time;
use precast_store::{Filter, Set};

use crate::{
    Node, Page, Requester, Result, Window,
    access::Gate,
    view::{Read, View},
};

/// A request for one page of records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// Which records, in what order.
    pub selection: Selection,
    /// Only those of this schema; for a Reference, its target's.
    pub schema: Option<String>,
    /// Only those by this CCID.
    pub author: Option<String>,
}

/// The combinations of selector and sort key that §3.1 allows. A parent has no hint and no final `/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// The records whose URIs start with these bytes, by time.
    Prefix(String, Window<Time>),
    /// The records one level below this URI, by time.
    Children(String, Window<Time>),
    /// The keys one level below this URI, in byte order.
    Keys(String, Window<String>),
    /// Beyond the CIP: each `cckv://<owner>` that has records, in byte order.
    Owners(Window<String>),
}

impl Node {
    /// What `requester` may read of a page.
    pub async fn query(&self, requester: &Requester, query: &Query) -> Result<Page> {
        self.read((requester, query)).await
    }
}

impl Read for (&Requester, &Query) {
    type Answer = Page;

    async fn run(&self, view: &mut View<'_>) -> Result<Page> {
        let (requester, query) = *self;
        let filter = Filter { schema: query.schema.as_deref(), author: query.author.as_deref() };
        let mut gate = Gate { view, requester };
        match &query.selection {
            Selection::Prefix(prefix, window) => gate.page_by_time(Set::Prefix(prefix), filter, window).await,
            Selection::Children(parent, window) => {
                gate.page_by_time(Set::Children(parent), filter, window).await
            }
            Selection::Keys(parent, window) => gate.page_by_key(parent, filter, window).await,
            // The owners are what follows the scheme's second slash.
            Selection::Owners(window) => gate.page_by_key("cckv:/", filter, window).await,
        }
    }
}

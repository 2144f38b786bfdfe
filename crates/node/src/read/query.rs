//! Query (CIP-5).

use precast_protocol::Time;
use precast_store::{Filter, Set};

use super::{
    listing::{ByTime, Page, Window, page_by_key},
    reader::Reader,
};
use crate::{
    access::{AccessRead, AccessView, BasisSlot, Gate, Requester},
    base::{CursorCipher, Result},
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
}

impl Reader {
    /// What `requester` may read of a page.
    pub async fn query(&self, requester: &Requester, query: &Query, basis: &BasisSlot) -> Result<Page> {
        self.access.read_shareable(basis, RunQuery { cursors: &self.cursors, requester, query }).await
    }
}

struct RunQuery<'a> {
    cursors: &'a CursorCipher,
    requester: &'a Requester,
    query: &'a Query,
}

impl AccessRead for RunQuery<'_> {
    type Answer = Page;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Page> {
        let Self { cursors, requester, query } = *self;
        let filter = Filter { schema: query.schema.as_deref(), author: query.author.as_deref() };
        let (set, window) = match &query.selection {
            Selection::Prefix(prefix, window) => (Set::Prefix(prefix), window),
            Selection::Children(parent, window) => (Set::Children(parent), window),
            Selection::Keys(parent, window) => {
                return page_by_key(&mut Gate { view, requester }, parent, filter, window).await;
            }
        };
        ByTime { cursors, requester, set, filter, window }.run(view).await
    }
}

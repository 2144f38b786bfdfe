use std::marker::PhantomData;

use precast_protocol::{Order, Time, endpoint};

use crate::Listing;

/// A listing of records (CIP-5), whose sort key is a `Bound`: a [`Time`], or a key as a `String`.
///
/// The constructor fixes the selector and the sort key together, so the combinations that a server refuses
/// cannot be written, and neither can a bound of the wrong sort.
///
/// ```
/// use precast_client::{Query, protocol::Order};
///
/// let recent = Query::prefix("cckv://example.org/").since("2026-08-01T00:00:00Z".parse()?).limit(20);
/// let names = Query::keys("cckv://example.org").since("cckv://example.org/m".into()).order(Order::Asc);
/// # Ok::<(), precast_client::protocol::Error>(())
/// ```
///
/// ```compile_fail
/// precast_client::Query::prefix("cckv://example.org/").since(String::from("cckv://example.org/m"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Query<Bound = Time> {
    listing: Listing,
    bound: PhantomData<fn(Bound)>,
}

impl Query<Time> {
    /// The records whose URIs start with `prefix`, by time. End it with `/` to leave out siblings.
    pub fn prefix(prefix: impl Into<String>) -> Self {
        Self::new(vec![("prefix", prefix.into())])
    }

    /// The records one level below `parent`, by time.
    pub fn parent(parent: impl Into<String>) -> Self {
        Self::new(vec![("parent", parent.into())])
    }
}

impl Query<String> {
    /// The keys one level below `parent`, in byte order. A server may list keys that have no document.
    pub fn keys(parent: impl Into<String>) -> Self {
        Self::new(vec![("parent", parent.into()), ("orderby", "key".into())])
    }
}

impl<Bound: ToString> Query<Bound> {
    fn new(variables: Vec<(&'static str, String)>) -> Self {
        Self { listing: Listing::new(endpoint::QUERY, variables), bound: PhantomData }
    }

    fn with(self, name: &'static str, value: impl ToString) -> Self {
        Self { listing: self.listing.with(name, value), ..self }
    }

    /// Only records of this schema. A Reference counts as its target.
    pub fn schema(self, schema: &str) -> Self {
        self.with("schema", schema)
    }

    /// Only records by this CCID.
    pub fn author(self, author: &str) -> Self {
        self.with("author", author)
    }

    /// Only from this sort key up, itself included.
    pub fn since(self, since: Bound) -> Self {
        self.with("since", since)
    }

    /// Only up to this sort key, itself included.
    pub fn until(self, until: Bound) -> Self {
        self.with("until", until)
    }

    /// Which end comes first. The default is the newest, or the last key.
    pub fn order(self, order: Order) -> Self {
        self.with("order", order)
    }

    /// The size of a page, which the server may lower. To end a stream early, use `StreamExt::take`.
    pub fn limit(self, limit: u32) -> Self {
        self.with("limit", limit)
    }
}

impl<Bound> From<Query<Bound>> for Listing {
    fn from(query: Query<Bound>) -> Self {
        query.listing
    }
}

//! Search, which only precast offers.

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use precast_protocol::{SignedDocument, endpoint};
use serde::{Deserialize, Serialize};

use crate::{Client, Counts, Error, Listing, Query, Request, Result, listing::FULL_PAGE, transport::json};

/// The records of a [`Query`] that match a filter or some words.
///
/// ```
/// use precast_client::{Query, Search};
///
/// let open = Search::new(Query::parent("cckv://example.org/tasks")).filter("@.value.status == 'open'").words("milk");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Search(Listing);

/// One page of a [`Search`].
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct SearchPage {
    /// It can have fewer than the limit, or none, while there is a `next`.
    pub items: Vec<Match>,
    /// For [`Search::cursor`]. Only `None` marks the end.
    pub next: Option<String>,
}

/// A record that matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Match {
    /// As a query gives it. It is not verified.
    #[serde(flatten)]
    pub signed: SignedDocument,
    /// Its associations by schema, if [asked for](Search::with_counts).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
}

/// The number of matches in one stretch of a [`Search`].
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct CountPage {
    /// The counts of all stretches add up to the whole.
    pub count: u64,
    /// For [`Search::cursor`]. Only `None` marks the end.
    pub next: Option<String>,
}

impl Search {
    /// All that the query selects, in its order and with its page size.
    pub fn new(query: Query) -> Self {
        Self(Listing { endpoint: endpoint::SEARCH, ..query.into() })
    }

    /// Only records for which this JSONPath filter expression (RFC 9535) holds, with `@` as the document.
    ///
    /// To put somebody's text into it, write that as a JSON string, which is a string in JSONPath too.
    pub fn filter(self, expression: &str) -> Self {
        Self(self.0.with("where", expression))
    }

    /// Only records whose values have all of these words, whatever their case and width.
    pub fn words(self, words: &str) -> Self {
        Self(self.0.with("q", words))
    }

    /// Fills [`Match::counts`].
    pub fn with_counts(self) -> Self {
        Self(self.0.with("include", "counts"))
    }

    /// Starts at the `next` of an earlier page.
    pub fn cursor(self, next: &str) -> Self {
        Self(self.0.with("cursor", next))
    }

    fn after(self, next: Option<String>) -> Result<Option<Self>> {
        match next {
            Some(next) if self.0.get("cursor") == Some(&next) => Err(Error::Incomplete(next)),
            next => Ok(next.map(|next| self.cursor(&next))),
        }
    }
}

impl Request<SearchPage> {
    /// Asks for one page of matches.
    pub fn search(Search(listing): Search) -> Self {
        Self::get(listing.endpoint, listing.variables, json)
    }
}

impl Request<CountPage> {
    /// Asks for the number of matches, as far as the server's budget for one request goes.
    pub fn count(Search(listing): Search) -> Self {
        Self::get(listing.endpoint, listing.with("count", true).variables, json)
    }
}

impl Client {
    /// Every match, page by page.
    pub fn search(&self, search: Search) -> impl Stream<Item = Result<Match>> + Send + Unpin + 'static {
        let first =
            if search.0.get("limit").is_some() { search } else { Search(search.0.with("limit", FULL_PAGE)) };
        let pages = stream::try_unfold((self.clone(), Some(first)), async |(client, search)| {
            let Some(search) = search else { return Ok::<_, Error>(None) };
            let SearchPage { items, next } = client.send(Request::search(search.clone())).await?;
            Ok(Some((stream::iter(items).map(Ok), (client, search.after(next)?))))
        });
        pages.try_flatten().boxed()
    }

    /// The number of all matches.
    pub async fn count(&self, search: Search) -> Result<u64> {
        let (mut total, mut rest) = (0, Some(search));
        while let Some(search) = rest {
            let CountPage { count, next } = self.send(Request::count(search.clone())).await?;
            (total, rest) = (count.saturating_add(total), search.after(next)?);
        }
        Ok(total)
    }
}

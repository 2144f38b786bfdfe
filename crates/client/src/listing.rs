//! Paging (CIP-5 §3.3), which every listing shares.

use std::collections::HashSet;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::{Method, Response, header::LINK};
use precast_protocol::{Item, Page};
use url::Url;

use crate::{Client, Error, Result, endpoint::Variables, transport::json};

/// The ceiling of precast and of the Go reference server. Others lower it to their own.
pub(crate) const FULL_PAGE: u32 = 100;

/// Anything that a server gives in pages, such as a [`Query`](crate::Query).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub(crate) endpoint: &'static str,
    pub(crate) variables: Variables,
}

impl Listing {
    pub(crate) fn new(endpoint: &'static str, variables: Variables) -> Self {
        Self { endpoint, variables }
    }

    pub(crate) fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.retain(|(other, _)| *other != name);
        self.variables.push((name, value.to_string()));
        self
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(other, _)| *other == name).map(|(_, value)| value.as_str())
    }

    /// The listing that starts with the page after `page`, or `None` at the end. It is for paging by hand,
    /// as in a batch; [`Client::list`] does this and drops repeats too.
    ///
    /// Fails with [`Error::Incomplete`] if the cursor has not moved.
    pub fn after(&self, page: &Page) -> Result<Option<Self>> {
        let Some(next) = &page.next else { return Ok(None) };
        let bound = if self.get("order") == Some("asc") { "since" } else { "until" };
        if self.get(bound) == Some(next) {
            return Err(Error::Incomplete(next.clone()));
        }
        // Echoed untouched: a cursor that passed through a time type could lose digits, and rows with them.
        Ok(Some(self.clone().with(bound, next)))
    }
}

impl Client {
    /// Every item of a listing, page by page, each once. Items are not verified.
    ///
    /// It follows a `Link` header to the same server if there is one, and else the cursors. If those stop
    /// moving, the stream ends with [`Error::Incomplete`].
    pub fn list(
        &self,
        listing: impl Into<Listing>,
    ) -> impl Stream<Item = Result<Item>> + Send + Unpin + 'static {
        let walk = Walk {
            client: self.clone(),
            listing: listing.into(),
            link: None,
            seen: HashSet::new(),
            circle: Circle::default(),
        };
        let pages = stream::unfold(Some(walk), async |walk| {
            let mut walk = walk?;
            Some(match walk.turn_page().await {
                Ok((items, Ok(has_more))) => (items.into_iter().map(Ok).collect(), has_more.then_some(walk)),
                Ok((items, Err(stuck))) => (items.into_iter().map(Ok).chain([Err(stuck)]).collect(), None),
                Err(error) => (vec![Err(error)], None),
            })
        });
        pages.flat_map(stream::iter).into_stream().boxed()
    }
}

struct Walk {
    client: Client,
    listing: Listing,
    link: Option<Url>,
    /// The items of the page before. Only rows at a cursor's own sort key come twice, so that is enough.
    seen: HashSet<String>,
    circle: Circle,
}

impl Walk {
    /// The new items of the next page, and whether another follows.
    async fn turn_page(&mut self) -> Result<(Vec<Item>, Result<bool>)> {
        let url = match self.link.take() {
            Some(link) => link,
            None => self.url().await?,
        };
        let response = self.client.exchange(Method::GET, &url, None, true).await?;
        let link = next_link(&response, &url);
        let page: Page = json(response)?;
        let has_more = self.aim(&page, link, &url);

        let is_by_key = self.listing.get("orderby") == Some("key");
        let before = std::mem::take(&mut self.seen);
        let is_new = |item: &Item| {
            let identity = identity(item, is_by_key);
            self.seen.insert(identity.to_owned()) && !before.contains(identity)
        };
        Ok((page.items.into_iter().filter(is_new).collect(), has_more))
    }

    async fn url(&mut self) -> Result<Url> {
        if self.listing.get("limit").is_none() && self.client.takes(self.listing.endpoint, "limit").await? {
            self.listing = self.listing.clone().with("limit", FULL_PAGE);
        }
        self.client.endpoint(self.listing.endpoint, &self.listing.variables).await
    }

    /// Points the walk at the page after `page`, and says whether there is one.
    fn aim(&mut self, page: &Page, link: Option<Url>, fetched: &Url) -> Result<bool> {
        let Some(next) = &page.next else { return Ok(false) };
        self.link = link.filter(|link| link.origin() == fetched.origin() && link != fetched);
        match self.listing.after(page) {
            Ok(following) => self.listing = following.unwrap_or_else(|| self.listing.clone()),
            Err(stuck) if self.link.is_none() => return Err(stuck),
            Err(_) => {}
        }
        if self.circle.returns_to(self.link.as_ref().map_or(next, Url::as_str)) {
            return Err(Error::Incomplete(next.clone()));
        }
        Ok(true)
    }
}

fn identity(item: &Item, is_by_key: bool) -> &str {
    match item {
        Item::Key { cckv } => cckv,
        Item::Document(signed) => {
            (if is_by_key { &signed.cckv } else { &signed.ccfs }).as_ref().unwrap_or(&signed.document)
        }
    }
}

/// The target of `rel="next"` (RFC 8288).
fn next_link(response: &Response<Bytes>, fetched: &Url) -> Option<Url> {
    let lines = response.headers().get_all(LINK).iter().filter_map(|line| line.to_str().ok());
    let (target, _) = lines.flat_map(|line| line.split('<')).filter_map(|link| link.split_once('>')).find(
        |(_, parameters)| {
            let relations = parameters.split([';', ',']).filter_map(|parameter| parameter.split_once('='));
            let mut relations = relations.filter(|(name, _)| name.trim().eq_ignore_ascii_case("rel"));
            relations.any(|(_, types)| {
                types.split([' ', '"']).any(|relation| relation.eq_ignore_ascii_case("next"))
            })
        },
    )?;
    fetched.join(target).ok()
}

/// Notices cursors that go round in a circle, in constant memory (Brent's method).
#[derive(Default)]
struct Circle {
    steps: u64,
    landmark: String,
}

impl Circle {
    fn returns_to(&mut self, position: &str) -> bool {
        let has_returned = self.steps > 0 && self.landmark == position;
        self.steps += 1;
        if self.steps.is_power_of_two() {
            position.clone_into(&mut self.landmark);
        }
        has_returned
    }
}

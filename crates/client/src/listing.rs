//! Paging (CIP-5 §3.3), which every listing shares.

use std::collections::HashSet;

use bytes::Bytes;
use data_encoding::BASE64URL_NOPAD;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::{Method, Response, header::LINK};
use precast_protocol::{Item, Page};
use serde_json::json;
use sha2::{Digest, Sha256};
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

/// One page of [`Client::pages`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ResumablePage {
    /// Without those that the page before had.
    pub items: Vec<Item>,
    /// Where the listing goes on, unless this is its last page.
    pub cursor: Option<String>,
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

    fn leading_bound(&self) -> &'static str {
        if self.get("order") == Some("asc") { "since" } else { "until" }
    }

    /// Tells one listing from another, whatever its page size and its bounds, which may be ages.
    fn fingerprint(&self) -> String {
        let selectors =
            ["prefix", "parent", "uri", "from", "to", "owner", "schema", "author", "variant", "orderby"];
        let described =
            format!("{} {} {:?}", self.endpoint, self.leading_bound(), selectors.map(|name| self.get(name)));
        BASE64URL_NOPAD.encode(&Sha256::digest(described)[..6])
    }

    /// The listing that starts with the page after `page`, or `None` at the end. It is for paging by hand,
    /// as in a batch; [`Client::list`] does this and drops repeats too.
    ///
    /// Fails with [`Error::Incomplete`] if the cursor has not moved.
    pub fn after(&self, page: &Page) -> Result<Option<Self>> {
        let Some(next) = &page.next else { return Ok(None) };
        let bound = self.leading_bound();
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
        self.pages(listing, None).map_ok(|page| stream::iter(page.items).map(Ok)).try_flatten().boxed()
    }

    /// As [`Self::list`], a page at a time. It starts at the `cursor` of an earlier page, if that is given.
    ///
    /// Servers other than precast may then give a few items again: those that share the cursor's time.
    pub fn pages(
        &self,
        listing: impl Into<Listing>,
        cursor: Option<&str>,
    ) -> impl Stream<Item = Result<ResumablePage>> + Send + Unpin + 'static {
        let mut walk = Walk {
            client: self.clone(),
            listing: listing.into(),
            link: None,
            tie_breaker: None,
            seen: HashSet::new(),
            circle: Circle::default(),
        };
        let started = cursor.map_or(Ok(()), |cursor| walk.resume_at(cursor)).map(|()| walk);
        let pages = stream::try_unfold(started.map(Some), async |walk| {
            let Some(mut walk) = walk? else { return Ok(None) };
            let (items, has_more) = walk.turn_page().await?;
            let cursor = (has_more == Ok(true)).then(|| walk.cursor());
            Ok(Some((ResumablePage { items, cursor }, has_more.map(|has_more| has_more.then_some(walk)))))
        });
        pages.boxed()
    }
}

struct Walk {
    client: Client,
    listing: Listing,
    link: Option<Url>,
    /// The `cursor` parameter of precast's last link, which says where to start among rows of one time.
    tie_breaker: Option<String>,
    /// The items of the page before. Only rows at a cursor's own sort key come twice, so that is enough.
    seen: HashSet<String>,
    circle: Circle,
}

impl Walk {
    fn cursor(&self) -> String {
        let state = json!([
            self.listing.fingerprint(),
            self.listing.get(self.listing.leading_bound()),
            self.tie_breaker
        ]);
        BASE64URL_NOPAD.encode(state.to_string().as_bytes())
    }

    fn resume_at(&mut self, cursor: &str) -> Result<()> {
        let bytes = BASE64URL_NOPAD.decode(cursor.trim().as_bytes()).unwrap_or_default();
        let state = serde_json::from_slice::<(String, String, Option<String>)>(&bytes).ok();
        let Some((_, bound, tie_breaker)) =
            state.filter(|(listing, ..)| *listing == self.listing.fingerprint())
        else {
            return Err(Error::invalid(
                "the cursor is not from this listing; give it with the same selection and order",
            ));
        };
        (self.listing, self.tie_breaker) =
            (self.listing.clone().with(self.listing.leading_bound(), bound), tie_breaker);
        Ok(())
    }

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
        let mut url = self.client.endpoint(self.listing.endpoint, &self.listing.variables).await?;
        if let Some(tie_breaker) = &self.tie_breaker {
            url.query_pairs_mut().append_pair("cursor", tie_breaker);
        }
        Ok(url)
    }

    /// Points the walk at the page after `page`, and says whether there is one.
    fn aim(&mut self, page: &Page, link: Option<Url>, fetched: &Url) -> Result<bool> {
        let Some(next) = &page.next else { return Ok(false) };
        self.link = link.filter(|link| link.origin() == fetched.origin() && link != fetched);
        let mut parameters = self.link.iter().flat_map(Url::query_pairs);
        self.tie_breaker = parameters.find(|(name, _)| name == "cursor").map(|(_, value)| value.into_owned());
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

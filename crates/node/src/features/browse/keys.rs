//! Scans the keys below a parent until a page is full or the budget is spent, as a search does by time.

use std::time::{Duration, Instant};

use precast_protocol::{Item, Order, key::SCHEME};
use precast_store::{Child, Filter, KeyListing, Listing, Position, Set};
use serde::{Deserialize, Serialize};

use crate::{
    access::{AccessRead, AccessView, Gate, ListedKey, Requester},
    base::{Error, Result, TimeSlice},
};

/// For costly policies and slow disks.
const MAX_TIME: Duration = Duration::from_secs(5);
const MAX_ROWS_PER_READ: usize = 512;

/// A request for one page of the keys one level below a parent.
#[derive(Clone, Debug)]
pub struct KeyPageRequest {
    /// With no hint and no final `/`. For `cckv://` the keys are the owners of readable records.
    pub parent: String,
    /// Only records of this schema.
    pub schema: Option<String>,
    /// Only records by this CCID.
    pub author: Option<String>,
    /// The lowest key.
    pub since: Option<String>,
    /// The highest key.
    pub until: Option<String>,
    /// Which end comes first.
    pub order: Order,
    /// The most on a page.
    pub limit: usize,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// It stops soon after it has looked at this many keys and records.
    pub max_rows: usize,
}

impl KeyPageRequest {
    /// The budget of one request, as for a search.
    pub const MAX_ROWS: usize = 25_000;

    /// The first ten, unfiltered.
    pub fn first(parent: &str, order: Order) -> Self {
        Self {
            parent: parent.into(),
            schema: None,
            author: None,
            since: None,
            until: None,
            order,
            limit: 10,
            max_rows: Self::MAX_ROWS,
            cursor: None,
        }
    }
}

/// It is short of the limit only at the end, or if the budget is spent.
#[derive(Debug, Serialize)]
pub struct KeyPage {
    /// As a query by key gives them.
    pub items: Vec<Item>,
    /// It tells nothing about a hidden key.
    pub next: Option<String>,
    /// What it has spent of its budget.
    #[serde(skip)]
    pub rows_read: usize,
}

/// The first key that has not been dealt with, and for an owner the first such record.
#[derive(Serialize, Deserialize)]
struct Start {
    key: String,
    record: Option<Position>,
}

enum Probe {
    Readable,
    Hidden,
    StoppedAt(Position),
}

struct Budget {
    rows: usize,
    max_rows: usize,
    began: Instant,
    time_slice: TimeSlice,
}

impl Budget {
    async fn spend(&mut self, rows: usize) {
        self.rows += rows;
        self.time_slice.yield_if_spent().await;
    }

    fn is_spent(&self) -> bool {
        self.rows >= self.max_rows || (self.rows > 2 * MAX_ROWS_PER_READ && self.began.elapsed() > MAX_TIME)
    }
}

pub(super) struct FillPage<'a> {
    pub(super) requester: &'a Requester,
    pub(super) request: &'a KeyPageRequest,
}

impl AccessRead for FillPage<'_> {
    type Answer = KeyPage;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<KeyPage> {
        let purpose = format!("keys {} {}", self.request.order, self.request.parent);
        let problem = || Error::invalid("cursor", "must be the next of an earlier page of this listing");
        let start = self
            .request
            .cursor
            .as_ref()
            .map(|text| view.server.sealer.open(&purpose, text).ok_or_else(problem));
        let (mut items, max_rows) = (Vec::new(), self.request.max_rows);
        let mut budget = Budget { rows: 0, max_rows, began: Instant::now(), time_slice: TimeSlice::start() };
        let next = self
            .fill(&mut Gate { view, requester: self.requester }, start.transpose()?, &mut items, &mut budget)
            .await?;
        Ok(KeyPage {
            items,
            rows_read: budget.rows,
            next: next.map(|next| view.server.sealer.seal(&purpose, &next)),
        })
    }
}

impl FillPage<'_> {
    /// It goes on past a full page to the next readable key, so that the last page has no `next`.
    async fn fill(
        &self,
        gate: &mut Gate<'_, '_>,
        mut start: Option<Start>,
        items: &mut Vec<Item>,
        budget: &mut Budget,
    ) -> Result<Option<Start>> {
        let mut count = self.request.limit + 1;
        loop {
            let mut children = gate.view.snapshot.list_keys(&self.listing(start.as_ref(), count + 1)).await?;
            let following = (children.len() > count).then(|| children.remove(count).key);
            budget.spend(children.len()).await;
            for item in admit(gate, children).await? {
                let key = item.cckv().unwrap_or_default().to_owned();
                if self.request.parent == SCHEME {
                    let from = start.as_ref().filter(|start| start.key == key).and_then(|start| start.record);
                    match self.probe(gate, &key, from, budget).await? {
                        Probe::Readable => {}
                        Probe::Hidden => continue,
                        Probe::StoppedAt(record) => return Ok(Some(Start { key, record: Some(record) })),
                    }
                }
                if items.len() == self.request.limit {
                    return Ok(Some(Start { key, record: None }));
                }
                items.push(item);
            }
            start = following.map(|key| Start { key, record: None });
            if start.is_none() || budget.is_spent() {
                return Ok(start);
            }
            count = MAX_ROWS_PER_READ.min(4 * count);
        }
    }

    fn listing<'a>(&'a self, start: Option<&'a Start>, limit: usize) -> KeyListing<'a> {
        let KeyPageRequest { parent, since, until, order, .. } = self.request;
        let (mut since, mut until) = (since.as_deref(), until.as_deref());
        if let Some(start) = start {
            *(if *order == Order::Asc { &mut since } else { &mut until }) = Some(&start.key);
        }
        // The owners are what follows the scheme's second slash.
        let parent = if parent == SCHEME { "cckv:/" } else { parent };
        KeyListing { parent, filter: self.filter(), since, until, order: *order, limit }
    }

    fn filter(&self) -> Filter<'_> {
        Filter { schema: self.request.schema.as_deref(), author: self.request.author.as_deref() }
    }

    /// Looks for one readable record in a namespace. The oldest is mostly a subkey or a profile.
    async fn probe(
        &self,
        gate: &mut Gate<'_, '_>,
        owner: &str,
        from: Option<Position>,
        budget: &mut Budget,
    ) -> Result<Probe> {
        let prefix = format!("{owner}/");
        let first = Listing::first(Set::Prefix(&prefix), Order::Asc, 2);
        let mut next = Some(Listing { filter: self.filter(), since: from.unwrap_or(first.since), ..first });
        while let Some(listing) = next {
            if budget.is_spent() {
                return Ok(Probe::StoppedAt(listing.since));
            }
            let entries = gate.view.snapshot.list(&listing).await?;
            next = listing
                .after(&entries)
                .map(|rest| Listing { limit: MAX_ROWS_PER_READ.min(8 * rest.limit), ..rest });
            budget.spend(entries.len()).await;
            if gate.admit(entries.into_iter().map(Some).collect()).await?.iter().any(Option::is_some) {
                return Ok(Probe::Readable);
            }
        }
        Ok(Probe::Hidden)
    }
}

async fn admit(gate: &mut Gate<'_, '_>, children: Vec<Child>) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for listed in gate.admit_children(children).await? {
        items.push(match listed {
            ListedKey::Bare(cckv) => Item::Key { cckv },
            ListedKey::Record(row) => serde_json::from_slice(&row.to_json()).map_err(Error::internal)?,
        });
    }
    Ok(items)
}

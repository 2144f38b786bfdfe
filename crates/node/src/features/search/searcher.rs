//! Scans a range until a page is full or the budget is spent.

use std::{
    io::Write,
    sync::Arc,
    time::{Duration, Instant},
};

use precast_protocol::{Order, Time, key};
use precast_store::{Filter, Listing, Position, Reference};
use tokio::sync::Semaphore;

use super::{
    cost::Shape,
    criteria::{Criteria, MAX_ORDINARY_STEPS, Work},
    expression::Expression,
    outline::Outline,
    words::Words,
};
use crate::{
    access::{AccessControl, AccessRead, AccessView, Gate, Readable, Requester, write_member},
    base::{Error, Result, TimeSlice},
    read::{KeyRange, count_associations},
};

/// The budget of one request. A hidden row counts only as a row, so its size does not show in where a page ends.
const MAX_ROWS: usize = 25_000;
const MAX_PARSED_BYTES: usize = 64 << 20;
const MAX_COSTLY_TIME: Duration = Duration::from_millis(500);
/// For costly policies and slow disks.
const MAX_TIME: Duration = Duration::from_secs(5);

const MAX_ROWS_PER_READ: usize = 512;
/// Each search holds a snapshot, and other reads need those too.
const MAX_ORDINARY_SEARCHES: usize = 4;
const MAX_COSTLY_SEARCHES: usize = 1;

/// A request for one page of matches.
#[derive(Clone, Debug)]
pub struct Search {
    /// Which records.
    pub range: KeyRange,
    /// Only those of this schema; for a Reference, its target's.
    pub schema: Option<String>,
    /// Only those by this CCID.
    pub author: Option<String>,
    /// The earliest time, itself included.
    pub since: Option<Time>,
    /// The latest time, itself included.
    pub until: Option<Time>,
    /// Which end comes first.
    pub order: Order,
    /// A JSONPath filter expression.
    pub filter: Option<String>,
    /// Words, with white space between them.
    pub words: String,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// Leaves out the References that would only repeat a record, or whose post is here and cannot be read.
    pub lists_posts_once: bool,
    /// What the answer has.
    pub output: SearchOutput,
}

/// What a search gives of its matches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SearchOutput {
    /// The records.
    Items {
        /// The most on a page.
        limit: usize,
        /// Whether each gets the counts of its associations.
        with_counts: bool,
    },
    /// Only their number.
    Count,
}

/// Answers searches.
pub struct Searcher {
    access: AccessControl,
    ordinary: Semaphore,
    /// Those wait for each other, and so hold up no ordinary search.
    costly: Semaphore,
}

impl Searcher {
    pub(crate) fn new(access: AccessControl) -> Self {
        Self {
            access,
            ordinary: Semaphore::new(MAX_ORDINARY_SEARCHES),
            costly: Semaphore::new(MAX_COSTLY_SEARCHES),
        }
    }

    /// The JSON of one page of what `requester` may read.
    pub async fn search(&self, requester: &Requester, search: &Search) -> Result<Vec<u8>> {
        let words = Words::parse(&search.words)?;
        let source = search.filter.clone().filter(|filter| !filter.trim().is_empty());
        let outline = source.as_deref().map(Outline::parse).transpose()?;
        let is_costly =
            outline.as_ref().is_some_and(|it| Shape::ORDINARY.steps(&it.terms) > MAX_ORDINARY_STEPS / 10);
        let _permit = if is_costly { &self.costly } else { &self.ordinary }.acquire().await;

        let expression = match source.zip(outline) {
            Some((source, outline)) if is_costly || outline.has_patterns => {
                let compiled = tokio::task::spawn_blocking(move || Expression::compile(&source, outline));
                Some(compiled.await.map_err(Error::internal)??)
            }
            Some((source, outline)) => Some(Expression::compile(&source, outline)?),
            None => None,
        };
        self.access.read(Scan { requester, search, criteria: Criteria::new(expression, words).into() }).await
    }
}

struct Scan<'a> {
    requester: &'a Requester,
    search: &'a Search,
    criteria: Arc<Criteria>,
}

#[derive(Default)]
struct Matches {
    count: usize,
    /// Empty if only the count is wanted.
    items: Vec<Readable>,
    /// The first row that has not been dealt with.
    next: Option<Position>,
}

impl AccessRead for Scan<'_> {
    type Answer = Vec<u8>;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Vec<u8>> {
        let Matches { count, items, next } = self.find(&mut Gate { view, requester: self.requester }).await?;
        let mut json = Vec::with_capacity(items.iter().map(Readable::size).sum::<usize>() + 256);
        match self.search.output {
            SearchOutput::Count => write!(json, "{{\"count\":{count}").expect("a Vec takes any write"),
            SearchOutput::Items { with_counts, .. } => {
                json.extend_from_slice(b"{\"items\":[");
                for (index, item) in items.iter().enumerate() {
                    json.extend((index > 0).then_some(b','));
                    item.write(&mut json);
                    if with_counts {
                        self.add_counts(view, item, &mut json).await?;
                    }
                }
                json.push(b']');
            }
        }
        // The row may be hidden, so its position is sealed.
        let next = next.map(|position| view.server.sealer.seal(&self.cursor_purpose(), &position));
        write_member(&mut json, ",\"next\":", next.as_deref());
        json.push(b'}');
        Ok(json)
    }
}

impl Scan<'_> {
    /// It goes on past a full page to the next match, so that the last page has no `next`.
    async fn find(&self, gate: &mut Gate<'_, '_>) -> Result<Matches> {
        let limit = match self.search.output {
            SearchOutput::Items { limit, .. } => Some(limit),
            SearchOutput::Count => None,
        };
        let (began, mut time_slice) = (Instant::now(), TimeSlice::start());
        let (mut matches, mut work, mut rows_read) = (Matches::default(), Work::default(), 0);
        let mut next =
            Some(self.first_listing(gate.view, limit.map_or(MAX_ROWS_PER_READ, |limit| limit + 1))?);
        while let Some(listing) = next {
            let entries = gate.view.snapshot.list(&listing).await?;
            if rows_read >= MAX_ROWS || (rows_read > 0 && began.elapsed() > MAX_TIME) {
                return Ok(Matches { next: entries.first().map(|entry| entry.position()), ..matches });
            }
            rows_read += entries.len();
            next = listing
                .after(&entries)
                .map(|rest| Listing { limit: MAX_ROWS_PER_READ.min(4 * rest.limit), ..rest });

            let mut rows = gate.admit(entries.into_iter().map(Some).collect()).await?;
            if limit.is_some() || !self.criteria.is_empty() {
                gate.attach_targets(&mut rows).await?;
            }
            for row in rows.into_iter().flatten() {
                if self.search.lists_posts_once && self.adds_nothing(gate.view, &row, &matches.items).await? {
                    continue;
                }
                let is_spent = work.parsed_bytes > MAX_PARSED_BYTES
                    || work.costly_time > MAX_COSTLY_TIME
                    || (work.parsed_bytes > 0 && began.elapsed() > MAX_TIME);
                let is_match = !is_spent
                    && self.criteria.matches(row.target().unwrap_or(&row).entry(), &mut work).await?;
                if is_spent || (is_match && Some(matches.count) == limit) {
                    return Ok(Matches { next: Some(row.entry().position()), ..matches });
                }
                matches.count += usize::from(is_match);
                matches.items.extend((is_match && limit.is_some()).then_some(row));
                time_slice.yield_if_spent().await;
            }
            time_slice.yield_if_spent().await;
        }
        Ok(matches)
    }

    async fn adds_nothing(
        &self,
        view: &mut AccessView<'_>,
        row: &Readable,
        earlier: &[Readable],
    ) -> Result<bool> {
        let Some(Reference { href, is_generated }) = row.entry().reference() else { return Ok(false) };
        let KeyRange::Prefix(prefix) = &self.search.range else {
            return Ok(*is_generated && row.target().is_none() && view.manages(key::owner(href)).await?);
        };
        // A like has no key, so it is not listed itself. Among everyone's records its rows would be most of a page.
        let is_listed_itself =
            |target: &Readable| prefix == key::SCHEME || target.entry().href().starts_with(prefix);
        let is_repeat =
            earlier.iter().any(|other| other.entry().reference().is_some_and(|it| it.href == *href));
        Ok(match row.target() {
            Some(target) => is_repeat || is_listed_itself(target),
            None => *is_generated && (is_repeat || view.manages(key::owner(href)).await?),
        })
    }

    fn first_listing(&self, view: &AccessView<'_>, limit: usize) -> Result<Listing<'_>> {
        let Search { range, schema, author, since, until, order, cursor, .. } = self.search;
        let mut since = Position::first_at(since.unwrap_or(Time::MIN));
        let mut until = Position::last_at(until.unwrap_or(Time::MAX));
        if let Some(cursor) = cursor {
            let problem = "must be the next of a search with the same prefix or parent, and the same order";
            let start = view
                .server
                .sealer
                .open(&self.cursor_purpose(), cursor)
                .ok_or_else(|| Error::invalid("cursor", problem))?;
            match order {
                Order::Asc => since = since.max(start),
                Order::Desc => until = until.min(start),
            }
        }
        let filter = Filter { schema: schema.as_deref(), author: author.as_deref() };
        Ok(Listing { set: range.set(), filter, since, until, order: *order, limit })
    }

    fn cursor_purpose(&self) -> String {
        format!("search {} {}", self.search.order, self.search.range)
    }

    /// Adds a member to the item that `json` ends with.
    async fn add_counts(&self, view: &mut AccessView<'_>, item: &Readable, json: &mut Vec<u8>) -> Result<()> {
        let href =
            item.entry().reference().map_or_else(|| item.entry().href(), |reference| reference.href.clone());
        let target = href.parse::<precast_protocol::Uri>().map_or(href, |uri| uri.to_string_without_hint());
        let counts = count_associations(view, self.requester, &target).await?;
        json.pop();
        json.extend_from_slice(b",\"counts\":");
        serde_json::to_writer(&mut *json, &counts).expect("a Vec takes any write");
        json.push(b'}');
        Ok(())
    }
}

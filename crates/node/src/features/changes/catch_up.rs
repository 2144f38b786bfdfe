//! Walks the three lists from where a token stands, until the page is full or the budget is spent.

use std::collections::BTreeSet;

use precast_protocol::{Order, Time, key};
use precast_store::{Entry, Listing, Name, Position, Set, Status};

use super::{
    deletes::needed_deletes,
    page::{ChangesPage, PageWriter},
    resync::ResyncCheck,
    token::Token,
};
use crate::{
    access::{AccessRead, AccessView, Gate, Readable, Requester},
    base::{Result, TimeSlice},
    engine::{PENDING_REMOVALS, namespace_id, retirements_after},
    read::KeyRange,
};

/// Of rows that are hidden, outside the range or replaced since, an answer skips this many at most.
const MAX_ROWS: usize = 25_000;
const MIN_ROWS_PER_READ: usize = 32;
const MAX_ROWS_PER_READ: usize = 256;

/// A request for the changes of a range.
#[derive(Clone, Debug)]
pub struct ChangesRequest {
    /// Which records. It has to lie in one namespace.
    pub range: KeyRange,
    /// From the answer before. Without one, the changes start with all that there is.
    pub token: Option<String>,
    /// The most changes in the answer.
    pub limit: usize,
}

pub(super) struct CatchUp<'a> {
    pub(super) requester: &'a Requester,
    pub(super) request: &'a ChangesRequest,
}

struct Walk<'a, 'v> {
    gate: Gate<'a, 'v>,
    range: &'a KeyRange,
    /// `None` for the owner, whom no policy can refuse (CIP-12 §5.3).
    resync: Option<ResyncCheck<'a>>,
    token: Token,
    page: PageWriter,
    deleted: BTreeSet<String>,
    rows_read: usize,
}

/// How far one read of a list has come.
#[derive(PartialEq)]
enum Step {
    Continues,
    Ended,
    PageFull,
}

#[derive(Clone, Copy)]
enum List {
    Range,
    Log,
    Retirements,
}

impl AccessRead for CatchUp<'_> {
    type Answer = ChangesPage;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<ChangesPage> {
        let (requester, ChangesRequest { range, token, limit }) = (self.requester, self.request);
        let token = match token {
            Some(text) => Token::open(view, requester, range, text).await?,
            None => Token::first(view, requester, range).await?,
        };
        let judged_until = Time::from_unix_nanos(token.log_nanos);
        let resync = (!requester.is(range.owner())).then_some(ResyncCheck { requester, range, judged_until });
        let (gate, page) = (Gate { view, requester }, PageWriter::new(*limit));
        let mut walk = Walk { gate, range, resync, token, page, deleted: BTreeSet::new(), rows_read: 0 };

        let is_at_end = walk.run().await?;
        let has_more = !is_at_end || walk.awaits_removal().await?;
        let Walk { mut token, page, .. } = walk;
        token.depends_on_acks |= view.has_consulted_acks();
        if is_at_end {
            token.mark_caught_up(view.now);
        }
        Ok(page.finish(token.seal(view, range).await?, has_more))
    }
}

impl Walk<'_, '_> {
    /// Whether it has reached the end of all three. A delete is right only once the log has been read to its end.
    async fn run(&mut self) -> Result<bool> {
        let mut time_slice = TimeSlice::start();
        for list in [List::Range, List::Log, List::Retirements] {
            loop {
                let limit =
                    (self.page.room() + 1).max(self.rows_read).clamp(MIN_ROWS_PER_READ, MAX_ROWS_PER_READ);
                let step = match list {
                    List::Range => self.read_range(limit).await?,
                    List::Log => self.read_log(limit).await?,
                    List::Retirements => self.read_retirements(limit).await?,
                };
                self.rows_read += if step == Step::Continues { limit } else { 0 };
                match step {
                    Step::Ended => break,
                    Step::Continues if self.rows_read < MAX_ROWS => time_slice.yield_if_spent().await,
                    Step::Continues | Step::PageFull => return Ok(false),
                }
            }
        }
        Ok(true)
    }

    async fn read_range(&mut self, limit: usize) -> Result<Step> {
        let Some(since) = self.token.listing else { return Ok(Step::Ended) };
        let listing = Listing { since, ..Listing::first(self.range.set(), Order::Asc, limit) };
        let mut entries = self.gate.view.snapshot.list(&listing).await?;
        self.token.listing = listing.after(&entries).map(|rest| rest.since);
        entries.retain(|entry| entry.received_at.unix_nanos() <= self.token.log_nanos);
        Ok(match self.put_all(entries).await? {
            Some(left_over) => {
                self.token.listing = Some(left_over.entry().position());
                Step::PageFull
            }
            None if self.token.listing.is_some() => Step::Continues,
            None => Step::Ended,
        })
    }

    async fn read_log(&mut self, limit: usize) -> Result<Step> {
        let since = Position::first_at(Time::from_unix_nanos(self.token.log_nanos + 1));
        let listing =
            Listing { since, ..Listing::first(Set::Log(Some(self.range.owner())), Order::Asc, limit) };
        let mut entries = self.gate.view.snapshot.list(&listing).await?;
        let Some(last) = entries.last() else { return Ok(Step::Ended) };
        self.token.log_nanos = last.received_at.unix_nanos();
        let step = if entries.len() < limit { Step::Ended } else { Step::Continues };

        if let Some(resync) = &self.resync {
            resync.check_logged(self.gate.view, &entries, &mut self.token).await?;
        }
        entries.retain(|entry| {
            entry.status == Status::Current && entry.record().is_some_and(|it| self.range.contains(&it.key))
        });
        let Some(left_over) = self.put_all(entries).await? else { return Ok(step) };
        self.token.log_nanos = left_over.entry().received_at.unix_nanos() - 1;
        Ok(Step::PageFull)
    }

    async fn read_retirements(&mut self, limit: usize) -> Result<Step> {
        let found = retirements_after(
            &mut *self.gate.view.snapshot,
            self.range.owner(),
            self.token.retirement,
            limit,
        )
        .await?;
        let (numbers, retirements): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        if retirements.is_empty() {
            return Ok(Step::Ended);
        }
        if let Some(resync) = &self.resync {
            resync.check_retired(self.gate.view, &retirements).await?;
        }
        let in_range = Vec::from_iter(retirements.iter().filter(|retired| self.range.contains(&retired.key)));

        let needed = needed_deletes(&mut self.gate, &in_range, &self.token).await?;
        for (number, retired) in numbers.into_iter().zip(&retirements) {
            if retired.is_back && self.range.contains(&retired.key) {
                let current = self.gate.view.snapshot.entry(Name::Record(&retired.key)).await?;
                if self.put_all(Vec::from_iter(current)).await?.is_some() {
                    return Ok(Step::PageFull);
                }
            } else if needed.contains(retired.key.as_str()) && self.deleted.insert(retired.key.clone()) {
                if self.page.room() == 0 {
                    return Ok(Step::PageFull);
                }
                self.page.delete(&retired.key);
            }
            self.token.retirement = number;
        }
        Ok(if retirements.len() < limit { Step::Ended } else { Step::Continues })
    }

    /// Puts the readable ones on the page, and gives the first for which there was no room.
    async fn put_all(&mut self, entries: Vec<Entry>) -> Result<Option<Readable>> {
        entries
            .iter()
            .filter_map(Entry::generated_href)
            .for_each(|href| self.token.target_owners |= owner_bit(key::owner(href)));
        if self.resync.is_some() && !entries.is_empty() {
            self.note_timelines(&entries).await?;
        }
        let mut rows = self.gate.admit(entries.into_iter().map(Some).collect()).await?;
        rows.retain(Option::is_some);
        rows.truncate(self.page.room() + 1);
        self.gate.attach_targets(&mut rows).await?;
        for row in rows.into_iter().flatten() {
            if self.page.room() == 0 {
                return Ok(Some(row));
            }
            self.page.put(&row);
        }
        Ok(None)
    }

    /// A record is governed by its own timelines, and by those of the records above it (CIP-12 §5.3).
    async fn note_timelines(&mut self, entries: &[Entry]) -> Result<()> {
        let records = entries.iter().filter_map(Entry::record);
        let above: BTreeSet<&str> = records.flat_map(|record| key::ancestors(&record.key)).collect();
        entries.iter().for_each(|entry| self.token.add_timelines(entry.distributes()));
        for names in Vec::from_iter(above.into_iter().map(Name::Record)).chunks(MAX_ROWS_PER_READ) {
            for ancestor in self.gate.view.snapshot.entries(names).await?.iter().flatten() {
                self.token.add_timelines(ancestor.distributes());
            }
        }
        Ok(())
    }

    /// A query hides what a job has yet to remove, but its retirements come only with the job.
    async fn awaits_removal(&mut self) -> Result<bool> {
        let view = &mut *self.gate.view;
        if self.token.target_owners != 0 {
            let pending = PENDING_REMOVALS.page(&mut *view.snapshot, "", MAX_ROWS_PER_READ).await?;
            if pending.iter().any(|(_, removal)| {
                removal.removes_references && self.token.target_owners & owner_bit(removal.scope.owner()) != 0
            }) {
                return Ok(true);
            }
        }
        view.is_being_withdrawn(self.range.owner()).await
    }
}

fn owner_bit(owner: &str) -> u128 {
    1 << (namespace_id(owner) % u128::BITS)
}

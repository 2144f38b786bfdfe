//! What a token holds, and whether it can still be used.
//!
//! It is sealed, since it tells of hidden records. It grants nothing: each answer passes the gate as its own requester.

use std::{collections::BTreeSet, time::Duration};

use precast_protocol::{Order, Time};
use precast_store::{Listing, Position, Set};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    access::{AccessView, Requester},
    base::{Error, Result},
    engine::{
        FEED_RETENTION, RESTORED_AT, RetirementNumber, SETTINGS, TimelineId, last_position,
        policies_fingerprint, row_fingerprint, timeline_id,
    },
    read::KeyRange,
};

/// With this many, a token still fits into the 8 KiB that proxies allow a request line.
const MAX_TIMELINES: usize = 1024;
/// Within this time, answers with nothing new have the same token on a server where nothing happens.
const TIME_STEP_NANOS: i64 = Duration::from_hours(1).as_nanos() as i64;

/// A later release has to read this too. With other fields, it needs another [`purpose`].
#[derive(Serialize, Deserialize)]
pub(super) struct Token {
    requester: u64,
    epoch: u64,
    /// The newest row of the change feed. It is another one if somebody has put old files back.
    feed_position: u64,
    feed_fingerprint: Option<u64>,
    /// When the client last had everything, rounded up.
    caught_up_nanos: i64,
    /// What `log_nanos` was then.
    pub(super) caught_up_log_nanos: i64,

    /// The next row of the first listing, until that is done.
    pub(super) listing: Option<Position>,
    /// The receipt time of the last entry that has been dealt with. The listing has only what is no later.
    pub(super) log_nanos: i64,
    pub(super) retirement: RetirementNumber,

    /// Those that have a say in any record so far. `None` if they are too many, and any key's policy counts.
    timelines: Option<BTreeSet<TimelineId>>,
    timeline_policies: u64,
    #[serde(skip)]
    has_new_timelines: bool,
    pub(super) depends_on_acks: bool,
    /// A bit for the owner of each post that a timeline in the range has a row for. Owners share bits.
    pub(super) target_owners: u128,
}

impl Token {
    /// For a client that has nothing yet.
    pub(super) async fn first(
        view: &mut AccessView<'_>,
        requester: &Requester,
        range: &KeyRange,
    ) -> Result<Self> {
        let newest =
            view.snapshot.list(&Listing::first(Set::Log(Some(range.owner())), Order::Desc, 1)).await?;
        let log_nanos = newest.first().map_or(0, |entry| entry.received_at.unix_nanos());
        let feed_position = last_position(&mut *view.snapshot).await?;
        let mut token = Self {
            requester: fingerprint_of(requester),
            epoch: epoch(view).await?,
            feed_position,
            feed_fingerprint: row_fingerprint(&mut *view.snapshot, feed_position).await?,
            caught_up_nanos: 0,
            caught_up_log_nanos: 0,
            listing: Some(Position::first_at(Time::MIN)),
            log_nanos,
            retirement: (feed_position, u32::MAX),
            timelines: Some(BTreeSet::new()),
            timeline_policies: 0,
            has_new_timelines: true,
            depends_on_acks: false,
            target_owners: 0,
        };
        token.mark_caught_up(view.now);
        Ok(token)
    }

    pub(super) async fn open(
        view: &mut AccessView<'_>,
        requester: &Requester,
        range: &KeyRange,
        text: &str,
    ) -> Result<Self> {
        let problem = "must be from an earlier answer of this server, for the same prefix or parent";
        let mut token: Self =
            view.server.sealer.open(&purpose(range), text).ok_or_else(|| Error::invalid("token", problem))?;
        if token.requester != fingerprint_of(requester) {
            // A client whose login has run out must not be told to throw its copy away.
            if requester.token_problem().is_some() {
                requester.ccid()?;
            }
            return Err(Error::Resync(
                "the token was given to another requester, or what policies know of you has changed",
            ));
        }
        if Time::from_unix_nanos(token.caught_up_nanos) + FEED_RETENTION < view.now {
            return Err(Error::Resync("the token is too old"));
        }
        if token.epoch != epoch(view).await? || !token.follow_feed(view).await? {
            return Err(Error::Resync("the server has been restored from a backup"));
        }
        if token.timeline_policies != token.current_timeline_policies(view).await? {
            return Err(Error::Resync("the policy of a timeline that governs these records has changed"));
        }
        Ok(token)
    }

    pub(super) async fn seal(mut self, view: &mut AccessView<'_>, range: &KeyRange) -> Result<String> {
        if self.has_new_timelines {
            self.timeline_policies = self.current_timeline_policies(view).await?;
        }
        Ok(view.server.sealer.seal(&purpose(range), &self))
    }

    pub(super) fn mark_caught_up(&mut self, now: Time) {
        self.caught_up_nanos = (now.unix_nanos() / TIME_STEP_NANOS + 1) * TIME_STEP_NANOS;
        self.caught_up_log_nanos = self.log_nanos;
    }

    /// Whether something that a clock has dated so can have happened since the client last had everything.
    pub(super) fn may_have_missed(&self, time: Time) -> bool {
        // One step for the rounding, and one for replicas' clocks.
        time.unix_nanos() > self.caught_up_nanos - 2 * TIME_STEP_NANOS
    }

    pub(super) fn add_timelines(&mut self, keys: &[String]) {
        let Some(timelines) = &mut self.timelines else { return };
        for key in keys {
            self.has_new_timelines |= timelines.insert(timeline_id(key));
        }
        self.timelines.take_if(|timelines| timelines.len() > MAX_TIMELINES);
    }

    /// Moves on to the newest row. False if the feed is not the one that the token has seen.
    async fn follow_feed(&mut self, view: &mut AccessView<'_>) -> Result<bool> {
        let snapshot = &mut *view.snapshot;
        let (newest, seen) =
            (last_position(snapshot).await?, row_fingerprint(snapshot, self.feed_position).await?);
        // A row that was old already may have been trimmed since.
        if newest < self.feed_position || (seen.is_some() && seen != self.feed_fingerprint) {
            return Ok(false);
        }
        if newest > self.feed_position {
            (self.feed_position, self.feed_fingerprint) = (newest, row_fingerprint(snapshot, newest).await?);
        }
        Ok(true)
    }

    async fn current_timeline_policies(&self, view: &mut AccessView<'_>) -> Result<u64> {
        let timelines = self.timelines.as_ref().map(|ids| Vec::from_iter(ids.iter().copied()));
        policies_fingerprint(&mut *view.snapshot, timelines.as_deref()).await
    }
}

fn purpose(range: &KeyRange) -> String {
    format!("changes {range}")
}

fn fingerprint_of(requester: &Requester) -> u64 {
    xxh3_64(requester.facts().to_string().as_bytes())
}

async fn epoch(view: &mut AccessView<'_>) -> Result<u64> {
    Ok(xxh3_64(SETTINGS.get(&mut *view.snapshot, RESTORED_AT).await?.unwrap_or_default().as_bytes()))
}

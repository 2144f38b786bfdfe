//! Works through what is due to one peer.

use std::time::{Duration, Instant};

use precast_protocol::Time;
use precast_store::{Effect, Shelf, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Parcel, Slot, attempt::Fate, first_in};
use crate::{Error, Node, Result, notes::removal, tags::blocked_message, writer::Write};

/// What has been sent is written down after this many or this long. A crash sends those again, which is harmless.
const DELIVERIES_PER_WRITE: usize = 32;
const TIME_PER_WRITE: Duration = Duration::from_secs(1);

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_hours(1);
const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);

/// How delivering to a peer has gone. This JSON is part of the store's format.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LaneState {
    /// How often in a row it has been found down.
    pub(super) failures: u32,
    pub(super) paused_until_nanos: i64,
    pub(super) error: Option<String>,
    pub(super) delivered_at_nanos: Option<i64>,
    pub(super) updated_at_nanos: i64,
}

impl LaneState {
    pub(super) async fn read(snapshot: &mut dyn Snapshot, lane: &str) -> Result<Self> {
        snapshot.note(Shelf::Peer, lane).await?.map_or(Ok(Self::default()), |text| Self::parse(&text))
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| Error::internal(format!("a peer's stored state: {error}")))
    }

    pub(super) fn put(self, lane: &str, now: Time) -> Effect {
        let text = json!(Self { updated_at_nanos: now.unix_nanos(), ..self }).to_string();
        Effect::Note { shelf: Shelf::Peer, name: lane.to_owned(), text: Some(text) }
    }

    /// When the delivery with this name may be sent.
    pub(super) fn due(&self, name: &str) -> Time {
        Slot::parse(name).time.max(Time::from_unix_nanos(self.paused_until_nanos))
    }

    /// Takes note of an attempt, and gives where the delivery goes now, if anywhere.
    fn record(&mut self, lane: &str, mut parcel: Parcel, fate: Fate, now: Time) -> Option<Effect> {
        if matches!(fate, Fate::Delivered | Fate::Failed(..)) {
            (self.failures, self.error) = (0, None);
        }
        let (problem, asked) = match fate {
            Fate::Overtaken => return None,
            Fate::Delivered => {
                self.delivered_at_nanos = Some(now.unix_nanos());
                return None;
            }
            Fate::Moved(lane) => return Some(parcel.put(Shelf::Outbox, &lane, now)),
            Fate::Refused(problem) => {
                tracing::info!(peer = lane, uri = ?parcel.uri, reason = ?problem, "delivery given up");
                parcel.error = Some(problem);
                return Some(parcel.put(Shelf::GivenUp, lane, now));
            }
            Fate::Failed(problem, asked) => (problem, asked),
            Fate::PeerDown(problem, asked) => {
                if self.failures == 0 {
                    tracing::warn!(peer = lane, reason = ?problem, "peer is down");
                }
                self.paused_until_nanos = (now + backoff(self.failures, asked)).unix_nanos();
                (self.failures, self.error) = (self.failures.saturating_add(1), Some(problem.clone()));
                (problem, None)
            }
        };
        let due = now + backoff(parcel.attempts, asked);
        (parcel.attempts, parcel.error) = (parcel.attempts.saturating_add(1), Some(problem));
        Some(parcel.put(Shelf::Outbox, lane, due))
    }
}

fn backoff(earlier_failures: u32, asked: Option<Duration>) -> Duration {
    let own = MAX_BACKOFF.min(FIRST_BACKOFF * (1 << earlier_failures.min(12)));
    own.max(asked.unwrap_or_default().min(MAX_RETRY_AFTER))
}

impl Node {
    /// Sends some of what is due, and says when the lane next needs a turn.
    pub(super) async fn take_turn(&self, lane: &str) -> Result<Option<Time>> {
        let due = {
            let mut snapshot = self.core.store.snapshot().await?;
            let Some((name, _)) = first_in(&mut *snapshot, Shelf::Outbox, lane, 1).await?.pop() else {
                return Ok(None);
            };
            LaneState::read(&mut *snapshot, lane).await?.due(&name)
        };
        if due > self.core.clock.now() {
            return Ok(Some(due));
        }
        // Two replicas sending at once could let a delete overtake its post.
        if !self.core.store.lease(lane).await? {
            return Ok(Some(self.core.clock.now() + FIRST_BACKOFF));
        }
        let sent = self.send_due(lane).await;
        self.core.store.release(lane).await?;
        sent.map(|()| Some(Time::MIN))
    }

    async fn send_due(&self, lane: &str) -> Result<()> {
        let (mut state, first) = {
            let mut snapshot = self.core.store.snapshot().await?;
            (
                LaneState::read(&mut *snapshot, lane).await?,
                first_in(&mut *snapshot, Shelf::Outbox, lane, DELIVERIES_PER_WRITE).await?,
            )
        };
        let (clock, began, mut effects) = (&self.core.clock, Instant::now(), Vec::new());
        let mut was_blocked = false;
        for (name, text) in &first {
            if state.due(name) > clock.now() || began.elapsed() > TIME_PER_WRITE {
                break;
            }
            let parcel = Parcel::parse(text)?;
            let fate = self.attempt(lane, &parcel).await?;
            was_blocked |= matches!(&fate, Fate::Refused(reason) if *reason == blocked_message(lane));
            effects.push(removal(Shelf::Outbox, name));
            effects.extend(state.record(lane, parcel, fate, clock.now()));
        }
        if effects.is_empty() {
            return Ok(());
        }
        effects.push(state.put(lane, clock.now()));
        self.write_one(Write::Plain(effects)).await?;
        // The block may have been lifted before this was written down.
        if was_blocked {
            self.resend_held_back(lane).await?;
        }
        Ok(())
    }
}

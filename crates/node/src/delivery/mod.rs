//! What is owed to other servers (CIP-7 §4.2, CIP-4 §6, CIP-10 §5).
//!
//! A commit's deliveries are effects of its own transaction, so one that was answered has them on disk. Each
//! peer has a lane in the outbox, sorted by when a delivery is due, and one task that sends them one at a time.
//!
//! A strict queue would keep a post ahead of its delete, but one delivery that a peer keeps failing would then
//! hold up all behind it for a week. So a failed one steps back, and the order is kept another way: just before
//! it is sent, each is checked against the store, and what has been overtaken is dropped.

mod attempt;
mod courier;
mod lane;
mod parcel;
mod report;

use std::collections::BTreeMap;

pub(crate) use courier::Doorbell;
pub(crate) use parcel::Parcel;
use precast_protocol::{Time, key};
use precast_store::{Effect, Shelf, Snapshot};
pub use report::{GivenUp, PeerReport};

use crate::{Result, remote::Home, view::View};

impl View<'_> {
    /// The lane for a namespace, unless that is here: its server, or while that is not known, its owner.
    pub(crate) async fn lane_of(&mut self, owner: &str) -> Result<Option<String>> {
        Ok(lane_for(self.home(owner, None).await?, owner))
    }

    /// The lanes for some timelines, each with its owner if it has just one.
    pub(crate) async fn lanes_of<'k>(
        &mut self,
        timelines: &'k [String],
    ) -> Result<BTreeMap<String, Option<&'k str>>> {
        let mut lanes = BTreeMap::new();
        for owner in timelines.iter().map(|timeline| key::owner(timeline)) {
            if let Some(lane) = self.lane_of(owner).await? {
                lanes.entry(lane).or_insert(Some(owner)).take_if(|earlier| *earlier != owner);
            }
        }
        Ok(lanes)
    }
}

fn lane_for(home: Home, owner: &str) -> Option<String> {
    match home {
        Home::Here => None,
        Home::Peer(peer) => Some(peer.to_string()),
        Home::Unknown => Some(owner.to_owned()),
    }
}

/// The lane that an effect puts a delivery into.
pub(crate) fn lane_filled_by(effect: &Effect) -> Option<&str> {
    match effect {
        Effect::Note { shelf: Shelf::Outbox, name, text: Some(_) } => Some(Slot::parse(name).lane),
        _ => None,
    }
}

/// A delivery's name in the outbox, with when it is due; or among those given up, with when that was.
#[derive(Clone, Copy)]
struct Slot<'a> {
    lane: &'a str,
    time: Time,
    id: &'a str,
}

impl<'a> Slot<'a> {
    fn parse(name: &'a str) -> Self {
        let mut fields = name.split(' ');
        let [lane, nanos, id] = [(); 3].map(|()| fields.next().unwrap_or_default());
        Self { lane, time: Time::from_unix_nanos(nanos.parse().unwrap_or(0)), id }
    }

    fn name(self) -> String {
        format!("{} {:019} {}", self.lane, self.time.unix_nanos(), self.id)
    }
}

/// The first `limit` names of a lane, each with its text.
async fn first_in(
    snapshot: &mut dyn Snapshot,
    shelf: Shelf,
    lane: &str,
    limit: usize,
) -> Result<Vec<(String, String)>> {
    let mut notes = snapshot.notes(shelf, &format!("{lane} "), limit).await?;
    notes.retain(|(name, _)| Slot::parse(name).lane == lane);
    Ok(notes)
}

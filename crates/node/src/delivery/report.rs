//! The outbox as an operator sees it.

use std::{collections::BTreeMap, time::Duration};

use precast_protocol::{Host, Kind, Time};
use precast_store::{Effect, Shelf};
use serde::Serialize;

use super::{Parcel, Slot, lane::LaneState};
use crate::{Node, Result, notes::removal, tags::is_blocked};

/// A given-up delivery, and the state of a peer that nothing goes to, are kept this long.
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// A delivery that is retried by hand is tried for at least this long.
const SECOND_CHANCE: Duration = Duration::from_hours(1);

/// One peer.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PeerReport {
    /// Its domain; or the owner of a namespace whose server is not known yet.
    pub peer: String,
    /// `up`, `down` or `refusing` by the last delivery, `idle` if there has been none lately, or `blocked`.
    pub state: &'static str,
    /// The deliveries that are owed to it.
    pub backlog: usize,
    /// The deliveries that it has refused, or has not taken in time.
    pub given_up: usize,
    /// When it last took one.
    pub delivered_at: Option<String>,
    /// When it is tried next, if it is down.
    pub retry_at: Option<String>,
    /// When a delivery to it was last given up.
    pub given_up_at: Option<String>,
    /// Why it is down, or else why a delivery is being held back, or else why the last one was given up.
    pub error: Option<String>,
}

/// One delivery that was given up.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GivenUp {
    peer: String,
    given_up_at: String,
    kind: Kind,
    uri: String,
    error: Option<String>,
}

impl Node {
    /// Every server that is known here or that something is owed to.
    pub async fn peers(&self) -> Result<Vec<PeerReport>> {
        let mut peers: BTreeMap<String, PeerReport> = BTreeMap::new();
        let mut last_given_up: BTreeMap<String, Time> = BTreeMap::new();
        let mut last_refusals: BTreeMap<String, Option<String>> = BTreeMap::new();
        let time = |nanos: i64| Time::from_unix_nanos(nanos).to_string();
        // In the order in which a delivery leaves its traces, so that a peer is not missed while one lands.
        for shelf in [Shelf::Server, Shelf::Outbox, Shelf::GivenUp, Shelf::Peer, Shelf::Tags] {
            self.visit_notes(shelf, "", |name, text| {
                if shelf == Shelf::Tags && name.parse::<Host>().is_err() {
                    return Ok(Vec::new());
                }
                let lane = Slot::parse(name).lane;
                let report = peers.entry(lane.into()).or_insert_with(|| PeerReport {
                    peer: lane.into(),
                    state: "idle",
                    ..PeerReport::default()
                });
                match shelf {
                    Shelf::Peer => {
                        let state = LaneState::parse(text)?;
                        let is_refusing =
                            last_given_up.get(lane).map(|time| time.unix_nanos()) > state.delivered_at_nanos;
                        report.state = match state.failures {
                            0 if is_refusing => "refusing",
                            0 => "up",
                            _ => "down",
                        };
                        report.delivered_at = state.delivered_at_nanos.map(time);
                        report.retry_at = (state.failures > 0 && state.paused_until_nanos > 0)
                            .then(|| time(state.paused_until_nanos));
                        report.error = state.error.or(report.error.take());
                    }
                    Shelf::Outbox => {
                        report.backlog += 1;
                        report.error = report.error.take().or(Parcel::parse(text)?.error);
                    }
                    // They come oldest first.
                    Shelf::GivenUp => {
                        report.given_up += 1;
                        report.given_up_at = Some(Slot::parse(name).time.to_string());
                        last_given_up.insert(lane.into(), Slot::parse(name).time);
                        last_refusals.insert(lane.into(), Parcel::parse(text)?.error);
                    }
                    Shelf::Tags if is_blocked(Some(text)) => report.state = "blocked",
                    _ => {}
                }
                Ok(Vec::new())
            })
            .await?;
        }
        for (peer, report) in &mut peers {
            report.error = report.error.take().or(last_refusals.remove(peer).flatten());
        }
        Ok(peers.into_values().collect())
    }

    /// The deliveries that were given up, to one peer or to all.
    pub async fn given_up(&self, peer: Option<&str>) -> Result<Vec<GivenUp>> {
        let mut found = Vec::new();
        self.visit_notes(Shelf::GivenUp, &prefix_of(peer), |name, text| {
            let (Slot { lane, time, .. }, Parcel { kind, uri, error, .. }) =
                (Slot::parse(name), Parcel::parse(text)?);
            found.push(GivenUp { peer: lane.into(), given_up_at: time.to_string(), kind, uri, error });
            Ok(Vec::new())
        })
        .await?;
        Ok(found)
    }

    /// Makes everything for a peer due now, and says how many given-up deliveries that has brought back.
    pub async fn retry(&self, peer: Option<&str>) -> Result<usize> {
        let (now, mut revived) = (self.core.clock.now(), 0);
        for shelf in [Shelf::Outbox, Shelf::GivenUp] {
            self.visit_notes(shelf, &prefix_of(peer), |name, text| {
                let (slot, mut parcel) = (Slot::parse(name), Parcel::parse(text)?);
                if shelf == Shelf::Outbox && slot.time <= now {
                    return Ok(Vec::new());
                }
                revived += usize::from(shelf == Shelf::GivenUp);
                parcel.expires_at_nanos = parcel.expires_at_nanos.max((now + SECOND_CHANCE).unix_nanos());
                Ok(vec![removal(shelf, name), parcel.put(Shelf::Outbox, slot.lane, now)])
            })
            .await?;
        }
        self.visit_notes(Shelf::Peer, peer.unwrap_or_default(), |lane, text| {
            let state = LaneState { paused_until_nanos: 0, ..LaneState::parse(text)? };
            Ok(Vec::from_iter(peer.is_none_or(|peer| peer == lane).then(|| state.put(lane, now))))
        })
        .await?;
        Ok(revived)
    }

    /// Owes a peer again the deletes and unacks that were given up because it was blocked, unless it still is.
    /// Without them it would go on showing what members have taken back.
    pub(crate) async fn resend_held_back(&self, peer: &str) -> Result<()> {
        let tags = self.core.store.snapshot().await?.note(Shelf::Tags, peer).await?;
        if is_blocked(tags.as_deref()) {
            return Ok(());
        }
        let now = self.core.clock.now();
        self.visit_notes(Shelf::GivenUp, &prefix_of(Some(peer)), |name, text| {
            let mut parcel = Parcel::parse(text)?;
            if !parcel.is_held_back_from(peer) || parcel.expires_at_nanos < now.unix_nanos() {
                return Ok(Vec::new());
            }
            parcel.error = None;
            Ok(vec![removal(Shelf::GivenUp, name), parcel.put(Shelf::Outbox, peer, now)])
        })
        .await
    }

    /// How many deletes and unacks a block has kept from a peer.
    pub async fn held_back(&self, peer: &str) -> Result<usize> {
        let mut count = 0;
        self.visit_notes(Shelf::GivenUp, &prefix_of(Some(peer)), |_, text| {
            count += usize::from(Parcel::parse(text)?.is_held_back_from(peer));
            Ok(Vec::new())
        })
        .await?;
        Ok(count)
    }

    pub(super) async fn forget_old_deliveries(&self) -> Result<()> {
        let oldest = self.core.clock.now() - KEPT_FOR;
        let remove_if = |is_old: bool, shelf: Shelf, name: &str| -> Vec<Effect> {
            Vec::from_iter(is_old.then(|| removal(shelf, name)))
        };
        self.visit_notes(Shelf::GivenUp, "", |name, _| {
            Ok(remove_if(Slot::parse(name).time < oldest, Shelf::GivenUp, name))
        })
        .await?;
        self.visit_notes(Shelf::Peer, "", |name, text| {
            Ok(remove_if(LaneState::parse(text)?.updated_at_nanos < oldest.unix_nanos(), Shelf::Peer, name))
        })
        .await
    }
}

fn prefix_of(peer: Option<&str>) -> String {
    peer.map(|peer| format!("{peer} ")).unwrap_or_default()
}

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
    /// `up` or `down` by the last delivery, `idle` if there has been none lately, or `blocked`.
    pub state: &'static str,
    /// The deliveries that are owed to it.
    pub backlog: usize,
    /// The deliveries that it has refused, or has not taken in time.
    pub given_up: usize,
    /// When it last took one.
    pub delivered_at: Option<String>,
    /// When it is tried next, if it is down.
    pub retry_at: Option<String>,
    /// Why it is down, or else why a delivery is being held back.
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
                        report.state = if state.failures == 0 { "up" } else { "down" };
                        report.delivered_at = state.delivered_at_nanos.map(time);
                        report.retry_at = (state.failures > 0 && state.paused_until_nanos > 0)
                            .then(|| time(state.paused_until_nanos));
                        report.error = state.error.or(report.error.take());
                    }
                    Shelf::Outbox => {
                        report.backlog += 1;
                        report.error = report.error.take().or(Parcel::parse(text)?.error);
                    }
                    Shelf::GivenUp => report.given_up += 1,
                    Shelf::Tags if is_blocked(Some(text)) => report.state = "blocked",
                    _ => {}
                }
                Ok(Vec::new())
            })
            .await?;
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

//! Sends one delivery once, and tells what the answer means (CIP-7 §4.2.1).

use std::time::Duration;

use precast_client::{Error as Failure, Request};
use precast_protocol::{Ccid, Host, key};

use super::{Parcel, lane_for};
use crate::{Error, Node, PEER_UNAVAILABLE, Result, outbound::Errand};

pub(super) enum Fate {
    Delivered,
    /// Later commits have made it pointless.
    Overtaken,
    /// It belongs into this lane now.
    Moved(String),
    Refused(String),
    /// It failed, and others may not. With how long the peer asked us to wait.
    Failed(String, Option<Duration>),
    /// The peer takes nothing just now.
    PeerDown(String, Option<Duration>),
}

impl Node {
    pub(super) async fn attempt(&self, lane: &str, parcel: &Parcel) -> Result<Fate> {
        let Some(signed) = self.read(parcel).await? else { return Ok(Fate::Overtaken) };
        if let Some(fate) = self.follow_owner(lane, parcel).await? {
            return Ok(fate);
        }
        if self.core.clock.now().unix_nanos() > parcel.expires_at_nanos {
            return Ok(Fate::Refused("it was not taken within seven days".into()));
        }
        let Ok(peer) = lane.parse::<Host>() else {
            return Ok(Fate::PeerDown("its home server is not known here yet".into(), None));
        };
        let client = match Error::tolerate(self.client_of(&peer, Errand::Delivery).await)? {
            Ok(client) => client,
            Err(Error::Unavailable(problem)) => return Ok(Fate::PeerDown(problem, None)),
            Err(problem) => return Ok(Fate::Refused(problem.to_string())),
        };
        let Err(failure) = client.send(Request::commit(&signed)).await else {
            self.timeline_is_back(&peer, key::parent(&parcel.uri).unwrap_or_default());
            return Ok(Fate::Delivered);
        };

        let problem = failure.to_string();
        let Failure::Status { status, code, retry_after, .. } = failure else {
            return Ok(if matches!(failure, Failure::Unsupported(_)) {
                Fate::Refused(problem)
            } else {
                Fate::PeerDown(problem, None)
            });
        };
        Ok(match status.as_u16() {
            421 => {
                if let Some(ccid) = parcel.owner.as_ref().filter(|owner| owner.parse::<Ccid>().is_ok()) {
                    self.ask_about_move(&peer, ccid).await;
                }
                self.follow_owner(lane, parcel).await?.unwrap_or(Fate::Refused(problem))
            }
            429 if code.as_deref() == Some(PEER_UNAVAILABLE) => Fate::Failed(problem, retry_after),
            ..400 | 408 | 429 | 502..=504 => Fate::PeerDown(problem, retry_after),
            400..500 => Fate::Refused(problem),
            // The Go reference server answers 500 to some things that it will never take.
            _ => Fate::Failed(problem, retry_after),
        })
    }

    /// `None` if it is in the right lane.
    async fn follow_owner(&self, lane: &str, parcel: &Parcel) -> Result<Option<Fate>> {
        let Some(owner) = &parcel.owner else { return Ok(None) };
        Ok(match lane_for(self.home(owner, None).await?, owner) {
            None => Some(Fate::Refused(format!("{owner} has moved to this server"))),
            Some(now) => (now != lane).then_some(Fate::Moved(now)),
        })
    }
}

//! Deletes and unacks that a block has kept from a peer. Without them it would go on showing what members have taken
//! back, so they are sent when the block is lifted.

use precast_protocol::Kind;

use super::delivery::{DELIVERIES, Delivery};
use crate::{
    access::{TAGS, blocked_message, is_blocked},
    base::Result,
    engine::{Database, Job},
};

pub(crate) fn is_held_back(job: &Job<Delivery>, peer: &str) -> bool {
    matches!(job.work.kind, Kind::Delete | Kind::Unacked) && job.error == Some(blocked_message(peer))
}

/// Does nothing while the peer is still blocked.
pub(crate) async fn resend_held_back(database: &Database, peer: &str) -> Result<()> {
    if is_blocked(database.get(&TAGS, peer).await?.as_deref()) {
        return Ok(());
    }
    let now = database.now();
    let prepare = |job: &mut Job<Delivery>| {
        let is_resent = is_held_back(job, peer) && !job.has_expired(now);
        job.error = None;
        is_resent
    };
    DELIVERIES.requeue_given_up(database, Some(peer), prepare).await.map(drop)
}

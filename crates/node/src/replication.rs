//! Replication (CIP-16). One writer gives out the receipt times, so they rise in the order in which commits
//! become visible, and a follower that resumes from its last cursor misses nothing.

use precast_protocol::Time;
use precast_store::{Filter, Set};

use crate::{Node, Page, Requester, Result, Window, listing::ByTime};

impl Node {
    /// What `requester` may read of a page of the log, or of one owner's part of it.
    pub async fn replication(
        &self,
        requester: &Requester,
        owner: Option<&str>,
        window: &Window<Time>,
    ) -> Result<Page> {
        self.read(ByTime { requester, set: Set::Log(owner), filter: Filter::default(), window }).await
    }
}

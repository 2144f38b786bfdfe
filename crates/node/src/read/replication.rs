//! Replication (CIP-16). One writer gives out the receipt times, so they rise in the order in which commits
//! become visible, and a follower that resumes from its last cursor misses nothing.

use precast_protocol::Time;
use precast_store::{Filter, Set};

use super::{
    listing::{ByTime, Page, Window},
    reader::Reader,
};
use crate::{access::Requester, base::Result};

impl Reader {
    /// What `requester` may read of a page of the log, or of one owner's part of it.
    pub async fn replication(
        &self,
        requester: &Requester,
        owner: Option<&str>,
        window: &Window<Time>,
    ) -> Result<Page> {
        self.access
            .read(ByTime {
                cursors: &self.cursors,
                requester,
                set: Set::Log(owner),
                filter: Filter::default(),
                window,
            })
            .await
    }
}

//! Reading acks (CIP-10 §6). They are public.

use precast_protocol::Time;
use precast_store::{Filter, Set, Side};

use super::{
    associations::Counts,
    listing::{ByTime, Page, Window},
    reader::Reader,
};
use crate::{access::Requester, base::Result};

/// Which acks are meant. Only those that are on count.
#[derive(Clone, Debug)]
pub struct Acks {
    /// Whether they are from the entity, or to it.
    pub side: Side,
    /// The entity.
    pub ccid: String,
    /// Only those of this schema.
    pub schema: Option<String>,
}

impl Reader {
    /// A page of acks.
    pub async fn acks(&self, requester: &Requester, which: &Acks, window: &Window<Time>) -> Result<Page> {
        let filter = Filter { schema: which.schema.as_deref(), author: None };
        self.access
            .read(ByTime {
                cursors: &self.cursors,
                requester,
                set: Set::Acks(which.side, &which.ccid),
                filter,
                window,
            })
            .await
    }

    /// How many acks there are of each schema.
    pub async fn ack_counts(&self, which: &Acks) -> Result<Counts> {
        let groups = self.database.snapshot().await?.counts(Set::Acks(which.side, &which.ccid)).await?;
        let wanted = groups
            .into_iter()
            .filter(|group| which.schema.as_ref().is_none_or(|schema| *schema == group.schema));
        Ok(wanted.map(|group| (group.schema, group.count)).collect())
    }
}

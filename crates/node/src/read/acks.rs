//! Reading acks (CIP-10 §6). They are public.
//!
//! The official app asks its own server about anyone, so the acks of another server's user are fetched from there. While
//! that fails, the answer is what is held here, since an error would break the whole page.

use precast_protocol::{Host, Order, Time};
use precast_store::{Filter, Set, Side};

use super::{
    associations::Counts,
    listing::{ByTime, Next, Page, Window},
    reader::Reader,
};
use crate::{
    access::{AccessRead, AccessView, Requester},
    base::Result,
    engine::{Home, View},
    remote::{AckList, AckWindow},
};

/// No document has a longer one, and a question is cached by its text.
const MAX_SCHEMA_BYTES: usize = 1024;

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
        let held = ByTime {
            cursors: &self.cursors,
            requester,
            set: Set::Acks(which.side, &which.ccid),
            filter,
            window,
        };
        self.access.read(AckPage { which, held }).await
    }

    /// How many acks there are of each schema.
    pub async fn ack_counts(&self, which: &Acks) -> Result<Counts> {
        self.access.read(AckCounts(which)).await
    }
}

impl Acks {
    /// `None` unless the entity lives on another server.
    async fn elsewhere(&self, view: &mut View<'_>) -> Result<Option<(Host, AckList)>> {
        let can_match = self.schema.as_ref().is_none_or(|schema| schema.len() <= MAX_SCHEMA_BYTES);
        let list = || AckList { side: self.side, holder: self.ccid.clone(), schema: self.schema.clone() };
        Ok(match view.home(&self.ccid, None).await? {
            Home::Peer(peer) if can_match => Some((peer, list())),
            _ => None,
        })
    }
}

struct AckPage<'a> {
    which: &'a Acks,
    held: ByTime<'a>,
}

impl AccessRead for AckPage<'_> {
    type Answer = Page;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Page> {
        let Window { since, until, order, limit, .. } = *self.held.window;
        if let Some((peer, list)) = self.which.elsewhere(view).await?
            && let Some((json, next)) =
                view.lookups.foreign_ack_page(peer, list, AckWindow { since, until, order, limit })
        {
            // A link that does not move would send its follower in a circle.
            let next = next.filter(|next| Some(*next) != if order == Order::Asc { since } else { until });
            return Ok(Page {
                json: json.to_vec(),
                next: next.map(|next| Next { bound: next.to_string(), cursor: None }),
            });
        }
        self.held.run(view).await
    }
}

struct AckCounts<'a>(&'a Acks);

impl AccessRead for AckCounts<'_> {
    type Answer = Counts;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Counts> {
        let Self(which) = self;
        if let Some((peer, list)) = which.elsewhere(view).await?
            && let Some(counts) = view.lookups.foreign_ack_counts(peer, list)
        {
            return Ok((*counts).clone());
        }
        let groups = view.visible_counts(Set::Acks(which.side, &which.ccid)).await?;
        let wanted = groups
            .into_iter()
            .filter(|group| which.schema.as_ref().is_none_or(|schema| *schema == group.schema));
        Ok(wanted.map(|group| (group.schema, group.count)).collect())
    }
}

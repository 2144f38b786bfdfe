use std::time::Duration;

use precast_protocol::Owner;

use super::{
    catch_up::{CatchUp, ChangesRequest},
    page::ChangesPage,
    waiters::{Waiter, Waiters},
};
use crate::{
    access::{AccessControl, Requester},
    base::{Error, Result, Tasks},
    engine::ChangeFeed,
    read::KeyRange,
};

/// Keeps a client from spinning while a job removes what its copy still has.
const REMOVAL_PAUSE: Duration = Duration::from_millis(100);

/// Answers requests for changes.
pub struct Changes {
    access: AccessControl,
    waiters: Waiters,
}

impl Changes {
    pub(crate) fn start(access: AccessControl, feed: ChangeFeed, tasks: &Tasks) -> Self {
        Self { access, waiters: Waiters::start(feed, tasks) }
    }

    /// The next changes for `requester`. Fails with [`Error::Resync`] if the token is of no use any more.
    pub async fn read(&self, requester: &Requester, request: &ChangesRequest) -> Result<ChangesPage> {
        self.check_owner(&request.range)?;
        let page = self.access.read(CatchUp { requester, request }).await?;
        if page.has_more && page.is_empty {
            tokio::time::sleep(REMOVAL_PAUSE).await;
        }
        Ok(page)
    }

    /// Call it before [`Self::read`], so that nothing is missed between the two.
    pub fn watch(&self, range: &KeyRange) -> Result<Waiter> {
        self.waiters.add(range.owner())
    }

    fn check_owner(&self, range: &KeyRange) -> Result<()> {
        let (KeyRange::Prefix(prefix), owner) = (range, range.owner()) else { return Ok(()) };
        let after_owner =
            prefix.strip_prefix(precast_protocol::key::SCHEME).and_then(|rest| rest.strip_prefix(owner));
        let is_whole = match (after_owner, owner.parse()) {
            (Some(_), Ok(Owner::Entity(_) | Owner::Server(_))) => true,
            (Some(rest), Ok(Owner::Domain(_))) => {
                !rest.is_empty() || self.access.database.server.is_named(owner)
            }
            _ => false,
        };
        is_whole.then_some(()).ok_or_else(|| {
            Error::invalid("prefix", "must start with cckv://<owner>/, with a whole owner and no @")
        })
    }
}

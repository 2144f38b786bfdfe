//! Where reads and writes get their [`AccessView`] from.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::view::{AccessCaches, AccessView};
use crate::{
    base::Result,
    engine::{Database, Read, Revision, View},
    remote::Lookups,
};

/// A [`Read`] that decides by policy.
pub(crate) trait AccessRead: Sync {
    type Answer: Send;

    fn run(&self, view: &mut AccessView<'_>) -> impl Future<Output = Result<Self::Answer>> + Send;
}

/// Clones share it.
#[derive(Clone)]
pub(crate) struct AccessControl {
    pub(crate) database: Database,
    caches: Arc<AccessCaches>,
}

impl AccessControl {
    pub(crate) fn new(database: Database) -> Self {
        Self { caches: Arc::new(AccessCaches::new(&database)), database }
    }

    /// For a mutation that decides by policy.
    pub(crate) fn view<'a>(&'a self, view: View<'a>) -> AccessView<'a> {
        AccessView::new(view, &self.caches)
    }

    pub(crate) async fn read<R: AccessRead>(&self, read: R) -> Result<R::Answer> {
        self.database.read(WithAccess(&self.caches, read)).await
    }

    pub(crate) async fn read_with<R: AccessRead>(&self, lookups: Lookups, read: R) -> Result<R::Answer> {
        self.database.read_with(lookups, WithAccess(&self.caches, read)).await
    }

    pub(super) async fn read_from_caches<R: AccessRead>(
        &self,
        revision: Revision,
        read: R,
    ) -> Result<R::Answer> {
        self.database.read_from_caches(revision, WithAccess(&self.caches, read)).await
    }

    /// A view of the store as it is now, for a read that needs nothing from another host.
    pub(crate) async fn view_now<'a>(&'a self, lookups: &'a mut Lookups) -> Result<AccessView<'a>> {
        Ok(self.view(self.database.view_now(lookups).await?))
    }

    /// How many decisions policies have refused since the start.
    pub(crate) fn refusals(&self) -> u64 {
        self.caches.refusals.load(Relaxed)
    }
}

struct WithAccess<'a, R>(&'a AccessCaches, R);

impl<R: AccessRead> Read for WithAccess<'_, R> {
    type Answer = R::Answer;

    async fn run(&self, view: View<'_>) -> Result<R::Answer> {
        self.1.run(&mut AccessView::new(view, self.0)).await
    }
}

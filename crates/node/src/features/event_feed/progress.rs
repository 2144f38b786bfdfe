//! How far the change feed has been published.

use serde::{Deserialize, Serialize};

use crate::{
    base::Result,
    engine::{Database, Mutation, Plan, RESTORED_AT, SETTINGS, Table, View, last_position},
};

/// It has one row while the feed is on.
const PROGRESS: Table<Progress> = Table::json(42, "event feed");
const KEY: &str = "redis";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Progress {
    pub(super) position: u64,
    /// Why Redis has not taken what follows.
    pub(super) error: Option<String>,
    /// How many got the last event.
    pub(super) subscribers: Option<usize>,
    /// Where Redis keeps the position. It is new whenever the feed starts at the present.
    pub(super) redis_key: String,
    /// The store's setting of that name, when publishing began.
    pub(super) restored_at: Option<String>,
}

/// The event feed's stored state, which all replicas share.
#[derive(Clone)]
pub struct EventFeed(pub(super) Database);

/// How the event feed is doing.
#[derive(Debug)]
pub struct EventFeedState {
    /// The rows of the change feed that have not been published yet.
    pub backlog: u64,
    /// Why Redis does not take them.
    pub error: Option<String>,
}

impl EventFeed {
    pub(crate) fn new(database: Database) -> Self {
        Self(database)
    }

    /// `None` if it is off.
    pub async fn state(&self) -> Result<Option<EventFeedState>> {
        let snapshot = &mut *self.0.raw_snapshot().await?;
        let Some(Progress { position, error, .. }) = PROGRESS.get(snapshot, KEY).await? else {
            return Ok(None);
        };
        Ok(Some(EventFeedState { backlog: last_position(snapshot).await?.saturating_sub(position), error }))
    }

    /// A bridge must never repost history. So the feed starts at the present when it is turned on, and after a restore.
    pub(crate) async fn apply_settings(&self) -> Result<()> {
        self.0.write(ApplySettings).await.map(drop)
    }

    pub(super) async fn progress(&self) -> Result<Option<Progress>> {
        self.0.get(&PROGRESS, KEY).await
    }

    /// Does nothing if another replica has changed it meanwhile.
    pub(super) async fn advance(&self, from: &Progress, to: Progress) -> Result<()> {
        if to == *from {
            return Ok(());
        }
        self.0.write(Advance { from: from.clone(), to }).await.map(drop)
    }
}

struct ApplySettings;

impl Mutation for ApplySettings {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let snapshot = &mut *view.snapshot;
        let stored = PROGRESS.get(snapshot, KEY).await?;
        if view.server.settings.services.redis.is_none() {
            return Ok(Plan::apply(Vec::from_iter(stored.map(|_| PROGRESS.remove(KEY)))));
        }
        let restored_at = SETTINGS.get(snapshot, RESTORED_AT).await?;
        if stored.is_some_and(|stored| stored.restored_at == restored_at) {
            return Ok(Plan::default());
        }
        let present = Progress {
            position: last_position(snapshot).await?,
            error: None,
            subscribers: None,
            redis_key: format!("precast:event-feed:{}:{}", view.server.csid, view.now.unix_nanos()),
            restored_at,
        };
        Ok(Plan::apply(vec![PROGRESS.put(KEY, &present)]))
    }
}

struct Advance {
    from: Progress,
    to: Progress,
}

impl Mutation for Advance {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let is_unchanged = PROGRESS.get(&mut *view.snapshot, KEY).await?.as_ref() == Some(&self.from);
        Ok(Plan::apply(Vec::from_iter(is_unchanged.then(|| PROGRESS.put(KEY, &self.to)))))
    }
}

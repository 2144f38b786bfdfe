//! Subscribing to events.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    publisher::Publisher,
    relay::{Lease, Relays},
    subscribers::{Inbox, Subscribers},
};
use crate::{
    access::AccessControl,
    base::{Result, Tasks},
    engine::ChangeFeed,
};

/// This replica's realtime subscribers. Clones share them.
#[derive(Clone)]
pub struct Realtime {
    subscribers: Subscribers,
    relays: Relays,
    publisher: Publisher,
    feed: ChangeFeed,
    has_other_servers: bool,
}

/// One client's view of the events. Dropping it ends the subscription.
pub struct Subscription {
    inbox: Inbox,
    /// `None` for a server.
    leases: Option<Vec<Lease>>,
}

impl Realtime {
    pub(crate) fn start(access: AccessControl, feed: ChangeFeed, tasks: &Tasks) -> Self {
        let wakeups = access.database.wakeups.clone();
        let subscribers = Subscribers::new(wakeups.has_listeners.clone());
        let relays = Relays::new(access.database.clone(), subscribers.clone(), tasks.clone());
        let publisher = Publisher::new(access, feed.clone(), subscribers.clone());
        let task = publisher.clone();
        tasks.spawn("realtime", move || task.clone().run());
        Self { subscribers, relays, publisher, feed, has_other_servers: wakeups.has_other_servers }
    }

    /// A subscription to nothing yet. Fails if there are too many.
    ///
    /// Nothing is relayed for a server, which is how relays never form a chain or a loop (CIP-11 §3.1.1).
    pub fn subscribe(&self, is_server: bool) -> Result<Subscription> {
        Ok(Subscription { inbox: self.subscribers.join(is_server)?, leases: (!is_server).then(Vec::new) })
    }

    /// Replaces a subscription's list, and gives what is on it now.
    pub async fn listen(
        &self,
        subscription: &mut Subscription,
        prefixes: &[&str],
    ) -> Result<BTreeSet<String>> {
        // The first listener starts at the feed's end. The lock keeps a second one from moving that start.
        let mut position =
            if self.subscribers.are_present() { None } else { Some(self.publisher.position.lock().await) };
        if let Some(position) = position.as_mut().filter(|_| !self.subscribers.are_present()) {
            **position = self.feed.last_position().await?;
        }
        let accepted = subscription.inbox.listen(prefixes.iter().copied());
        drop(position);
        if let Some(leases) = &mut subscription.leases {
            // The new leases are taken before the old ones go, so a socket that both need stays open.
            *leases = self.relays.leases_for(&accepted).await?;
        }
        Ok(accepted)
    }

    /// Whether anyone may be listening to `source`.
    pub(crate) fn may_be_heard(&self, source: &str) -> bool {
        self.has_other_servers || self.subscribers.has_any(source)
    }

    pub(crate) fn subscriber_count(&self) -> usize {
        self.subscribers.count()
    }
}

impl Subscription {
    /// The next event's JSON, or `None` once events have been missed.
    pub async fn next(&mut self) -> Option<Arc<str>> {
        self.inbox.next().await
    }
}

//! Realtime (CIP-11). The writer queues what its commits announce, and one task redacts each event once, as a
//! guest, and hands the same text to every subscriber.

mod announcement;
mod subscribers;

use std::sync::Arc;

pub(crate) use announcement::Announcement;
use precast_store::Name;
pub(crate) use subscribers::Subscribers;
pub use subscribers::Subscription;
use tokio::sync::mpsc;

use crate::{
    Error, Node, Requester, Result,
    access::Gate,
    view::{Read, View},
};

/// The writer never waits for this queue. If it fills, subscribers are disconnected, so that they know.
const MAX_QUEUED_TRANSACTIONS: usize = 4096;

/// Sockets get a turn to send after this many events.
const EVENTS_PER_TURN: usize = 64;

pub(crate) fn queue() -> (mpsc::Sender<Vec<Announcement>>, mpsc::Receiver<Vec<Announcement>>) {
    mpsc::channel(MAX_QUEUED_TRANSACTIONS)
}

/// The task ends with the writer.
pub(crate) fn announce_in_background(node: &Node, mut queue: mpsc::Receiver<Vec<Announcement>>) {
    let (core, writer) = (node.core.clone(), node.writer.downgrade());
    tokio::spawn(async move {
        while let Some(announcements) = queue.recv().await
            && let Some(writer) = writer.upgrade()
        {
            let node = Node { core: core.clone(), writer };
            for turn in announcements.chunks(EVENTS_PER_TURN) {
                if let Err(error) = node.announce(turn).await {
                    tracing::error!(%error, "events not sent");
                    core.subscribers.disconnect_all();
                }
                tokio::task::yield_now().await;
            }
        }
    });
}

impl Node {
    /// A subscription to nothing yet. Fails if there are too many.
    pub fn subscribe(&self) -> Result<Subscription> {
        self.core.subscribers.join()
    }

    async fn announce(&self, announcements: &[Announcement]) -> Result<()> {
        let subscribers = &self.core.subscribers;
        let heard: Vec<&Announcement> =
            announcements.iter().filter(|it| subscribers.has_any(&it.event.source)).collect();
        if !heard.is_empty() {
            for (announcement, text) in heard.iter().zip(self.read(Redaction(&heard)).await?) {
                subscribers.send(&announcement.event.source, &text);
            }
        }
        Ok(())
    }
}

/// §3.2. A document that is no longer held is left out too: its policy may have gone with it.
struct Redaction<'a>(&'a [&'a Announcement]);

impl Read for Redaction<'_> {
    type Answer = Vec<Arc<str>>;

    async fn run(&self, view: &mut View<'_>) -> Result<Vec<Arc<str>>> {
        let names: Vec<Name<'_>> =
            self.0.iter().filter_map(|announcement| announcement.document).map(Name::Cdid).collect();
        let entries = view
            .snapshot
            .entries(&names)
            .await?
            .into_iter()
            .map(|entry| entry.filter(|entry| entry.is_held()))
            .collect();
        let mut gate = Gate { view, requester: &Requester::guest() };
        let mut documents = gate.admit(entries).await?;
        gate.attach_targets(&mut documents).await?;

        let mut documents = documents.into_iter();
        let render = |announcement: &&Announcement| {
            let mut event = announcement.event.clone();
            if let Some(document) = announcement.document.and_then(|_| documents.next()?) {
                event.documents.insert(document.entry().href(), serde_json::from_slice(&document.to_json())?);
            }
            serde_json::to_string(&event).map(Arc::from)
        };
        self.0.iter().map(render).collect::<serde_json::Result<_>>().map_err(Error::internal)
    }
}

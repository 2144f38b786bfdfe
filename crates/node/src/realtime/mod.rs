//! Realtime (CIP-11). The writer queues what its commits announce, and one task redacts each event once, as a
//! guest, and hands the same text to every subscriber. Where replicas share a store, the queue is the store's
//! bulletins, and each replica does this for its own subscribers.

mod announcement;
mod relay;
mod subscribers;

use std::{sync::Arc, time::Duration};

pub(crate) use announcement::Announcement;
use futures_util::{StreamExt, stream, stream::BoxStream};
use precast_protocol::{Cdid, SignedDocument, key};
use precast_store::{Bulletin, Effect, Name};
pub(crate) use relay::Relays;
use serde_json::json;
pub(crate) use subscribers::Subscribers;
pub use subscribers::Subscription;
use tokio::sync::mpsc;

use crate::{
    Error, Node, Requester, Result,
    access::Gate,
    remote::{Home, Lookups},
    view::{Read, View},
};

/// The writer never waits for this queue. If it fills, subscribers are disconnected, so that they know.
const MAX_QUEUED_TRANSACTIONS: usize = 4096;

/// Sockets get a turn to send after this many events.
const EVENTS_PER_TURN: usize = 64;
const EVENTS_PER_BULLETIN: usize = 256;

/// A document whose policies are not there by then is left out, so that a slow host holds up no events.
const PATIENCE: Duration = Duration::from_millis(250);

pub(crate) fn queue() -> (mpsc::Sender<Vec<Announcement>>, mpsc::Receiver<Vec<Announcement>>) {
    mpsc::channel(MAX_QUEUED_TRANSACTIONS)
}

/// The effects that tell every replica.
pub(crate) fn bulletins(announcements: &[Announcement]) -> Vec<Effect> {
    announcements
        .chunks(EVENTS_PER_BULLETIN)
        .map(|chunk| Effect::Bulletin(json!(chunk).to_string().into()))
        .collect()
}

/// The task ends with the writer.
pub(crate) fn announce_in_background(
    node: &Node,
    mut queue: mpsc::Receiver<Vec<Announcement>>,
    bulletins: Option<BoxStream<'static, Bulletin>>,
) {
    let (weak, mut bulletins) = (node.downgrade(), bulletins.unwrap_or_else(|| stream::pending().boxed()));
    tokio::spawn(async move {
        loop {
            let announcements = tokio::select! {
                queued = queue.recv() => if queued.is_none() { return } else { queued },
                Some(bulletin) = bulletins.next() => match bulletin {
                    Bulletin::Posted(_) if !weak.core.subscribers.are_present() => continue,
                    Bulletin::Posted(body) => serde_json::from_slice(&body).ok(),
                    Bulletin::Missed => None,
                },
            };
            let Some(node) = weak.upgrade() else { return };
            let announced = async {
                for turn in
                    announcements.ok_or_else(|| Error::internal("some were missed"))?.chunks(EVENTS_PER_TURN)
                {
                    // An outage of the store only delays events.
                    while let Err(error) = node.announce(turn).await {
                        match error {
                            Error::StoreAway(_) => tokio::time::sleep(PATIENCE).await,
                            other => return Err(other),
                        }
                    }
                    tokio::task::yield_now().await;
                }
                Ok::<(), Error>(())
            };
            if let Err(error) = announced.await {
                tracing::error!(%error, "events not sent");
                node.core.subscribers.disconnect_all();
            }
        }
    });
}

impl Node {
    /// A subscription to nothing yet. Fails if there are too many.
    ///
    /// Nothing is relayed for a server, which is how relays never form a chain or a loop (CIP-11 §3.1.1).
    pub fn subscribe(&self, is_server: bool) -> Result<Subscription> {
        self.core.subscribers.join(is_server)
    }

    async fn announce(&self, announcements: &[Announcement]) -> Result<()> {
        let subscribers = &self.core.subscribers;
        let heard: Vec<&Announcement> =
            announcements.iter().filter(|it| subscribers.has_any(&it.event.source)).collect();
        if !heard.is_empty() {
            for (source, text) in self.read_within(Lookups::within(PATIENCE), Redaction(&heard)).await? {
                subscribers.send(source, &text, false);
            }
        }
        Ok(())
    }
}

/// §3.2. A document that is no longer held is left out too: its policy may have gone with it.
struct Redaction<'a>(&'a [&'a Announcement]);

impl<'a> Read for Redaction<'a> {
    /// Each event's source and JSON.
    type Answer = Vec<(&'a str, Arc<str>)>;

    async fn run(&self, view: &mut View<'_>) -> Result<Self::Answer> {
        let names: Vec<Name<'_>> = self
            .0
            .iter()
            .filter_map(|announcement| announcement.document)
            .map(|cdid| Name::Cdid(Cdid::from_bytes(cdid)))
            .collect();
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

        let (mut documents, mut texts) = (documents.into_iter(), Vec::new());
        for announcement in self.0 {
            let mut event = announcement.event.clone();
            let foreign = announcement.foreign.clone();
            match announcement.document.map(|_| documents.next().flatten()) {
                Some(Some(document)) => {
                    let mut signed: SignedDocument =
                        serde_json::from_slice(&document.to_json()).map_err(Error::internal)?;
                    signed.references.extend(foreign);
                    event.documents.insert(document.entry().href(), signed);
                }
                Some(None) => {}
                None => event.documents.extend(foreign),
            }
            // Another server's timeline gets the event from there, through the relay.
            if event.association.is_none() || view.home(key::owner(&event.source), None).await? == Home::Here
            {
                texts.push((
                    announcement.event.source.as_str(),
                    serde_json::to_string(&event).map_err(Error::internal)?.into(),
                ));
            }
        }
        Ok(texts)
    }
}

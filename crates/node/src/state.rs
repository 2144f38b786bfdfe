//! What a server shows of itself to its operator, and keeps for its own use.

use std::sync::atomic::Ordering::Relaxed;

use precast_store::{Effect, Shelf};

use crate::{Node, Result, writer::Write};

/// A server's figures at one moment.
#[derive(Debug)]
pub struct State {
    /// How many decisions policies have refused since the start. Each hidden row of a page is one.
    pub refusals: u64,
    /// The deliveries that are owed to peers.
    pub backlog: u64,
    /// The open realtime sockets.
    pub subscribers: u64,
    /// What the store takes on disk.
    pub store_bytes: u64,
}

impl Node {
    /// Fails unless the store answers.
    pub async fn check_store(&self) -> Result<()> {
        Ok(self.core.store.snapshot().await.map(drop)?)
    }

    /// It takes as long as the outbox is.
    pub async fn state(&self) -> Result<State> {
        let mut backlog = 0;
        self.visit_notes(Shelf::Outbox, "", |_, _| {
            backlog += 1;
            Ok(Vec::new())
        })
        .await?;
        Ok(State {
            refusals: self.core.refusals.load(Relaxed),
            backlog,
            subscribers: self.core.subscribers.count() as u64,
            store_bytes: self.core.store.size_bytes().await?,
        })
    }

    /// What [`Self::remember`] last kept under `name`.
    pub async fn recall(&self, name: &str) -> Result<Option<String>> {
        Ok(self.core.store.snapshot().await?.note(Shelf::Setting, name).await?)
    }

    /// Keeps a text of the server's own, such as its certificate, where backups and replicas have it too.
    pub async fn remember(&self, name: &str, text: String) -> Result<()> {
        let note = Effect::Note { shelf: Shelf::Setting, name: name.into(), text: Some(text) };
        self.write_one(Write::Plain(vec![note])).await.map(drop)
    }
}

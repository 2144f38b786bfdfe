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
    /// The deliveries that have been given up in the last 30 days.
    pub given_up: u64,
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

    /// It takes as long as the outbox and the list of given-up deliveries are.
    pub async fn state(&self) -> Result<State> {
        Ok(State {
            refusals: self.core.refusals.load(Relaxed),
            backlog: self.count_notes(Shelf::Outbox).await?,
            given_up: self.count_notes(Shelf::GivenUp).await?,
            subscribers: self.core.subscribers.count() as u64,
            store_bytes: self.core.store.size_bytes().await?,
        })
    }

    async fn count_notes(&self, shelf: Shelf) -> Result<u64> {
        let mut count = 0;
        self.visit_notes(shelf, "", |_, _| {
            count += 1;
            Ok(Vec::new())
        })
        .await?;
        Ok(count)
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

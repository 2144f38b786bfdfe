//! Where a namespace lives (CIP-0 §8.5). Only a signed Entity Document says that; a hint is a place to look.

use std::sync::Arc;

use precast_protocol::{Host, Kind, Owner, SignedDocument};
use precast_store::{Name, Shelf};

use super::{Answer, Found, Want, want::Question};
use crate::{
    Error, Node, Result,
    commit::{Route, Submission},
    view::{Read, View},
    writer::Write,
};

/// The authoritative server of a namespace (CIP-3 §3.1).
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    Here,
    Peer(Host),
    Unknown,
}

fn entity_at(server: &Host, ccid: &str) -> Want {
    Want::At(server.clone(), format!("cckv://{ccid}"), Question::Entity)
}

impl View<'_> {
    /// The hint is waited for only if the owner is not known yet.
    pub(crate) async fn home(&mut self, owner: &str, hint: Option<&Host>) -> Result<Home> {
        if self.core.is_this_server(owner) || self.names_us(owner).await? {
            return Ok(Home::Here);
        }
        let domain = match owner.parse() {
            Ok(Owner::Domain(domain)) => Some(domain.to_string()),
            Ok(Owner::Entity(_)) => {
                let domain = self.entity(owner).await?.map(|entity| entity.domain.clone());
                match (&domain, hint) {
                    // Whoever moves leaves the new document with the old server.
                    (Some(domain), _) => {
                        self.prefetch(entity_at(&domain.parse()?, owner));
                        if let Some(hint) = hint.filter(|hint| **hint != self.core.settings.domain) {
                            self.prefetch(entity_at(hint, owner));
                        }
                    }
                    (None, Some(hint)) => drop(self.seek_entity(owner, hint)),
                    (None, None) => {}
                }
                domain
            }
            Ok(Owner::Server(_)) => self.snapshot.note(Shelf::Csid, owner).await?.or_else(|| {
                hint.filter(|hint| self.server(hint).is_ok_and(|server| server.csid == owner))
                    .map(Host::to_string)
            }),
            _ => None,
        };
        Ok(domain.map(|domain| domain.parse()).transpose()?.map_or(Home::Unknown, Home::Peer))
    }

    /// Has `hint` asked for an entity's document. The next round's snapshot holds it, if it is newer than ours.
    pub(crate) fn seek_entity(&mut self, ccid: &str, hint: &Host) -> Result<()> {
        if *hint == self.core.settings.domain {
            return Ok(());
        }
        // Not straight from the memo, since that can be ahead of this snapshot.
        self.lookups.get(entity_at(hint, ccid)).unwrap_or_else(|| Err(super::not_asked())).map(drop)
    }
}

struct Whereabouts<'a>(&'a str, Option<&'a Host>);

impl Read for Whereabouts<'_> {
    type Answer = Home;

    async fn run(&self, view: &mut View<'_>) -> Result<Home> {
        view.home(self.0, self.1).await
    }
}

impl Node {
    pub(crate) async fn home(&self, owner: &str, hint: Option<&Host>) -> Result<Home> {
        self.read(Whereabouts(owner, hint)).await
    }

    /// Asks a peer afresh about an entity that it says it does not hold.
    pub(crate) async fn ask_about_move(&self, peer: &Host, ccid: &str) {
        self.core.memo.forget(&entity_at(peer, ccid));
        // What is learnt is in the store.
        let _ = self.look_up(entity_at(peer, ccid)).await;
    }

    pub(super) async fn adopt_entity(&self, uri: &str, signed: &SignedDocument) -> Answer {
        let document = signed.parse()?;
        if document.kind != Kind::Entity {
            return Err(Error::Invalid(format!("{uri} is no Entity Document there")));
        }
        let stored = self.core.store.snapshot().await?.entry(Name::Entity(document.author.as_str())).await?;
        if stored.is_none_or(|stored| stored.created_at < document.created_at) {
            self.write_one(Write::Commit(Arc::new(Submission::new(signed.clone())?), Route::Commit)).await?;
        }
        Ok(Found::Entity)
    }
}

//! Where a namespace lives (CIP-0 §8.5). Only a signed Entity Document says that; a hint is a place to look.

use std::sync::Arc;

use precast_protocol::{Host, Owner, SignedDocument, key};

use super::{
    pending_removals::{PENDING_REMOVALS, RemovalScope},
    shared_tables::{ACCOUNTS, SERVER_DOMAINS},
    view::{Read, View},
};
use crate::base::{Error, Result};

/// The authoritative server of a namespace (CIP-3 §3.1).
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    Here,
    Peer(Host),
    Unknown,
}

impl View<'_> {
    /// Whether this is the authoritative server of a namespace (CIP-3 §3.1).
    pub(crate) async fn manages(&mut self, owner: &str) -> Result<bool> {
        Ok(self.server.is_named(owner) || (self.names_us(owner).await? && self.is_registered(owner).await?))
    }

    /// Whether an entity's document gives this server as its home. It still does after the account is closed.
    pub(crate) async fn names_us(&mut self, ccid: &str) -> Result<bool> {
        let domain = self.server.settings.domain.as_str();
        Ok(self.entity(ccid).await?.is_some_and(|entity| entity.domain == domain))
    }

    /// Whether an entity still has an account here, and its document gives another server as its home.
    pub(crate) async fn has_moved_away(&mut self, ccid: &str) -> Result<bool> {
        Ok(self.entity(ccid).await?.is_some()
            && !self.names_us(ccid).await?
            && self.is_registered(ccid).await?)
    }

    pub(crate) async fn is_registered(&mut self, ccid: &str) -> Result<bool> {
        ACCOUNTS.contains(&mut *self.snapshot, ccid).await
    }

    /// Whether a job is still removing this namespace. Only a write sees what is left of it.
    pub(crate) async fn is_being_withdrawn(&mut self, ccid: &str) -> Result<bool> {
        PENDING_REMOVALS
            .contains(&mut *self.snapshot, &RemovalScope::Namespace(ccid.to_owned()).row_key())
            .await
    }

    /// The hint is waited for only if the owner is not known yet.
    pub(crate) async fn home(&mut self, owner: &str, hint: Option<&Host>) -> Result<Home> {
        if self.server.is_named(owner) || self.names_us(owner).await? {
            return Ok(Home::Here);
        }
        let domain = match owner.parse() {
            Ok(Owner::Domain(domain)) => Some(domain),
            Ok(Owner::Entity(_)) => self.domain_of_entity(owner, hint).await?,
            Ok(Owner::Server(_)) => self.domain_of_server(owner, hint).await?,
            _ => None,
        };
        Ok(domain.map_or(Home::Unknown, Home::Peer))
    }

    async fn domain_of_entity(&mut self, ccid: &str, hint: Option<&Host>) -> Result<Option<Host>> {
        let Some(entity) = self.entity(ccid).await? else {
            if let Some(hint) = hint {
                // If that fails, the home is simply unknown.
                _ = self.lookups.seek_entity(ccid, hint);
            }
            return Ok(None);
        };
        let domain: Host = entity.domain.parse()?;
        // Whoever moves leaves the new document with the old server.
        for server in [&domain].into_iter().chain(hint) {
            self.lookups.prefetch_entity(ccid, server);
        }
        Ok(Some(domain))
    }

    async fn domain_of_server(&mut self, csid: &str, hint: Option<&Host>) -> Result<Option<Host>> {
        if let Some(domain) = SERVER_DOMAINS.get(&mut *self.snapshot, csid).await? {
            return Ok(Some(domain.parse()?));
        }
        Ok(hint.filter(|hint| self.lookups.server(hint).is_ok_and(|server| server.csid == csid)).cloned())
    }

    /// The document that `uri` names, as its own server shows it to a guest. Its proof has not been checked.
    pub(crate) async fn foreign_document(
        &mut self,
        uri: &str,
        hint: Option<&Host>,
    ) -> Result<Arc<SignedDocument>> {
        let Home::Peer(home) = self.home(key::owner(uri), hint).await? else {
            return Err(Error::NotFound(format!("no other server is known to hold {uri}")));
        };
        self.lookups.document_at(home, uri)
    }
}

/// Finds the home of an owner, with a hint.
pub(crate) struct FindHome<'a>(pub(crate) &'a str, pub(crate) Option<&'a Host>);

impl Read for FindHome<'_> {
    type Answer = Home;

    async fn run(&self, mut view: View<'_>) -> Result<Home> {
        view.home(self.0, self.1).await
    }
}

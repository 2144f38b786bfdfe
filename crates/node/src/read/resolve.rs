//! Resolve (CIP-0 §9.3).

use std::sync::Arc;

use precast_protocol::{Cdid, Discovery, Owner, Resource, Uri};
use precast_store::{Entry, Status};

use super::reader::Reader;
use crate::{
    access::{AccessRead, AccessView, BasisSlot, Gate, Requester},
    base::{Error, Result},
    engine::{FindHome, Home},
    remote::Purpose,
};

/// What a URI turned out to name.
#[derive(Debug)]
pub enum Resolved {
    /// A Signed Document.
    Document {
        /// Its JSON.
        json: Vec<u8>,
        /// Its CDID, if it is the current record at its key.
        version: Option<Cdid>,
    },
    /// A Reference, which is answered with a redirect (CIP-6 §4).
    Reference {
        /// Its target.
        href: String,
        /// Its own Signed Document.
        json: Vec<u8>,
    },
    /// The server that was asked.
    ThisServer,
    /// Another server.
    Peer(Arc<Discovery>),
}

impl Reader {
    /// What `uri` names, if `requester` may read it. An entity or a server that is not known here is looked up.
    pub async fn resolve(&self, requester: &Requester, uri: &Uri, basis: &BasisSlot) -> Result<Resolved> {
        self.access.read_shareable(basis, Resolve(requester, uri)).await
    }

    /// The URL at which another server answers for `href`, if that is its home and can be found (CIP-6 §4).
    pub async fn address_elsewhere(&self, href: &str) -> Result<Option<String>> {
        let Ok(uri) = href.parse::<Uri>() else { return Ok(None) };
        let Home::Peer(peer) =
            self.database.read(FindHome(&uri.owner.to_string(), uri.hint.as_ref())).await?
        else {
            return Ok(None);
        };
        let Ok(client) = self.database.remote.client_of(&peer, Purpose::Lookup).await else {
            return Ok(None);
        };
        let url = client.address_of(&uri.to_string_without_hint()).await.ok();
        Ok(url.filter(|url| url.starts_with("https://")))
    }
}

struct Resolve<'a>(&'a Requester, &'a Uri);

impl AccessRead for Resolve<'_> {
    type Answer = Resolved;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Resolved> {
        let (requester, mut uri) = (self.0, view.lookups.without_alias(self.1)?);
        if matches!(self.1.owner, Owner::Alias(_)) {
            view.forget_basis();
        }
        // No key ends in a slash, and the official app asks so for one that it has stored without.
        if let Resource::Record(key) = &uri.resource
            && let Some(key) = key.strip_suffix('/')
        {
            uri.to_mut().resource = Resource::Record(key.to_owned());
        }
        if uri.resource == Resource::Owner {
            let home = view.home(&uri.owner.to_string(), uri.hint.as_ref()).await?;
            // Asking for any other keeps it up to date, and a server's own document is not in the store.
            if home != Home::Here || !matches!(uri.owner, Owner::Entity(_)) {
                view.forget_basis();
            }
            match (home, &uri.owner) {
                (_, Owner::Entity(_)) | (Home::Unknown, _) => {}
                (Home::Here, _) => return Ok(Resolved::ThisServer),
                (Home::Peer(peer), _) => {
                    return view
                        .lookups
                        .server(&peer)
                        .map(Resolved::Peer)
                        .map_err(|error| Error::NotFound(error.to_string()));
                }
            }
        }
        let mut entry = view.held(std::slice::from_ref(&uri)).await?.remove(0);
        // On a 404 their client would write a default in its place, without its policy.
        let is_own = |entry: &Entry| {
            entry.record().is_some() && (requester.is(&entry.author) || requester.is(entry.owner()))
        };
        if let Some(found) = &entry
            && view.is_hidden(found).await?
        {
            view.forget_basis();
            entry = entry.filter(is_own);
        }
        let Some(entry) = entry else {
            let advice = match view.home(&uri.owner.to_string(), None).await? {
                Home::Peer(peer) => format!("; ask {peer}"),
                _ => String::new(),
            };
            return Err(Error::NotFound(format!("this server holds nothing at {uri}{advice}")));
        };
        // The check comes before a Reference's redirect, which would give its target away.
        let Some(document) = (Gate { view, requester }).admit_by_policy(vec![Some(entry)]).await?.remove(0)
        else {
            return Err(Error::Refused(format!("policy refuses record:read on {uri}")));
        };
        let json = document.to_json();
        let entry = document.entry();
        let version = (entry.record().is_some() && entry.status == Status::Current).then_some(entry.cdid);
        Ok(match entry.reference() {
            Some(reference) => {
                // Where it leads depends on other hosts.
                view.forget_basis();
                Resolved::Reference { href: reference.href.clone(), json }
            }
            None => Resolved::Document { json, version },
        })
    }
}

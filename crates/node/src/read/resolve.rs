//! Resolve (CIP-0 §9.3).

use std::sync::Arc;

use precast_protocol::{Cdid, Discovery, Owner, Resource, Uri};
use precast_store::{Entry, Status};

use super::reader::Reader;
use crate::{
    access::{AccessRead, AccessView, BasisSlot, Gate, Readable, Requester},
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

    /// Whether [`Self::resolve_all`] takes a URI: it names a document just as the store does.
    pub fn can_resolve_with_others(uri: &Uri) -> bool {
        let is_as_stored = match &uri.resource {
            Resource::Record(key) => !key.ends_with('/'),
            resource => matches!(resource, Resource::Document(_)),
        };
        is_as_stored && !matches!(uri.owner, Owner::Alias(_))
    }

    /// As [`Self::resolve`] for each URI, in one read of the store. `None` if they have to be resolved one by one, since
    /// that read has failed or needs something from another host.
    pub async fn resolve_all(&self, requester: &Requester, uris: &[Uri]) -> Option<Vec<Result<Resolved>>> {
        if !uris.iter().all(Self::can_resolve_with_others) {
            return None;
        }
        self.access.read(ResolveAll(requester, uris)).await.ok()?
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
        resolve_held(view, requester, std::slice::from_ref(&uri)).await?.remove(0)
    }
}

struct ResolveAll<'a>(&'a Requester, &'a [Uri]);

impl AccessRead for ResolveAll<'_> {
    type Answer = Option<Vec<Result<Resolved>>>;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Self::Answer> {
        let answers = resolve_held(view, self.0, self.1).await;
        let is_complete = !view.is_waiting();
        // Together they would share one request's limits on lookups, and all wait for the slowest host. So what is
        // missing is fetched in the background, while they are asked for one by one.
        view.lookups.wait_only_for(Default::default());
        Ok(Some(answers?).filter(|_| is_complete))
    }
}

/// The answer for each URI, from what the store holds under it.
async fn resolve_held(
    view: &mut AccessView<'_>,
    requester: &Requester,
    uris: &[Uri],
) -> Result<Vec<Result<Resolved>>> {
    let mut entries = view.held(uris).await?;
    // On a 404 their client would write a default in its place, without its policy.
    let is_own = |entry: &Entry| {
        entry.record().is_some() && (requester.is(&entry.author) || requester.is(entry.owner()))
    };
    if (Gate { view, requester }).drop_hidden(&mut entries, is_own).await? {
        view.forget_basis();
    }
    // A 404 names the owner's home, which would otherwise take a read for each.
    let absent = uris.iter().zip(&entries).filter(|(_, entry)| entry.is_none());
    let owners = Vec::from_iter(absent.map(|(uri, _)| uri.owner.to_string()));
    view.load_entities(&Vec::from_iter(owners.iter().map(String::as_str))).await?;
    let mut absences = Vec::with_capacity(uris.len());
    for (uri, entry) in uris.iter().zip(&entries) {
        absences.push(if entry.is_none() { Some(not_found(view, uri).await?) } else { None });
    }
    // The check comes before a Reference's redirect, which would give its target away.
    let documents = Gate { view, requester }.admit_by_policy(entries).await?;
    if documents.iter().flatten().any(|document| document.entry().reference().is_some()) {
        // Where it leads depends on other hosts.
        view.forget_basis();
    }
    let answers = uris.iter().zip(absences).zip(documents).map(|((uri, absence), document)| match document {
        Some(document) => Ok(Resolved::of(&document)),
        None => {
            Err(absence.unwrap_or_else(|| Error::Refused(format!("policy refuses record:read on {uri}"))))
        }
    });
    Ok(answers.collect())
}

async fn not_found(view: &mut AccessView<'_>, uri: &Uri) -> Result<Error> {
    let advice = match view.home(&uri.owner.to_string(), None).await? {
        Home::Peer(peer) => format!("; ask {peer}"),
        _ => String::new(),
    };
    Ok(Error::NotFound(format!("this server holds nothing at {uri}{advice}")))
}

impl Resolved {
    fn of(document: &Readable) -> Self {
        let (json, entry) = (document.to_json(), document.entry());
        let version = (entry.record().is_some() && entry.status == Status::Current).then_some(entry.cdid);
        match entry.reference() {
            Some(reference) => Self::Reference { href: reference.href.clone(), json },
            None => Self::Document { json, version },
        }
    }
}

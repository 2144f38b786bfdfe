//! Resolve (CIP-0 §9.3).

use precast_protocol::{Resource, Uri};

use crate::{
    Error, Node, Requester, Result,
    access::Gate,
    view::{Read, View},
};

/// What a URI turned out to name.
#[derive(Debug)]
pub enum Resolved {
    /// A Signed Document, as JSON.
    Document(Vec<u8>),
    /// A Reference, which is answered with a redirect (CIP-6 §4).
    Reference {
        /// Its target.
        href: String,
        /// Its own Signed Document.
        json: Vec<u8>,
    },
    /// The server that was asked.
    ThisServer,
}

impl Node {
    /// What `uri` names, if `requester` may read it.
    pub async fn resolve(&self, requester: &Requester, uri: &Uri) -> Result<Resolved> {
        self.read((requester, uri)).await
    }
}

impl Read for (&Requester, &Uri) {
    type Answer = Resolved;

    async fn run(&self, view: &mut View<'_>) -> Result<Resolved> {
        let (requester, uri) = *self;
        if uri.resource == Resource::Owner && view.core.is_this_server(&uri.owner.to_string()) {
            return Ok(Resolved::ThisServer);
        }
        let Some(entry) = view.held(std::slice::from_ref(uri)).await?.remove(0) else {
            return Err(Error::NotFound(format!("this server holds nothing at {uri}")));
        };
        // The check comes before a Reference's redirect, which would give its target away.
        let Some(document) = (Gate { view, requester }).admit_one(entry).await? else {
            return Err(Error::Refused(format!("policy refuses record:read on {uri}")));
        };
        let json = document.to_json();
        Ok(match document.entry().reference() {
            Some(reference) => Resolved::Reference { href: reference.href.clone(), json },
            None => Resolved::Document(json),
        })
    }
}

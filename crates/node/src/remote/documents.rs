//! Documents of other servers, each as its own server shows it to a guest.

use std::sync::Arc;

use precast_policy::Attachment;
use precast_protocol::{Document, Host, Proof, SignedDocument, Subkey, Time};

use super::{
    fetch_key::{Answer, FetchKey, Found, Question, found},
    fetcher::Remote,
    lookups::Lookups,
};
use crate::base::{Error, Result};

impl Lookups {
    /// CIP-13 §6: from the owner's home server, and from nowhere else.
    pub(crate) fn foreign_subkey(&mut self, home: Host, key: &str) -> Result<Arc<Subkey>> {
        Ok(found!(Subkey, self.require(FetchKey::At(home, key.to_owned(), Question::Subkey))?))
    }

    /// A timeline's last known `policy`: `Some(None)` if it has never been seen, and `None` while it is being asked for.
    pub(crate) fn foreign_policy(&mut self, home: Host, key: &str) -> Option<Option<Arc<str>>> {
        Some(
            self.get(FetchKey::At(home, key.to_owned(), Question::Destination))?
                .ok()
                .map(|policy| found!(Destination, policy)),
        )
    }

    /// Has a copy stored before the timeline's server can go down. Nothing waits for that.
    pub(crate) fn prefetch_policy(&mut self, home: Host, key: &str) {
        self.prefetch(FetchKey::At(home, key.to_owned(), Question::Destination));
    }

    /// It is the document that `uri` names. Its proof has not been checked.
    pub(crate) fn document_at(&mut self, home: Host, uri: &str) -> Result<Arc<SignedDocument>> {
        Ok(found!(Document, self.require(FetchKey::At(home, uri.to_owned(), Question::Document))?))
    }

    /// The `createdAt` and the schema of a document that is no Reference, on its own server's word.
    pub(crate) fn time_and_schema(&mut self, home: Host, uri: &str) -> Result<(Time, String)> {
        Ok(found!(TimeAndSchema, self.require(FetchKey::At(home, uri.to_owned(), Question::TimeAndSchema))?))
    }
}

impl Remote {
    /// A peer has just taken a row, so it can be asked about that timeline again.
    pub(crate) fn timeline_is_back(&self, peer: &Host, timeline: &str) {
        self.cache.forget_failure(&FetchKey::At(peer.clone(), timeline.to_owned(), Question::Destination));
    }
}

pub(super) fn read_document(uri: &str, signed: SignedDocument) -> Answer {
    let is_signed = match &signed.proof {
        Proof::Direct { signature } => signature.len() <= 130,
        Proof::Subkey { signature, key } => signature.len() <= 130 && key.len() <= 2048,
        _ => false,
    };
    named(uri, &signed)?;
    let bare = is_signed.then(|| SignedDocument::new(signed.document, signed.proof));
    Ok(Found::Document(bare.ok_or_else(|| Error::Invalid(format!("{uri} has no signature")))?.into()))
}

pub(super) fn read_time_and_schema(uri: &str, signed: SignedDocument) -> Answer {
    let document = named(uri, &signed)?;
    if document.is_reference() {
        return Err(Error::Invalid(format!("{uri} is a Reference")));
    }
    Ok(Found::TimeAndSchema((document.created_at, document.schema)))
}

pub(super) fn read_subkey(uri: &str, signed: SignedDocument) -> Answer {
    named(uri, &signed)?;
    Ok(Found::Subkey(Subkey::from_document(&signed)?.into()))
}

/// A server is trusted with its own timelines' policies, so the proof is not checked.
pub(super) fn read_destination(uri: &str, signed: SignedDocument) -> Answer {
    let policy = named(uri, &signed)?.policy.map_or("{}".into(), |policy| policy.to_string());
    Attachment::parse_all(&policy).map_err(|error| Error::invalid("policy", error))?;
    Ok(Found::Destination(policy.into()))
}

fn named(uri: &str, signed: &SignedDocument) -> Result<Document> {
    let (uri, document) = (uri.parse()?, signed.parse()?);
    document
        .is_named_by(&uri)
        .then_some(document)
        .ok_or_else(|| Error::Invalid(format!("its server gave another document than {uri}")))
}

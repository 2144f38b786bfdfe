use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{SignedDocument, Time, signed::null_as_empty};

/// A change, as the realtime endpoint announces it (CIP-11 §3.2). It is advice, and proves nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    #[serde(rename = "type")]
    pub kind: EventKind,
    /// The channel: subscribers of any prefix of this get the event.
    pub source: String,
    /// The document concerned; for an association, its target.
    pub uri: String,
    /// The association's ccfs URI.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub association: Option<String>,
    /// The new document under its URI, if a guest may read it.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub documents: BTreeMap<String, SignedDocument>,
    /// The new record's time, or else when the event was sent.
    pub timestamp: String,
}

/// The types of [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EventKind {
    /// A record was written, perhaps over another.
    Created,
    /// A document was deleted.
    Deleted,
    /// An association was attached.
    Associated,
    /// An association was deleted.
    Unassociated,
}

impl Event {
    /// An event with no documents.
    pub fn new(kind: EventKind, source: &str, uri: &str, timestamp: Time) -> Self {
        let (source, uri, timestamp) = (source.to_owned(), uri.to_owned(), timestamp.to_string());
        Self { kind, source, uri, association: None, documents: BTreeMap::new(), timestamp }
    }
}

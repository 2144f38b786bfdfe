//! Which events a change raises, and on which channels (CIP-11 §3.2).

use precast_protocol::{Event, EventKind, SignedDocument, Time, key};
use precast_store::{Entry, Role, Status};
use serde::{Deserialize, Serialize};

/// An event whose document has not been through the gate yet.
#[derive(Serialize, Deserialize)]
pub(crate) struct Announcement {
    pub(crate) event: Event,
    /// A CDID.
    pub(crate) document: Option<[u8; 16]>,
    /// Another server's document, under its URI: a new row's target, or an association. Any guest may read it.
    pub(crate) foreign: Option<(String, SignedDocument)>,
}

impl Announcement {
    pub(crate) fn created(record: &Entry) -> Self {
        let key = record.href();
        Self {
            event: Event::new(EventKind::Created, &key, &key, record.effective_at),
            document: Some(record.cdid.to_bytes()),
            foreign: None,
        }
    }

    /// A timeline's subscribers know a row by the post that it points at, so they are told of that too.
    pub(crate) fn deleted(entry: &Entry, now: Time) -> Vec<Self> {
        if entry.status != Status::Current || matches!(entry.role, Role::Ack(_)) {
            return Vec::new();
        }
        let uri = entry.href();
        let of_post = key::parent(&uri).zip(entry.generated_href());
        let channels = [(uri.as_str(), uri.as_str())].into_iter().chain(of_post);
        channels
            .map(|(source, uri)| Self {
                event: Event::new(EventKind::Deleted, source, uri, now),
                document: None,
                foreign: None,
            })
            .collect()
    }

    pub(crate) fn associated(association: &Entry, target: &Entry, now: Time) -> Vec<Self> {
        Self::about(EventKind::Associated, association, target, now)
    }

    pub(crate) fn unassociated(association: &Entry, target: &Entry, now: Time) -> Vec<Self> {
        Self::about(EventKind::Unassociated, association, target, now)
    }

    /// With no document.
    pub(crate) fn of_association(
        kind: EventKind,
        source: &str,
        target: &str,
        association: String,
        now: Time,
    ) -> Self {
        let mut event = Event::new(kind, source, target, now);
        event.association = Some(association);
        Self { event, document: None, foreign: None }
    }

    /// CIP-9 §3.2: on the target, and on each timeline that the target is in.
    fn about(kind: EventKind, association: &Entry, target: &Entry, now: Time) -> Vec<Self> {
        let uri = target.href();
        let document = (kind == EventKind::Associated).then_some(association.cdid.to_bytes());
        let announce = |source: &String| Self {
            document,
            ..Self::of_association(kind, source, &uri, association.ccfs(), now)
        };
        [&uri].into_iter().chain(target.distributes()).map(announce).collect()
    }
}

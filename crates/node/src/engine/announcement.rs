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
    /// The same event is raised on these channels too. It is stored once for all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    further_sources: Vec<String>,
}

impl Announcement {
    pub(crate) fn created(record: &Entry) -> Self {
        let key = record.href();
        let event = Event::new(EventKind::Created, &key, &key, record.effective_at);
        Self { document: Some(record.cdid.to_bytes()), ..Self::new(event) }
    }

    /// A timeline's subscribers know a row by the post that it points at, so they are told of that too.
    pub(crate) fn deleted(entry: &Entry, now: Time) -> Vec<Self> {
        if entry.status != Status::Current || matches!(entry.role, Role::Ack(_)) {
            return Vec::new();
        }
        let uri = entry.href();
        let of_post = key::parent(&uri).zip(entry.generated_href());
        let channels = [(uri.as_str(), uri.as_str())].into_iter().chain(of_post);
        channels.map(|(source, uri)| Self::new(Event::new(EventKind::Deleted, source, uri, now))).collect()
    }

    pub(crate) fn associated(association: &Entry, target: &Entry, now: Time) -> Vec<Self> {
        Self::about(EventKind::Associated, association, target, now)
    }

    pub(crate) fn unassociated(association: &Entry, target: &Entry, now: Time) -> Vec<Self> {
        Self::about(EventKind::Unassociated, association, target, now)
    }

    /// With no document. `None` if there is no source.
    pub(crate) fn of_association(
        kind: EventKind,
        sources: &[String],
        target: &str,
        association: String,
        now: Time,
    ) -> Option<Self> {
        let (source, further_sources) = sources.split_first()?;
        let mut event = Event::new(kind, source, target, now);
        event.association = Some(association);
        Some(Self { further_sources: further_sources.to_vec(), ..Self::new(event) })
    }

    /// The channels that it is raised on.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &str> {
        [&self.event.source].into_iter().chain(&self.further_sources).map(String::as_str)
    }

    /// CIP-9 §3.2: on the target, and on each timeline that the target is in.
    fn about(kind: EventKind, association: &Entry, target: &Entry, now: Time) -> Vec<Self> {
        let sources = [&[target.href()], target.distributes()].concat();
        let announcement = Self::of_association(kind, &sources, &sources[0], association.ccfs(), now);
        let document = (kind == EventKind::Associated).then_some(association.cdid.to_bytes());
        Vec::from_iter(announcement.map(|announcement| Self { document, ..announcement }))
    }

    fn new(event: Event) -> Self {
        Self { event, document: None, foreign: None, further_sources: Vec::new() }
    }
}

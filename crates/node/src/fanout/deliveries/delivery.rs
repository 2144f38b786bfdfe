//! One delivery, as it is stored. This JSON is part of the store's format.
//!
//! Logged documents are named by CDID, so a post to 400 timelines is not stored 400 times, and every attempt
//! sends the same bytes. They leave without a read check: their author has signed them over to that server.

use std::collections::BTreeMap;

use precast_protocol::{Cdid, Kind, SignedDocument, Time, key};
use precast_store::{Effect, Entry, Name, Role, Status};
use serde::{Deserialize, Serialize};

use crate::{
    access::{HIDDEN, Subject, can_be_hidden},
    base::{BACKDATE_WINDOW, Result},
    engine::{Job, JobKind, JobTables, Read, Table, View, signed_document},
};

/// The queues are named by peer. These tables are older than the shared ones.
pub(crate) const DELIVERIES: JobKind<Delivery> = JobKind::with_tables(
    "deliveries",
    JobTables {
        pending: Table::text(6, "deliveries"),
        given_up: Table::text(7, "deliveries given up"),
        queues: Table::text(8, "peers"),
    },
);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Delivery {
    /// The logged document that it tells of.
    cdid: String,
    pub(crate) kind: Kind,
    pub(crate) uri: String,
    /// What is sent, if that is not the logged document itself.
    made: Option<SignedDocument>,
    /// The CDIDs of its `references`.
    bundled: BTreeMap<String, String>,
    /// The namespace that it is for, if that is one. It follows that to a new server.
    pub(super) owner: Option<String>,
}

/// Builds a delivery's job.
pub(crate) struct NewDelivery {
    id: String,
    expires_at: Time,
    delivery: Delivery,
}

impl NewDelivery {
    /// The logged document itself.
    pub(crate) fn logged(entry: &Entry) -> Self {
        let delivery = Delivery {
            cdid: entry.cdid.to_string(),
            kind: if matches!(entry.role, Role::Delete { .. }) { Kind::Delete } else { Kind::Association },
            uri: entry.href(),
            made: None,
            bundled: BTreeMap::new(),
            owner: None,
        };
        // CIP-3 §3.4: nobody takes it after that.
        Self { id: entry.cdid.to_string(), expires_at: entry.created_at + BACKDATE_WINDOW, delivery }
    }

    /// One piece of a delete.
    pub(crate) fn delete(entry: &Entry, piece: usize) -> Self {
        Self { id: format!("{}-{piece}", entry.cdid), ..Self::logged(entry) }
    }

    /// A Reference or an `acked` that has been made for `source`.
    pub(crate) fn made(made: SignedDocument, source: &Entry, now: Time) -> Result<Self> {
        let document = made.parse()?;
        let uri = document.key.as_ref().map_or_else(|| document.ccfs(), ToString::to_string);
        let delivery =
            Delivery { kind: document.kind, uri, made: Some(made), ..Self::logged(source).delivery };
        Ok(Self { id: document.cdid.to_string(), expires_at: now + BACKDATE_WINDOW, delivery })
    }

    pub(crate) fn bundling(mut self, documents: impl IntoIterator<Item = (String, Cdid)>) -> Self {
        self.delivery.bundled.extend(documents.into_iter().map(|(uri, cdid)| (uri, cdid.to_string())));
        self
    }

    pub(crate) fn enqueue(self, queue: &str, owner: Option<&str>, now: Time) -> Effect {
        let delivery = Delivery { owner: owner.map(str::to_owned), ..self.delivery };
        DELIVERIES.enqueue(queue, &Job::new(self.id, delivery, self.expires_at), now)
    }
}

impl Delivery {
    /// Whether the two are about one document, so that their order may matter. A post's rows in two timelines are not.
    pub(super) fn must_follow(&self, earlier: &Self) -> bool {
        // Each bundles its author's Entity Document, whose URI has no parent.
        let shares_document =
            self.bundled.keys().any(|uri| key::parent(uri).is_some() && earlier.bundled.contains_key(uri));
        let are_rows = self.kind == Kind::Record && earlier.kind == Kind::Record;
        self.uri == earlier.uri || (!are_rows && (shares_document || self.cdid == earlier.cdid))
    }
}

impl Read for &Delivery {
    /// What to send, or `None` if later commits have overtaken it.
    type Answer = Option<SignedDocument>;

    async fn run(&self, mut view: View<'_>) -> Result<Self::Answer> {
        let cdids = [&self.cdid].into_iter().chain(self.bundled.values());
        let names = cdids.map(|cdid| Ok(Name::Cdid(cdid.parse()?))).collect::<Result<Vec<_>>>()?;
        let found = view.snapshot.entries(&names).await?;
        let mut entries = found.into_iter().map(|entry| entry.filter(|entry| !entry.is_tombstone()));
        let Some(source) = entries.next().flatten() else { return Ok(None) };
        // What was written by someone who has moved lives on at the new server.
        let has_moved = source.status == Status::Withdrawn && !view.names_us(source.owner()).await?;
        // Whoever erases their account unfollows just before closing it.
        let is_last_unack =
            source.status == Status::Withdrawn && matches!(&source.role, Role::Ack(ack) if !ack.is_on);
        if source.status != Status::Current && !has_moved && !is_last_unack {
            return Ok(None);
        }
        if is_moderated(&mut view, &source).await? {
            return Ok(None);
        }

        let mut signed = self.made.clone().map_or_else(|| signed_document(&source), Ok)?;
        let mut has_target = self.kind != Kind::Delete;
        for (uri, entry) in self.bundled.keys().zip(entries) {
            let Some(entry) = entry else { continue };
            if self.kind == Kind::Delete && entry.status == Status::Deleted {
                if is_back(&mut view, &entry).await? {
                    continue;
                }
                has_target = true;
            }
            signed.references.insert(uri.clone(), signed_document(&entry)?);
        }
        Ok(has_target.then_some(signed))
    }
}

/// Whether it was hidden or taken down while its delivery waited. Nobody here could delete it from the other server.
async fn is_moderated(view: &mut View<'_>, source: &Entry) -> Result<bool> {
    if !can_be_hidden(source) || matches!(&source.role, Role::Ack(ack) if !ack.is_on) {
        return Ok(false);
    }
    let takedown = HIDDEN.get(&mut *view.snapshot, &Subject::Document(source.href()).key()).await?;
    Ok(takedown.is_some_and(|takedown| takedown.cdids.contains(&source.cdid.to_string()))
        || Subject::User(source.author.clone()).is_hidden(&mut *view.snapshot).await?)
}

/// Whether a newer record has the key and the timelines of a deleted one. Its rows replace the old ones.
async fn is_back(view: &mut View<'_>, deleted: &Entry) -> Result<bool> {
    let Some(record) = deleted.record() else { return Ok(false) };
    let newer = view
        .snapshot
        .entry(Name::Record(&record.key))
        .await?
        .filter(|newer| newer.created_at > deleted.created_at);
    Ok(newer.is_some_and(|newer| {
        record.distributes.iter().all(|timeline| newer.distributes().contains(timeline))
    }))
}

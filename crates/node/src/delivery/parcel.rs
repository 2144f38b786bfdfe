//! One delivery, as the outbox keeps it. This JSON is part of the store's format.
//!
//! Logged documents are named by CDID, so a post to 400 timelines is not stored 400 times, and every attempt
//! sends the same bytes. They leave without a read check: their author has signed them over to that server.

use std::collections::BTreeMap;

use precast_protocol::{Cdid, Kind, SignedDocument, Time};
use precast_store::{Effect, Entry, Name, Role, Shelf, Standing};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Slot;
use crate::{
    Error, Result,
    commit::BACKDATE_WINDOW,
    tags::blocked_message,
    view::{Read, View, signed_document},
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Parcel {
    id: String,
    /// The logged document that it tells of.
    cdid: String,
    pub(super) kind: Kind,
    pub(super) uri: String,
    /// What is sent, if that is not the logged document itself.
    made: Option<SignedDocument>,
    /// The CDIDs of its `references`.
    bundled: BTreeMap<String, String>,
    /// The namespace that it is for, if that is one. It follows that to a new server.
    pub(super) owner: Option<String>,
    pub(super) expires_at_nanos: i64,
    pub(super) attempts: u32,
    pub(super) error: Option<String>,
}

impl Parcel {
    /// The logged document itself.
    pub(crate) fn logged(entry: &Entry) -> Self {
        Self {
            id: entry.cdid.to_string(),
            cdid: entry.cdid.to_string(),
            kind: if matches!(entry.role, Role::Delete { .. }) { Kind::Delete } else { Kind::Association },
            uri: entry.href(),
            made: None,
            bundled: BTreeMap::new(),
            owner: None,
            // CIP-3 §3.4: nobody takes it after that.
            expires_at_nanos: (entry.created_at + BACKDATE_WINDOW).unix_nanos(),
            attempts: 0,
            error: None,
        }
    }

    /// One piece of a delete.
    pub(crate) fn delete(entry: &Entry, piece: usize) -> Self {
        Self { id: format!("{}-{piece}", entry.cdid), ..Self::logged(entry) }
    }

    /// A Reference or an `acked` that has been made for `source`.
    pub(crate) fn made(made: SignedDocument, source: &Entry, now: Time) -> Result<Self> {
        let document = made.parse()?;
        Ok(Self {
            id: document.cdid.to_string(),
            kind: document.kind,
            uri: document.key.as_ref().map_or_else(|| document.ccfs(), ToString::to_string),
            made: Some(made),
            expires_at_nanos: (now + BACKDATE_WINDOW).unix_nanos(),
            ..Self::logged(source)
        })
    }

    pub(crate) fn bundling(mut self, documents: impl IntoIterator<Item = (String, Cdid)>) -> Self {
        self.bundled.extend(documents.into_iter().map(|(uri, cdid)| (uri, cdid.to_string())));
        self
    }

    /// The effect of owing it to a lane from now on.
    pub(crate) fn post(self, lane: &str, owner: Option<&str>, now: Time) -> Effect {
        Self { owner: owner.map(str::to_owned), ..self }.put(Shelf::Outbox, lane, now)
    }

    pub(super) fn put(&self, shelf: Shelf, lane: &str, time: Time) -> Effect {
        Effect::Note {
            shelf,
            name: Slot { lane, time, id: &self.id }.name(),
            text: Some(json!(self).to_string()),
        }
    }

    /// Whether it takes something back, and was given up only because the operator had blocked the peer.
    pub(super) fn is_held_back_from(&self, peer: &str) -> bool {
        matches!(self.kind, Kind::Delete | Kind::Unacked) && self.error == Some(blocked_message(peer))
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| Error::internal(format!("a stored delivery: {error}")))
    }
}

impl Read for &Parcel {
    /// What to send, or `None` if later commits have overtaken it.
    type Answer = Option<SignedDocument>;

    async fn run(&self, view: &mut View<'_>) -> Result<Self::Answer> {
        let cdids = [&self.cdid].into_iter().chain(self.bundled.values());
        let names = cdids.map(|cdid| Ok(Name::Cdid(cdid.parse()?))).collect::<Result<Vec<_>>>()?;
        let mut entries = view
            .snapshot
            .entries(&names)
            .await?
            .into_iter()
            .map(|entry| entry.filter(|entry| !entry.is_tombstone()));
        let Some(source) = entries.next().flatten() else { return Ok(None) };
        // What was written by someone who has moved lives on at the new server.
        let has_moved = source.standing == Standing::Withdrawn && !view.names_us(source.owner()).await?;
        if source.standing != Standing::Current && !has_moved {
            return Ok(None);
        }

        let mut signed = self.made.clone().map_or_else(|| signed_document(&source), Ok)?;
        let mut has_target = self.kind != Kind::Delete;
        for (uri, entry) in self.bundled.keys().zip(entries) {
            let Some(entry) = entry else { continue };
            if self.kind == Kind::Delete && entry.standing == Standing::Deleted {
                if is_back(view, &entry).await? {
                    continue;
                }
                has_target = true;
            }
            signed.references.insert(uri.clone(), signed_document(&entry)?);
        }
        Ok(has_target.then_some(signed))
    }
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

//! Sends a delete on to the servers that its targets were distributed to (CIP-4 §6).

use std::collections::BTreeMap;

use precast_protocol::Cdid;
use precast_store::{Effect, Entry, Name, Role, Status};

use super::{context::Commit, delete_target::DeleteTarget};
use crate::{
    access::{AccessView, Gate, Requester},
    base::Result,
    fanout::{NewDelivery, queues_of},
};

/// §6 wants one delivery for each server, but servers refuse a body over 1 MiB. Past this it goes in pieces,
/// which precast takes, and of which other servers take at least the first.
const MAX_BUNDLED_BYTES: usize = 850_000;

pub(super) struct Propagation<'a> {
    commit: Commit<'a>,
    target: &'a DeleteTarget,
    by_queue: BTreeMap<String, Pieces>,
}

#[derive(Default)]
struct Pieces {
    /// Set while all its timelines have one owner.
    owner: Option<String>,
    pieces: Vec<Vec<(String, Cdid)>>,
    last_piece_bytes: usize,
}

impl<'a> Propagation<'a> {
    pub(super) fn new(commit: Commit<'a>, target: &'a DeleteTarget) -> Self {
        Self { commit, target, by_queue: BTreeMap::new() }
    }

    pub(super) async fn add(&mut self, view: &mut AccessView<'_>, deleted: &[Entry]) -> Result<()> {
        if !self.commit.route.is_live() {
            return Ok(());
        }
        for entry in
            deleted.iter().filter(|entry| entry.status == Status::Current && entry.reference().is_none())
        {
            let uri = match self.target {
                DeleteTarget::Version(_) => {
                    self.commit.submission.document.value.as_str().unwrap_or_default().to_owned()
                }
                DeleteTarget::Keys(..) => entry.href(),
            };
            let attached_to = match &entry.role {
                Role::Association(association) => {
                    view.snapshot.entry(Name::Record(&association.target)).await?
                }
                _ => None,
            };
            let of_attached = attached_to.as_ref().map_or(&[][..], Entry::distributes);
            let (destinations, has_seen_attached) =
                ([entry.distributes(), of_attached].concat(), queues_of(view, of_attached).await?);
            for (queue, owner) in queues_of(view, &destinations).await? {
                // Whoever attaches something chooses its destinations, and must not get a locked record that way.
                let is_shown = has_seen_attached.contains_key(&queue)
                    || Gate { view, requester: &Requester::guest() }.admit(vec![attached_to.clone()]).await?
                        [0]
                    .is_some();
                let delivery = self
                    .by_queue
                    .entry(queue)
                    .or_insert_with(|| Pieces { owner: owner.map(str::to_owned), ..Pieces::default() });
                delivery.owner.take_if(|earlier| Some(earlier.as_str()) != owner);
                delivery.bundle(uri.clone(), entry);
                attached_to
                    .iter()
                    .filter(|_| is_shown)
                    .for_each(|attached| delivery.bundle(attached.href(), attached));
            }
        }
        Ok(())
    }

    pub(super) async fn finish(self, view: &mut AccessView<'_>, delete: &Entry) -> Result<Vec<Effect>> {
        let mut effects = Vec::new();
        for (queue, Pieces { owner, pieces, .. }) in self.by_queue {
            let author_entity = self.commit.author_entity(view).await?;
            for (number, piece) in pieces.into_iter().enumerate() {
                let delivery =
                    NewDelivery::delete(delete, number).bundling(author_entity.clone()).bundling(piece);
                effects.push(delivery.enqueue(&queue, owner.as_deref(), view.now));
            }
        }
        Ok(effects)
    }
}

impl Pieces {
    fn bundle(&mut self, uri: String, entry: &Entry) {
        let bytes = 2 * uri.len() + entry.signed.len();
        self.last_piece_bytes += bytes;
        match self.pieces.last_mut() {
            Some(piece) if self.last_piece_bytes <= MAX_BUNDLED_BYTES => piece.push((uri, entry.cdid)),
            _ => {
                self.pieces.push(vec![(uri, entry.cdid)]);
                self.last_piece_bytes = bytes;
            }
        }
    }
}

//! Sends a delete on to the servers that its targets were distributed to (CIP-4 §6).

use std::collections::BTreeMap;

use precast_protocol::Cdid;
use precast_store::{Effect, Entry, Name, Role, Standing};

use super::{Commit, delete::Target};
use crate::{Requester, Result, access::Gate, delivery::Parcel, view::View};

/// §6 wants one delivery for each server, but servers refuse a body over 1 MiB. Past this it goes in pieces,
/// which precast takes, and of which other servers take at least the first.
const MAX_BUNDLED_BYTES: usize = 850_000;

pub(super) struct Propagation<'a> {
    commit: Commit<'a>,
    target: &'a Target,
    by_lane: BTreeMap<String, Delivery>,
}

#[derive(Default)]
struct Delivery {
    /// Set while all its timelines have one owner.
    owner: Option<String>,
    pieces: Vec<Vec<(String, Cdid)>>,
    last_piece_bytes: usize,
}

impl<'a> Propagation<'a> {
    pub(super) fn new(commit: Commit<'a>, target: &'a Target) -> Self {
        Self { commit, target, by_lane: BTreeMap::new() }
    }

    pub(super) async fn add(&mut self, view: &mut View<'_>, deleted: &[Entry]) -> Result<()> {
        if !self.commit.route.is_live() {
            return Ok(());
        }
        for entry in
            deleted.iter().filter(|entry| entry.standing == Standing::Current && entry.reference().is_none())
        {
            let uri = match self.target {
                Target::Version(_) => {
                    self.commit.submission.document.value.as_str().unwrap_or_default().to_owned()
                }
                Target::Keys(..) => entry.href(),
            };
            let attached_to = match &entry.role {
                Role::Association(association) => {
                    view.snapshot.entry(Name::Record(&association.target)).await?
                }
                _ => None,
            };
            let of_attached = attached_to.as_ref().map_or(&[][..], Entry::distributes);
            let (destinations, has_seen_attached) =
                ([entry.distributes(), of_attached].concat(), view.lanes_of(of_attached).await?);
            for (lane, owner) in view.lanes_of(&destinations).await? {
                // Whoever attaches something chooses its destinations, and must not get a locked record that way.
                let is_shown = has_seen_attached.contains_key(&lane)
                    || Gate { view, requester: &Requester::guest() }.admit(vec![attached_to.clone()]).await?
                        [0]
                    .is_some();
                let delivery = self
                    .by_lane
                    .entry(lane)
                    .or_insert_with(|| Delivery { owner: owner.map(str::to_owned), ..Delivery::default() });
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

    pub(super) async fn finish(self, view: &mut View<'_>, delete: &Entry) -> Result<Vec<Effect>> {
        let mut effects = Vec::new();
        for (lane, Delivery { owner, pieces, .. }) in self.by_lane {
            let introduction = self.commit.introduction(view).await?;
            for (number, piece) in pieces.into_iter().enumerate() {
                let parcel = Parcel::delete(delete, number).bundling(introduction.clone()).bundling(piece);
                effects.push(parcel.post(&lane, owner.as_deref(), view.now));
            }
        }
        Ok(effects)
    }
}

impl Delivery {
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

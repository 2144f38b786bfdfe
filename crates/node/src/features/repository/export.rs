//! An account's commits as JSON Lines, in an order in which another server can take them.
//!
//! That is the log's order, until collection takes the first version of an edited record away. The log then has likes
//! before their post, and posts before their subkey or the policy above them. So a line is preceded by the records that
//! it needs, if those have not come yet.

use std::collections::HashSet;

use futures_util::{Stream, stream};
use precast_protocol::{Cdid, Order, Proof, Time, Uri, key};
use precast_store::{Entry, Listing, Name, Position, Reach, Role, Set, Status};
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    access::{AccessControl, AccessRead, AccessView, Gate, Requester},
    base::Result,
    engine::signed_document,
};

const LINES_PER_CHUNK: usize = 128;

/// What is needed past these stays in its place. An honest line needs its target, and that its subkey.
const MAX_ENTRIES_PER_CHUNK: usize = 512;
const MAX_CHAIN: usize = 8;

/// Exports accounts.
pub struct Exporter(pub(super) AccessControl);

impl Exporter {
    pub(crate) fn new(access: AccessControl) -> Self {
        Self(access)
    }

    /// Every commit in the requester's namespace, in chunks of lines.
    ///
    /// Each chunk has a snapshot of its own, so a slow reader holds nothing.
    pub fn export(&self, requester: &Requester) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
        requester.ccid()?;
        let start = (self.0.clone(), requester.clone(), Some(Position::first_at(Time::MIN)), Sent::default());
        Ok(stream::try_unfold(start, async |(access, requester, since, mut sent)| {
            let Some(since) = since else { return Ok(None) };
            let (lines, next, fresh) =
                access.read(Chunk { requester: &requester, since, sent: &sent }).await?;
            sent.keys.extend(fresh.keys);
            sent.ahead.extend(fresh.ahead);
            Ok(Some((lines, (access, requester, next, sent))))
        }))
    }
}

#[derive(Default)]
struct Sent {
    /// A hash of each key that has had a line, or has no record.
    keys: HashSet<u128>,
    ahead: HashSet<Cdid>,
}

struct Chunk<'a> {
    requester: &'a Requester,
    since: Position,
    sent: &'a Sent,
}

impl AccessRead for Chunk<'_> {
    /// The lines, where the next chunk starts, and what this one adds to what is sent.
    type Answer = (Vec<u8>, Option<Position>, Sent);

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Self::Answer> {
        let set = Set::Log(Some(self.requester.ccid()?));
        let listing = Listing { since: self.since, ..Listing::first(set, Order::Asc, LINES_PER_CHUNK) };
        let logged = view.snapshot.list(&listing).await?;
        let mut next = listing.after(&logged).map(|following| following.since);
        let (mut entries, mut fresh) = (Vec::new(), Sent::default());
        for entry in logged.into_iter().filter(|entry| !entry.is_tombstone()) {
            if entries.len() >= LINES_PER_CHUNK {
                next = Some(set.position(&entry));
                break;
            }
            if !self.sent.ahead.contains(&entry.cdid) && !fresh.ahead.contains(&entry.cdid) {
                self.add(view, (entry, 0), &mut entries, &mut fresh).await?;
            }
        }

        let mut gate = Gate { view, requester: self.requester };
        let mut rows = gate.admit_exported(entries).await?;
        gate.attach_targets(&mut rows).await?;
        let mut lines = Vec::new();
        for row in rows.iter().flatten() {
            let author = &row.entry().author;
            let entity = if self.requester.is(author) {
                None
            } else {
                gate.view.snapshot.entry(Name::Entity(author)).await?
            };
            row.write_exported(&mut lines, gate.admit(vec![entity]).await?[0].as_ref());
        }
        Ok((lines, next, fresh))
    }
}

impl Chunk<'_> {
    /// Appends an entry, after what it needs.
    async fn add(
        &self,
        view: &mut AccessView<'_>,
        (entry, depth): (Entry, usize),
        entries: &mut Vec<Entry>,
        fresh: &mut Sent,
    ) -> Result<()> {
        let mut is_new = |key: &str| {
            let hash = xxh3_128(key.as_bytes());
            !self.sent.keys.contains(&hash) && fresh.keys.insert(hash)
        };
        if let Some(record) = entry.record() {
            is_new(&record.key);
        }
        let mut missing = if depth < MAX_CHAIN { needed_keys(&entry)? } else { Vec::new() };
        missing.retain(|key| self.requester.is(key::owner(key)) && is_new(key));
        for key in missing {
            // A record must not overtake the delete of its predecessor.
            let last_removed = view.snapshot.entry(Name::Deleted(&key)).await?;
            let (withdrawn, deleted) = match last_removed {
                Some(last) if last.status == Status::Withdrawn => {
                    (Some(last).filter(|last| !last.is_tombstone()), None)
                }
                last => (None, last.and_then(|deleted| deleted.removed_at)),
            };
            let room = MAX_ENTRIES_PER_CHUNK.saturating_sub(entries.len());
            let cdids = view.snapshot.versions(&key, Reach::Key, room + 1).await?;
            if deleted > Some(entry.received_at) || cdids.len() > room {
                continue;
            }
            let versions = view.snapshot.entries(&Vec::from_iter(cdids.into_iter().map(Name::Cdid))).await?;
            let mut versions = Vec::from_iter(versions.into_iter().flatten());
            // All of a closed or moved account is withdrawn.
            if versions.is_empty() {
                versions.extend(withdrawn);
            }
            versions.sort_by_key(|version| version.received_at);
            for version in versions {
                fresh.ahead.insert(version.cdid);
                Box::pin(self.add(view, (version, depth + 1), entries, fresh)).await?;
            }
        }
        entries.push(entry);
        Ok(())
    }
}

/// Its subkey, the records above it, and an association's target.
fn needed_keys(entry: &Entry) -> Result<Vec<String>> {
    if !entry.is_held() && entry.status != Status::Withdrawn {
        return Ok(Vec::new());
    }
    let subkey = match signed_document(entry)?.proof {
        Proof::Subkey { key, .. } => key.parse::<Uri>().ok().map(|uri| uri.to_string_without_hint()),
        _ => None,
    };
    let above = match &entry.role {
        Role::Record(record) => key::ancestors(&record.key).map(str::to_owned).collect(),
        Role::Association(association) => vec![association.target.clone()],
        _ => Vec::new(),
    };
    Ok(subkey.into_iter().chain(above).collect())
}

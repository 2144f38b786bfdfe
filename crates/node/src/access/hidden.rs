//! Tells which entries are hidden. The gate asks this before any policy, and so do feeds and counts, which have no gate.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use moka::sync::Cache;
use precast_protocol::{Cdid, Time};
use precast_store::{Entry, Name, Role, Snapshot};

use super::{
    hiding::{HIDDEN, HIDDEN_VERSION, Hiding, Subject},
    subkey_records::is_subkey_record,
};
use crate::{
    base::Result,
    engine::{RevisionTracker, SETTINGS, SingleValueCache, View},
};

const ROWS_PER_READ: usize = 256;

/// All of the table [`HIDDEN`], for quick tests.
#[derive(Default)]
pub(crate) struct Hidden {
    pub(super) version: String,
    authors: HashSet<String>,
    servers: HashSet<String>,
    cdids: HashSet<Cdid>,
    /// Each URI that has been taken down, with the date of its newest version then.
    uris: HashMap<String, Time>,
    with_hidden_associations: HashSet<String>,
    /// For each timeline, the URIs that have been taken out of it, and when.
    by_timeline: HashMap<String, Vec<(String, Time)>>,
}

/// For a set of more than one read. A hidden user's new like counts in such a set for this long.
const COUNTS_CACHED_FOR: Duration = Duration::from_mins(1);
const MAX_CACHED_GROUPS: u64 = 50_000;

/// By schema and variant.
pub(super) type HiddenCounts = BTreeMap<(String, String), u64>;

pub(super) struct HiddenCountsCache(pub(super) Cache<String, Arc<HiddenCounts>>);

impl HiddenCountsCache {
    pub(super) fn new() -> Self {
        let cache = Cache::builder().max_capacity(MAX_CACHED_GROUPS).time_to_live(COUNTS_CACHED_FOR);
        Self(cache.weigher(|_, counts: &Arc<HiddenCounts>| 8 + counts.len() as u32).build())
    }
}

pub(super) struct HiddenCache {
    current: SingleValueCache<Option<Arc<Hidden>>>,
    /// For writes, which have no revision, and for when caches have been dropped and the table is the same.
    latest: Mutex<Arc<Hidden>>,
}

impl HiddenCache {
    pub(super) fn new(tracker: Arc<RevisionTracker>) -> Self {
        Self { current: SingleValueCache::new(tracker), latest: Mutex::default() }
    }

    /// `None` if nothing is hidden.
    pub(super) async fn get(&self, view: &mut View<'_>) -> Result<Option<Arc<Hidden>>> {
        if let Some(hidden) = self.current.get(view.revision) {
            return Ok(hidden);
        }
        let version = SETTINGS.get(&mut *view.snapshot, HIDDEN_VERSION).await?.unwrap_or_default();
        let mut hidden = self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if hidden.version != version {
            hidden = Box::pin(Hidden::load(&mut *view.snapshot, version)).await?.into();
            *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = hidden.clone();
        }
        let hidden = Some(hidden).filter(|hidden| hidden.has_authors() || !hidden.uris.is_empty());
        self.current.set(view.revision, hidden.clone());
        Ok(hidden)
    }
}

impl Hidden {
    /// For each entry. An association is hidden with its target.
    pub(crate) async fn test(&self, view: &mut View<'_>, entries: &[&Entry]) -> Result<Vec<bool>> {
        let mut verdicts = self.test_alone(view, entries).await?;
        let keys = entries.iter().filter_map(|entry| target_of(entry));
        let keys = BTreeSet::from_iter(keys.filter(|key| self.has_authors() || self.uris.contains_key(*key)));
        if keys.is_empty() {
            return Ok(verdicts);
        }
        let targets = view.snapshot.entries(&Vec::from_iter(keys.into_iter().map(Name::Record))).await?;
        let targets = Vec::from_iter(targets.iter().flatten());
        let hidden_targets = targets.iter().zip(self.test_alone(view, &targets).await?);
        let hidden_keys =
            HashSet::from_iter(hidden_targets.filter(|(_, is_hidden)| *is_hidden).map(|(it, _)| it.href()));
        for (entry, is_hidden) in entries.iter().zip(&mut verdicts) {
            *is_hidden |= target_of(entry).is_some_and(|key| hidden_keys.contains(key));
        }
        Ok(verdicts)
    }

    pub(crate) fn has_author(&self, ccid: &str) -> bool {
        self.authors.contains(ccid)
    }

    pub(crate) fn has_server(&self, domain: &str) -> bool {
        self.servers.contains(domain)
    }

    /// Whether a timeline's row for this URI and of this time is hidden.
    pub(crate) fn has_row(&self, href: &str, dated: Time) -> bool {
        self.uris.get(href).is_some_and(|until| dated <= *until)
    }

    pub(crate) fn taken_out_of(&self, timeline: &str) -> &[(String, Time)] {
        self.by_timeline.get(timeline).map_or(&[], Vec::as_slice)
    }

    pub(super) fn may_hide_associations_of(&self, key: &str) -> bool {
        self.has_authors() || self.uris.contains_key(key) || self.with_hidden_associations.contains(key)
    }

    pub(super) fn has_authors(&self) -> bool {
        !self.authors.is_empty() || !self.servers.is_empty()
    }

    async fn test_alone(&self, view: &mut View<'_>, entries: &[&Entry]) -> Result<Vec<bool>> {
        if !self.servers.is_empty() {
            view.load_entities(&Vec::from_iter(entries.iter().map(|entry| &*entry.author))).await?;
        }
        let is_from_hidden_server = |entry: &Entry| {
            let entity = view.entities.get(&entry.author).and_then(Option::as_ref);
            entity.is_some_and(|entity| self.servers.contains(&entity.domain))
        };
        let is_taken_down = |entry: &Entry| match (entry.generated_href(), entry.record()) {
            _ if self.cdids.contains(&entry.cdid) => true,
            (Some(href), _) => self.has_row(href, entry.effective_at),
            // A replaced version that is still in the log.
            (None, Some(record)) => !entry.is_held() && self.has_row(&record.key, entry.created_at),
            (None, None) => false,
        };
        let is_hidden = |entry: &&Entry| {
            can_be_hidden(entry)
                && (self.has_author(&entry.author) || is_from_hidden_server(entry) || is_taken_down(entry))
        };
        Ok(entries.iter().map(is_hidden).collect())
    }

    async fn load(snapshot: &mut dyn Snapshot, version: String) -> Result<Self> {
        let (mut hidden, mut after) = (Self { version, ..Self::default() }, String::new());
        loop {
            let rows = HIDDEN.page(snapshot, &after, ROWS_PER_READ).await?;
            let is_last_page = rows.len() < ROWS_PER_READ;
            for (key, hiding) in rows {
                hidden.add(hiding)?;
                after = key;
            }
            if is_last_page {
                return Ok(hidden);
            }
        }
    }

    fn add(&mut self, hiding: Hiding) -> Result<()> {
        match hiding.subject {
            Subject::User(ccid) | Subject::ErasedUser(ccid) => _ = self.authors.insert(ccid),
            Subject::Peer(host) => _ = self.servers.insert(host),
            Subject::Document(uri) => {
                for cdid in &hiding.cdids {
                    self.cdids.insert(cdid.parse()?);
                }
                for timeline in hiding.timelines {
                    self.by_timeline
                        .entry(timeline)
                        .or_default()
                        .push((uri.clone(), Time::from_unix_nanos(hiding.at_nanos)));
                }
                self.with_hidden_associations.extend(hiding.attached_to);
                self.uris.insert(uri, Time::from_unix_nanos(hiding.dated_until_nanos));
            }
        }
        Ok(())
    }
}

/// Others need an Entity Document and the subkeys to verify anything, and the deletes to keep their copies right.
pub(crate) fn can_be_hidden(entry: &Entry) -> bool {
    !matches!(entry.role, Role::Entity(_) | Role::Delete { .. }) && !is_subkey_record(entry)
}

fn target_of(entry: &Entry) -> Option<&str> {
    if let Role::Association(association) = &entry.role { Some(&association.target) } else { None }
}

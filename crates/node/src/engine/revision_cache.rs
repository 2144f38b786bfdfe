//! Keeps what has been read from the store, for as long as the parts that it was read from stay the same.

use std::sync::Arc;

use quick_cache::{OptionsBuilder, Weighter, sync::Cache};

use super::revisions::{Dependencies, Revision, RevisionTracker};

/// An entry's place in the tables of the cache, and its allocations.
const BYTES_PER_ENTRY: usize = 256;

/// A value may take up to one shard's part of the cache.
const SHARDS: usize = 4;

pub(crate) struct RevisionCache<V> {
    tracker: Arc<RevisionTracker>,
    entries: Cache<Arc<str>, Arc<Cached<V>>, ByBytes>,
}

struct Cached<V> {
    key: Arc<str>,
    value: V,
    dependencies: Dependencies,
    weight_bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl<V> Weighter<Arc<str>, Arc<Cached<V>>> for ByBytes {
    fn weight(&self, key: &Arc<str>, cached: &Arc<Cached<V>>) -> u64 {
        (BYTES_PER_ENTRY + key.len() + cached.dependencies.weight_bytes() + cached.weight_bytes) as u64
    }
}

impl<V: Clone> RevisionCache<V> {
    pub(crate) fn new(tracker: Arc<RevisionTracker>, max_bytes: usize) -> Self {
        let mut options = OptionsBuilder::new();
        options.shards(SHARDS).weight_capacity(max_bytes as u64);
        let options = options.estimated_items_capacity(max_bytes / 1024).build().expect("it has a capacity");
        Self {
            tracker,
            entries: Cache::with_options(options, ByBytes, Default::default(), Default::default()),
        }
    }

    /// What a read at `revision` would give, with the key as it is kept. A write has no revision, and gets nothing.
    pub(crate) fn get(&self, revision: Option<Revision>, key: &str) -> Option<(Arc<str>, V)> {
        let (revision, cached) = (revision?, self.entries.get(key)?);
        self.tracker.holds(&cached.dependencies, revision).then(|| (cached.key.clone(), cached.value.clone()))
    }

    /// Without dependencies nothing is kept.
    pub(crate) fn insert(
        &self,
        key: Arc<str>,
        value: V,
        dependencies: Option<Dependencies>,
        weight_bytes: usize,
    ) {
        if let Some(dependencies) = dependencies {
            self.entries.insert(key.clone(), Cached { key, value, dependencies, weight_bytes }.into());
        }
    }
}

/// One value that depends only on the tables whose changes count for everything.
pub(crate) struct SingleValueCache<V>(RevisionCache<V>);

impl<V: Clone> SingleValueCache<V> {
    pub(crate) fn new(tracker: Arc<RevisionTracker>) -> Self {
        Self(RevisionCache::new(tracker, 4096))
    }

    pub(crate) fn get(&self, revision: Option<Revision>) -> Option<V> {
        self.0.get(revision, "").map(|(_, value)| value)
    }

    pub(crate) fn set(&self, revision: Option<Revision>, value: V) {
        self.0.insert("".into(), value, revision.map(|revision| Dependencies::new(revision, [])), 0);
    }
}

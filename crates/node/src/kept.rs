//! What has been read from the store, kept for as long as the store's generation stays the same.
//!
//! Other processes write too, so a cache cannot be told of changes. Every use names the generation of its own
//! snapshot instead, and gets only what was read in that one.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;

/// When it is full it starts again, which costs one read of each thing that is still in use.
const MAX_BYTES: usize = 8 << 20;

pub(crate) struct Kept<V>(RwLock<Generation<V>>);

struct Generation<V> {
    number: u64,
    values: HashMap<Arc<str>, V>,
    bytes: usize,
}

impl<V> Generation<V> {
    fn new(number: u64) -> Self {
        Self { number, values: HashMap::default(), bytes: 0 }
    }
}

impl<V: Clone> Kept<V> {
    pub(crate) fn new() -> Self {
        Self(RwLock::new(Generation::new(0)))
    }

    pub(crate) fn get(&self, generation: Option<u64>, key: &str) -> Option<(Arc<str>, V)> {
        let kept = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let (key, value) = kept.values.get_key_value(key).filter(|_| generation == Some(kept.number))?;
        Some((key.clone(), value.clone()))
    }

    /// `value` has to depend only on what the generation covers.
    pub(crate) fn insert(&self, generation: Option<u64>, key: Arc<str>, value: V, bytes: usize) {
        let mut kept = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let Some(number) = generation.filter(|&number| number >= kept.number && bytes < MAX_BYTES) else {
            return;
        };
        if number > kept.number || kept.bytes + bytes > MAX_BYTES {
            *kept = Generation::new(number);
        }
        kept.bytes += bytes;
        kept.values.insert(key, value);
    }
}

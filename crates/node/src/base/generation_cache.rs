//! Caches what has been read from the store, for as long as the store's generation stays the same.
//!
//! Other processes write too, so a cache cannot be told of changes. Every use names the generation of its own
//! snapshot instead, and gets only what was read in that one.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;

/// When it is full it starts again, which costs one read of each thing that is still in use.
const MAX_BYTES: usize = 8 << 20;

pub(crate) struct GenerationCache<V>(RwLock<Generation<V>>);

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

impl<V: Clone> GenerationCache<V> {
    pub(crate) fn new() -> Self {
        Self(RwLock::new(Generation::new(0)))
    }

    pub(crate) fn get(&self, generation: Option<u64>, key: &str) -> Option<(Arc<str>, V)> {
        let cached = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let (key, value) = cached.values.get_key_value(key).filter(|_| generation == Some(cached.number))?;
        Some((key.clone(), value.clone()))
    }

    /// `value` has to depend only on what the generation covers.
    pub(crate) fn insert(&self, generation: Option<u64>, key: Arc<str>, value: V, bytes: usize) {
        let mut cached = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let Some(number) = generation.filter(|&number| number >= cached.number && bytes < MAX_BYTES) else {
            return;
        };
        if number > cached.number || cached.bytes + bytes > MAX_BYTES {
            *cached = Generation::new(number);
        }
        cached.bytes += bytes;
        cached.values.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_given_only_for_the_generation_that_it_was_read_in() {
        let cache = GenerationCache::new();
        cache.insert(Some(2), "a".into(), 1, 0);
        let get = |generation| cache.get(generation, "a").map(|(_, value)| value);
        assert_eq!([get(Some(1)), get(Some(2)), get(Some(3)), get(None)], [None, Some(1), None, None]);

        // A slow reader must not replace what a newer snapshot has read.
        cache.insert(Some(1), "a".into(), 0, 0);
        assert_eq!(get(Some(2)), Some(1));
    }

    #[test]
    fn a_full_cache_starts_again() {
        let cache = GenerationCache::new();
        cache.insert(Some(1), "a".into(), (), MAX_BYTES - 1);
        cache.insert(Some(1), "b".into(), (), 2);
        assert!(cache.get(Some(1), "a").is_none() && cache.get(Some(1), "b").is_some());
    }
}

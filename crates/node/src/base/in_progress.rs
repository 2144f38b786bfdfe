use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

/// Counts the work that is under way, in all and for each key.
#[derive(Default)]
pub(crate) struct InProgress(Mutex<HashMap<String, usize>>);

/// The work counts until this is dropped.
pub(crate) struct Place(Arc<InProgress>, String);

impl InProgress {
    /// `None` if that would pass a ceiling.
    pub(crate) fn enter(self: &Arc<Self>, key: &str, max_for_key: usize, max_in_all: usize) -> Option<Place> {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if counts.get(key).is_some_and(|count| *count >= max_for_key)
            || counts.values().sum::<usize>() >= max_in_all
        {
            return None;
        }
        *counts.entry(key.to_owned()).or_default() += 1;
        Some(Place(self.clone(), key.to_owned()))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut counts = self.0.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(count @ 2..) = counts.remove(&self.1) {
            counts.insert(std::mem::take(&mut self.1), count - 1);
        }
    }
}

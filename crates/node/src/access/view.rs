//! A view together with the policies that have been loaded through it.

use std::{
    cell::Cell,
    ops::{Deref, DerefMut},
    sync::{Arc, atomic::AtomicU64},
};

use moka::sync::Cache;
use precast_protocol::{Cdid, Subkey};
use serde_json::{Value, json};

use super::{
    basis::Judgements,
    call_answers::CallAnswers,
    hidden::{HiddenCache, HiddenCountsCache},
    stacks::{Layer, Levels, Stacks},
};
use crate::engine::{Database, RevisionCache, View};

/// For all the decisions of one write together, such as those of its destinations: some tens of milliseconds.
const MAX_SPARE_STEPS: usize = 2_000_000;

/// One for each device that was active in the last few minutes. A miss costs one signature recovery.
pub(super) const MAX_CACHED_KEYS: u64 = 8192;

/// Each has room for the keys of some ten thousand active users.
const LAYERS_CACHE_BYTES: usize = 16 << 20;
const LEVELS_CACHE_BYTES: usize = 8 << 20;

/// What all views share. Other processes write to the store too, so nothing here may go stale with it: subkeys are
/// cached by their content, and what is read from the store by its revision.
pub(super) struct AccessCaches {
    /// The `globals` of CIP-12 §4.2.6.
    pub(super) globals: Value,
    pub(super) subkeys: Cache<Cdid, Arc<Subkey>>,
    pub(super) layers: RevisionCache<Option<Arc<Layer>>>,
    pub(super) levels: RevisionCache<Levels>,
    pub(super) hidden: HiddenCache,
    pub(super) hidden_counts: HiddenCountsCache,
    /// How many decisions policies have refused.
    pub(super) refusals: AtomicU64,
}

impl AccessCaches {
    pub(super) fn new(Database { server, revisions, .. }: &Database) -> Self {
        Self {
            globals: json!({ "fqdn": server.settings.domain.as_str(), "csid": server.csid }),
            subkeys: Cache::new(MAX_CACHED_KEYS),
            layers: RevisionCache::new(revisions.clone(), LAYERS_CACHE_BYTES),
            levels: RevisionCache::new(revisions.clone(), LEVELS_CACHE_BYTES),
            hidden: HiddenCache::new(revisions.clone()),
            hidden_counts: HiddenCountsCache::new(),
            refusals: AtomicU64::new(0),
        }
    }
}

/// Whatever a [`View`] can do, this can too.
pub(crate) struct AccessView<'a> {
    view: View<'a>,
    pub(super) caches: &'a AccessCaches,
    pub(super) stacks: Stacks,
    pub(super) answers: CallAnswers,
    /// The verdicts so far, while the answer can have a basis.
    pub(super) judgements: Option<Judgements>,
    /// What costly policies may still take. Only a write has a limit, since it cannot give way to others.
    pub(super) spare_steps: Cell<usize>,
}

impl<'a> AccessView<'a> {
    pub(super) fn new(view: View<'a>, caches: &'a AccessCaches) -> Self {
        let spare_steps = Cell::new(if view.is_write() { MAX_SPARE_STEPS } else { usize::MAX });
        Self {
            view,
            caches,
            stacks: Stacks::default(),
            answers: CallAnswers::default(),
            judgements: None,
            spare_steps,
        }
    }

    /// Says that this answer must not be given to another request.
    pub(crate) fn forget_basis(&mut self) {
        self.judgements = None;
    }
}

impl<'a> Deref for AccessView<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl<'a> DerefMut for AccessView<'a> {
    fn deref_mut(&mut self) -> &mut View<'a> {
        &mut self.view
    }
}

//! What an answer rests on, so that it can be given again to another requester.
//!
//! An answer follows from what was read and from the verdicts on that. It holds for whoever gets the same verdicts, for
//! as long as what was read stays the same. The verdicts themselves are never reused: each requester is judged anew.

use std::sync::{Arc, Mutex, PoisonError};

use precast_policy::Action;
use precast_store::Record;

use super::case::{ActedOn, Case};
use crate::engine::Dependencies;

/// What one answer rests on. [`Reader::still_holds`](crate::Reader::still_holds) checks it.
pub struct Basis {
    pub(super) dependencies: Dependencies,
    pub(super) judgements: Judgements,
}

/// Where a read leaves the [`Basis`] of its answer. The default wants none. Clones share it.
#[derive(Clone, Default)]
pub struct BasisSlot(Option<Arc<Mutex<Option<Basis>>>>);

/// The verdicts of one read.
#[derive(Default)]
pub(super) struct Judgements {
    /// One for each family of cases.
    pub(super) families: Vec<Judgement>,
    /// How many cases were refused in all.
    pub(super) refusals: u64,
}

/// A verdict that did not depend on the document itself, but only on its place and its policies.
pub(super) struct Judgement {
    action: Action,
    uri: String,
    own: Option<Record>,
    has_key: bool,
    pub(super) is_permitted: bool,
}

impl Basis {
    /// About how much memory it takes.
    pub fn weight_bytes(&self) -> usize {
        let of_record = |record: &Record| {
            let distributes = record.distributes.iter().map(|key| size_of::<String>() + key.len());
            record.key.len() + record.policy.as_ref().map_or(0, String::len) + distributes.sum::<usize>()
        };
        let of_judgement =
            |it: &Judgement| 2 * size_of::<Judgement>() + it.uri.len() + it.own.as_ref().map_or(0, of_record);
        self.dependencies.weight_bytes() + self.judgements.families.iter().map(of_judgement).sum::<usize>()
    }
}

impl BasisSlot {
    /// One that a read fills, if its answer can be given again.
    pub fn wanted() -> Self {
        Self(Some(Arc::default()))
    }

    /// What the read has left.
    pub fn take(&self) -> Option<Basis> {
        self.0.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn set(&self, basis: Option<Basis>) {
        if let Some(slot) = &self.0 {
            *slot.lock().unwrap_or_else(PoisonError::into_inner) = basis;
        }
    }
}

impl Judgement {
    pub(super) fn of(case: &Case<'_>, is_permitted: bool) -> Self {
        // A policy stack has no use for a Reference's target.
        let own = case.own.map(|own| Record { reference: None, ..own.clone() });
        Self {
            action: case.action,
            uri: case.uri.into(),
            own,
            has_key: case.known().0.is_some(),
            is_permitted,
        }
    }

    /// The same case without its document. A ruling on that counts only if it is general too.
    pub(super) fn case(&self) -> Case<'_> {
        let acted = ActedOn::Sibling { has_key: self.has_key };
        Case { action: self.action, uri: &self.uri, own: self.own.as_ref(), acted }
    }
}

//! The answers to `ConcrntCall`s (CIP-12 §4.2.5) that one view has had.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
};

use precast_policy::{Call, Calls};
use precast_protocol::endpoint;
use serde_json::Value;

/// The calls that a view has made, and the first that an evaluation has missed since.
#[derive(Default)]
pub(crate) struct CallAnswers {
    pub(super) known: HashMap<Call, Option<Value>>,
    pub(super) missed: Cell<Option<Call>>,
    /// Those that the last evaluation has had an answer to, whichever decision first made them.
    pub(super) answered: RefCell<HashSet<Call>>,
    /// Whether there has been any.
    pub(super) is_used: bool,
}

impl Calls for CallAnswers {
    fn answer(&self, call: Call) -> Option<&Value> {
        let known = self.known.get(&call);
        if known.is_some() {
            self.answered.borrow_mut().insert(call);
        } else if call.api == endpoint::ACKNOWLEDGES {
            self.missed.set(self.missed.take().or(Some(call)));
        }
        known?.as_ref()
    }
}

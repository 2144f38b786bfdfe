//! `ConcrntCall` (CIP-12 §4.2.5). The allowlist holds only `acknowledges`.

use std::{cell::Cell, collections::HashMap};

use precast_policy::{Call, Calls};
use precast_protocol::{Order, endpoint};
use precast_store::{Filter, Listing, Set, Side};
use serde_json::{Value, json};

use crate::{Result, view::View};

/// Past this many a view forgets its answers, since the rows of a page can each ask something else.
const MAX_ANSWERS: usize = 256;

/// The calls that a view has made, and the first that an evaluation has missed since.
#[derive(Default)]
pub(crate) struct Answers {
    known: HashMap<Call, Option<Value>>,
    missed: Cell<Option<Call>>,
}

impl Calls for Answers {
    fn answer(&self, call: Call) -> Option<&Value> {
        let known = self.known.get(&call);
        if known.is_none() && call.api == endpoint::ACKNOWLEDGES {
            self.missed.set(self.missed.take().or(Some(call)));
        }
        known?.as_ref()
    }
}

impl View<'_> {
    /// Makes the call that the last evaluation missed, and says whether there was one.
    pub(super) async fn answer_next_call(&mut self) -> Result<bool> {
        let Some(call) = self.answers.missed.take() else {
            if self.answers.known.len() > MAX_ANSWERS {
                self.answers.known.clear();
            }
            return Ok(false);
        };
        let answer = self.acknowledges(&call).await?;
        self.answers.known.insert(call, answer);
        Ok(true)
    }

    /// Unlike the endpoint it takes `from` and `to` together, as the CIP's own followers-only policy does.
    /// And an empty value matches nothing: a guest's CCID is empty, and must not pass for "anyone".
    async fn acknowledges(&mut self, call: &Call) -> Result<Option<Value>> {
        if !self.manages(&call.resolver).await? {
            return Ok(None);
        }
        let parameter = |wanted: &str| {
            call.parameters.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
        };
        let (set, author) = match (parameter("from"), parameter("to")) {
            (Some(from), to) if to.is_none() || from == call.resolver => (Set::Acks(Side::From, from), to),
            (from, Some(to)) => (Set::Acks(Side::To, to), from),
            _ => return Ok(None),
        };
        let listing = Listing {
            filter: Filter { schema: parameter("schema"), author },
            ..Listing::first(set, Order::Desc, 1)
        };
        // No operator can look inside an item, so only whether there is one matters.
        Ok(Some(self.snapshot.list(&listing).await?.iter().map(|_| json!({})).collect()))
    }
}

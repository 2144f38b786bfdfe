//! `ConcrntCall` (CIP-12 §4.2.5). The allowlist holds only `acknowledges`.

use precast_policy::Call;
use precast_protocol::{Ccid, Order};
use precast_store::{Filter, Listing, Set, Side};
use serde_json::json;

use super::view::AccessView;
use crate::{base::Result, engine::Home, remote::AckList};

/// Past this many a view forgets its answers, since the rows of a page can each ask something else.
const MAX_ANSWERS: usize = 256;

/// How an evaluation stands with its calls.
pub(super) enum Progress {
    /// It missed none.
    Complete,
    /// The one that it missed has been answered since.
    Answered,
    /// That one is still to be fetched.
    Waiting,
}

impl AccessView<'_> {
    /// Makes the call that the last evaluation missed.
    pub(super) async fn answer_next_call(&mut self) -> Result<Progress> {
        let Some(call) = self.answers.missed.take() else {
            if self.answers.known.len() > MAX_ANSWERS {
                self.answers.known.clear();
            }
            return Ok(Progress::Complete);
        };
        self.answers.is_used = true;
        let Some(has_any) = Box::pin(self.acknowledges(&call)).await? else { return Ok(Progress::Waiting) };
        // No operator can look inside an item, so only whether there is one matters.
        self.answers.known.insert(call, has_any.map(|has_any| if has_any { json!([{}]) } else { json!([]) }));
        Ok(Progress::Answered)
    }

    /// Whether any ack matches: `Some(None)` if the call fails, and `None` while it is being made.
    ///
    /// Unlike the endpoint it takes `from` and `to` together, as the CIP's own followers-only policy does.
    /// And an empty value matches nothing: a guest's CCID is empty, and must not pass for "anyone".
    async fn acknowledges(&mut self, call: &Call) -> Result<Option<Option<bool>>> {
        let parameter = |wanted: &str| {
            call.parameters.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
        };
        let (side, holder, party) = match (parameter("from"), parameter("to")) {
            (Some(from), to) if to.is_none() || from == call.resolver => (Side::From, from, to),
            (from, Some(to)) => (Side::To, to, from),
            _ => return Ok(Some(None)),
        };
        let schema = parameter("schema");
        if self.manages(&call.resolver).await? {
            let listing = Listing {
                filter: Filter { schema, author: party },
                ..Listing::first(Set::Acks(side, holder), Order::Desc, 1)
            };
            return Ok(Some(Some(!self.snapshot.list(&listing).await?.is_empty())));
        }
        let Home::Peer(peer) = self.home(&call.resolver, None).await? else { return Ok(Some(None)) };
        let can_match = holder.parse::<Ccid>().is_ok()
            && party != Some("")
            && schema.is_none_or(|schema| (1..=1024).contains(&schema.len()));
        if !can_match {
            return Ok(Some(Some(false)));
        }
        Ok(self.lookups.has_foreign_ack(
            peer,
            AckList { side, holder: holder.to_owned(), schema: schema.map(str::to_owned) },
            party,
        ))
    }
}

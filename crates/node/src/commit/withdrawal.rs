//! Withdraws a whole namespace, when its owner closes the account or moves to another server.

use precast_protocol::Order;
use precast_store::{Effect, Listing, Role, Set, Standing};

use super::Removal;
use crate::{Requester, Result, view::View, writer::Decision};

const ENTRIES_PER_READ: usize = 256;

/// All in one change, so that no record is left for a moment without the ancestor that protects it.
pub(crate) async fn withdraw_all(view: &mut View<'_>, ccid: &str, requester: &Requester) -> Result<Decision> {
    let has_moved = !view.names_us(ccid).await?;
    let mut removal = Removal::new(requester, Standing::Withdrawn);
    // The posts of someone who has moved live on at the new server, and so stay in timelines.
    removal.sweeps = !has_moved;
    let mut next = Some(Listing::first(Set::Log(Some(ccid)), Order::Asc, ENTRIES_PER_READ));
    while let Some(listing) = next {
        let mut entries = view.snapshot.list(&listing).await?;
        next = listing.after(&entries);
        entries
            .retain(|entry| entry.is_held() && !matches!(entry.role, Role::Entity(_) | Role::Delete { .. }));
        removal.remove(view, &entries).await?;
    }
    let mut decision = removal.finish();
    if has_moved {
        decision.events.clear();
    }
    Ok(decision)
}

/// Deletes and locks at the new home never reach this server, so it must stop showing its copy (CIP-3 §3.1).
pub(crate) async fn withdraw_if_moved(view: &mut View<'_>, ccid: &str) -> Result<Vec<Effect>> {
    if !view.has_moved_away(ccid).await? {
        return Ok(Vec::new());
    }
    // The requester matters only for rows in timelines, and those stay.
    Ok(withdraw_all(view, ccid, &Requester::guest()).await?.effects)
}

//! Checks that several kinds of document share.

use std::time::Duration;

use precast_protocol::{Order, Time};
use precast_store::{Filter, Listing, Name, Set};

use crate::{
    access::AccessView,
    base::{Error, Result},
};

/// §3.4: the reference value.
const MAX_AHEAD: Duration = Duration::from_hours(12);

/// Counts are answered whole, so their groups have a ceiling. A popular post has a hundred kinds of reaction.
const MAX_COUNTED_GROUPS: usize = 4096;
/// Keeps one user from taking all the groups. Past this many entries in a set, it can only join existing ones.
const MAX_GROUPS_OPENED_BY_ONE: usize = 128;

pub(super) async fn check_managed(view: &mut AccessView<'_>, owner: &str) -> Result<()> {
    if !view.manages(owner).await? {
        return Err(Error::Misdirected(format!("{owner} does not live here; send the commit to its server")));
    }
    Ok(())
}

/// `party` is what the set's [`Filter::author`] stands for.
pub(super) async fn check_countable(
    view: &mut AccessView<'_>,
    set: Set<'_>,
    party: &str,
    schema: &str,
    variant: &str,
) -> Result<()> {
    let groups = view.snapshot.counts(set).await?;
    if groups.len() < MAX_GROUPS_OPENED_BY_ONE
        || groups.iter().any(|group| group.schema == schema && group.variant == variant)
    {
        return Ok(());
    }
    let own = Listing {
        filter: Filter { schema: None, author: Some(party) },
        ..Listing::first(set, Order::Asc, MAX_GROUPS_OPENED_BY_ONE)
    };
    if groups.len() >= MAX_COUNTED_GROUPS || view.snapshot.list(&own).await?.len() == own.limit {
        return Err(Error::Refused(format!(
            "there are {} schemas and variants there already; use one of them",
            groups.len()
        )));
    }
    Ok(())
}

pub(super) fn check_not_ahead(name: &str, time: Time, now: Time) -> Result<()> {
    if time > now + MAX_AHEAD {
        return Err(Error::invalid(name, format!("more than 12 hours ahead of the server's time, {now}")));
    }
    Ok(())
}

/// §4: a record at `.concrnt/blocking/<ccid>` keeps that author out of the owner's namespace.
pub(super) async fn check_not_blocked(view: &mut AccessView<'_>, owner: &str, author: &str) -> Result<()> {
    let block = block_key(owner, author);
    // Anyone may write in the server's namespace, so a record there blocks nobody.
    if owner != author
        && !view.server.is_named(owner)
        && view.snapshot.entry(Name::Record(&block)).await?.is_some()
    {
        return Err(Error::Refused(format!("{owner} has blocked the author")));
    }
    Ok(())
}

pub(super) fn block_key(owner: &str, author: &str) -> String {
    format!("cckv://{owner}/.concrnt/blocking/{author}")
}

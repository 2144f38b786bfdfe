//! Which retired records a client has to be told of.
//!
//! A delete that the client did not need does its copy no harm, but it names a key. So it is left out where it is
//! certain that the client never got the record.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use precast_policy::{Action, Verdict};
use precast_protocol::key;
use precast_store::{Entry, Name, Record};

use super::token::Token;
use crate::{
    access::{AccessView, ActedOn, Case, Gate},
    base::{Error, Result},
    engine::Retirement,
};

/// The keys that the client may hold, and that have no readable record now.
pub(super) async fn needed_deletes<'r>(
    gate: &mut Gate<'_, '_>,
    retirements: &[&'r Retirement],
    token: &Token,
) -> Result<BTreeSet<&'r str>> {
    let names = Vec::from_iter(retirements.iter().map(|retired| Name::Record(&retired.key)));
    let current = gate.view.snapshot.entries(&names).await?;
    let current = gate.admit(current).await?;
    let gone = Vec::from_iter(
        retirements.iter().zip(current).filter(|(_, current)| current.is_none()).map(|(retired, _)| *retired),
    );

    let (mut needed, mut unchanged) = (BTreeSet::new(), BTreeSet::new());
    for (retired, is_readable) in gone.iter().zip(would_be_readable(gate, &gone).await?) {
        let parent = key::parent(&retired.key);
        if is_readable
            || (!unchanged.contains(&parent) && has_changed_above(gate.view, &retired.key, token).await?)
        {
            needed.insert(retired.key.as_str());
        } else {
            unchanged.insert(parent);
        }
    }
    Ok(needed)
}

/// Whether each would pass, if it were still at its key. One that cannot be judged counts as readable.
async fn would_be_readable(gate: &mut Gate<'_, '_>, retirements: &[&Retirement]) -> Result<Vec<bool>> {
    let name = |retired: &&Retirement| retired.cdid.parse().map(Name::Cdid).map_err(Error::internal);
    let entries =
        gate.view.snapshot.entries(&retirements.iter().map(name).collect::<Result<Vec<_>>>()?).await?;
    let records = Vec::from_iter(retirements.iter().map(|retired| {
        let (key, policy, distributes) =
            (retired.key.clone(), retired.policy.clone(), retired.distributes.clone());
        (Record { key, retain: false, policy, distributes, reference: None }, AtomicBool::new(false))
    }));
    let cases =
        retirements.iter().zip(&entries).zip(&records).map(|((retired, entry), (record, lacks_text))| {
            let acted = match entry {
                Some(entry) if !entry.is_tombstone() => ActedOn::Stored(entry),
                _ => ActedOn::Collected(&retired.author, lacks_text),
            };
            Case { action: Action::RecordRead, uri: &record.key, own: Some(record), acted }
        });
    let cases = Vec::from_iter(cases);
    let verdicts = gate.view.authorize(gate.requester, &cases).await?;
    Ok(verdicts
        .iter()
        .zip(&records)
        .map(|(verdict, (_, lacks_text))| *verdict == Verdict::Permitted || lacks_text.load(Relaxed))
        .collect())
}

/// If so, today's policies do not tell what the client was given.
async fn has_changed_above(view: &mut AccessView<'_>, uri: &str, token: &Token) -> Result<bool> {
    let names = Vec::from_iter(key::ancestors(uri).flat_map(|key| [Name::Record(key), Name::Deleted(key)]));
    let has_changed = |found: &[Option<Entry>]| match found {
        [Some(current), _] => current.received_at.unix_nanos() > token.caught_up_log_nanos,
        [None, Some(deleted)] => deleted.removed_at.is_none_or(|at| token.may_have_missed(at)),
        _ => false,
    };
    Ok(view.snapshot.entries(&names).await?.chunks(2).any(has_changed))
}

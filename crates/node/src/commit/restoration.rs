//! Brings back what left with a closed account, when its owner imports it.
//!
//! It was verified and authorised when it first came, and doing that again would fail: the subkey that signed
//! it may be gone by now. An export's replaced versions stay replaced, so the lines that count can come in an
//! order that was never valid. A document therefore brings along what protects it and what it hangs on.

use precast_protocol::{Cdid, key};
use precast_store::{Effect, Entry, Name, Role, Status};

use super::{checks::check_managed, decision::Decision};
use crate::{
    access::{AccessView, is_revocation},
    base::Result,
};

/// Restores a withdrawn record or association, unless something has taken its place.
pub(super) async fn decide(view: &mut AccessView<'_>, withdrawn: Entry) -> Result<Decision> {
    check_managed(view, withdrawn.owner()).await?;
    let mut restored = Vec::new();
    match &withdrawn.role {
        Role::Association(association) => {
            restored = withdrawn_on_the_way_to(view, &association.target).await?;
            let found = view
                .snapshot
                .entries(&[Name::Record(&association.target), Name::Association(association.identity)])
                .await?;
            let has_target =
                found[0].is_some() || restored.last().is_some_and(|last| last.href() == association.target);
            if !has_target || found[1].is_some() {
                return Ok(Decision::default());
            }
            restored.push(Entry { status: Status::Current, ..withdrawn });
        }
        Role::Record(record) if !has_lost_target(view, &withdrawn).await? => {
            restored = withdrawn_on_the_way_to(view, &record.key).await?;
            if !restored.iter().any(|entry| entry.cdid == withdrawn.cdid) {
                let last = view.snapshot.entry(Name::Deleted(&record.key)).await?;
                let is_revoked = restored.last().is_some_and(is_revocation);
                if record.retain && last.is_none_or(|last| last.status != Status::Deleted) {
                    restored.push(Entry { status: Status::Retained, ..withdrawn });
                } else if !is_revoked {
                    return Ok(Decision::default());
                }
            }
        }
        _ => {}
    }
    let mut rows = Vec::new();
    for entry in restored.iter().filter(|entry| entry.status == Status::Current) {
        rows.extend(withdrawn_references_to(view, entry).await?);
    }
    Ok(Decision::apply(restored.into_iter().chain(rows).map(|entry| Effect::Log(Box::new(entry))).collect()))
}

/// Makes a revocation current, unless it is.
pub(super) async fn revive_revocation(view: &mut AccessView<'_>, revocation: &Entry) -> Result<Decision> {
    match revocation.status {
        Status::Withdrawn => decide(view, revocation.clone()).await,
        _ => Ok(Decision::default()),
    }
}

/// The withdrawn records at and above `uri`, outermost first.
async fn withdrawn_on_the_way_to(view: &mut AccessView<'_>, uri: &str) -> Result<Vec<Entry>> {
    withdrawn_at(view, key::ancestors(uri).chain([uri]).collect()).await
}

/// The References that closing took out of others' timelines. They are in no export.
async fn withdrawn_references_to(view: &mut AccessView<'_>, target: &Entry) -> Result<Vec<Entry>> {
    let (href, mut keys) = (target.href(), Vec::new());
    for destination in target.distributes().iter().filter(|it| key::owner(it) != target.owner()) {
        // A timeline that has been withdrawn itself gets its rows back from its own owner.
        if view.manages(key::owner(destination)).await?
            && withdrawn_at(view, vec![destination]).await?.is_empty()
        {
            keys.push(format!("{destination}/{}", Cdid::hash_based(&href)));
        }
    }
    let mut rows = withdrawn_at(view, keys.iter().map(String::as_str).collect()).await?;
    rows.retain(|row| row.generated_href() == Some(&href));
    Ok(rows)
}

/// The records that held these keys when an account was closed, where the key has been empty ever since.
async fn withdrawn_at(view: &mut AccessView<'_>, keys: Vec<&str>) -> Result<Vec<Entry>> {
    let names: Vec<Name<'_>> = keys.iter().flat_map(|key| [Name::Record(key), Name::Deleted(key)]).collect();
    let found = view.snapshot.entries(&names).await?;
    let revive = |pair: &[Option<Entry>]| match pair {
        [None, Some(last)] if last.status == Status::Withdrawn && !last.is_tombstone() => {
            Some(Entry { status: Status::Current, ..last.clone() })
        }
        _ => None,
    };
    Ok(found.chunks(2).filter_map(revive).collect())
}

/// Whether it is a timeline's row for a local post that has gone in the meantime.
async fn has_lost_target(view: &mut AccessView<'_>, row: &Entry) -> Result<bool> {
    let Some(href) = row.generated_href() else { return Ok(false) };
    Ok(view.names_us(key::owner(href)).await? && view.held(&[href.parse()?]).await?[0].is_none())
}

//! Distribution (CIP-7 §4) as part of the document's own commit: into the timelines on this server, and into
//! the outbox for the others.

use std::time::Duration;

use precast_protocol::{Key, SignedDocument};
use precast_store::{Entry, Standing};

use super::{Commit, Operation, Removal, Submission, record::Place, reference::Target};
use crate::{Error, Requester, Result, delivery::Parcel, remote::Home, view::View, writer::Decision};

/// Puts a Reference to `entry` into each of its destinations, and takes away those to the document that it
/// replaces wherever they would now be wrong.
pub(super) async fn distribute(
    view: &mut View<'_>,
    commit: Commit<'_>,
    entry: &Entry,
    replaced: Option<&Entry>,
) -> Result<Decision> {
    let (href, mut decision) = (entry.href(), stale_rows(view, commit.author, entry, replaced).await?);
    if destinations(entry).is_empty() || !commit.route.is_live() {
        return Ok(decision);
    }
    let mut introduction = None;
    for destination in &commit.submission.document.distributes {
        if view.manages(destination.owner()).await? {
            match Error::tolerate(deliver(view, commit, entry, &href, destination).await)? {
                Ok(delivery) => decision.absorb(delivery),
                Err(refusal) => {
                    tracing::debug!(destination = ?destination.as_str(), reason = ?refusal.to_string(), "not delivered")
                }
            }
        } else if let Some(lane) = view.lane_of(destination.owner()).await?
            && let Ok(key) = destination.reference_key(&href)
        {
            if introduction.is_none() {
                introduction = commit.introduction(view).await?;
            }
            let reference = SignedDocument::generated_reference(
                &key,
                &href,
                &commit.submission.document.author,
                view.now,
            );
            let parcel = Parcel::made(reference, entry, view.now)?
                .bundling(introduction.clone())
                .bundling([(href.clone(), entry.cdid)]);
            decision.effects.push(parcel.post(&lane, Some(destination.owner()), view.now));
            if let (Some(_), Home::Peer(home)) = (entry.record(), view.home(destination.owner(), None).await?)
            {
                view.prefetch_policy(home, destination.as_str());
            }
        }
    }
    Ok(decision)
}

/// Takes away the References to a replaced document that `entry` will not take the place of.
pub(super) async fn stale_rows(
    view: &mut View<'_>,
    author: &Requester,
    entry: &Entry,
    replaced: Option<&Entry>,
) -> Result<Decision> {
    let mut removal = Removal::new(author, Standing::Deleted);
    if let Some(replaced) = replaced {
        let is_same_row = replaced.href() == entry.href();
        removal
            .sweep(view, replaced, |destination| !(is_same_row && destinations(entry).contains(destination)))
            .await?;
    }
    Ok(removal.finish())
}

/// CIP-6 §3.1: no Reference may point at a Reference.
fn destinations(entry: &Entry) -> &[String] {
    if entry.reference().is_some() { &[] } else { entry.distributes() }
}

/// §4.2 and §5: the Reference is an ordinary commit, under the destination's policy.
async fn deliver(
    view: &mut View<'_>,
    commit: Commit<'_>,
    target: &Entry,
    href: &str,
    destination: &Key,
) -> Result<Decision> {
    let key = destination.reference_key(href)?;
    let place = Place::read(view, key.as_str()).await?;
    // Two References at one key differ only in their time, and each needs a CDID of its own.
    let created_at =
        place.last_created_at().map_or(view.now, |last| view.now.max(last + Duration::from_millis(1)));
    let submission = Submission::new(SignedDocument::generated_reference(
        &key,
        href,
        &commit.submission.document.author,
        created_at,
    ))?;
    let Operation::Record(record) = &submission.operation else { unreachable!("a Reference is a record") };
    let target = Target { created_at: target.created_at, schema: target.schema.clone() };
    let admitted =
        place.admit(view, Commit { submission: &submission, ..commit }, record, Some(target)).await?;
    Ok(admitted.map(|entry| place.fill(entry)).unwrap_or_default())
}

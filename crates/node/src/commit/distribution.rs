//! Distribution (CIP-7 §4) as part of the document's own commit: into the timelines on this server, and into
//! the outbox for the others.

use std::time::Duration;

use precast_protocol::{Cdid, Key, SignedDocument, Warning};
use precast_store::{Entry, Name, Status};

use super::{
    context::Commit,
    decision::Decision,
    key_slot::{KeySlot, ReferenceTarget},
    removal::Removal,
    submission::{Operation, Submission},
};
use crate::{
    access::{AccessView, Requester},
    base::{Error, Result},
    engine::Home,
    fanout::{NewDelivery, queue_of},
};

/// Puts a Reference to `entry` into each of its destinations, and takes away those to the document that it
/// replaces wherever they would now be wrong.
pub(super) async fn distribute(
    view: &mut AccessView<'_>,
    commit: Commit<'_>,
    entry: &Entry,
    replaced: Option<&Entry>,
) -> Result<Decision> {
    let mut decision = remove_stale_references(view, commit.author, entry, replaced).await?;
    if entry.distributes().is_empty() || !commit.route.is_live() {
        return Ok(decision);
    }
    let mut author_entity = None;
    for destination in &commit.submission.document.distributes {
        match Error::tolerate(send(view, commit, entry, destination, &mut author_entity).await)? {
            Ok(sent) => decision.absorb(sent),
            // §4.2: a refusal does not fail the commit.
            Err(refusal) => {
                tracing::debug!(destination = ?destination.as_str(), reason = ?refusal.to_string(), "not delivered");
                decision.remarks.warnings.push(Warning::new(Warning::REFUSED, destination, refusal));
            }
        }
    }
    Ok(decision)
}

/// Sends to one destination. `author_entity` is read once for all of them.
async fn send(
    view: &mut AccessView<'_>,
    commit: Commit<'_>,
    entry: &Entry,
    destination: &Key,
    author_entity: &mut Option<(String, Cdid)>,
) -> Result<Decision> {
    let (href, owner) = (entry.href(), destination.owner());
    if destinations(entry).is_empty() {
        return Err(Error::Invalid("a Reference is not distributed (CIP-6 §3.1)".into()));
    }
    if view.manages(owner).await? {
        return deliver(view, commit, entry, &href, destination).await;
    }
    let Some(queue) = queue_of(view, owner).await? else {
        return Err(Error::Refused(format!("{owner} has closed its account")));
    };
    if author_entity.is_none() {
        *author_entity = commit.author_entity(view).await?;
    }
    let (key, author) = (destination.reference_key(&href)?, &commit.submission.document.author);
    let reference = SignedDocument::generated_reference(&key, &href, author, view.now);
    let delivery = NewDelivery::made(reference, entry, view.now)?
        .bundling(author_entity.clone())
        .bundling([(href, entry.cdid)]);
    let mut decision = Decision::apply(vec![delivery.enqueue(&queue, Some(owner), view.now)]);
    match view.home(owner, None).await? {
        Home::Peer(home) if entry.record().is_some() => {
            view.lookups.prefetch_policy(home, destination.as_str())
        }
        Home::Unknown => {
            let message = format!("no server is known for {owner}; the delivery waits for seven days");
            decision.remarks.warnings.push(Warning::new(Warning::UNKNOWN, destination, message));
        }
        _ => {}
    }
    Ok(decision)
}

/// Takes away the References to a replaced document that `entry` will not take the place of.
pub(super) async fn remove_stale_references(
    view: &mut AccessView<'_>,
    author: &Requester,
    entry: &Entry,
    replaced: Option<&Entry>,
) -> Result<Decision> {
    let mut removal = Removal::new(author, Status::Deleted);
    if let Some(replaced) = replaced {
        let is_same_row = replaced.href() == entry.href();
        removal
            .remove_references_to(view, replaced, |destination| {
                !(is_same_row && destinations(entry).contains(destination))
            })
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
    view: &mut AccessView<'_>,
    commit: Commit<'_>,
    target: &Entry,
    href: &str,
    destination: &Key,
) -> Result<Decision> {
    let key = destination.reference_key(href)?;
    let slot = KeySlot::read(view, key.as_str()).await?;
    // Two References at one key differ only in their time, and each needs a CDID of its own.
    let created_at =
        slot.last_created_at().map_or(view.now, |last| view.now.max(last + Duration::from_millis(1)));
    let submission = Submission::new(SignedDocument::generated_reference(
        &key,
        href,
        &commit.submission.document.author,
        created_at,
    ))?;
    let Operation::Record(record) = &submission.operation else { unreachable!("a Reference is a record") };
    let target = ReferenceTarget { created_at: target.created_at, schema: target.schema.clone() };
    let is_missing = destination.as_str() != href
        && view.snapshot.entry(Name::Record(destination.as_str())).await?.is_none();
    let admitted = slot.admit(view, Commit { submission: &submission, ..commit }, record, Some(target)).await;
    let admitted = admitted.map_err(|refusal| match refusal {
        Error::Refused(reason) if is_missing => {
            Error::Refused(format!("there is no record at this key, and {reason}"))
        }
        other => other,
    })?;
    let mut decision = match admitted {
        Some(entry) => slot.fill(view, entry).await?,
        None => Decision::default(),
    };
    if is_missing {
        let message = "there is no record at this key, so check its spelling. The row was made all the same, and \
                       no policy there protects the record";
        decision.remarks.warnings.push(Warning::new(Warning::MISSING, destination, message));
    }
    Ok(decision)
}

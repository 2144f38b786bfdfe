//! Distribution (CIP-7 §4) as part of the document's own commit: into the timelines on this server, and into
//! the outbox for the others.

use std::time::Duration;

use precast_protocol::{Cdid, Key, SignedDocument, Warning};
use precast_store::{Entry, Name, Standing};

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
    let mut decision = stale_rows(view, commit.author, entry, replaced).await?;
    if entry.distributes().is_empty() || !commit.route.is_live() {
        return Ok(decision);
    }
    let mut introduction = None;
    for destination in &commit.submission.document.distributes {
        match Error::tolerate(send(view, commit, entry, destination, &mut introduction).await)? {
            Ok(sent) => decision.absorb(sent),
            // §4.2: a refusal does not fail the commit.
            Err(refusal) => {
                tracing::debug!(destination = ?destination.as_str(), reason = ?refusal.to_string(), "not delivered");
                decision.warnings.push(Warning::new(Warning::REFUSED, destination, refusal));
            }
        }
    }
    Ok(decision)
}

/// Sends to one destination. `introduction` is read once for all of them.
async fn send(
    view: &mut View<'_>,
    commit: Commit<'_>,
    entry: &Entry,
    destination: &Key,
    introduction: &mut Option<(String, Cdid)>,
) -> Result<Decision> {
    let (href, owner) = (entry.href(), destination.owner());
    if destinations(entry).is_empty() {
        return Err(Error::Invalid("a Reference is not distributed (CIP-6 §3.1)".into()));
    }
    if view.manages(owner).await? {
        return deliver(view, commit, entry, &href, destination).await;
    }
    let Some(lane) = view.lane_of(owner).await? else {
        return Err(Error::Refused(format!("{owner} has closed its account")));
    };
    if introduction.is_none() {
        *introduction = commit.introduction(view).await?;
    }
    let (key, author) = (destination.reference_key(&href)?, &commit.submission.document.author);
    let reference = SignedDocument::generated_reference(&key, &href, author, view.now);
    let parcel = Parcel::made(reference, entry, view.now)?
        .bundling(introduction.clone())
        .bundling([(href, entry.cdid)]);
    let mut decision = Decision::apply(vec![parcel.post(&lane, Some(owner), view.now)]);
    match view.home(owner, None).await? {
        Home::Peer(home) if entry.record().is_some() => view.prefetch_policy(home, destination.as_str()),
        Home::Unknown => {
            let message = format!("no server is known for {owner}; the delivery waits for seven days");
            decision.warnings.push(Warning::new(Warning::UNKNOWN, destination, message));
        }
        _ => {}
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
    let is_missing = destination.as_str() != href
        && view.snapshot.entry(Name::Record(destination.as_str())).await?.is_none();
    let admitted =
        place.admit(view, Commit { submission: &submission, ..commit }, record, Some(target)).await;
    let admitted = admitted.map_err(|refusal| match refusal {
        Error::Refused(reason) if is_missing => {
            Error::Refused(format!("there is no record at this key, and {reason}"))
        }
        other => other,
    })?;
    let mut decision = admitted.map(|entry| place.fill(entry)).unwrap_or_default();
    if is_missing {
        let message = "there is no record at this key, so check its spelling. The row was made all the same, and \
                       no policy there protects the record";
        decision.warnings.push(Warning::new(Warning::MISSING, destination, message));
    }
    Ok(decision)
}

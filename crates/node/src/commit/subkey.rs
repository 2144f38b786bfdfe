//! What may be written where subkeys are kept, and what a revocation stops (CIP-13 §3, §4 and §8).

use precast_protocol::{Proof, Uri, key, schema};
use precast_store::{Effect, Entry, Name, Role, Status};

use super::{
    cleanup::finish_withdrawal_first,
    decision::Decision,
    route::Route,
    submission::{Operation, Submission},
};
use crate::{
    access::{AccessView, is_revocation, is_subkey_record},
    base::{Error, Result},
};

/// §8: a thief can date a document before the revocation. So a revoked subkey signs no new commit of a resident,
/// whatever its date. What a peer delivers, or what is restored by an import, goes by the subkey's period (§4.1).
pub(super) async fn check_not_revoked(
    view: &mut AccessView<'_>,
    submission: &Submission,
    route: &Route,
) -> Result<()> {
    let (Proof::Subkey { key, .. }, document) = (&submission.signed.proof, &submission.document) else {
        return Ok(());
    };
    let is_new_here = !route.restores(document)
        && view.names_us(document.author.as_str()).await?
        && view.manages(document.owner()).await?;
    // A malformed proof is refused when it is verified.
    let uri = key.parse::<Uri>().ok().map(|uri| uri.to_string_without_hint());
    let Some(uri) = uri.filter(|uri| is_new_here && key::owner(uri) == document.author.as_str()) else {
        return Ok(());
    };
    match view.subkey(&uri, "proof.key").await?.revoked_at {
        Some(time) => Err(Error::invalid("proof.key", format!("the subkey was revoked at {time}"))),
        None => Ok(()),
    }
}

/// A lost device can close the account, and must not be safe from revocation by that. The revocation is withdrawn at
/// once like all else, and returns in place of the Enact Document. `None` if the submission is anything else.
pub(super) async fn revoke_in_closed_account(
    view: &mut AccessView<'_>,
    submission: &Submission,
) -> Result<Option<Decision>> {
    let (Operation::Record(record), document) = (&submission.operation, &submission.document) else {
        return Ok(None);
    };
    let author = document.author.as_str();
    if document.schema != schema::REVOKED_SUBKEY
        || !view.names_us(author).await?
        || view.is_registered(author).await?
    {
        return Ok(None);
    }
    if let Some(step) = finish_withdrawal_first(view, author).await? {
        return Ok(Some(step));
    }
    // Parsing has verified that the key's owner signed it with the master key.
    let last = view.snapshot.entry(Name::Deleted(&record.key)).await?;
    let Some(last) = last.filter(|last| last.status == Status::Withdrawn && is_subkey_record(last)) else {
        return Err(Error::NotFound(format!("the closed account had no subkey at {}", record.key)));
    };
    check_replacement(submission, None, Some(&last))?;
    submission.precondition.check(&record.key, None)?;
    if last.created_at >= document.created_at {
        return Ok(Some(Decision::default()));
    }
    let entry = submission.entry(Role::Record(record.clone()));
    Ok(Some(Decision::apply(vec![
        Effect::Log(entry.into()),
        Effect::Retire(document.cdid, Status::Withdrawn),
    ])))
}

/// Revocation is one-way (§4), however the revocation is then overwritten or deleted.
pub(super) fn check_replacement(
    submission: &Submission,
    stored: Option<&Entry>,
    deleted: Option<&Entry>,
) -> Result<()> {
    if stored.or(deleted).is_some_and(is_revocation) {
        return Err(Error::invalid(
            "key",
            "the subkey there is revoked for good; enact a new one at a new key",
        ));
    }
    stored.map_or(Ok(()), |stored| check_removal(submission, stored))
}

/// A subkey can neither enact nor revoke (§6), so it must not do away with another subkey either.
pub(super) fn check_removal(submission: &Submission, stored: &Entry) -> Result<()> {
    let is_by_master_key = matches!(submission.signed.proof, Proof::Direct { .. })
        && submission.document.author.as_str() == stored.author;
    if is_subkey_record(stored) && !is_by_master_key {
        return Err(Error::Refused(
            "only its owner's master key may replace or delete a subkey's record".into(),
        ));
    }
    Ok(())
}

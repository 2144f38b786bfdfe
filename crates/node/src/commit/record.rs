//! Records (CIP-3 §3.4 and §4).

use precast_protocol::{Warning, key};
use precast_store::{Entry, Record, Reference, Status};

use super::{
    checks::check_managed, context::Commit, copies::store_policies, decision::Decision,
    distribution::distribute, key_slot::KeySlot, proof, reference, remote_deletes, remote_notices,
    restoration,
};
use crate::{access::AccessView, base::Result};

pub(super) async fn decide(
    view: &mut AccessView<'_>,
    commit: Commit<'_>,
    record: &Record,
) -> Result<Decision> {
    let target = match &record.reference {
        Some(reference) if reference.is_generated => Some(reference::verify_generated(view, commit).await?),
        other => {
            proof::verify(view, commit.submission).await?;
            match other {
                Some(reference) => reference::find_target(view, commit, reference).await?,
                None => None,
            }
        }
    };
    check_managed(view, key::owner(&record.key)).await?;
    if let (Some(Reference { href, is_generated: true }), Some(target)) = (&record.reference, &target)
        && remote_deletes::covers(view, commit.submission.document.author.as_str(), href, target.created_at)
            .await?
    {
        return Ok(Decision::default());
    }
    let slot = KeySlot::read(view, &record.key).await?;
    if commit.route.is_import_by(key::owner(&record.key))
        && let Some(revocation) = slot.revocation()
        && revocation.created_at > commit.submission.document.created_at
    {
        // An export may be older than the revocation. What the subkey signed in its time is verified by that too.
        return restoration::revive_revocation(view, revocation).await;
    }
    // An export holds replaced versions, which may have been collected. They must not take the key from the last one.
    let is_outdated = |last: &Entry| {
        last.status == Status::Withdrawn
            && !last.is_tombstone()
            && last.created_at > commit.submission.document.created_at
    };
    if !commit.route.is_live() && slot.deleted.as_ref().is_some_and(is_outdated) {
        return Ok(Decision::default());
    }
    let admitted = slot.admit(view, commit, record, target).await?;
    commit.submission.precondition.check(&record.key, slot.stored.as_ref())?;
    let Some(entry) = admitted else { return Ok(Decision::default()) };
    let copies = store_policies(view, record).await?;
    let distribution = distribute(view, commit, &entry, slot.stored.as_ref()).await?;
    let target = remote_notices::target_for_subscribers(view, commit, &entry).await?;
    let warning = replaced_policy_warning(view, &slot, record)?;
    let mut decision = slot.fill(view, entry).await?;
    decision.remarks.warnings.extend(warning);
    decision.events[0].foreign = target;
    decision.effects.extend(copies);
    decision.absorb(distribution);
    Ok(decision)
}

/// A deleted timeline goes on hiding what was sent to it, until its key is taken again. No client can see that.
fn replaced_policy_warning(
    view: &mut AccessView<'_>,
    slot: &KeySlot,
    record: &Record,
) -> Result<Option<Warning>> {
    let deleted = slot.deleted.as_ref().filter(|_| slot.stored.is_none()).and_then(Entry::record);
    let Some(deleted) = deleted.filter(|deleted| deleted.policy != record.policy) else { return Ok(None) };
    if !view.policy_governs_reads(deleted.policy.as_deref())? {
        return Ok(None);
    }
    let message = "the deleted record at this key had a policy about reading. That no longer applies, also to any \
                   records that were sent to it as a timeline";
    Ok(Some(Warning::new(Warning::POLICY_REPLACED, &record.key, message)))
}

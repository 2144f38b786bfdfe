//! Deletes (CIP-4). A range goes whole or not at all, since a decision is applied as one.

use precast_store::{Effect, Entry, Name, Role, Status};

use super::{
    checks::{check_managed, check_not_blocked},
    context::Commit,
    decision::Decision,
    delete_target::DeleteTarget,
    key_slot::version_time,
    proof,
    propagation::Propagation,
    remote_notices,
    removal::Removal,
    subkey,
};
use crate::{
    access::{AccessView, Gate, Permission, refusal},
    base::{Error, Result},
};

/// Bounds how many of a range's documents are in memory at once.
const DOCUMENTS_PER_READ: usize = 256;

pub(super) async fn decide(
    view: &mut AccessView<'_>,
    commit: Commit<'_>,
    target: &DeleteTarget,
) -> Result<Decision> {
    let Commit { submission, author, .. } = commit;
    proof::verify(view, submission).await?;
    let owner = submission.document.owner();
    if !view.manages(owner).await? {
        if submission.must_take_effect {
            check_managed(view, owner).await?;
        }
        return remote_notices::decide_delete(view, commit, target).await;
    }
    let mut propagation = Propagation::new(commit, target);
    let mut removal = Removal::new(author, Status::Deleted);
    let mut first: Option<Entry> = None;
    for cdids in target.list(view).await?.chunks(DOCUMENTS_PER_READ) {
        let names: Vec<Name<'_>> = cdids.iter().copied().map(Name::Cdid).collect();
        let mut entries: Vec<Entry> = view.snapshot.entries(&names).await?.into_iter().flatten().collect();
        // An imported delete is history, and did not mean what has been written since.
        entries
            .retain(|entry| commit.route.is_live() || version_time(entry) <= submission.document.created_at);
        authorize_delete(view, commit, &entries).await?;
        removal.remove(view, &entries).await?;
        propagation.add(view, &entries).await?;
        first =
            first.into_iter().chain(entries).min_by(|left, right| answer_rank(left).cmp(&answer_rank(right)));
    }
    if let Some(key) = target.single_key().filter(|_| submission.precondition.is_given()) {
        submission.precondition.check(key, view.snapshot.entry(Name::Record(key)).await?.as_ref())?;
    }
    let entry = submission.entry(Role::Delete { owner: owner.to_owned() });
    let Some(first) = first else {
        // Its target may have been collected. Unless it is logged, anyone could replay it on a later record.
        if commit.route.is_import_by(owner) {
            return Ok(Decision::apply(vec![Effect::Log(Box::new(entry))]));
        }
        return Err(Error::NotFound(format!("there is nothing to delete at {}", submission.document.value)));
    };
    let deliveries = propagation.finish(view, &entry).await?;
    // A moderator may delete what it may not read, and is then answered with its own document.
    let deleted = Gate { view, requester: author }.admit_one(first).await?;
    let mut decision = Decision::apply(vec![Effect::Log(Box::new(entry))]);
    decision.remarks.deleted = deleted;
    decision.effects.extend(deliveries);
    decision.absorb(removal.finish());
    Ok(decision)
}

/// §3: the requester is the delete's author, and `self` is each stored document.
async fn authorize_delete(
    view: &mut AccessView<'_>,
    Commit { submission, author, .. }: Commit<'_>,
    entries: &[Entry],
) -> Result<()> {
    let document = &submission.document;
    // A blocked author can still withdraw its own documents.
    if entries.iter().any(|entry| entry.author != document.author.as_str()) {
        check_not_blocked(view, document.owner(), document.author.as_str()).await?;
    }
    let verdicts =
        view.authorize_stored(author, Permission::Delete, &entries.iter().collect::<Vec<_>>()).await?;
    for (entry, verdict) in entries.iter().zip(verdicts) {
        let action = Permission::Delete.action(entry);
        refusal(
            verdict,
            action.ok_or_else(|| Error::invalid("value", "only records and associations can be deleted"))?,
            &entry.href(),
        )?;
        subkey::check_removal(submission, entry)?;
    }
    Ok(())
}

/// §4.2: the answer is the document whose URI sorts first. Of its versions, the newest.
fn answer_rank(entry: &Entry) -> impl Ord {
    (entry.record().map(|record| &record.key), std::cmp::Reverse(entry.received_at))
}

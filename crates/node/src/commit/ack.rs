//! Acks (CIP-10). They are not under policy, and each side keeps its own state.

use precast_protocol::Document;
use precast_store::{Ack, Effect, Entry, Name, Role, Set, Side, Status};

use super::{
    checks::{check_countable, check_managed, check_not_blocked},
    context::Commit,
    decision::Decision,
    distribution::distribute,
    entity, proof,
    roles::parse_ack,
    submission::{Submission, entry_of},
};
use crate::{
    access::AccessView,
    base::{Error, Result},
    fanout::{NewDelivery, queue_of},
};

/// The author's side, and with it the other side or its delivery (§5).
pub(super) async fn decide(view: &mut AccessView<'_>, commit: Commit<'_>, ack: &Ack) -> Result<Decision> {
    let (submission, from) = (commit.submission, commit.submission.document.author.as_str());
    proof::verify(view, submission).await?;
    check_managed(view, from).await?;
    // A blocked follower can still leave.
    if ack.is_on {
        check_not_blocked(view, &ack.to, from).await?;
    }
    let Some((entry, replaced)) = next_version(view, submission.entry(Role::Ack(ack.clone())), ack).await?
    else {
        return Ok(Decision::default());
    };
    let distribution = distribute(view, commit, &entry, replaced.as_ref()).await?;
    let mut decision = log((entry.clone(), replaced));
    // §5: after an import, the other side's copy comes from that side's own.
    if commit.route.is_live() && view.manages(&ack.to).await? {
        let acked = submission.signed.derive_acked()?;
        let document = acked.parse()?;
        let other_side = parse_ack(&document)?;
        let entry = entry_of(&acked, &document, Role::Ack(other_side.clone()));
        decision.absorb(next_version(view, entry, &other_side).await?.map(log).unwrap_or_default());
    } else if commit.route.is_live()
        && let Some(queue) = queue_of(view, &ack.to).await?
    {
        let delivery = NewDelivery::made(submission.signed.derive_acked()?, &entry, view.now)?;
        decision.effects.push(delivery.bundling(commit.author_entity(view).await?).enqueue(
            &queue,
            Some(&ack.to),
            view.now,
        ));
    }
    decision.absorb(distribution);
    Ok(decision)
}

/// The acknowledged entity's side (§5.2).
pub(super) async fn decide_acked(
    view: &mut AccessView<'_>,
    submission: &Submission,
    ack: &Ack,
    original: &Submission,
) -> Result<Decision> {
    check_managed(view, &ack.to).await?;
    // The author need not be known, unless a subkey has to be found.
    let adoption = Error::tolerate(entity::adopt(view, submission).await)?;
    let sender = original.document.author.as_str();
    view.check_allowed(sender).await?;
    match (view.entity(sender).await?.map(|entity| entity.domain.clone()), &adoption) {
        (Some(domain), _) => view.check_allowed(&domain).await?,
        (None, Err(blocked @ Error::Refused(_))) => return Err(blocked.clone()),
        (None, _) => {}
    }
    if let Err(error) = proof::verify(view, original).await {
        return Err(adoption.err().filter(|cause| matches!(cause, Error::Unavailable(_))).unwrap_or(error));
    }
    let Document { author, schema, created_at, cdid, .. } = &original.document;
    if view.manages(author.as_str()).await? {
        let state = Name::Ack { side: Side::From, from: author.as_str(), to: &ack.to, schema };
        match view.snapshot.entry(state).await? {
            Some(state) if state.created_at > *created_at => return Ok(Decision::default()),
            Some(state) if state.cdid == *cdid => {}
            // The exemption from blocks is for what the author's server has accepted, and we have not.
            _ if ack.is_on => check_not_blocked(view, &ack.to, author.as_str()).await?,
            _ => {}
        }
    }
    let Some(state) = next_version(view, submission.entry(Role::Ack(ack.clone())), ack).await? else {
        return Ok(Decision::default());
    };
    let mut decision = Decision::apply(adoption.unwrap_or_default());
    decision.absorb(log(state));
    Ok(decision)
}

/// The new state and the one that it replaces, unless that one is as late (§4).
async fn next_version(
    view: &mut AccessView<'_>,
    entry: Entry,
    ack: &Ack,
) -> Result<Option<(Entry, Option<Entry>)>> {
    let stored = view
        .snapshot
        .entry(Name::Ack { side: ack.side, from: &entry.author, to: &ack.to, schema: &entry.schema })
        .await?;
    if stored.as_ref().is_some_and(|stored| stored.created_at >= entry.created_at) {
        return Ok(None);
    }
    if ack.is_on {
        let other = if ack.side == Side::From { &ack.to } else { &entry.author };
        check_countable(view, Set::Acks(ack.side, entry.owner()), other, &entry.schema, "").await?;
    }
    Ok(Some((entry, stored)))
}

fn log((entry, replaced): (Entry, Option<Entry>)) -> Decision {
    let retired = replaced.map(|replaced| Effect::Retire(replaced.cdid, Status::Forgotten));
    Decision::apply([Effect::Log(Box::new(entry))].into_iter().chain(retired).collect())
}

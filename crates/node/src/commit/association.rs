//! Associations (CIP-9 §3).

use precast_policy::Action;
use precast_protocol::{Document, key};
use precast_store::{Association, Effect, Name, Role, Set};

use super::{
    checks::{check_countable, check_managed, check_not_blocked},
    cleanup::finish_first,
    context::Commit,
    decision::Decision,
    distribution::distribute,
    proof, remote_notices,
};
use crate::{
    access::{AccessView, ActedOn, Case},
    base::{Error, Result},
    engine::{Announcement, RemovalScope},
    fanout::{NewDelivery, queues_of},
};

pub(super) async fn decide(
    view: &mut AccessView<'_>,
    commit: Commit<'_>,
    association: &Association,
) -> Result<Decision> {
    let (submission, uri) = (commit.submission, association.target.as_str());
    proof::verify(view, submission).await?;
    if let Err(error) = check_managed(view, key::owner(uri)).await {
        return remote_notices::decide_association(view, commit, uri).await?.ok_or(error);
    }
    check_not_blocked(view, key::owner(uri), submission.document.author.as_str()).await?;
    let names = [Name::Record(uri), Name::Association(association.identity), Name::Deleted(uri)];
    let mut found = view.snapshot.entries(&names).await?;
    let (predecessor, duplicate, Some(target)) = (found.remove(2), found.remove(1), found.remove(0)) else {
        return Err(Error::NotFound(format!("associate: there is no record at {uri}")));
    };
    // An import has the likes that came before the take-down.
    if commit.route.is_live() && view.is_hidden(&target).await? {
        return Err(Error::NotFound(format!("associate: there is no record at {uri}")));
    }
    let case = Case {
        action: Action::AssociationCreate,
        uri,
        own: target.record(),
        acted: ActedOn::Submitted(&submission.signed, &submission.document),
    };
    view.require(commit.author, case).await?;
    // Those of a deleted record at this key may not all be gone yet.
    if predecessor.is_some()
        && let Some(step) = finish_first(view, &RemovalScope::Associations(uri.to_owned())).await?
    {
        return Ok(step);
    }
    if duplicate.is_some() {
        return Ok(Decision::default());
    }
    let Document { author, schema, .. } = &submission.document;
    check_countable(view, Set::Associations(uri, None), author.as_str(), schema, &association.variant)
        .await?;

    let entry = submission.entry(Role::Association(association.clone()));
    let (events, distribution) =
        (Announcement::associated(&entry, &target, view.now), distribute(view, commit, &entry, None).await?);
    // §3.2: a timeline's own server tells its subscribers.
    let mut notices = Vec::new();
    for (queue, owner) in
        queues_of(view, if commit.route.is_live() { target.distributes() } else { &[] }).await?
    {
        let delivery = NewDelivery::logged(&entry)
            .bundling(commit.author_entity(view).await?)
            .bundling([(uri.to_owned(), target.cdid)]);
        notices.push(delivery.enqueue(&queue, owner, view.now));
    }
    let mut decision = Decision { events, ..Decision::apply(vec![Effect::Log(Box::new(entry))]) };
    decision.effects.extend(notices);
    decision.absorb(distribution);
    Ok(decision)
}

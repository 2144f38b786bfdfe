//! What every kind of document goes through before its own rules apply (CIP-3).

use precast_store::{Effect, Name, Role, Status};

use super::{
    ack, association,
    checks::check_not_ahead,
    cleanup::finish_withdrawal_first,
    context::{Commit, CommitServices},
    decision::Decision,
    delete, entity,
    hidden_writes::{silence_if_hidden, take_down_again},
    quota::check_quota,
    record, remote_notices, restoration,
    route::Route,
    subkey,
    submission::{Operation, Submission},
};
use crate::{
    access::AccessView,
    base::{BACKDATE_WINDOW, Error, Result},
    engine::signed_document,
    fanout::{DELIVERIES, notification_effects},
};

pub(super) async fn decide(
    view: &mut AccessView<'_>,
    services: &CommitServices,
    submission: &Submission,
    route: &Route,
) -> Result<Decision> {
    let mut decision = decide_document(view, services, submission, route).await?;
    if decision.is_preparatory {
        return Ok(decision);
    }
    if !route.is_operators_import() {
        let quota_effect = check_quota(view, submission, &decision.effects).await?;
        decision.effects.extend(quota_effect);
    }
    if route.is_live() {
        services.peer_limiter.charge(view, submission, &decision).await?;
        if !silence_if_hidden(view, &mut decision).await? {
            let notifications = notification_effects(view, &decision.effects).await?;
            decision.effects.extend(notifications);
        }
        if !decision.effects.is_empty() || !decision.events.is_empty() {
            decision.effects.extend(end_pause_of_home(view, submission.document.author.as_str()).await?);
        }
    } else {
        let takedowns = take_down_again(view, &decision.effects).await?;
        decision.effects.extend(takedowns);
        decision.events.clear();
    }
    Ok(decision)
}

/// A verified commit of a peer's user shows that the peer is back.
async fn end_pause_of_home(view: &mut AccessView<'_>, author: &str) -> Result<Option<Effect>> {
    let home = view.entity(author).await?.map(|entity| entity.domain.clone());
    let Some(peer) = home.filter(|home| !view.server.is_named(home)) else { return Ok(None) };
    let now = view.now;
    DELIVERIES.end_pause(&mut *view.snapshot, &peer, now).await
}

async fn decide_document(
    view: &mut AccessView<'_>,
    services: &CommitServices,
    submission: &Submission,
    route: &Route,
) -> Result<Decision> {
    let document = &submission.document;
    // §3.4: the log is the guard against replay. What left with a closed account may come back with its owner.
    let logged = view.snapshot.entry(Name::Cdid(document.cdid)).await?;
    // Its owner's import may bring a taken-down record again, whose policy what is below it needs.
    let stays_gone =
        |status| status == Status::Deleted || (status == Status::Forgotten && !route.restores(document));
    if logged.as_ref().is_some_and(|logged| logged.is_tombstone() && stays_gone(logged.status)) {
        return Ok(Decision::default());
    }
    if let Some(logged) = logged.filter(|logged| !logged.is_tombstone()) {
        if signed_document(&logged)?.document != submission.signed.document {
            return Err(Error::invalid("document", "a different document has this CDID"));
        }
        // The Go reference server sends one delete once for each of its targets.
        if let (Operation::Delete(target), true) = (&submission.operation, route.is_live())
            && !view.manages(logged.owner()).await?
        {
            return remote_notices::decide_repeated_delete(view, services, submission, target).await;
        }
        if !(logged.status == Status::Withdrawn && route.is_import_by(logged.owner())) {
            return Ok(Decision::default());
        }
        // An ack has a state on the other side too, which may have moved on.
        if !matches!(logged.role, Role::Ack(_)) {
            return restoration::decide(view, logged).await;
        }
    }
    check_not_ahead("createdAt", document.created_at, view.now)?;
    // What another server has accepted is kept whole.
    if !route.restores(document) && !matches!(submission.operation, Operation::Acked(..)) {
        document.check_distributes()?;
    }
    let decision = match &submission.operation {
        // These two are exempt from the backdate window, and need no known author (CIP-10 §5.2).
        Operation::Entity(entity) => match finish_withdrawal_first(view, document.author.as_str()).await? {
            Some(step) => step,
            None => Decision::apply(entity::decide_alone(view, submission, entity).await?),
        },
        Operation::Acked(ack, original) => {
            subkey::check_not_revoked(view, original, route).await?;
            ack::decide_acked(view, submission, ack, original).await?
        }
        _ => decide_authored(view, services, submission, route).await?,
    };
    let has_versions = !matches!(submission.operation, Operation::Delete(_) | Operation::Association(_));
    if submission.must_take_effect && !decision.is_preparatory && has_versions && decision.effects.is_empty()
    {
        return Err(Error::Outdated("createdAt: not later than that of the version that it would replace; sign it again with a later time".into()));
    }
    Ok(decision)
}

async fn decide_authored(
    view: &mut AccessView<'_>,
    services: &CommitServices,
    submission: &Submission,
    route: &Route,
) -> Result<Decision> {
    if submission.document.created_at < view.now - BACKDATE_WINDOW && !route.restores(&submission.document) {
        return Err(Error::invalid(
            "createdAt",
            format!("more than 7 days before the server's time, {}", view.now),
        ));
    }
    if let Some(revoked) = subkey::revoke_in_closed_account(view, submission).await? {
        return Ok(revoked);
    }
    let (author, adoption) = entity::author(view, submission, route.hint()).await?;
    subkey::check_not_revoked(view, submission, route).await?;
    let adopted = adoption
        .iter()
        .find_map(|effect| if let Effect::Log(entity) = effect { Some(entity.cdid) } else { None });
    let commit = Commit { submission, author: &author, adopted, route, services };
    let mut decision = match &submission.operation {
        Operation::Record(record) => record::decide(view, commit, record).await?,
        Operation::Delete(target) => delete::decide(view, commit, target).await?,
        Operation::Association(association) => association::decide(view, commit, association).await?,
        Operation::Ack(ack) => ack::decide(view, commit, ack).await?,
        Operation::Entity(_) | Operation::Acked(..) => unreachable!("decided by the caller"),
    };
    if !decision.effects.is_empty() {
        decision.effects.splice(..0, adoption);
    }
    Ok(decision)
}

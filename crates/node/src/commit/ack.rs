//! Acks (CIP-10). They are not under policy, and each side keeps its own state.

use precast_protocol::{Document, Key, Kind, Owner, Resource, Uri};
use precast_store::{Ack, Effect, Entry, Name, Role, Set, Side, Standing};

use super::{
    Commit, Operation, Submission, check_countable, check_managed, check_not_blocked,
    distribution::distribute, entity, proof,
};
use crate::{Error, Result, delivery::Parcel, view::View, writer::Decision};

pub(super) fn parse(document: &Document) -> Result<Ack> {
    let Some(Ok(Uri { owner: Owner::Entity(to), resource: Resource::Owner, .. })) =
        document.associate.as_deref().map(str::parse)
    else {
        return Err(Error::invalid("associate", "an ack needs cckv://<ccid>, with no key"));
    };
    if document.schema.is_empty() {
        return Err(Error::invalid("schema", "an ack needs one, to say what sort it is"));
    }
    let side = if matches!(document.kind, Kind::Ack | Kind::Unack) { Side::From } else { Side::To };
    let destinations = document.distributes.iter().filter(|_| side == Side::From);
    let is_on = matches!(document.kind, Kind::Ack | Kind::Acked);
    Ok(Ack { side, to: to.to_string(), is_on, distributes: destinations.map(Key::to_string).collect() })
}

/// The author's side, and with it the other side or its delivery (§5).
pub(super) async fn decide(view: &mut View<'_>, commit: Commit<'_>, ack: &Ack) -> Result<Decision> {
    let (submission, from) = (commit.submission, commit.submission.document.author.as_str());
    proof::verify(view, submission).await?;
    check_managed(view, from).await?;
    // A blocked follower can still leave.
    if ack.is_on {
        check_not_blocked(view, &ack.to, from).await?;
    }
    let Some((entry, replaced)) = succeed(view, submission, ack).await? else {
        return Ok(Decision::default());
    };
    let distribution = distribute(view, commit, &entry, replaced.as_ref()).await?;
    let mut decision = log((entry.clone(), replaced));
    // §5: after an import, the other side's copy comes from that side's own.
    if commit.route.is_live() && view.manages(&ack.to).await? {
        let acked = Submission::new(submission.signed.derive_acked()?)?;
        let Operation::Acked(ack, _) = &acked.operation else { unreachable!("an ack derives an acked") };
        decision.absorb(succeed(view, &acked, ack).await?.map(log).unwrap_or_default());
    } else if commit.route.is_live()
        && let Some(lane) = view.lane_of(&ack.to).await?
    {
        let parcel = Parcel::made(submission.signed.derive_acked()?, &entry, view.now)?;
        decision.effects.push(parcel.bundling(commit.introduction(view).await?).post(
            &lane,
            Some(&ack.to),
            view.now,
        ));
    }
    decision.absorb(distribution);
    Ok(decision)
}

/// The acknowledged entity's side (§5.2).
pub(super) async fn decide_acked(
    view: &mut View<'_>,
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
    let Some(state) = succeed(view, submission, ack).await? else { return Ok(Decision::default()) };
    let mut decision = Decision::apply(adoption.unwrap_or_default());
    decision.absorb(log(state));
    Ok(decision)
}

/// The new state and the one that it replaces, unless that one is as late (§4).
async fn succeed(
    view: &mut View<'_>,
    submission: &Submission,
    ack: &Ack,
) -> Result<Option<(Entry, Option<Entry>)>> {
    let entry = submission.entry(Role::Ack(ack.clone()));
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
    let retired = replaced.map(|replaced| Effect::Retire(replaced.cdid, Standing::Forgotten));
    Decision::apply([Effect::Log(Box::new(entry))].into_iter().chain(retired).collect())
}

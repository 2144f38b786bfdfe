//! What moderation changes about a commit.

use precast_protocol::Time;
use precast_store::{Effect, Entry, Role};

use super::decision::Decision;
use crate::{
    access::{AccessView, COLLECTED_KEYS, COLLECTED_TAKEDOWNS, HIDDEN, Hiding, Subject, can_be_hidden},
    base::Result,
    fanout::DELIVERIES,
};

/// A hidden document is stored, but nobody is told of it. Says whether the commit is of one.
pub(super) async fn silence_if_hidden(view: &mut AccessView<'_>, decision: &mut Decision) -> Result<bool> {
    let Some(hidden) = view.hidden().await? else { return Ok(false) };
    let logged = logged_by(&decision.effects);
    if !hidden.test(view, &logged).await?.contains(&true) {
        return Ok(false);
    }
    // The other side has to learn that a follow has ended.
    if !logged.iter().any(|entry| matches!(&entry.role, Role::Ack(ack) if !ack.is_on)) {
        decision.effects.retain(|effect| DELIVERIES.queue_filled_by(effect).is_none());
    }
    decision.events.clear();
    Ok(true)
}

/// The effects that take down again what an import brings back after it was collected. Refusing it would leave the records
/// below it without its policy.
pub(super) async fn take_down_again(view: &mut AccessView<'_>, effects: &[Effect]) -> Result<Vec<Effect>> {
    let (logged, mut hidings) = (logged_by(effects), Vec::new());
    let cdids = Vec::from_iter(logged.iter().map(|entry| entry.cdid.to_string()));
    for (entry, reason) in
        logged.into_iter().zip(COLLECTED_TAKEDOWNS.get_all(&mut *view.snapshot, &cdids).await?)
    {
        let subject = Subject::Document(entry.href());
        let at_key = COLLECTED_KEYS.get(&mut *view.snapshot, &subject.key()).await?;
        let at_key =
            at_key.filter(|it| can_be_hidden(entry) && entry.created_at.unix_nanos() <= it.dated_until_nanos);
        let Some(reason) = reason.or(at_key.map(|hiding| hiding.reason)) else { continue };
        let stored = HIDDEN.get(&mut *view.snapshot, &subject.key()).await?;
        let mut hiding = stored.unwrap_or_else(|| Hiding::new(subject, &reason, Time::from_unix_nanos(0)));
        hiding.cover(entry);
        hidings.extend(hiding.store());
    }
    Ok(hidings)
}

fn logged_by(effects: &[Effect]) -> Vec<&Entry> {
    effects
        .iter()
        .filter_map(|effect| if let Effect::Log(entry) = effect { Some(&**entry) } else { None })
        .collect()
}

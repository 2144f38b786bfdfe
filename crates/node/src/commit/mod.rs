//! Commit (CIP-3): what every kind goes through before its own rules apply.

mod delete;
mod entity;
mod proof;
mod record;
mod reference;
mod subkey;
mod submission;

use std::{sync::Arc, time::Duration};

pub(crate) use entity::decide as decide_entity;
use precast_protocol::{Kind, Time};
use precast_store::Name;
pub(crate) use submission::{Operation, Submission};

use crate::{
    Error, Node, Result,
    view::{View, signed_document},
    writer::{Decision, Outcome, Write},
};

/// §3.4: the reference values.
const MAX_AHEAD: Duration = Duration::from_hours(12);
const BACKDATE_WINDOW: Duration = Duration::from_hours(7 * 24);

impl Node {
    /// Commits each body in turn, and gives the JSON that answers it (§3.3).
    ///
    /// Each sees those before it and fails alone. They share an fsync, and all are on disk when this returns.
    pub async fn commit(&self, bodies: &[impl AsRef<[u8]>]) -> Vec<Result<Vec<u8>>> {
        let mut submissions = Vec::with_capacity(bodies.len());
        for body in bodies {
            submissions.push(Submission::parse(body.as_ref()).map(Arc::new));
            // Recovering a signature is the costliest thing that a request does.
            if submissions.len() % 16 == 0 {
                tokio::task::yield_now().await;
            }
        }
        let writes = submissions.iter().flatten().cloned().map(Write::Commit).collect();
        let mut outcomes = self.write(writes).await.into_iter();
        let answer = |submission: Result<Arc<Submission>>| {
            let submission = submission?;
            Ok(answer(&submission, outcomes.next().expect("each write has an outcome")?))
        };
        submissions.into_iter().map(answer).collect()
    }
}

fn answer(submission: &Submission, outcome: Outcome) -> Vec<u8> {
    if let Some(deleted) = outcome.deleted {
        return deleted.to_json();
    }
    let document = &submission.document;
    let mut signed = submission.signed.clone();
    // A no-op may have stored nothing, and then these addresses would lead elsewhere.
    let has_addresses = outcome.is_applied && document.kind != Kind::Delete;
    signed.cckv = document.key.as_ref().filter(|_| has_addresses).map(ToString::to_string);
    signed.ccfs = has_addresses.then(|| document.ccfs());
    serde_json::to_vec(&signed).expect("it was JSON when it came")
}

pub(crate) async fn decide(view: &mut View<'_>, submission: &Submission) -> Result<Decision> {
    let document = &submission.document;
    // §3.4: the log is the guard against replay.
    if let Some(logged) = view.snapshot.entry(Name::Cdid(document.cdid)).await? {
        if signed_document(&logged)?.document != submission.signed.document {
            return Err(Error::invalid("document", "a different document has this CDID"));
        }
        return Ok(Decision::default());
    }
    if let Operation::Entity(entity) = &submission.operation {
        return entity::decide(view, submission, entity, false).await.map(Decision::apply);
    }
    check_not_ahead("createdAt", document.created_at, view.now)?;
    if document.created_at < view.now - BACKDATE_WINDOW {
        return Err(Error::invalid(
            "createdAt",
            format!("more than 7 days before the server's time, {}", view.now),
        ));
    }
    let (author, adoption) = entity::author(view, submission).await?;
    let mut decision = match &submission.operation {
        Operation::Record(record) => record::decide(view, submission, record, &author).await?,
        Operation::Delete(target) => delete::decide(view, submission, target, &author).await?,
        Operation::Entity(_) => unreachable!("decided above"),
    };
    if !decision.effects.is_empty() {
        decision.effects.splice(..0, adoption);
    }
    Ok(decision)
}

fn check_not_ahead(name: &str, time: Time, now: Time) -> Result<()> {
    if time > now + MAX_AHEAD {
        return Err(Error::invalid(name, format!("more than 12 hours ahead of the server's time, {now}")));
    }
    Ok(())
}

/// §4: a record at `.concrnt/blocking/<ccid>` keeps that author out of the owner's namespace.
async fn check_not_blocked(view: &mut View<'_>, owner: &str, author: &str) -> Result<()> {
    let block = format!("cckv://{owner}/.concrnt/blocking/{author}");
    // Anyone may write in the server's namespace, so a record there blocks nobody.
    if owner != author
        && !view.is_this_server(owner)
        && view.snapshot.entry(Name::Record(&block)).await?.is_some()
    {
        return Err(Error::Refused(format!("{owner} has blocked the author")));
    }
    Ok(())
}

//! Sends one delivery once, and tells what the answer means (CIP-7 §4.2.1).

use std::time::Duration;

use precast_client::{Error as ClientError, Request};
use precast_protocol::{Ccid, Host, key};

use super::{
    delivery::{DELIVERIES, Delivery},
    held_back::resend_held_back,
    queues::queue_for,
};
use crate::{
    access::blocked_message,
    base::{Error, PEER_UNAVAILABLE, Result},
    engine::{Database, FindHome, Job, JobHandler, JobKind, JobOutcome},
    remote::Purpose,
};

pub(crate) struct DeliverySender(pub(crate) Database);

impl JobHandler for DeliverySender {
    type Work = Delivery;

    const KIND: JobKind<Delivery> = DELIVERIES;

    async fn run(&self, queue: &str, job: &Job<Delivery>) -> Result<JobOutcome> {
        let (database, delivery) = (&self.0, &job.work);
        let Some(signed) = database.read(delivery).await? else { return Ok(JobOutcome::Obsolete) };
        if let Some(outcome) = self.follow_owner(queue, delivery).await? {
            return Ok(outcome);
        }
        if job.has_expired(database.now()) {
            return Ok(JobOutcome::GiveUp("it was not taken within seven days".into()));
        }
        let Ok(peer) = queue.parse::<Host>() else {
            return Ok(JobOutcome::PauseQueue("its home server is not known here yet".into(), None));
        };
        let client = match Error::tolerate(database.remote.client_of(&peer, Purpose::Delivery).await)? {
            Ok(client) => client,
            Err(Error::Unavailable(problem)) => return Ok(JobOutcome::PauseQueue(problem, None)),
            Err(problem) => return Ok(JobOutcome::GiveUp(problem.to_string())),
        };
        let Err(failure) = client.send(Request::commit(&signed)).await else {
            database.remote.timeline_is_back(&peer, key::parent(&delivery.uri).unwrap_or_default());
            return Ok(JobOutcome::Done);
        };
        if failure.status().is_some_and(|status| status == 421) {
            if let Some(ccid) = delivery.owner.as_ref().filter(|owner| owner.parse::<Ccid>().is_ok()) {
                database.remote.ask_about_move(&peer, ccid).await;
            }
            if let Some(outcome) = self.follow_owner(queue, delivery).await? {
                return Ok(outcome);
            }
        }
        Ok(outcome_of(failure))
    }

    /// A block may have been lifted before the refusals that it caused were on disk.
    async fn after_giving_up(&self, queue: &str, reasons: &[String]) -> Result<()> {
        if !reasons.contains(&blocked_message(queue)) {
            return Ok(());
        }
        resend_held_back(&self.0, queue).await
    }
}

impl DeliverySender {
    /// `None` if it is in the right queue.
    async fn follow_owner(&self, queue: &str, delivery: &Delivery) -> Result<Option<JobOutcome>> {
        let Some(owner) = &delivery.owner else { return Ok(None) };
        Ok(match queue_for(self.0.read(FindHome(owner, None)).await?, owner) {
            None => Some(JobOutcome::GiveUp(format!("{owner} has moved to this server"))),
            Some(now) => (now != queue).then_some(JobOutcome::Moved(now)),
        })
    }
}

fn outcome_of(failure: ClientError) -> JobOutcome {
    let problem = failure.to_string();
    match failure {
        ClientError::Status { status, code, retry_after, .. } => {
            outcome_of_status(status.as_u16(), code.as_deref(), problem, retry_after)
        }
        ClientError::Unsupported(_) => JobOutcome::GiveUp(problem),
        _ => JobOutcome::PauseQueue(problem, None),
    }
}

fn outcome_of_status(
    status: u16,
    code: Option<&str>,
    problem: String,
    retry_after: Option<Duration>,
) -> JobOutcome {
    match status {
        429 if code == Some(PEER_UNAVAILABLE) => JobOutcome::Retry(problem, retry_after),
        ..400 | 408 | 429 | 502..=504 => JobOutcome::PauseQueue(problem, retry_after),
        400..500 => JobOutcome::GiveUp(problem),
        // A server may answer 500 to one document that it will never take.
        _ => JobOutcome::Retry(problem, retry_after),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_of_the_peer_itself_pauses_its_queue() {
        let outcome = |status, code| outcome_of_status(status, code, String::new(), None);
        assert!(
            [301, 408, 429, 503]
                .iter()
                .all(|&status| matches!(outcome(status, None), JobOutcome::PauseQueue(..)))
        );
        assert!([400, 403, 421].iter().all(|&status| matches!(outcome(status, None), JobOutcome::GiveUp(_))));
        assert!(matches!(
            [outcome(500, None), outcome(429, Some(PEER_UNAVAILABLE))],
            [JobOutcome::Retry(..), JobOutcome::Retry(..)]
        ));
    }
}

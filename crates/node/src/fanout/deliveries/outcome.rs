//! What a peer's answer means for a delivery (CIP-7 §4.2.1).

use std::time::Duration;

use precast_client::Error as ClientError;

use crate::{base::PEER_UNAVAILABLE, engine::JobOutcome};

pub(super) fn outcome_of(failure: ClientError) -> JobOutcome {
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
        429 => JobOutcome::HoldQueue(problem, retry_after),
        ..400 | 408 | 502..=504 => JobOutcome::PauseQueue(problem, retry_after),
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
        assert!([301, 408, 429, 503].iter().all(|&status| outcome(status, None).stops_queue()));
        assert!([400, 403, 421].iter().all(|&status| matches!(outcome(status, None), JobOutcome::GiveUp(_))));
        assert!(matches!(
            [outcome(500, None), outcome(429, Some(PEER_UNAVAILABLE))],
            [JobOutcome::Retry(..), JobOutcome::Retry(..)]
        ));
    }
}

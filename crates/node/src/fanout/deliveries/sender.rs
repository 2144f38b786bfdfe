//! Sends what is due for one peer: in a batch if the peer takes those, and else a few at once.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use precast_client::{Client, Request};
use precast_protocol::{Ccid, Host, SignedDocument, endpoint, key};

use super::{
    delivery::{DELIVERIES, Delivery},
    held_back::resend_held_back,
    outcome::outcome_of,
    queues::queue_for,
};
use crate::{
    access::blocked_message,
    base::{Error, Result},
    engine::{Database, FindHome, Job, JobHandler, JobKind, JobOutcome},
    remote::Purpose,
};

/// A batch ends with the delivery that reaches this, so that ordinary ones pass a proxy that takes 1 MiB.
const BYTES_PER_BATCH: usize = 768 << 10;
/// The parts of a batch that have failed and have not been sent alone by then wait for the next batch.
const MAX_TIME_FOR_RESENDING: Duration = Duration::from_secs(5);
/// To a peer that takes no batch. As many connections to it are kept open.
const SIDE_BY_SIDE: usize = 8;

pub(crate) struct DeliverySender(pub(crate) Database);

/// A delivery that has been checked against the store.
enum Prepared {
    Ready(Box<SignedDocument>),
    Settled(Result<JobOutcome>),
}

/// A server that can be sent to.
struct Peer {
    host: Host,
    client: Client,
}

impl JobHandler for DeliverySender {
    type Work = Delivery;

    const KIND: JobKind<Delivery> = DELIVERIES;
    const JOBS_PER_WRITE: usize = 512;

    async fn run(&self, queue: &str, job: &Job<Delivery>) -> Result<JobOutcome> {
        self.run_first(queue, std::slice::from_ref(job)).await.remove(0)
    }

    async fn run_first(&self, queue: &str, due: &[Job<Delivery>]) -> Vec<Result<JobOutcome>> {
        let first = match self.prepare(queue, &due[0]).await {
            Prepared::Settled(outcome) => return vec![outcome],
            ready => ready,
        };
        let peer = match self.peer_of(queue).await {
            Ok(peer) => peer,
            Err(outcome) => return vec![outcome],
        };
        // Only precast has this name. Another server's batch endpoint may be meant for short reads alone.
        match peer.client.discovery().await.is_ok_and(|it| it.endpoints.contains_key(endpoint::JSON_BATCH)) {
            true => self.send_batch(&peer, first, due).await,
            false => self.send_side_by_side(&peer, first, due).await,
        }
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
    /// `first` is the first of `due`, prepared.
    async fn send_batch(
        &self,
        peer: &Peer,
        first: Prepared,
        due: &[Job<Delivery>],
    ) -> Vec<Result<JobOutcome>> {
        let (mut bytes, mut parts) = (first.size_bytes(), vec![first]);
        while parts.len() < due.len() && bytes < BYTES_PER_BATCH {
            let part = self.prepare(peer.host.as_str(), &due[parts.len()]).await;
            bytes += part.size_bytes();
            parts.push(part);
        }
        let requests = Vec::from_iter(parts.iter().filter_map(Prepared::request));
        let answers = if requests.len() > 1 { peer.client.run_all(requests).await } else { Vec::new() };

        let (mut answers, mut outcomes) = (answers.into_iter(), Vec::new());
        let mut resend_until = Instant::now() + MAX_TIME_FOR_RESENDING;
        for (part, Job { work: delivery, .. }) in parts.into_iter().zip(due) {
            let answer = if matches!(part, Prepared::Ready(_)) { answers.next() } else { None };
            let outcome = match answer {
                Some(Ok(_)) => Ok(self.delivered(peer, delivery)),
                Some(Err(failure)) if failure.status().is_some_and(|status| status == 429) => {
                    Ok(outcome_of(failure))
                }
                Some(Err(_)) if Instant::now() >= resend_until => Ok(JobOutcome::Unfinished),
                // The batch may be to blame for a failure, or a proxy that takes none.
                _ => self.send_alone(peer, part, delivery).await,
            };
            if outcome.as_ref().is_ok_and(JobOutcome::stops_queue) {
                resend_until = Instant::now();
            }
            outcomes.push(outcome);
        }
        outcomes
    }

    /// They may arrive in any order, so it stops before one that has to follow another.
    async fn send_side_by_side(
        &self,
        peer: &Peer,
        first: Prepared,
        due: &[Job<Delivery>],
    ) -> Vec<Result<JobOutcome>> {
        let mut sends = vec![self.send_alone(peer, first, &due[0].work)];
        for (index, job) in due.iter().enumerate().take(SIDE_BY_SIDE).skip(1) {
            if due[..index].iter().any(|earlier| job.work.must_follow(&earlier.work)) {
                break;
            }
            sends.push(self.send_alone(peer, self.prepare(peer.host.as_str(), job).await, &job.work));
        }
        join_all(sends).await
    }

    async fn send_alone(&self, peer: &Peer, prepared: Prepared, delivery: &Delivery) -> Result<JobOutcome> {
        let (remote, signed) = match prepared {
            Prepared::Ready(signed) => (&self.0.remote, signed),
            Prepared::Settled(outcome) => return outcome,
        };
        let Err(failure) = peer.client.send(Request::commit(&signed)).await else {
            return Ok(self.delivered(peer, delivery));
        };
        if failure.status().is_some_and(|status| status == 421) {
            if let Some(ccid) = delivery.owner.as_ref().filter(|owner| owner.parse::<Ccid>().is_ok()) {
                remote.ask_about_move(&peer.host, ccid).await;
            }
            if let Some(outcome) = self.follow_owner(peer.host.as_str(), delivery).await? {
                return Ok(outcome);
            }
        }
        Ok(match outcome_of(failure) {
            // An outage is to leave the backlog in order.
            JobOutcome::PauseQueue(reason, wait) if !remote.is_up(&peer.host).await => {
                JobOutcome::HoldQueue(reason, wait)
            }
            outcome => outcome,
        })
    }

    fn delivered(&self, peer: &Peer, delivery: &Delivery) -> JobOutcome {
        self.0.remote.timeline_is_back(&peer.host, key::parent(&delivery.uri).unwrap_or_default());
        JobOutcome::Done
    }

    /// A panic over one delivery must not count against those that go with it.
    async fn prepare(&self, queue: &str, job: &Job<Delivery>) -> Prepared {
        let check = async {
            let settled = |outcome| Ok(Prepared::Settled(Ok(outcome)));
            let Some(signed) = self.0.read(&job.work).await? else { return settled(JobOutcome::Obsolete) };
            if let Some(outcome) = self.follow_owner(queue, &job.work).await? {
                return settled(outcome);
            }
            if job.has_expired(self.0.now()) {
                return settled(JobOutcome::GiveUp("it was not taken within seven days".into()));
            }
            Ok(Prepared::Ready(signed.into()))
        };
        Error::catch_panic(check).await.unwrap_or_else(|error| Prepared::Settled(Err(error)))
    }

    /// Fails with what becomes of the queue's first delivery.
    async fn peer_of(&self, queue: &str) -> std::result::Result<Peer, Result<JobOutcome>> {
        let Ok(host) = queue.parse::<Host>() else {
            return Err(Ok(JobOutcome::HoldQueue("its home server is not known here yet".into(), None)));
        };
        match Error::tolerate(self.0.remote.client_of(&host, Purpose::Delivery).await).map_err(Err)? {
            Ok(client) => Ok(Peer { host, client }),
            Err(Error::Unavailable(problem)) => Err(Ok(JobOutcome::HoldQueue(problem, None))),
            Err(problem) => Err(Ok(JobOutcome::GiveUp(problem.to_string()))),
        }
    }

    /// `None` if it is in the right queue.
    async fn follow_owner(&self, queue: &str, delivery: &Delivery) -> Result<Option<JobOutcome>> {
        let Some(owner) = &delivery.owner else { return Ok(None) };
        Ok(match queue_for(self.0.read(FindHome(owner, None)).await?, owner) {
            None => Some(JobOutcome::GiveUp(format!("{owner} has moved to this server"))),
            Some(now) => (now != queue).then_some(JobOutcome::Moved(now)),
        })
    }
}

impl Prepared {
    fn request(&self) -> Option<Request<SignedDocument>> {
        if let Self::Ready(signed) = self { Some(Request::commit(signed)) } else { None }
    }

    /// Roughly, with the escapes, proofs and headers.
    fn size_bytes(&self) -> usize {
        let Self::Ready(signed) = self else { return 0 };
        signed.references.values().chain([&**signed]).map(|it| 400 + it.document.len() * 9 / 8).sum()
    }
}

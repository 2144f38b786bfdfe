//! Each peer's state, its backlog, and what has been given up.

use std::collections::BTreeMap;

use precast_protocol::{Host, Kind, Time};
use serde::Serialize;

use crate::{
    access::{HIDDEN, Hiding, TAGS, is_blocked},
    base::Result,
    engine::{Database, Job, JobKey, QueueState, SERVERS},
    fanout::{DELIVERIES, Delivery, is_held_back},
};

const UNREADABLE: &str = "the stored delivery does not parse";

/// One peer.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PeerReport {
    /// Its domain; or the owner of a namespace whose server is not known yet.
    pub peer: String,
    /// `up`, `down` or `refusing` by the last delivery, `idle` if there has been none lately, or `blocked`.
    pub state: &'static str,
    /// The deliveries that are owed to it.
    pub backlog: usize,
    /// The deliveries that it has refused, or has not taken in time.
    pub given_up: usize,
    /// When it last took one.
    pub delivered_at: Option<String>,
    /// When it is tried next, if it is down.
    pub retry_at: Option<String>,
    /// When a delivery to it was last given up.
    pub given_up_at: Option<String>,
    /// Why it is down, or else why a delivery is being held back, or else why the last one was given up.
    pub error: Option<String>,
    /// Whether all that its users have written is hidden.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
}

/// One delivery that was given up.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GivenUp {
    peer: String,
    given_up_at: String,
    /// These two are `None` if the stored delivery does not parse.
    kind: Option<Kind>,
    uri: Option<String>,
    error: Option<String>,
}

/// The servers that this one delivers to.
pub struct Peers(Database);

impl Peers {
    pub(crate) fn new(database: Database) -> Self {
        Self(database)
    }

    /// Every server that is known here or that something is owed to.
    pub async fn list(&self) -> Result<Vec<PeerReport>> {
        let (database, mut peers) = (&self.0, BTreeMap::<String, PeerFacts>::new());
        // In the order in which a delivery leaves its traces, so that a peer is not missed while one lands.
        database.for_each_row(&SERVERS, "", |domain, _| _ = peers.entry(domain.into()).or_default()).await?;
        let add_pending = |key: JobKey<'_>, job: Option<Job<Delivery>>| {
            let peer = peers.entry(key.queue.into()).or_default();
            peer.backlog += 1;
            peer.first_error = peer.first_error.take().or(error_of(job));
        };
        DELIVERIES.for_each_pending(database, None, add_pending).await?;
        let add_given_up = |key: JobKey<'_>, job: Option<Job<Delivery>>| {
            let peer = peers.entry(key.queue.into()).or_default();
            peer.given_up += 1;
            (peer.given_up_at, peer.last_refusal) = (Some(key.time), error_of(job));
        };
        DELIVERIES.for_each_given_up(database, None, add_given_up).await?;
        DELIVERIES
            .for_each_queue(database, |name, state| peers.entry(name.into()).or_default().queue = state)
            .await?;
        let add_tags = |name: &str, tags: String| {
            if name.parse::<Host>().is_ok() {
                peers.entry(name.into()).or_default().is_blocked = is_blocked(Some(&tags));
            }
        };
        database.for_each_row(&TAGS, "", add_tags).await?;
        let add_hidden =
            |_: &str, hiding: Hiding| peers.entry(hiding.subject.name().into()).or_default().is_hidden = true;
        database.for_each_row(&HIDDEN, "peer ", add_hidden).await?;
        Ok(peers.into_iter().map(|(name, facts)| facts.into_report(name)).collect())
    }

    /// The peers whose deliveries are paused, with the reason. It reads one row for each peer, whatever the backlog.
    pub(crate) async fn down(&self) -> Result<Vec<(String, String)>> {
        let mut down = Vec::new();
        let note = |name: &str, state: QueueState| {
            down.extend((state.failures > 0).then(|| (name.to_owned(), state.error.unwrap_or_default())));
        };
        DELIVERIES.for_each_queue(&self.0, note).await?;
        let (mut snapshot, mut waiting) = (self.0.raw_snapshot().await?, Vec::new());
        for (peer, error) in down {
            if !DELIVERIES.first_rows(&mut *snapshot, &peer, 1).await?.is_empty() {
                waiting.push((peer, error));
            }
        }
        Ok(waiting)
    }

    /// The deliveries that were given up, to one peer or to all.
    pub async fn given_up(&self, peer: Option<&str>) -> Result<Vec<GivenUp>> {
        let mut found = Vec::new();
        let add = |key: JobKey<'_>, job: Option<Job<Delivery>>| {
            let (kind, uri) = job.as_ref().map(|job| (job.work.kind, job.work.uri.clone())).unzip();
            found.push(GivenUp {
                peer: key.queue.into(),
                given_up_at: key.time.to_string(),
                kind,
                uri,
                error: error_of(job),
            });
        };
        DELIVERIES.for_each_given_up(&self.0, peer, add).await?;
        Ok(found)
    }

    /// Makes everything for a peer due now, and says how many given-up deliveries that has brought back.
    pub async fn retry(&self, peer: Option<&str>) -> Result<usize> {
        DELIVERIES.retry(&self.0, peer).await
    }

    /// How many deletes and unacks a block has kept from a peer.
    pub async fn held_back(&self, peer: &str) -> Result<usize> {
        let mut count = 0;
        let add = |_: JobKey<'_>, job: Option<Job<Delivery>>| {
            count += usize::from(job.is_some_and(|job| is_held_back(&job, peer)))
        };
        DELIVERIES.for_each_given_up(&self.0, Some(peer), add).await?;
        Ok(count)
    }
}

fn error_of(job: Option<Job<Delivery>>) -> Option<String> {
    job.map_or(Some(UNREADABLE.into()), |job| job.error)
}

#[derive(Default)]
struct PeerFacts {
    queue: QueueState,
    is_blocked: bool,
    is_hidden: bool,
    backlog: usize,
    /// Of the deliveries that are owed.
    first_error: Option<String>,
    given_up: usize,
    given_up_at: Option<Time>,
    last_refusal: Option<String>,
}

impl PeerFacts {
    fn state(&self) -> &'static str {
        match self.queue {
            _ if self.is_blocked => "blocked",
            QueueState { updated_at_nanos: 0, .. } => "idle",
            QueueState { failures: 1.., .. } => "down",
            _ if self.given_up_at.map(Time::unix_nanos) > self.queue.succeeded_at_nanos => "refusing",
            _ => "up",
        }
    }

    fn into_report(self, peer: String) -> PeerReport {
        let time = |nanos: i64| Time::from_unix_nanos(nanos).to_string();
        let is_paused = self.queue.failures > 0 && self.queue.paused_until_nanos > 0;
        PeerReport {
            peer,
            state: self.state(),
            hidden: self.is_hidden,
            backlog: self.backlog,
            given_up: self.given_up,
            delivered_at: self.queue.succeeded_at_nanos.map(time),
            retry_at: is_paused.then(|| time(self.queue.paused_until_nanos)),
            given_up_at: self.given_up_at.map(|time| time.to_string()),
            error: self.queue.error.or(self.first_error).or(self.last_refusal),
        }
    }
}

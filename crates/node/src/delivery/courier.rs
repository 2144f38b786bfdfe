//! Gives each lane that has something due a task of its own, so that a dead or slow peer delays no other.

use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use precast_protocol::Time;
use precast_store::Shelf;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, MissedTickBehavior, interval, sleep},
};

use super::{Slot, lane::LaneState};
use crate::{Error, Node, Result, WeakNode};

/// Each can hold a socket for 15 seconds.
const MAX_LANES_AT_ONCE: usize = 512;
const TICK: Duration = Duration::from_millis(250);

/// The outbox is read this often, or less if that would take over a twentieth of the time.
const SCAN_INTERVAL: Duration = Duration::from_secs(3);
const TIDY_INTERVAL: Duration = Duration::from_hours(1);

/// How the writer tells of the lanes that it has filled.
#[derive(Default)]
pub(crate) struct Doorbell {
    lanes: Mutex<HashSet<String>>,
    bell: Notify,
}

impl Doorbell {
    pub(crate) fn ring(&self, lanes: HashSet<String>) {
        if !lanes.is_empty() {
            self.lanes.lock().unwrap_or_else(PoisonError::into_inner).extend(lanes);
            self.bell.notify_one();
        }
    }

    async fn answer(&self) -> HashSet<String> {
        self.bell.notified().await;
        std::mem::take(&mut self.lanes.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Node {
    /// Sends what is owed to other servers, in the background, for as long as the node lives.
    pub fn start_delivering(&self) {
        let (found, scans) = mpsc::channel(1);
        tokio::spawn(scan(self.downgrade(), found));
        tokio::spawn(deliver(self.downgrade(), scans));
    }

    /// Each lane that has something, and when that is due.
    async fn scan_outbox(&self) -> Result<HashMap<String, Time>> {
        let (mut lanes, mut after) = (HashMap::new(), String::new());
        loop {
            let mut snapshot = self.core.store.snapshot().await?;
            let Some((name, _)) = snapshot.notes(Shelf::Outbox, &after, 1).await?.pop() else {
                return Ok(lanes);
            };
            let lane = Slot::parse(&name).lane;
            lanes.insert(lane.to_owned(), LaneState::read(&mut *snapshot, lane).await?.due(&name));
            // `!` follows the space that ends a lane's name.
            after = format!("{lane}!");
        }
    }
}

/// Tells the courier what other processes have put into the outbox, and what it held at the start.
async fn scan(weak: WeakNode, found: mpsc::Sender<HashMap<String, Time>>) {
    let mut next_tidying = Instant::now();
    while let Some(node) = weak.upgrade() {
        let began = Instant::now();
        match node.scan_outbox().await {
            Ok(lanes) => _ = found.send(lanes).await,
            Err(error) => log_failure(&error),
        }
        let pause = SCAN_INTERVAL.max(20 * began.elapsed());
        if began >= next_tidying {
            next_tidying = began + TIDY_INTERVAL;
            node.forget_old_deliveries().await.unwrap_or_else(|error| log_failure(&error));
        }
        drop(node);
        sleep(pause).await;
    }
}

async fn deliver(weak: WeakNode, mut scans: mpsc::Receiver<HashMap<String, Time>>) {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut waiting, mut busy, mut turns) =
        (HashMap::<String, Time>::new(), HashSet::new(), FuturesUnordered::new());
    loop {
        // What has just been committed, or has just been going well, is ahead of what has been waiting for a retry.
        let due: Vec<String> = tokio::select! {
            lanes = weak.core.doorbell.answer() => lanes.into_iter().collect(),
            Some((lane, next)) = turns.next() => {
                busy.remove(&lane);
                match waiting.remove(&lane).into_iter().chain(next).min() {
                    Some(next) if next <= weak.core.clock.now() => vec![lane],
                    next => {
                        waiting.extend(next.map(|next| (lane, next)));
                        continue;
                    }
                }
            }
            Some(lanes) = scans.recv() => {
                waiting.extend(lanes.into_iter().filter(|(lane, _)| !busy.contains(lane)));
                continue;
            }
            _ = ticks.tick() => {
                let (now, room) = (weak.core.clock.now(), (MAX_LANES_AT_ONCE / 2).saturating_sub(busy.len()));
                waiting.iter().filter(|(_, due)| **due <= now).take(room).map(|(lane, _)| lane.clone()).collect()
            }
        };
        let Some(node) = weak.upgrade() else { return };
        for lane in due {
            if busy.len() < MAX_LANES_AT_ONCE && busy.insert(lane.clone()) {
                waiting.remove(&lane);
                turns.push(turn(node.clone(), lane));
            } else {
                waiting.insert(lane, Time::MIN);
            }
        }
    }
}

/// The store itself logs when an outage begins and ends.
fn log_failure(error: &Error) {
    if !matches!(error, Error::StoreAway(_)) {
        tracing::error!(%error, "the outbox cannot be worked on");
    }
}

/// A turn that fails is repeated after the next scan.
fn turn(node: Node, lane: String) -> impl Future<Output = (String, Option<Time>)> {
    let name = lane.clone();
    let task = tokio::spawn(async move { node.take_turn(&name).await.inspect_err(log_failure) });
    async { (lane, task.await.ok().and_then(|next| next.ok()?)) }
}

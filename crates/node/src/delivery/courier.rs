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
    sync::Notify,
    time::{MissedTickBehavior, interval},
};

use super::Slot;
use crate::{Node, Result, WeakNode};

/// Each can hold a socket for 15 seconds.
const MAX_LANES_AT_ONCE: usize = 512;
const TICK: Duration = Duration::from_millis(250);

/// The outbox is read this often for what other processes have put there.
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
        tokio::spawn(deliver(self.downgrade()));
    }

    async fn lanes_in_use(&self) -> Result<Vec<String>> {
        let (mut snapshot, mut lanes) = (self.core.store.snapshot().await?, Vec::<String>::new());
        // `!` follows the space that ends a lane's name.
        while let Some((name, _)) = snapshot
            .notes(Shelf::Outbox, &lanes.last().map(|last| format!("{last}!")).unwrap_or_default(), 1)
            .await?
            .pop()
        {
            lanes.push(Slot::parse(&name).lane.to_owned());
        }
        Ok(lanes)
    }
}

async fn deliver(weak: WeakNode) {
    let [mut ticks, mut scans, mut tidyings] = [TICK, SCAN_INTERVAL, TIDY_INTERVAL].map(|period| {
        let mut timer = interval(period);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        timer
    });
    let (mut waiting, mut busy, mut turns) =
        (HashMap::<String, Time>::new(), HashSet::new(), FuturesUnordered::new());
    loop {
        let (mut is_scan, mut is_tidying) = (false, false);
        tokio::select! {
            lanes = weak.core.doorbell.answer() => waiting.extend(lanes.into_iter().map(|lane| (lane, Time::MIN))),
            Some((lane, next)) = turns.next() => {
                busy.remove(&lane);
                if let Some(next) = next {
                    waiting.entry(lane).or_insert(next);
                }
            }
            _ = ticks.tick() => {}
            _ = scans.tick() => is_scan = true,
            _ = tidyings.tick() => is_tidying = true,
        }
        let Some(node) = weak.upgrade() else { return };
        if is_scan {
            match node.lanes_in_use().await {
                Ok(lanes) => waiting.extend(lanes.into_iter().map(|lane| (lane, Time::MIN))),
                Err(error) => tracing::error!(%error, "outbox not read"),
            }
        }
        if is_tidying && let Err(error) = node.forget_old_deliveries().await {
            tracing::error!(%error, "old deliveries not removed");
        }

        let (now, room) = (node.core.clock.now(), MAX_LANES_AT_ONCE - busy.len());
        let due: Vec<String> = waiting
            .extract_if(|lane, due| *due <= now && !busy.contains(lane))
            .take(room)
            .map(|(lane, _)| lane)
            .collect();
        for lane in due {
            busy.insert(lane.clone());
            turns.push(turn(node.clone(), lane));
        }
    }
}

/// A turn that fails is repeated after the next scan.
fn turn(node: Node, lane: String) -> impl Future<Output = (String, Option<Time>)> {
    let name = lane.clone();
    let task = tokio::spawn(async move {
        node.take_turn(&name)
            .await
            .inspect_err(|error| tracing::error!(peer = name, %error, "deliveries not made"))
    });
    async { (lane, task.await.ok().and_then(|next| next.ok()?)) }
}

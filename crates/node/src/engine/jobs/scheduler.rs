//! Gives each queue that has something due a task of its own, so that a slow one delays no other.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use precast_protocol::Time;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval, sleep},
};

use super::{handler::JobHandler, job::JobKey, worker::take_turn};
use crate::{
    base::{Error, Result, Tasks},
    engine::database::Database,
};

/// A delivery can hold a socket for 15 seconds. Queues that wait for a retry get at most half of these places.
const MAX_QUEUES_AT_ONCE: usize = 512;
const TICK: Duration = Duration::from_millis(250);

/// The jobs' table is read this often, or less if that would take over a twentieth of the time.
const SCAN_INTERVAL: Duration = Duration::from_secs(3);
const FORGET_INTERVAL: Duration = Duration::from_hours(1);

/// Runs a handler's jobs in the background, for as long as the server lives.
pub(crate) fn start_scheduler<H: JobHandler>(tasks: &Tasks, database: &Database, handler: H) {
    let (database, handler) = (database.clone(), Arc::new(handler));
    tasks.spawn(H::KIND.name, move || {
        let (found, scans) = mpsc::channel(1);
        let scheduler = Scheduler {
            database: database.clone(),
            handler: handler.clone(),
            waiting: HashMap::new(),
            busy: HashSet::new(),
            turns: JoinSet::new(),
        };
        let scanner = scan_now_and_then::<H>(database.clone(), found);
        async { _ = tokio::join!(scheduler.run(scans), scanner) }
    });
}

/// Finds the jobs that were there at the start, and those that other processes have queued.
async fn scan_now_and_then<H: JobHandler>(database: Database, found: mpsc::Sender<HashMap<String, Time>>) {
    let mut next_forgetting = Instant::now();
    loop {
        let began = Instant::now();
        match scan::<H>(&database).await {
            Ok(queues) => _ = found.send(queues).await,
            Err(error) => error.log("jobs not read"),
        }
        let pause = SCAN_INTERVAL.max(20 * began.elapsed());
        if began >= next_forgetting {
            next_forgetting = began + FORGET_INTERVAL;
            H::KIND.forget_old(&database).await.unwrap_or_else(|error| error.log("old jobs not removed"));
        }
        sleep(pause).await;
    }
}

/// Each queue that has a job, and when that is due.
async fn scan<H: JobHandler>(database: &Database) -> Result<HashMap<String, Time>> {
    let (kind, mut queues) = (H::KIND, HashMap::new());
    let mut after = kind.prefix_of(None);
    loop {
        let mut snapshot = database.raw_snapshot().await?;
        let Some((key, _)) = kind.tables.pending.page(&mut *snapshot, &after, 1).await?.pop() else { break };
        let Some(JobKey { queue, .. }) = kind.parse_key(&key) else { break };
        queues.insert(queue.to_owned(), kind.state(&mut *snapshot, queue).await?.due(&key));
        // `!` follows the space that ends a queue's name.
        after = kind.prefixed(&format!("{queue}!"));
    }
    Ok(queues)
}

struct Scheduler<H> {
    database: Database,
    handler: Arc<H>,
    /// When each queue next needs a turn.
    waiting: HashMap<String, Time>,
    busy: HashSet<String>,
    /// Each gives its queue, and when that is due again.
    turns: JoinSet<(String, Option<Time>)>,
}

impl<H: JobHandler> Scheduler<H> {
    async fn run(mut self, mut scans: mpsc::Receiver<HashMap<String, Time>>) {
        let written = self.database.wakeups.watch_table(H::KIND.tables.pending.id);
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                keys = written.take() => self.start_filled(&keys),
                Some(Ok((queue, next))) = self.turns.join_next() => self.end_turn(queue, next),
                Some(queues) = scans.recv() => {
                    self.waiting.extend(queues.into_iter().filter(|(queue, _)| !self.busy.contains(queue)));
                }
                _ = ticks.tick() => self.start_waiting(),
            }
        }
    }

    fn start_filled(&mut self, keys: &[String]) {
        let queues: HashSet<&str> =
            keys.iter().filter_map(|key| Some(H::KIND.parse_key(key)?.queue)).collect();
        queues.into_iter().for_each(|queue| self.start_turn(queue.to_owned()));
    }

    fn start_waiting(&mut self) {
        let (now, room) = (self.database.now(), (MAX_QUEUES_AT_ONCE / 2).saturating_sub(self.busy.len()));
        let due = self.waiting.iter().filter(|(_, due)| **due <= now).take(room);
        for queue in Vec::from_iter(due.map(|(queue, _)| queue.clone())) {
            self.start_turn(queue);
        }
    }

    fn start_turn(&mut self, queue: String) {
        if self.busy.len() >= MAX_QUEUES_AT_ONCE || !self.busy.insert(queue.clone()) {
            self.waiting.insert(queue, Time::MIN);
            return;
        }
        self.waiting.remove(&queue);
        let (database, handler) = (self.database.clone(), self.handler.clone());
        self.turns.spawn(async move {
            let next = Error::catch_panic(take_turn(&database, &*handler, &queue)).await;
            // A turn that fails is repeated after the next scan.
            (queue, next.inspect_err(|error| error.log("jobs not run")).ok().flatten())
        });
    }

    fn end_turn(&mut self, queue: String, next: Option<Time>) {
        self.busy.remove(&queue);
        match self.waiting.remove(&queue).into_iter().chain(next).min() {
            Some(next) if next <= self.database.now() => self.start_turn(queue),
            Some(next) => _ = self.waiting.insert(queue, next),
            None => {}
        }
    }
}

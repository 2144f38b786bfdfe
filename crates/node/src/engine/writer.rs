//! The one thread that writes.
//!
//! Signatures are checked before a write gets here. The writer then decides it on the open transaction, so
//! it sees every write before it and nothing can change under it. Deciding on an older snapshot would need
//! each read repeated, and a retry on conflict.
//!
//! Whatever queues up during one fsync shares the next. The transaction never waits on the network: a write
//! that needs something fetched is handed back undecided, and comes again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use precast_store::{Store, Transaction};
use tokio::{runtime::Handle, sync::oneshot};

use super::{
    deferred_checks::WRITER_THREAD,
    mutation::{Mutation, Outcome},
    run::{Ending, Queued, QueuedRun, Run, TransactionError},
    run_queue::{RunQueue, RunSender},
    transaction::OpenTransaction,
    wakeups::Wakeups,
};
use crate::base::{Clock, Error, Result, ThisServer};

/// Past this many mutations a transaction takes no further runs, so that its first one is answered soon.
const MAX_MUTATIONS_PER_TRANSACTION: usize = 256;

/// After this long a transaction ends, and what is left of a run queues up again behind the others.
const TIME_PER_TRANSACTION: Duration = Duration::from_millis(250);

/// What a commit reads depends on what it has read before, as a like's timelines do on its post.
const PREFETCH_ROUNDS: usize = 3;

/// A handle to the thread, which ends when the last one is dropped.
pub(super) struct Writer(RunSender);

struct WriterThread {
    store: Arc<dyn Store>,
    server: Arc<ThisServer>,
    clock: Clock,
    wakeups: Arc<Wakeups>,
    queue: RunQueue,
}

impl Writer {
    pub(super) fn start(
        store: Arc<dyn Store>,
        server: Arc<ThisServer>,
        clock: Clock,
        wakeups: Arc<Wakeups>,
    ) -> Result<Self> {
        let (sender, queue) = RunQueue::new();
        let (writer, runtime) = (WriterThread { store, server, clock, wakeups, queue }, Handle::current());
        let thread = std::thread::Builder::new().name(WRITER_THREAD.into());
        thread.spawn(move || runtime.block_on(writer.serve())).map_err(Error::internal)?;
        Ok(Self(sender))
    }

    /// Gives the outcome of each mutation, once all are on disk.
    pub(super) async fn write<M: Mutation>(&self, mut run: Run<M>) -> Vec<Result<Outcome<M::Output>>> {
        let count = run.mutation_count();
        while !run.is_finished() {
            let (caller, handed_back) = oneshot::channel();
            // A failed send drops `caller`, which the next line notices.
            _ = self.0.send(Box::new(Queued::new(run, caller))).await;
            let Ok(returned) = handed_back.await else {
                return (0..count).map(|_| Err(Error::internal("the writer has stopped"))).collect();
            };
            run = returned;
            run.supply_missing().await;
        }
        run.outcomes
    }
}

impl WriterThread {
    async fn serve(mut self) {
        while let Some(first) = self.queue.wait_for_next().await {
            let mut runs = vec![first];
            // A bug in one write must not end the thread that all writes need.
            let ending =
                Error::catch_panic(self.transact_or_grow(&mut runs)).await.unwrap_or_else(Ending::Failed);
            // Each of those that have queued up would wait out the same failure in turn.
            while matches!(ending, Ending::Failed(Error::StoreAway(_)))
                && let Some(run) = self.queue.next_if(|_| true)
            {
                runs.push(run);
            }
            runs.into_iter().for_each(|run| run.hand_back(&ending));
        }
    }

    async fn transact_or_grow(&mut self, runs: &mut Vec<Box<dyn QueuedRun>>) -> Result<Ending> {
        match self.transact(runs).await {
            Ok(()) => Ok(Ending::Committed),
            Err(TransactionError::Store(precast_store::Error::MapFull)) => {
                self.store.grow(0).await?;
                Ok(Ending::Undone)
            }
            Err(TransactionError::Store(error)) => Err(error.into()),
            Err(TransactionError::Decision(error)) => Err(error),
            Err(TransactionError::RolledBack) => Ok(Ending::RolledBack),
        }
    }

    /// Runs one transaction, and adds to `runs` those that join it.
    async fn transact(
        &mut self,
        runs: &mut Vec<Box<dyn QueuedRun>>,
    ) -> std::result::Result<(), TransactionError> {
        let mut transaction = self.store.begin().await?;
        // Where reads are prefetched, a run that comes later waits for the next transaction's prefetch.
        let mut may_join = usize::MAX;
        if transaction.has_prefetch() {
            let mut mutations = runs[0].mutation_count();
            let mut group = self.queue.peek_while(|run| {
                let has_room = mutations < MAX_MUTATIONS_PER_TRANSACTION;
                mutations += run.mutation_count();
                has_room && can_join(run)
            });
            may_join = group.len();
            group.insert(0, &*runs[0]);
            prefetch(&mut *transaction, &group).await?;
        }
        let deadline = Instant::now() + TIME_PER_TRANSACTION;
        let (mut open, mut mutations) =
            (OpenTransaction::new(transaction, &self.server, &self.clock, deadline), 0);
        while let Some(run) = runs.last_mut() {
            mutations += run.mutation_count();
            run.advance(&mut open).await?;
            if mutations >= MAX_MUTATIONS_PER_TRANSACTION
                || runs.len() > may_join
                || Instant::now() >= deadline
            {
                break;
            }
            let Some(next) = self.queue.next_if(can_join) else { break };
            runs.push(next);
        }
        Ok(open.commit(&self.wakeups).await?)
    }
}

/// Rolling back an atomic run must undo nobody else's work.
fn can_join(run: &dyn QueuedRun) -> bool {
    !run.is_atomic()
}

async fn prefetch(transaction: &mut dyn Transaction, runs: &[&dyn QueuedRun]) -> precast_store::Result<()> {
    for _ in 0..PREFETCH_ROUNDS {
        for run in runs {
            run.prefetch(&mut *transaction.preview()?).await;
        }
        match transaction.prefetch().await {
            Ok(true) => {}
            // Only the commit that needs a damaged entry is to fail.
            Ok(false) | Err(precast_store::Error::Damaged(_)) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

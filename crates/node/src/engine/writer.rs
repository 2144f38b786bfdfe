//! The one thread that writes.
//!
//! Signatures are checked before a write gets here. The writer then decides it on the open transaction, so
//! it sees every write before it and nothing can change under it. Deciding on an older snapshot would need
//! each read repeated, a retry on conflict, and an overlay so that a run of commits sees itself.
//!
//! Whatever queues up during one fsync shares the next. The transaction never waits on the network: a write
//! that needs something fetched is handed back undecided, and comes again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use precast_store::Store;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};

use super::{
    deferred_checks::WRITER_THREAD,
    mutation::{Mutation, Outcome},
    run::{Ending, Queued, QueuedRun, Run, TransactionError},
    transaction::OpenTransaction,
    wakeups::Wakeups,
};
use crate::base::{Clock, Error, Result, ThisServer};

/// Past this many mutations a transaction takes no further runs, so that its first one is answered soon.
const MAX_MUTATIONS_PER_TRANSACTION: usize = 256;

/// After this long a transaction ends, and what is left of a run queues up again behind the others.
const TIME_PER_TRANSACTION: Duration = Duration::from_millis(250);

/// Further runs wait in their own tasks.
const MAX_QUEUED_RUNS: usize = 1024;

/// A handle to the thread, which ends when the last one is dropped.
pub(super) struct Writer(mpsc::Sender<Box<dyn QueuedRun>>);

struct WriterThread {
    store: Arc<dyn Store>,
    server: Arc<ThisServer>,
    clock: Clock,
    wakeups: Arc<Wakeups>,
    queue: mpsc::Receiver<Box<dyn QueuedRun>>,
    /// An atomic run that has left the queue, and is to begin the next transaction.
    next_run: Option<Box<dyn QueuedRun>>,
}

impl Writer {
    pub(super) fn start(
        store: Arc<dyn Store>,
        server: Arc<ThisServer>,
        clock: Clock,
        wakeups: Arc<Wakeups>,
    ) -> Result<Self> {
        let (sender, queue) = mpsc::channel(MAX_QUEUED_RUNS);
        let (writer, runtime) =
            (WriterThread { store, server, clock, wakeups, queue, next_run: None }, Handle::current());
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
        while let Some(first) = self.first_run().await {
            let mut runs = vec![first];
            // A bug in one write must not end the thread that all writes need.
            let ending =
                Error::catch_panic(self.transact_or_grow(&mut runs)).await.unwrap_or_else(Ending::Failed);
            // Each of those that have queued up would wait out the same failure in turn.
            while matches!(ending, Ending::Failed(Error::StoreAway(_)))
                && let Ok(run) = self.queue.try_recv()
            {
                runs.push(run);
            }
            runs.into_iter().for_each(|run| run.hand_back(&ending));
        }
    }

    async fn first_run(&mut self) -> Option<Box<dyn QueuedRun>> {
        if self.next_run.is_some() { self.next_run.take() } else { self.queue.recv().await }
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
        let transaction = self.store.begin().await?;
        let mut open = OpenTransaction::new(
            transaction,
            &self.server,
            &self.clock,
            Instant::now() + TIME_PER_TRANSACTION,
        );
        let mut mutations = 0;
        while let Some(run) = runs.last_mut() {
            mutations += run.mutation_count();
            run.advance(&mut open).await?;
            if mutations >= MAX_MUTATIONS_PER_TRANSACTION || Instant::now() >= open.deadline {
                break;
            }
            let Ok(next) = self.queue.try_recv() else { break };
            // Rolling it back must undo nobody else's work.
            if next.is_atomic() {
                self.next_run = Some(next);
                break;
            }
            runs.push(next);
        }
        Ok(open.commit(&self.wakeups).await?)
    }
}

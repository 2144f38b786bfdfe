//! A run: some mutations of one caller, which are decided in order. Each fails alone, unless the run is atomic.

use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use precast_store::Snapshot;
use tokio::sync::oneshot;
use tracing::{Instrument, Span};

use super::{
    deferred_checks::DeferredChecks,
    mutation::{Mutation, Outcome, Plan},
    transaction::OpenTransaction,
    view::View,
};
use crate::{
    base::{Error, Result},
    remote::Lookups,
};

/// Other writes wait for a whole atomic run, so past either of these its next mutation is refused.
const MAX_CHANGES_OF_ATOMIC_RUN: usize = 20_000;
const MAX_TIME_OF_ATOMIC_RUN: Duration = Duration::from_secs(5);

/// Each takes a decision of every later mutation, so a run whose lookups keep failing must not do it each time.
const MAX_LOOK_AHEADS: usize = 8;
const MIN_LOOKED_AHEAD: usize = 32;

/// About as many as one transaction has time for.
const MAX_PREFETCHED: usize = 256;

pub(super) struct Run<M: Mutation> {
    mutations: Vec<M>,
    /// It then begins a transaction, which is rolled back unless all of the run succeeds.
    is_atomic: bool,
    pub(super) outcomes: Vec<Result<Outcome<M::Output>>>,
    lookups: Lookups,
    checks: DeferredChecks,
    look_aheads: usize,
    /// The caller's, so that what the writer logs belongs to the request.
    span: Span,
}

/// Why a whole transaction has failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum TransactionError {
    #[error(transparent)]
    Store(#[from] precast_store::Error),
    #[error(transparent)]
    Decision(Error),
    #[error("an atomic run has failed, or lacks something")]
    RolledBack,
}

/// How a transaction has ended.
pub(super) enum Ending {
    Committed,
    /// Its one run was atomic, and knows why.
    RolledBack,
    /// Nothing was written, and its runs are to queue again.
    Undone,
    Failed(Error),
}

impl<M: Mutation> Run<M> {
    pub(super) fn new(mutations: Vec<M>, lookups: Lookups) -> Self {
        let outcomes = Vec::with_capacity(mutations.len());
        Self {
            mutations,
            is_atomic: false,
            outcomes,
            lookups,
            checks: DeferredChecks::default(),
            look_aheads: 0,
            span: Span::current(),
        }
    }

    pub(super) fn atomic(mutations: Vec<M>, lookups: Lookups) -> Self {
        Self { is_atomic: true, ..Self::new(mutations, lookups) }
    }

    pub(super) fn mutation_count(&self) -> usize {
        self.mutations.len()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.outcomes.len() == self.mutations.len()
    }

    /// Does what the writer has left to the caller's task.
    pub(super) async fn supply_missing(&mut self) {
        self.checks.run_missing();
        self.lookups.fetch_missing().await;
    }

    /// Decides and applies mutations, up to the deadline or the first that cannot be finished now.
    async fn advance(&mut self, open: &mut OpenTransaction<'_>) -> std::result::Result<(), TransactionError> {
        while !self.is_finished() {
            let decided = self.decide(self.outcomes.len(), open).await?;
            if self.is_missing_any() {
                return self.look_ahead(open).await;
            }
            self.lookups.reset_limits();
            self.checks = DeferredChecks::default();
            match decided {
                Ok(plan) => {
                    let Some(outcome) = open.apply(plan).await? else { break };
                    self.outcomes.push(Ok(outcome));
                }
                Err(error) => self.outcomes.push(Err(error)),
            }
            if Instant::now() >= open.deadline {
                break;
            }
        }
        Ok(())
    }

    /// Starts the fetches that the later mutations will need too, or a peer's batch would wait for each in turn.
    async fn look_ahead(
        &mut self,
        open: &mut OpenTransaction<'_>,
    ) -> std::result::Result<(), TransactionError> {
        if !self.lookups.is_missing_any() || self.look_aheads == MAX_LOOK_AHEADS {
            return Ok(());
        }
        self.look_aheads += 1;
        let (needed, checks) = (self.lookups.missing(), std::mem::take(&mut self.checks));
        let (mut index, mut decided) = (self.outcomes.len() + 1, Ok(()));
        // On PostgreSQL a transaction's time is enough for only a few.
        let least = index + MIN_LOOKED_AHEAD;
        while decided.is_ok()
            && index < self.mutations.len()
            && (index < least || Instant::now() < open.deadline)
        {
            decided = self.decide(index, open).await.map(drop);
            index += 1;
        }
        self.checks = checks;
        self.lookups.wait_only_for(needed);
        decided
    }

    /// Decides and applies all mutations, or has the transaction rolled back.
    async fn advance_atomically(
        &mut self,
        open: &mut OpenTransaction<'_>,
    ) -> std::result::Result<(), TransactionError> {
        let (deadline, mut index, mut outcomes) = (Instant::now() + MAX_TIME_OF_ATOMIC_RUN, 0, Vec::new());
        while index < self.mutations.len() {
            let is_too_large = open.change_count() > MAX_CHANGES_OF_ATOMIC_RUN || Instant::now() > deadline;
            let decided = if is_too_large { Err(too_large()) } else { self.decide(index, open).await? };
            match decided {
                // The rest is still decided, so that one round fetches what all of them lack.
                _ if self.is_missing_any() => index += 1,
                Ok(plan) => {
                    outcomes.extend(open.apply(plan).await?.map(Ok));
                    index = outcomes.len();
                }
                Err(error) => {
                    self.outcomes.resize_with(self.mutations.len(), || Err(Error::FailedDependency));
                    self.outcomes[index] = Err(error);
                    return Err(TransactionError::RolledBack);
                }
            }
        }
        if self.is_missing_any() {
            return Err(TransactionError::RolledBack);
        }
        self.outcomes = outcomes;
        Ok(())
    }

    async fn decide(
        &mut self,
        index: usize,
        open: &mut OpenTransaction<'_>,
    ) -> std::result::Result<Result<Plan<M::Output>>, TransactionError> {
        open.now = open.clock.now();
        let mut view = View::new(open.server, open.transaction.snapshot()?, open.now, &mut self.lookups);
        view.deferred_checks = Some(&mut self.checks);
        match Error::catch_panic(self.mutations[index].decide(view)).instrument(self.span.clone()).await {
            Err(error @ Error::StoreAway(_)) => Err(TransactionError::Decision(error)),
            decided => Ok(decided),
        }
    }

    fn is_missing_any(&self) -> bool {
        self.lookups.is_missing_any() || self.checks.is_missing_any()
    }
}

fn too_large() -> Error {
    Error::Invalid(format!(
        "the group has changed over {MAX_CHANGES_OF_ATOMIC_RUN} documents, or taken over {MAX_TIME_OF_ATOMIC_RUN:?}; split it"
    ))
}

/// A run in the writer's queue, whatever its type of mutation.
pub(super) trait QueuedRun: Send {
    fn mutation_count(&self) -> usize;

    fn is_atomic(&self) -> bool;

    /// See [`Mutation::prefetch`].
    fn prefetch<'a>(&'a self, preview: &'a mut dyn Snapshot) -> LocalBoxFuture<'a, ()>;

    fn advance<'a>(
        &'a mut self,
        open: &'a mut OpenTransaction<'_>,
    ) -> LocalBoxFuture<'a, std::result::Result<(), TransactionError>>;

    /// Hands it back to its caller, who queues it again if it is not finished.
    fn hand_back(self: Box<Self>, ending: &Ending);
}

pub(super) struct Queued<M: Mutation> {
    run: Run<M>,
    /// How many of its outcomes are from earlier transactions.
    durable: usize,
    caller: oneshot::Sender<Run<M>>,
}

impl<M: Mutation> Queued<M> {
    pub(super) fn new(run: Run<M>, caller: oneshot::Sender<Run<M>>) -> Self {
        Self { durable: run.outcomes.len(), run, caller }
    }
}

impl<M: Mutation> QueuedRun for Queued<M> {
    fn mutation_count(&self) -> usize {
        self.run.mutation_count()
    }

    fn is_atomic(&self) -> bool {
        self.run.is_atomic
    }

    fn prefetch<'a>(&'a self, preview: &'a mut dyn Snapshot) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {
            for mutation in self.run.mutations[self.run.outcomes.len()..].iter().take(MAX_PREFETCHED) {
                // The prefetch is full, or else the decision will meet the same failure and report it.
                if Error::catch_panic(mutation.prefetch(preview)).await.is_err() {
                    break;
                }
            }
        })
    }

    fn advance<'a>(
        &'a mut self,
        open: &'a mut OpenTransaction<'_>,
    ) -> LocalBoxFuture<'a, std::result::Result<(), TransactionError>> {
        if self.run.is_atomic {
            Box::pin(self.run.advance_atomically(open))
        } else {
            Box::pin(self.run.advance(open))
        }
    }

    fn hand_back(self: Box<Self>, ending: &Ending) {
        let Self { mut run, durable, caller } = *self;
        if !matches!(ending, Ending::Committed | Ending::RolledBack) {
            run.outcomes.truncate(durable);
        }
        if let Ending::Failed(error) = ending {
            run.outcomes.resize_with(run.mutations.len(), || Err(error.clone()));
        }
        // The client may have left; its write stands all the same.
        _ = caller.send(run);
    }
}

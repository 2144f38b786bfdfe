//! A run: some mutations of one caller, which are decided in order and each fail alone.

use std::time::Instant;

use futures_util::future::LocalBoxFuture;
use precast_protocol::Time;
use precast_store::{Effect, TableId, Transaction};
use tokio::sync::oneshot;
use tracing::{Instrument, Span};

use super::{
    announcement::Announcement,
    changes::Change,
    deferred_checks::DeferredChecks,
    mutation::{Mutation, Outcome, Plan},
    view::View,
};
use crate::{
    base::{Clock, Error, Result, ThisServer},
    remote::Lookups,
};

pub(super) struct Run<M: Mutation> {
    mutations: Vec<M>,
    pub(super) outcomes: Vec<Result<Outcome<M::Output>>>,
    lookups: Lookups,
    checks: DeferredChecks,
    /// The caller's, so that what the writer logs belongs to the request.
    span: Span,
}

/// The open transaction, with what has been applied to it.
pub(super) struct OpenTransaction<'a> {
    pub(super) transaction: Box<dyn Transaction + 'a>,
    pub(super) server: &'a ThisServer,
    pub(super) clock: &'a Clock,
    /// No further mutation is begun after this.
    pub(super) deadline: Instant,
    pub(super) changes: Vec<Change>,
    pub(super) events: Vec<Announcement>,
    pub(super) written_rows: Vec<(TableId, String)>,
}

/// Why a whole transaction has failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum TransactionError {
    #[error(transparent)]
    Store(#[from] precast_store::Error),
    #[error(transparent)]
    Decision(Error),
}

/// How a transaction has ended.
pub(super) enum Ending {
    Committed,
    /// Nothing was written, and its runs are to queue again.
    Undone,
    Failed(Error),
}

impl<M: Mutation> Run<M> {
    pub(super) fn new(mutations: Vec<M>, lookups: Lookups) -> Self {
        let outcomes = Vec::with_capacity(mutations.len());
        Self { mutations, outcomes, lookups, checks: DeferredChecks::default(), span: Span::current() }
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
        while let Some(mutation) = self.mutations.get(self.outcomes.len()) {
            let now = open.clock.now();
            let mut view = View::new(open.server, open.transaction.snapshot()?, now, &mut self.lookups);
            view.deferred_checks = Some(&mut self.checks);
            let decided = Error::catch_panic(mutation.decide(view)).instrument(self.span.clone()).await;
            if let Err(error @ Error::StoreAway(_)) = decided {
                return Err(TransactionError::Decision(error));
            }
            if self.lookups.is_missing_any() || self.checks.is_missing_any() {
                break;
            }
            self.lookups.reset_limits();
            self.checks = DeferredChecks::default();
            match decided {
                Ok(Plan { effects, events, output, is_preparatory }) => {
                    open.apply(&effects, events, now).await?;
                    if is_preparatory {
                        break;
                    }
                    self.outcomes.push(Ok(Outcome { is_applied: !effects.is_empty(), output }));
                }
                Err(error) => self.outcomes.push(Err(error)),
            }
            if Instant::now() >= open.deadline {
                break;
            }
        }
        Ok(())
    }
}

impl OpenTransaction<'_> {
    async fn apply(
        &mut self,
        effects: &[Effect],
        events: Vec<Announcement>,
        now: Time,
    ) -> precast_store::Result<()> {
        self.transaction.apply(effects, now).await?;
        self.events.extend(events);
        for effect in effects {
            self.changes.extend(Change::made_by(effect));
            if let Effect::SetRow { table, key, value: Some(_) } = effect {
                self.written_rows.push((*table, key.clone()));
            }
        }
        Ok(())
    }
}

/// A run in the writer's queue, whatever its type of mutation.
pub(super) trait QueuedRun: Send {
    fn mutation_count(&self) -> usize;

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
        self.run.mutations.len()
    }

    fn advance<'a>(
        &'a mut self,
        open: &'a mut OpenTransaction<'_>,
    ) -> LocalBoxFuture<'a, std::result::Result<(), TransactionError>> {
        Box::pin(self.run.advance(open))
    }

    fn hand_back(self: Box<Self>, ending: &Ending) {
        let Self { mut run, durable, caller } = *self;
        if !matches!(ending, Ending::Committed) {
            run.outcomes.truncate(durable);
        }
        if let Ending::Failed(error) = ending {
            run.outcomes.resize_with(run.mutations.len(), || Err(error.clone()));
        }
        // The client may have left; its write stands all the same.
        _ = caller.send(run);
    }
}

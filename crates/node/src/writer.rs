//! The one thread that writes.
//!
//! Signatures are checked before a write gets here. The writer then decides it on the open transaction, so
//! it sees every write before it and nothing can change under it. Deciding on an older snapshot would need
//! each read repeated, a retry on conflict, and an overlay so that a run of commits sees itself.
//!
//! Whatever queues up during one fsync shares the next. The transaction never waits on the network: a write
//! that needs something fetched is handed back undecided, and comes again.

use std::{
    collections::HashSet,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use precast_protocol::Warning;
use precast_store::{Effect, Transaction};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};

use crate::{
    Core, Error, Node, Result,
    access::Readable,
    account,
    commit::{self, Inherited, Route, Submission},
    delivery, invite,
    realtime::{self, Announcement},
    register::{self, Application},
    remote::Lookups,
    startup,
    tags::{self, Retagging},
    view::View,
};

/// Past this many writes a transaction takes no further runs, so that its first one is answered soon.
const MAX_WRITES_PER_TRANSACTION: usize = 256;

/// After this long a transaction ends, and what is left of a run queues up again behind the others.
const TIME_PER_TRANSACTION: Duration = Duration::from_millis(250);

/// For all the decisions of one write together, such as those of its destinations: some tens of milliseconds.
const MAX_SPARE_STEPS: usize = 2_000_000;

/// Further runs wait in their own tasks.
const MAX_QUEUED_RUNS: usize = 1024;

/// Something to decide and apply as a whole.
pub(crate) enum Write {
    Start,
    Commit(Arc<Submission>, Route),
    Register(Box<Application>),
    Inherit(Arc<Inherited>),
    Account(String, account::Change),
    /// Withdraws the namespace of a resident who has moved away.
    Moved(String),
    Tags(Retagging),
    RevokeInvite(String),
    Plain(Vec<Effect>),
}

impl Write {
    async fn decide(&self, view: &mut View<'_>) -> Result<Decision> {
        match self {
            Self::Start => startup::decide(view).await,
            Self::Commit(submission, route) => commit::decide(view, submission, route).await,
            Self::Account(ccid, change) => account::decide(view, ccid, change).await,
            Self::Moved(ccid) => commit::withdraw_if_moved(view, ccid).await.map(Decision::apply),
            Self::Register(application) => register::decide(view, application).await,
            Self::Inherit(inherited) => inherited.decide(view).await,
            Self::Tags(change) => tags::decide(view, change).await,
            Self::RevokeInvite(id) => invite::revoke(view, id).await,
            Self::Plain(effects) => Ok(Decision::apply(effects.clone())),
        }
    }
}

/// What a write does. With no effects it is a successful no-op (CIP-3 §3.4).
#[derive(Default)]
pub(crate) struct Decision {
    pub(crate) effects: Vec<Effect>,
    /// What subscribers are told once the effects are on disk.
    pub(crate) events: Vec<Announcement>,
    /// What a delete is answered with.
    pub(crate) deleted: Option<Readable>,
    /// What the commit's answer warns of.
    pub(crate) warnings: Vec<Warning>,
}

impl Decision {
    pub(crate) fn apply(effects: Vec<Effect>) -> Self {
        Self { effects, ..Self::default() }
    }

    pub(crate) fn announce(events: Vec<Announcement>) -> Self {
        Self { events, ..Self::default() }
    }

    /// Makes another decision part of this one.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.effects.extend(other.effects);
        self.events.extend(other.events);
        self.warnings.extend(other.warnings);
    }
}

/// What a write did, now that it is on disk.
pub(crate) struct Outcome {
    pub(crate) is_applied: bool,
    pub(crate) deleted: Option<Readable>,
    pub(crate) warnings: Vec<Warning>,
}

/// Writes to be decided in order, each failing alone.
struct Run {
    writes: Vec<Write>,
    outcomes: Vec<Result<Outcome>>,
    lookups: Lookups,
}

/// What others are told once a transaction is on disk.
#[derive(Default)]
struct News {
    announcements: Vec<Announcement>,
    /// The peers that something is now owed to.
    lanes: HashSet<String>,
}

/// Why a whole transaction has failed.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Store(#[from] precast_store::Error),
    #[error(transparent)]
    Decision(Error),
}

type Job = (Run, oneshot::Sender<Run>);

#[derive(Clone)]
pub(crate) struct Writer(mpsc::Sender<Job>);

impl Node {
    /// Carries out `writes` in order, and gives the outcome of each.
    pub(crate) async fn write(&self, writes: Vec<Write>) -> Vec<Result<Outcome>> {
        let count = writes.len();
        let mut run = Run { writes, outcomes: Vec::with_capacity(count), lookups: Lookups::default() };
        while run.outcomes.len() < count {
            let (reply, answer) = oneshot::channel();
            // A failed send drops `reply`, which the next line notices.
            let _ = self.writer.0.send((run, reply)).await;
            let Ok(returned) = answer.await else {
                return (0..count).map(|_| Err(Error::internal("the writer has stopped"))).collect();
            };
            run = returned;
            self.fetch_wanted(&mut run.lookups).await;
        }
        run.outcomes
    }

    pub(crate) async fn write_one(&self, write: Write) -> Result<Outcome> {
        self.write(vec![write]).await.remove(0)
    }

    /// Waits until the transactions that are under way or queued are on disk.
    pub async fn flush(&self) -> Result<()> {
        self.write_one(Write::Plain(Vec::new())).await.map(drop)
    }
}

/// A handle that does not keep the writer's thread alive.
#[derive(Clone)]
pub(crate) struct WeakWriter(mpsc::WeakSender<Job>);

impl WeakWriter {
    pub(crate) fn upgrade(&self) -> Option<Writer> {
        self.0.upgrade().map(Writer)
    }
}

impl Writer {
    pub(crate) fn downgrade(&self) -> WeakWriter {
        WeakWriter(self.0.downgrade())
    }

    /// The thread ends when the last [`Node`] is dropped.
    pub(crate) fn start(core: Arc<Core>, events: mpsc::Sender<Vec<Announcement>>) -> Result<Self> {
        let (sender, queue) = mpsc::channel(MAX_QUEUED_RUNS);
        let runtime = Handle::current();
        let thread = std::thread::Builder::new().name("writer".into());
        thread.spawn(move || runtime.block_on(serve(&core, queue, events))).map_err(Error::internal)?;
        Ok(Self(sender))
    }
}

async fn serve(core: &Core, mut queue: mpsc::Receiver<Job>, events: mpsc::Sender<Vec<Announcement>>) {
    while let Some(first) = queue.recv().await {
        // Each job, and how many of its outcomes are from earlier transactions.
        let mut group = vec![(first.0.outcomes.len(), first)];
        let mut is_undone = false;
        let committed = caught(async {
            match transact(core, &mut group, &mut queue).await {
                Err(Failure::Store(precast_store::Error::MapFull)) => {
                    is_undone = true;
                    Ok(core.store.grow(0).await.map(|()| News::default())?)
                }
                Err(Failure::Store(error)) => Err(error.into()),
                Err(Failure::Decision(error)) => Err(error),
                Ok(news) => Ok(news),
            }
        });
        let committed = committed.await;
        let committed = committed.map(|News { announcements, lanes }| {
            core.doorbell.ring(lanes);
            if !announcements.is_empty()
                && core.subscribers.are_present()
                && events.try_send(announcements).is_err()
            {
                core.subscribers.disconnect_all();
            }
        });
        // Each of those that have queued up would wait out the same failure in turn.
        while matches!(committed, Err(Error::StoreAway(_)))
            && let Ok(job) = queue.try_recv()
        {
            group.push((job.0.outcomes.len(), job));
        }
        for (durable, (mut run, reply)) in group {
            // A run that comes back with outcomes missing queues up again.
            if is_undone {
                run.outcomes.truncate(durable);
            }
            if let Err(error) = &committed {
                run.outcomes.truncate(durable);
                run.outcomes.resize_with(run.writes.len(), || Err(error.clone()));
            }
            // The client may have left; its write stands all the same.
            let _ = reply.send(run);
        }
    }
}

async fn transact(
    core: &Core,
    group: &mut Vec<(usize, Job)>,
    queue: &mut mpsc::Receiver<Job>,
) -> std::result::Result<News, Failure> {
    let mut transaction = core.store.begin().await?;
    let (mut writes, mut news, deadline) = (0, News::default(), Instant::now() + TIME_PER_TRANSACTION);
    while let Some((_, (run, _))) = group.last_mut() {
        writes += run.writes.len();
        advance(core, &mut *transaction, run, &mut news, deadline).await?;
        let Some(next) = (writes < MAX_WRITES_PER_TRANSACTION && Instant::now() < deadline)
            .then(|| queue.try_recv().ok())
            .flatten()
        else {
            break;
        };
        group.push((next.0.outcomes.len(), next));
    }
    if core.is_shared {
        transaction
            .apply(&realtime::bulletins(&std::mem::take(&mut news.announcements)), core.clock.now())
            .await?;
    }
    transaction.commit().await?;
    Ok(news)
}

/// Decides and applies a run's writes, up to the deadline or the first that needs something fetched.
async fn advance(
    core: &Core,
    transaction: &mut (dyn Transaction + '_),
    run: &mut Run,
    news: &mut News,
    deadline: Instant,
) -> std::result::Result<(), Failure> {
    while let Some(write) = run.writes.get(run.outcomes.len()) {
        let mut view = View::new(core, transaction.snapshot()?, &mut run.lookups);
        view.spare_steps.set(MAX_SPARE_STEPS);
        let (now, mut decision) = (view.now, caught(write.decide(&mut view)).await);
        drop(view);
        if let Err(error @ Error::StoreAway(_)) = decision {
            return Err(Failure::Decision(error));
        }
        if run.lookups.is_waiting() {
            break;
        }
        run.lookups.renew_patience();
        if let Ok(decision) = &mut decision {
            transaction.apply(&decision.effects, now).await?;
            news.announcements.append(&mut decision.events);
            news.lanes
                .extend(decision.effects.iter().filter_map(delivery::lane_filled_by).map(str::to_owned));
        }
        run.outcomes.push(decision.map(|Decision { effects, deleted, warnings, .. }| Outcome {
            is_applied: !effects.is_empty(),
            deleted,
            warnings,
        }));
        if Instant::now() >= deadline {
            break;
        }
    }
    Ok(())
}

/// A bug in one write must not end the thread that all writes need.
async fn caught<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(Error::internal("a write panicked")))
}

//! Tells live clients and readers of changes what has become hidden, or visible again.
//!
//! Hiding itself takes effect at once. Finding all that it covers may take long, so a job does that in steps.

use precast_protocol::{Order, Time, key};
use precast_store::{Effect, Entry, Filter, Listing, Name, Position, Role, Set};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    access::{AccessControl, Subject, can_be_hidden},
    base::Result,
    engine::{Announcement, Job, JobHandler, JobKind, JobOutcome, Mutation, Plan, Read, Retirement, View},
};

const SWEEPS: JobKind<Sweep> = JobKind::new("hiding");
const ENTRIES_PER_STEP: usize = 256;
const STEPS_PER_JOB: usize = 64;

/// Goes through the records that a subject may cover.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sweep {
    subject: Subject,
    is_back: bool,
    since: Position,
}

/// Runs the sweeps.
pub(crate) struct SweepWorker(pub(crate) AccessControl);

impl Sweep {
    pub(super) fn enqueue(subject: &Subject, is_back: bool, now: Time) -> Effect {
        Self { subject: subject.clone(), is_back, since: Position::first_at(Time::MIN) }.job(now)
    }

    fn job(self, now: Time) -> Effect {
        SWEEPS.enqueue("all", &Job::new(Uuid::now_v7().to_string(), self, Time::MAX), now)
    }
}

impl Read for &Sweep {
    /// What is covered among the next records, and where the following ones start.
    type Answer = (Vec<Entry>, Option<Position>);

    async fn run(&self, mut view: View<'_>) -> Result<Self::Answer> {
        let author = match &self.subject {
            Subject::User(ccid) => Some(ccid.as_str()),
            _ => None,
        };
        let all = Listing::first(Set::Prefix(key::SCHEME), Order::Asc, ENTRIES_PER_STEP);
        let listing = Listing { since: self.since, filter: Filter { schema: None, author }, ..all };
        let mut entries = view.snapshot.list(&listing).await?;
        let next = listing.after(&entries).map(|rest| rest.since);
        match &self.subject {
            Subject::Document(uri) => entries.retain(|entry| entry.generated_href() == Some(uri)),
            Subject::Peer(host) => {
                view.load_entities(&Vec::from_iter(entries.iter().map(|entry| &*entry.author))).await?;
                entries.retain(|entry| {
                    view.entities[&entry.author].as_ref().is_some_and(|it| it.domain == *host)
                });
            }
            Subject::User(_) | Subject::ErasedUser(_) => {}
        }
        entries.retain(can_be_hidden);
        Ok((entries, next))
    }
}

impl JobHandler for SweepWorker {
    type Work = Sweep;

    const KIND: JobKind<Sweep> = SWEEPS;

    async fn run(&self, _: &str, job: &Job<Sweep>) -> Result<JobOutcome> {
        let (database, mut sweep) = (&self.0.database, job.work.clone());
        for _ in 0..STEPS_PER_JOB {
            let (entries, next) = database.read(&sweep).await?;
            if !entries.is_empty() {
                database.write(Tell { access: self.0.clone(), entries, is_back: sweep.is_back }).await?;
            }
            let Some(since) = next else { return Ok(JobOutcome::Done) };
            sweep.since = since;
            tokio::task::yield_now().await;
        }
        database.write(vec![sweep.job(database.now())]).await.map(|_| JobOutcome::Done)
    }
}

struct Tell {
    access: AccessControl,
    entries: Vec<Entry>,
    is_back: bool,
}

impl Mutation for Tell {
    type Output = ();

    async fn decide(&self, view: View<'_>) -> Result<Plan> {
        let (mut view, mut plan) = (self.access.view(view), Plan::default());
        // The hiding may have been undone, or done again, since the job was queued.
        let verdicts = match view.hidden().await? {
            Some(hidden) => hidden.test(&mut view, &Vec::from_iter(&self.entries)).await?,
            None => vec![false; self.entries.len()],
        };
        let still = self.entries.iter().zip(verdicts).filter(|(_, is_hidden)| *is_hidden != self.is_back);
        let entries = Vec::from_iter(still.map(|(entry, _)| entry.clone()));
        tell_readers(&mut view, &entries, self.is_back, &mut plan).await.map(|()| plan)
    }
}

/// What comes back raises no realtime event, since a bot would take that for news.
pub(super) async fn tell_readers<T>(
    view: &mut View<'_>,
    entries: &[Entry],
    is_back: bool,
    plan: &mut Plan<T>,
) -> Result<()> {
    for entry in entries {
        plan.visibility_changes
            .extend(Retirement::of(entry, view.now).map(|change| change.reversed_if(is_back)));
        if is_back {
            continue;
        }
        plan.events.extend(Announcement::deleted(entry, view.now));
        if let Role::Association(association) = &entry.role {
            let target = view.snapshot.entry(Name::Record(&association.target)).await?;
            plan.events
                .extend(target.iter().flat_map(|target| Announcement::unassociated(entry, target, view.now)));
        }
    }
    Ok(())
}

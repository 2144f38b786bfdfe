//! Erases what the owner of a closed account has written in other namespaces.
//!
//! All of it is hidden at once, and a job removes it in steps. So no record shows without the one that protected it.

use std::time::Duration;

use precast_protocol::{Cdid, Draft, Order, Signer, Time, key};
use precast_store::{Effect, Entry, Filter, Listing, Name, Reach, Set, Status};
use serde::{Deserialize, Serialize};

use crate::{
    access::{AccessControl, AccessView, Hiding, Subject},
    base::{Error, Result},
    commit::{entry_from, purge},
    engine::{
        Job, JobHandler, JobKind, JobOutcome, Mutation, Plan, Read, View, WRITTEN_ELSEWHERE, signed_document,
    },
};

const ERASURES: JobKind<Erasure> = JobKind::new("erasure");
const DOCUMENTS_PER_STEP: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Erasure {
    ccid: String,
}

/// Runs the erasures.
pub(crate) struct ErasureWorker(pub(crate) AccessControl);

pub(super) fn begin(ccid: &str, now: Time) -> Vec<Effect> {
    let mut effects = Hiding::new(Subject::ErasedUser(ccid.into()), "", now).store();
    effects.push(ERASURES.enqueue(
        "all",
        &Job::new(ccid.into(), Erasure { ccid: ccid.into() }, Time::MAX),
        now,
    ));
    effects
}

/// The job would take along what a returning user writes.
pub(super) async fn check_finished(view: &mut View<'_>, ccid: &str) -> Result<()> {
    match Subject::ErasedUser(ccid.into()).is_hidden(&mut *view.snapshot).await? {
        true => Err(Error::Unavailable("this account is still being erased; try again soon".into())),
        false => Ok(()),
    }
}

impl JobHandler for ErasureWorker {
    type Work = Erasure;

    const KIND: JobKind<Erasure> = ERASURES;

    async fn run(&self, _: &str, job: &Job<Erasure>) -> Result<JobOutcome> {
        let (database, ccid) = (&self.0.database, &job.work.ccid);
        let cdids = database.read(NextDocuments(ccid)).await?;
        if cdids.is_empty() {
            database.write(Subject::ErasedUser(ccid.clone()).unhide()).await?;
            return Ok(JobOutcome::Done);
        }
        let erasures =
            cdids.into_iter().map(|cdid| Erase { access: self.0.clone(), ccid: ccid.clone(), cdid });
        for outcome in database.write_all(erasures.collect()).await {
            outcome?;
        }
        Ok(JobOutcome::Unfinished)
    }
}

struct NextDocuments<'a>(&'a str);

impl Read for NextDocuments<'_> {
    type Answer = Vec<Cdid>;

    /// The user's own namespace is withdrawn, so readers see none of it.
    async fn run(&self, mut view: View<'_>) -> Result<Vec<Cdid>> {
        let rows = WRITTEN_ELSEWHERE
            .page_within(&mut *view.snapshot, &format!("{} ", self.0), "", DOCUMENTS_PER_STEP)
            .await?;
        if !rows.is_empty() {
            return rows.iter().map(|(cdid, _)| Ok(cdid.parse()?)).collect();
        }
        let all = Listing::first(Set::Prefix(key::SCHEME), Order::Asc, DOCUMENTS_PER_STEP);
        let filter = Filter { schema: None, author: Some(self.0) };
        let records = view.snapshot.list(&Listing { filter, ..all }).await?;
        let mut cdids = Vec::new();
        for record in &records {
            let versions = view.snapshot.versions(&record.href(), Reach::Key, DOCUMENTS_PER_STEP).await?;
            let versions =
                view.snapshot.entries(&Vec::from_iter(versions.into_iter().map(Name::Cdid))).await?;
            let retained =
                versions.iter().flatten().filter(|it| it.author == self.0 && it.status == Status::Retained);
            let retained = Vec::from_iter(retained.map(|entry| entry.cdid));
            // The current version is how the earlier ones are found, so it goes last.
            cdids.extend(if retained.is_empty() { vec![record.cdid] } else { retained });
        }
        Ok(cdids)
    }
}

struct Erase {
    access: AccessControl,
    ccid: String,
    cdid: Cdid,
}

impl Mutation for Erase {
    type Output = ();

    async fn decide(&self, view: View<'_>) -> Result<Plan> {
        let mut view = self.access.view(view);
        let Some(entry) = view.snapshot.entry(Name::Cdid(self.cdid)).await?.filter(Entry::is_held) else {
            return Ok(Plan::apply(vec![WRITTEN_ELSEWHERE.remove(&format!("{} {}", self.ccid, self.cdid))]));
        };
        let successor = operators_copy(&mut view, &entry).await?;
        let removal = purge(&mut view, &entry, successor).await?;
        Ok(Plan { events: removal.events, ..Plan::apply(removal.effects) })
    }
}

/// A record that others have written below, such as a community, passes to the server's key with its policy.
async fn operators_copy(view: &mut AccessView<'_>, entry: &Entry) -> Result<Option<Entry>> {
    let Some(record) = entry.record().filter(|_| entry.status == Status::Current) else { return Ok(None) };
    if !view.snapshot.has_other_author_below(&record.key, &entry.author).await? {
        return Ok(None);
    }
    let document = signed_document(entry)?.parse()?;
    // Its value must not outlive the erasure unless it is a community's name, nor come back after a take-down or hiding.
    let is_taken_down = Subject::Document(record.key.clone()).is_hidden(&mut *view.snapshot).await?
        || Subject::User(entry.author.clone()).is_hidden(&mut *view.snapshot).await?;
    let mut draft = match view.server.is_named(entry.owner()) && entry.reference().is_none() && !is_taken_down
    {
        true => Draft::record(&record.key, document.value).schema(document.schema),
        false => Draft::record(&record.key, serde_json::json!({})),
    };
    draft = record.distributes.iter().fold(draft, Draft::distribute);
    draft = document.policy.into_iter().fold(draft, Draft::policy);
    let signed_at = view.now.max(entry.created_at + Duration::from_millis(1));
    entry_from(&Signer::master(view.server.key.clone()).sign(&draft, signed_at)).map(Some)
}

//! Deleting files, and collecting those of closed accounts.

use std::time::Duration;

use precast_protocol::{Resource, Time, Uri};
use precast_store::Effect;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    catalog::{FILES, File, copies_of, is_withdrawn},
    serving::{Files, not_found},
    usage::Allowance,
};
use crate::{
    access::{FILE_TAKEDOWNS, Hiding, Requester},
    base::{Error, Result},
    engine::{Job, JobHandler, JobKind, JobOutcome, Mutation, Plan, View},
};

pub(super) const REMOVALS: JobKind<RemoveBytes> = JobKind::new("files");
pub(super) const QUEUE: &str = "all";

const FILES_PER_STEP: usize = 64;
/// An upload that is under way has been written to since.
const UNFINISHED_FOR: Duration = Duration::from_hours(6);

/// Removes an object, unless it has a row.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RemoveBytes {
    key: String,
}

impl Files {
    /// Deletes one of the requester's files. It is gone for readers when this returns.
    pub async fn delete(&self, requester: &Requester, id: &str) -> Result<()> {
        let key = format!("{}/{}", requester.ccid()?, id.parse::<Uuid>().map_err(|_| not_found())?);
        self.database.write(DeleteFile(key)).await?.is_applied.then_some(()).ok_or_else(not_found)
    }

    /// Removes the files of accounts that can no longer come back, old take-downs, and what kills have left of uploads.
    pub(crate) async fn collect(&self) -> Result<()> {
        for owner in self.database.expired_accounts().await? {
            let has_files = !FILES
                .page_within(&mut *self.database.raw_snapshot().await?, &format!("{owner}/"), "", 1)
                .await?
                .is_empty();
            while has_files && self.database.write(CollectWithdrawn(owner.clone())).await?.is_applied {}
        }
        let (now, mut due) = (self.database.now(), Vec::new());
        let note = |uri: &str, hiding: Hiding| {
            due.extend((hiding.is_due(now) && !hiding.is_collected).then(|| uri.to_owned()))
        };
        self.database.for_each_row(&FILE_TAKEDOWNS, "", note).await?;
        for uri in due {
            while self.database.write(CollectTakenDown(uri.clone())).await?.is_applied {}
        }
        self.storage.remove_unfinished(UNFINISHED_FOR).await.map_err(Error::internal)
    }

    /// For the start of the only server on a store, when no upload can be under way.
    pub(crate) async fn remove_unfinished_uploads(&self) -> Result<()> {
        self.storage.remove_unfinished(Duration::ZERO).await.map_err(Error::internal)
    }
}

impl JobHandler for Files {
    type Work = RemoveBytes;
    const KIND: JobKind<RemoveBytes> = REMOVALS;

    async fn run(&self, _: &str, job: &Job<RemoveBytes>) -> Result<JobOutcome> {
        if self.database.get(&FILES, &job.work.key).await?.is_some() {
            return Ok(JobOutcome::Obsolete);
        }
        Ok(match self.storage.delete(&job.work.key).await {
            Ok(()) => JobOutcome::Done,
            Err(error) => JobOutcome::PauseQueue(error.to_string(), None),
        })
    }
}

pub(super) fn enqueue(file: &File, due: Time) -> Effect {
    REMOVALS.enqueue(QUEUE, &Job::new(file.id.to_string(), RemoveBytes { key: file.key() }, Time::MAX), due)
}

/// The files have to be of one owner.
async fn remove_all(view: &mut View<'_>, files: &[File]) -> Result<Plan> {
    let Some(File { owner, .. }) = files.first() else { return Ok(Plan::default()) };
    let (mut allowance, mut effects) = (Allowance::read(view, owner).await?, Vec::new());
    for file in files {
        allowance.remove_file(file.size);
        effects.extend(file.remove().into_iter().chain([enqueue(file, view.now)]));
    }
    effects.push(allowance.write(owner, view.now));
    Ok(Plan::apply(effects))
}

/// By its key. It has no effects if there is no such file.
pub(super) struct DeleteFile(pub(super) String);

impl Mutation for DeleteFile {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let file = FILES.get(&mut *view.snapshot, &self.0).await?;
        remove_all(&mut view, file.as_slice()).await
    }
}

struct CollectWithdrawn(String);

impl Mutation for CollectWithdrawn {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        if !is_withdrawn(&mut view, &self.0).await? {
            return Ok(Plan::default());
        }
        let rows =
            FILES.page_within(&mut *view.snapshot, &format!("{}/", self.0), "", FILES_PER_STEP).await?;
        remove_all(&mut view, &Vec::from_iter(rows.into_iter().map(|(_, file)| file))).await
    }
}

/// By a blob's URI.
struct CollectTakenDown(String);

impl Mutation for CollectTakenDown {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let hiding = FILE_TAKEDOWNS.get(&mut *view.snapshot, &self.0).await?;
        let (Some(hiding), Uri { owner, resource: Resource::Blob(sha256), .. }) =
            (hiding.filter(|it| it.is_due(view.now) && !it.is_collected), self.0.parse()?)
        else {
            return Ok(Plan::default());
        };
        let files = copies_of(&mut *view.snapshot, &owner.to_string(), &sha256).await?;
        if files.is_empty() {
            return Ok(Plan::apply(vec![
                FILE_TAKEDOWNS.put(&self.0, &Hiding { is_collected: true, ..hiding }),
            ]));
        }
        remove_all(&mut view, &files).await
    }
}

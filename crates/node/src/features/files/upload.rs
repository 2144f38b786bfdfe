//! Uploads, in two steps: announcing a file, which reserves its room and gives a ticket, and sending its bytes.
//!
//! The official app ignores the answer to the second, so all that can be refused is refused in the first.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use precast_protocol::Time;

use super::{
    catalog::{FILES, File, is_taken_down},
    object_writer::ObjectWriter,
    removal::{self, REMOVALS},
    serving::Files,
    usage::{Allowance, invalid_ticket, quota_bytes},
};
use crate::{
    access::{Requester, TAGS, check_unblocked},
    base::{Error, Result, disk},
    engine::{Mutation, Plan, View},
};

/// An upload has to begin within this time.
pub const UPLOAD_URL_LIFETIME: Duration = Duration::from_mins(10);
/// Bytes that have got no row after this long were left by a kill.
const ORPHAN_AGE: Duration = Duration::from_hours(1);
/// With the longest pause in a body, this is less than [`UPLOAD_URL_LIFETIME`].
const EXTENDED_AFTER: Duration = Duration::from_mins(4);
const TICKET_PURPOSE: &str = "upload";
const MAX_TYPE_BYTES: usize = 255;

/// The app sends all pictures of a post at once. One upload to a bucket holds 5 MiB.
const MAX_UPLOADS_OF_ONE: usize = 32;
const MAX_UPLOADS: usize = 128;

/// What a user says of a file before sending it.
pub struct NewFile {
    /// Its media type.
    pub mime: String,
    /// In bytes.
    pub size: u64,
    /// In hex. `None` leaves it open.
    pub sha256: Option<String>,
}

impl Files {
    /// Reserves room, and gives the file as it will be and the ticket for [`Self::receive`].
    pub async fn announce(
        &self,
        requester: &Requester,
        NewFile { mime, size, sha256 }: NewFile,
    ) -> Result<(File, String)> {
        let owner = requester.ccid()?.to_owned();
        let mime = Some(mime.trim())
            .filter(|mime| !mime.is_empty())
            .unwrap_or("application/octet-stream")
            .to_owned();
        if mime.len() > MAX_TYPE_BYTES || !mime.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(Error::invalid(
                "contentType",
                format!("must be printable ASCII of at most {MAX_TYPE_BYTES} bytes"),
            ));
        }
        if sha256
            .as_ref()
            .is_some_and(|hash| hash.len() != 64 || !hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
        {
            return Err(Error::Invalid("sha256 must be 64 hex characters".into()));
        }
        match size {
            0 => return Err(Error::Invalid("size must be greater than 0".into())),
            _ if size > self.max_file_bytes => {
                return Err(Error::TooLarge(format!(
                    "the file has {size} bytes, and the most is {}",
                    self.max_file_bytes
                )));
            }
            _ => {}
        }
        let reserve_bytes =
            self.database.server.settings.quotas.disk_reserve_bytes.saturating_mul(disk::UPLOAD_RESERVES);
        if let Some(folder) = self.storage.folder.as_ref().filter(|_| reserve_bytes > 0) {
            disk::check_free(folder, reserve_bytes.saturating_add(size))?;
        }
        let sha256 = sha256.unwrap_or_default().to_ascii_lowercase();
        let file = File { id: File::new_id(self.database.now()), owner, sha256, size, mime };
        self.database.write(Reserve(file.clone())).await?;
        let ticket = self.database.server.sealer.seal(TICKET_PURPOSE, &file);
        Ok((file, ticket))
    }

    /// Stores the bytes of an announced file, if they are what was announced. It returns once they are durable.
    pub async fn receive(
        &self,
        ticket: &str,
        mime: Option<&str>,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<File> {
        let file: File =
            self.database.server.sealer.open(TICKET_PURPOSE, ticket).ok_or_else(invalid_ticket)?;
        let too_many = || Error::Limited("too many uploads are under way".into(), Duration::from_secs(1));
        let _place = self.uploads.enter(&file.owner, MAX_UPLOADS_OF_ONE, MAX_UPLOADS).ok_or_else(too_many)?;

        // The answer to an earlier attempt may have been lost.
        if let Some(stored) = self.database.write(Begin(file.clone())).await?.output {
            return Ok(stored);
        }
        let mut refund = Refund { files: self, file: Some(file.clone()) };
        let stored = self.store(file, mime, body).await;
        if let Some(file) = refund.file.take().filter(|_| stored.is_err()) {
            self.database.write(Release(file)).await?;
        }
        stored
    }

    async fn store(
        &self,
        mut file: File,
        mime: Option<&str>,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<File> {
        if mime.is_some_and(|mime| !mime.trim().eq_ignore_ascii_case(&file.mime)) {
            return Err(Error::invalid("Content-Type", format!("must be {}, as announced", file.mime)));
        }
        let (mut writer, mut body) = (ObjectWriter::new(&self.storage, &file.key()), pin!(body));
        let mut extended_at = self.database.now();
        while let Some(bytes) = body.try_next().await? {
            if extended_at + EXTENDED_AFTER < self.database.now() {
                extended_at = self.database.now();
                self.database.write(Extend(file.clone())).await?;
            }
            if writer.size + bytes.len() as u64 > file.size {
                return Err(Error::invalid(
                    "body",
                    format!("has more than the {} bytes that were announced", file.size),
                ));
            }
            writer.write(&bytes).await?;
        }
        if writer.size < file.size {
            return Err(Error::invalid(
                "body",
                format!("has {} bytes, and {} were announced", writer.size, file.size),
            ));
        }
        let announced = std::mem::replace(&mut file.sha256, writer.sha256());
        if !announced.is_empty() && announced != file.sha256 {
            return Err(Error::invalid("body", "does not have the sha256 that was announced"));
        }

        let orphaned_at = self.database.now() + ORPHAN_AGE;
        self.database.write(vec![removal::enqueue(&file, orphaned_at)]).await?;
        writer.finish().await?;
        let added = self.database.write(AddFile { file: file.clone(), orphaned_at }).await;
        // After any other failure the row may have been written, and then the job will find it.
        if let Err(Error::Refused(_)) = added {
            self.database.write(Abandon(file.clone())).await?;
        }
        added.map(|_| file)
    }
}

async fn check_may_upload(view: &mut View<'_>, owner: &str) -> Result<()> {
    if !view.manages(owner).await? {
        return Err(Error::Refused("only users who are registered here can upload".into()));
    }
    check_unblocked(owner, TAGS.get(&mut *view.snapshot, owner).await?.as_deref())
}

async fn check_not_taken_down(view: &mut View<'_>, file: &File) -> Result<()> {
    match is_taken_down(view, file).await? {
        true => Err(Error::Refused("a moderator has taken this file down".into())),
        false => Ok(()),
    }
}

/// Gives the room back if the request is dropped, as it is when its client leaves.
struct Refund<'a> {
    files: &'a Files,
    file: Option<File>,
}

impl Drop for Refund<'_> {
    fn drop(&mut self) {
        let (Some(file), database) = (self.file.take(), self.files.database.clone()) else { return };
        tokio::spawn(async move {
            database.write(Release(file)).await.map_or_else(|error| error.log("upload not refunded"), drop)
        });
    }
}

/// Starts an attempt to send the bytes, or gives the file if it is stored already.
struct Begin(File);

impl Mutation for Begin {
    type Output = Option<File>;

    async fn decide(&self, mut view: View<'_>) -> Result<Plan<Option<File>>> {
        let File { id, owner, size, .. } = &self.0;
        check_may_upload(&mut view, owner).await?;
        if self.0.created_at() + UPLOAD_URL_LIFETIME < view.now {
            return Err(invalid_ticket());
        }
        if let Some(stored) = FILES.get(&mut *view.snapshot, &self.0.key()).await? {
            return Ok(Plan { output: Some(stored), ..Plan::default() });
        }
        let mut allowance = Allowance::read(&mut view, owner).await?;
        allowance.begin(*id, *size, view.now + UPLOAD_URL_LIFETIME, quota_bytes(&mut view, owner).await?)?;
        Ok(Plan::apply(vec![allowance.write(owner, view.now)]))
    }
}

/// Keeps the room of a slow upload. That of one whose server has been killed expires.
struct Extend(File);

impl Mutation for Extend {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let mut allowance = Allowance::read(&mut view, &self.0.owner).await?;
        allowance.extend(self.0.id, view.now + UPLOAD_URL_LIFETIME)?;
        Ok(Plan::apply(vec![allowance.write(&self.0.owner, view.now)]))
    }
}

struct Reserve(File);

impl Mutation for Reserve {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let File { id, owner, size, .. } = &self.0;
        check_may_upload(&mut view, owner).await?;
        check_not_taken_down(&mut view, &self.0).await?;
        let mut allowance = Allowance::read(&mut view, owner).await?;
        allowance.reserve(
            *id,
            *size,
            self.0.created_at() + UPLOAD_URL_LIFETIME,
            quota_bytes(&mut view, owner).await?,
        )?;
        Ok(Plan::apply(vec![allowance.write(owner, view.now)]))
    }
}

struct Release(File);

impl Mutation for Release {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let mut allowance = Allowance::read(&mut view, &self.0.owner).await?;
        allowance.release(self.0.id);
        Ok(Plan::apply(vec![allowance.write(&self.0.owner, view.now)]))
    }
}

/// Has the bytes of a refused upload removed. Its ticket ends too, or a second attempt could lose its bytes to that job.
struct Abandon(File);

impl Mutation for Abandon {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let mut allowance = Allowance::read(&mut view, &self.0.owner).await?;
        allowance.close(self.0.id);
        Ok(Plan::apply(vec![allowance.write(&self.0.owner, view.now), removal::enqueue(&self.0, view.now)]))
    }
}

struct AddFile {
    file: File,
    orphaned_at: Time,
}

impl Mutation for AddFile {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let Self { file, orphaned_at } = self;
        if view.now >= *orphaned_at {
            return Err(Error::Refused("storing the file has taken too long; send it again".into()));
        }
        check_may_upload(&mut view, &file.owner).await?;
        check_not_taken_down(&mut view, file).await?;
        let mut allowance = Allowance::read(&mut view, &file.owner).await?;
        allowance.add_file(file.id, file.size)?;
        let mut effects = file.insert();
        effects.push(allowance.write(&file.owner, view.now));
        effects.push(REMOVALS.dequeue(removal::QUEUE, &file.id.to_string(), *orphaned_at));
        Ok(Plan::apply(effects))
    }
}

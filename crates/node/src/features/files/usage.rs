//! How much of its quota a user has taken. It is one row, so parallel uploads are decided one after another.

use std::time::Duration;

use precast_protocol::Time;
use precast_store::Effect;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    access::{FILE_QUOTA, TAGS, size_in_tag},
    base::{Error, Result},
    engine::{Table, View},
};

/// By CCID.
pub(super) const USAGE: Table<Allowance> = Table::json(25, "file usage");

/// A file of one byte still takes a block on disk, and three rows.
const MAX_FILES: u64 = 100_000;
const MAX_OPEN_UPLOADS: usize = 256;

/// What a user's files take.
pub struct Usage {
    /// The stored ones, and the uploads that have been announced.
    pub total_bytes: u64,
    /// The most that they may take.
    pub quota_bytes: u64,
    /// When the first upload was announced, or now.
    pub created_at: Time,
    /// When it last changed, or now.
    pub updated_at: Time,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Allowance {
    pub(super) stored_bytes: u64,
    files: u64,
    open_uploads: Vec<OpenUpload>,
    created_at_nanos: i64,
    updated_at_nanos: i64,
}

/// An upload URL that can still be used.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenUpload {
    id: Uuid,
    /// 0 once an attempt has failed.
    reserved_bytes: u64,
    expires_at_nanos: i64,
    /// Its bytes are coming. One request at a time may send them.
    is_under_way: bool,
}

impl Allowance {
    /// The uploads that have expired are left out, which refunds them.
    pub(super) async fn read(view: &mut View<'_>, owner: &str) -> Result<Self> {
        let now = view.now.unix_nanos();
        let new = || Self { created_at_nanos: now, updated_at_nanos: now, ..Self::default() };
        let mut allowance = USAGE.get(&mut *view.snapshot, owner).await?.unwrap_or_else(new);
        allowance.open_uploads.retain(|upload| upload.expires_at_nanos >= now);
        Ok(allowance)
    }

    pub(super) fn write(mut self, owner: &str, now: Time) -> Effect {
        self.updated_at_nanos = now.unix_nanos();
        if self.files == 0 && self.open_uploads.is_empty() {
            USAGE.remove(owner)
        } else {
            USAGE.put(owner, &self)
        }
    }

    pub(super) fn usage(&self, quota_bytes: u64) -> Usage {
        let [created_at, updated_at] =
            [self.created_at_nanos, self.updated_at_nanos].map(Time::from_unix_nanos);
        Usage { total_bytes: self.total_bytes(), quota_bytes, created_at, updated_at }
    }

    pub(super) fn reserve(&mut self, id: Uuid, bytes: u64, expires_at: Time, quota_bytes: u64) -> Result<()> {
        self.check_room(bytes, quota_bytes)?;
        if self.open_uploads.len() >= MAX_OPEN_UPLOADS {
            return Err(Error::Refused(format!(
                "{MAX_OPEN_UPLOADS} of your uploads are unfinished; wait for them to expire"
            )));
        }
        self.open_uploads.push(OpenUpload {
            id,
            reserved_bytes: bytes,
            expires_at_nanos: expires_at.unix_nanos(),
            is_under_way: false,
        });
        Ok(())
    }

    /// Starts an attempt, which holds its room until `expires_at`.
    pub(super) fn begin(&mut self, id: Uuid, bytes: u64, expires_at: Time, quota_bytes: u64) -> Result<()> {
        let upload = self.open_upload(id)?;
        if upload.is_under_way {
            return Err(Error::Limited(
                "another request is sending this file".into(),
                Duration::from_secs(1),
            ));
        }
        // What has been promised holds, even if the quota has been lowered since.
        if upload.reserved_bytes == 0 {
            self.check_room(bytes, quota_bytes)?;
        }
        let upload = self.open_upload(id)?;
        (upload.reserved_bytes, upload.is_under_way) = (bytes, true);
        self.extend(id, expires_at)
    }

    pub(super) fn extend(&mut self, id: Uuid, expires_at: Time) -> Result<()> {
        self.open_upload(id).map(|upload| upload.expires_at_nanos = expires_at.unix_nanos())
    }

    /// Ends a failed attempt. The upload can be tried again, if there is still room for it then.
    pub(super) fn release(&mut self, id: Uuid) {
        if let Ok(upload) = self.open_upload(id) {
            (upload.reserved_bytes, upload.is_under_way) = (0, false);
        }
    }

    pub(super) fn close(&mut self, id: Uuid) {
        self.open_uploads.retain(|upload| upload.id != id);
    }

    pub(super) fn add_file(&mut self, id: Uuid, bytes: u64) -> Result<()> {
        self.open_upload(id)?;
        self.close(id);
        (self.stored_bytes, self.files) = (self.stored_bytes + bytes, self.files + 1);
        Ok(())
    }

    pub(super) fn remove_file(&mut self, bytes: u64) {
        (self.stored_bytes, self.files) =
            (self.stored_bytes.saturating_sub(bytes), self.files.saturating_sub(1));
    }

    fn open_upload(&mut self, id: Uuid) -> Result<&mut OpenUpload> {
        self.open_uploads.iter_mut().find(|upload| upload.id == id).ok_or_else(invalid_ticket)
    }

    fn total_bytes(&self) -> u64 {
        self.stored_bytes + self.open_uploads.iter().map(|upload| upload.reserved_bytes).sum::<u64>()
    }

    fn check_room(&self, bytes: u64, quota_bytes: u64) -> Result<()> {
        let used = self.total_bytes();
        let problem = if used.saturating_add(bytes) > quota_bytes {
            let (stored, reserved) = (self.stored_bytes, used - self.stored_bytes);
            format!(
                "this file has {bytes} bytes; of your {quota_bytes}, files take {stored} and unfinished uploads {reserved}"
            )
        } else if self.files >= MAX_FILES {
            format!("you have {MAX_FILES} files")
        } else {
            return Ok(());
        };
        Err(Error::QuotaExceeded(format!("quota exceeded: {problem}")))
    }
}

pub(super) fn invalid_ticket() -> Error {
    Error::Refused("this upload URL is not valid, or has expired; ask for a new one".into())
}

pub(super) async fn quota_bytes(view: &mut View<'_>, owner: &str) -> Result<u64> {
    let tags = TAGS.get(&mut *view.snapshot, owner).await?.unwrap_or_default();
    let usual = view.server.settings.services.files.as_ref().map_or(0, |files| files.quota_bytes);
    Ok(size_in_tag(&tags, FILE_QUOTA).unwrap_or(usual))
}

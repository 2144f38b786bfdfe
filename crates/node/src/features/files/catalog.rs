//! The rows that say which files there are.

use std::str::FromStr;

use precast_protocol::Time;
use precast_store::{Effect, Snapshot};
use serde::{Deserialize, Serialize};
use uuid::{Builder, Uuid};

use crate::{
    access::{FILE_TAKEDOWNS, Subject},
    base::{Error, Result},
    engine::{CLOSED_ACCOUNTS, Table, View},
};

/// By owner and id, and so oldest first.
pub(super) const FILES: Table<File> = Table::json(23, "files");
/// The keys are `<owner> <inverted id>` for newest first, and `<sha256> <owner> <id>`. The values are keys of [`FILES`].
const INDEX: Table<String> = Table::text(24, "file index");

/// Of the files with one hash, this many are tried for one that is served.
const MAX_COPIES_TRIED: usize = 64;

/// A stored file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// A UUID of version 7, which starts with its time.
    pub id: Uuid,
    /// A CCID.
    pub owner: String,
    /// In lower-case hex.
    pub sha256: String,
    /// In bytes.
    pub size: u64,
    /// As its owner has declared it, which may be a lie.
    pub mime: String,
}

/// A place in a list of files, between the older and the newer ones.
#[derive(Clone, Copy, Debug)]
pub struct FileCursor(u128);

/// Some of one owner's files, newest first.
pub struct FilePage {
    /// The files.
    pub files: Vec<File>,
    /// Whether there are more in the direction that was asked for.
    pub has_more: bool,
}

impl File {
    pub(super) fn new_id(now: Time) -> Uuid {
        let mut random = [0; 10];
        getrandom::fill(&mut random).expect("the system has a source of randomness");
        Builder::from_unix_timestamp_millis(now.unix_millis() as u64, &random).into_uuid()
    }

    /// When its upload was begun.
    pub fn created_at(&self) -> Time {
        Time::from_unix_nanos((self.id.as_u128() >> 80) as i64 * 1_000_000)
    }

    /// Its name in the protocol, which its owner's other files with the same bytes share.
    pub fn blob_uri(&self) -> String {
        format!("ccfs://{}/blob/{}", self.owner, self.sha256)
    }

    /// Its key in [`FILES`], and that of its bytes.
    pub(super) fn key(&self) -> String {
        format!("{}/{}", self.owner, self.id)
    }

    pub(super) fn insert(&self) -> Vec<Effect> {
        let index = self.index_keys().map(|key| INDEX.put(&key, &self.key()));
        [FILES.put(&self.key(), self)].into_iter().chain(index).collect()
    }

    pub(super) fn remove(&self) -> Vec<Effect> {
        [FILES.remove(&self.key())]
            .into_iter()
            .chain(self.index_keys().map(|key| INDEX.remove(&key)))
            .collect()
    }

    fn index_keys(&self) -> [String; 2] {
        [
            format!("{} {:032x}", self.owner, !self.id.as_u128()),
            format!("{} {} {}", self.sha256, self.owner, self.id),
        ]
    }
}

/// A file's id, or a time in Unix seconds as the reference's storage service has it.
impl FromStr for FileCursor {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let by_time = text.parse::<u32>().map(|seconds| (u128::from(seconds) * 1000) << 80);
        by_time
            .or_else(|_| text.parse::<Uuid>().map(|id| id.as_u128()))
            .map(Self)
            .or(Err("must be the next or prev of a page"))
    }
}

/// The newest files that are older than `before`.
pub(super) async fn older(
    snapshot: &mut dyn Snapshot,
    owner: &str,
    before: Option<FileCursor>,
    limit: usize,
) -> Result<FilePage> {
    let after = before.map(|FileCursor(id)| format!("{:032x}", !id)).unwrap_or_default();
    let rows = INDEX.page_within(snapshot, &format!("{owner} "), &after, limit + 1).await?;
    let keys = Vec::from_iter(rows.iter().take(limit).map(|(_, key)| key.clone()));
    Ok(FilePage { files: indexed(snapshot, &keys).await?, has_more: rows.len() > limit })
}

/// The oldest files that are newer than `after`.
pub(super) async fn newer(
    snapshot: &mut dyn Snapshot,
    owner: &str,
    FileCursor(after): FileCursor,
    limit: usize,
) -> Result<FilePage> {
    let rows = FILES
        .page_within(snapshot, &format!("{owner}/"), &Uuid::from_u128(after).to_string(), limit + 1)
        .await?;
    Ok(FilePage {
        has_more: rows.len() > limit,
        files: rows.into_iter().take(limit).rev().map(|(_, file)| file).collect(),
    })
}

/// A file with this hash that is served, of one owner or of any.
pub(super) async fn with_hash(
    view: &mut View<'_>,
    sha256: &str,
    owner: Option<&str>,
) -> Result<Option<File>> {
    let prefix = format!("{sha256} {}", owner.map(|owner| format!("{owner} ")).unwrap_or_default());
    let rows = INDEX.page_within(&mut *view.snapshot, &prefix, "", MAX_COPIES_TRIED).await?;
    for file in indexed(&mut *view.snapshot, &Vec::from_iter(rows.into_iter().map(|(_, key)| key))).await? {
        if is_served(view, &file).await? {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

pub(super) async fn is_served(view: &mut View<'_>, file: &File) -> Result<bool> {
    let is_hidden = Subject::User(file.owner.clone()).is_hidden(&mut *view.snapshot).await?;
    Ok(!(is_hidden || is_taken_down(view, file).await? || is_withdrawn(view, &file.owner).await?))
}

pub(super) async fn is_taken_down(view: &mut View<'_>, file: &File) -> Result<bool> {
    FILE_TAKEDOWNS.contains(&mut *view.snapshot, &file.blob_uri()).await
}

/// Some of one owner's files with this hash, whether or not they are served.
pub(super) async fn copies_of(snapshot: &mut dyn Snapshot, owner: &str, sha256: &str) -> Result<Vec<File>> {
    let rows = INDEX.page_within(snapshot, &format!("{sha256} {owner} "), "", MAX_COPIES_TRIED).await?;
    indexed(snapshot, &Vec::from_iter(rows.into_iter().map(|(_, key)| key))).await
}

/// Closing an account withdraws its files. But the posts of someone who has moved away still have their URLs.
pub(super) async fn is_withdrawn(view: &mut View<'_>, owner: &str) -> Result<bool> {
    match CLOSED_ACCOUNTS.get(&mut *view.snapshot, owner).await? {
        Some(closed) if !view.is_registered(owner).await? => {
            Ok(!closed.keeps_files || view.names_us(owner).await?)
        }
        _ => Ok(false),
    }
}

async fn indexed(snapshot: &mut dyn Snapshot, keys: &[String]) -> Result<Vec<File>> {
    let files = FILES.get_all(snapshot, keys).await?.into_iter().collect::<Option<_>>();
    files.ok_or_else(|| Error::internal("the file index names a file that has no row"))
}

//! Converted pictures on disk, and the most wanted ones in memory too. Losing any of it does no harm.
//!
//! A file is named after the hash of its key, and holds the picture's type, a line end and its bytes.

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use data_encoding::HEXLOWER;
use moka::{notification::RemovalCause, policy::EvictionPolicy, sync::Cache};
use precast_protocol::Time;
use sha2::{Digest, Sha256};

use super::convert::Picture;
use crate::base::MediaSettings;

/// A picture that its host has changed or removed shows for this long.
const LIFETIME: Duration = Duration::from_hours(24);
const MEMORY_BYTES: u64 = 16 << 20;
const MAX_BYTES_IN_MEMORY: usize = 256 << 10;
const BLOCK_BYTES: u64 = 4096;
const UNFINISHED: &str = "part";

pub(super) type CacheKey = [u8; 32];

pub(super) struct PictureCache {
    folder: PathBuf,
    /// The size of each file and when it was written. Evicting one removes the file.
    files: Cache<CacheKey, (u64, Time)>,
    memory: Cache<CacheKey, Picture>,
}

impl PictureCache {
    /// Takes over what an earlier run has left.
    pub(super) fn open(MediaSettings { cache_folder, cache_bytes }: &MediaSettings) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(cache_folder)?;
        let folder = cache_folder.clone();
        let files = Cache::builder()
            .max_capacity(*cache_bytes)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_live(LIFETIME)
            .weigher(|_, (bytes, _): &(u64, Time)| {
                bytes.next_multiple_of(BLOCK_BYTES).try_into().unwrap_or(u32::MAX)
            })
            .eviction_listener(move |key, _, cause| {
                if cause != RemovalCause::Replaced {
                    remove(&path_of(&folder, &key));
                }
            })
            .build();
        for entry in fs::read_dir(cache_folder)? {
            let (entry, name) = entry.map(|entry| (entry.metadata(), entry.file_name()))?;
            match (HEXLOWER.decode(name.as_encoded_bytes()).ok().and_then(|key| key.try_into().ok()), entry?)
            {
                (Some(key), file) => files.insert(key, (file.len(), file.modified()?.into())),
                _ if Path::new(&name).extension() == Some(UNFINISHED.as_ref()) => {
                    remove(&cache_folder.join(name))
                }
                _ => {}
            }
        }
        files.run_pending_tasks();
        let memory = Cache::builder()
            .max_capacity(MEMORY_BYTES)
            .weigher(|_, it: &Picture| 256 + it.bytes.len() as u32)
            .build();
        Ok(Self { folder: cache_folder.clone(), files, memory })
    }

    pub(super) fn key(parts: [&str; 2]) -> CacheKey {
        Sha256::digest(parts.join(" ")).into()
    }

    pub(super) async fn get(&self, key: &CacheKey, now: Time) -> Option<Picture> {
        let (size, _) = self.files.get(key).filter(|(_, written_at)| now < *written_at + LIFETIME)?;
        if let Some(picture) = self.memory.get(key) {
            return Some(picture);
        }
        let file = Bytes::from(
            Box::pin(tokio::fs::read(path_of(&self.folder, key)))
                .await
                .ok()
                .filter(|file| file.len() as u64 == size)?,
        );
        let line_end = memchr::memchr(b'\n', &file)?;
        let picture = Picture::new(str::from_utf8(&file[..line_end]).ok()?, file.slice(line_end + 1..));
        if picture.bytes.len() <= MAX_BYTES_IN_MEMORY {
            self.memory.insert(*key, picture.clone());
        }
        Some(picture)
    }

    /// It blocks. A failure is only logged, since the picture can be sent all the same.
    pub(super) fn put(&self, key: CacheKey, picture: &Picture, now: Time) {
        let (path, file) =
            (path_of(&self.folder, &key), [picture.mime.as_bytes(), b"\n", &picture.bytes].concat());
        let unfinished = path.with_extension(UNFINISHED);
        self.memory.invalidate(&key);
        match fs::write(&unfinished, &file).and_then(|()| fs::rename(&unfinished, &path)) {
            Ok(()) => self.files.insert(key, (file.len() as u64, now)),
            Err(error) => {
                tracing::warn!(%error, folder = ?self.folder, "picture not cached");
                remove(&unfinished);
            }
        }
        self.files.run_pending_tasks();
    }
}

fn path_of(folder: &Path, key: &CacheKey) -> PathBuf {
    folder.join(HEXLOWER.encode(key))
}

fn remove(path: &Path) {
    if let Err(error) = fs::remove_file(path)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(%error, ?path, "cached picture not removed");
    }
}

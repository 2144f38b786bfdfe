//! Writes one object in bounded memory. Nothing shows until it is finished, and dropping it leaves nothing.

use std::mem::take;

use data_encoding::HEXLOWER;
use object_store::{MultipartUpload, ObjectStoreExt, path::Path};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::object_storage::{INCOMING, ObjectStorage, failure};
use crate::base::Result;

const FOLDER_PART_BYTES: usize = 512 << 10;
/// The least that S3 takes. Some stores also need all parts but the last to be of one size.
const BUCKET_PART_BYTES: usize = 5 << 20;

pub(super) struct ObjectWriter<'a> {
    storage: &'a ObjectStorage,
    path: Path,
    /// Where it is written until it is finished.
    staging_path: Path,
    part_bytes: usize,
    buffer: Vec<u8>,
    /// Begun with the first full part.
    upload: Option<Box<dyn MultipartUpload>>,
    hash: Sha256,
    pub(super) size: u64,
}

impl<'a> ObjectWriter<'a> {
    pub(super) fn new(storage: &'a ObjectStorage, key: &str) -> Self {
        let (staging_path, part_bytes) = match storage.folder {
            Some(_) => (format!("{INCOMING}/{}", Uuid::now_v7()).into(), FOLDER_PART_BYTES),
            None => (key.into(), BUCKET_PART_BYTES),
        };
        Self {
            storage,
            path: key.into(),
            staging_path,
            part_bytes,
            buffer: Vec::new(),
            upload: None,
            hash: Sha256::new(),
            size: 0,
        }
    }

    pub(super) async fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.hash.update(bytes);
        self.size += bytes.len() as u64;
        while self.buffer.len() + bytes.len() > self.part_bytes {
            let head;
            (head, bytes) = bytes.split_at(self.part_bytes - self.buffer.len());
            self.append(head);
            let upload = match &mut self.upload {
                Some(upload) => upload,
                none => none
                    .insert(self.storage.objects.put_multipart(&self.staging_path).await.map_err(failure)?),
            };
            upload.put_part(take(&mut self.buffer).into()).await.map_err(failure)?;
        }
        self.append(bytes);
        Ok(())
    }

    /// Of what has been written so far, in hex.
    pub(super) fn sha256(&self) -> String {
        HEXLOWER.encode(&self.hash.clone().finalize())
    }

    /// Returns once the object is durable.
    pub(super) async fn finish(mut self) -> Result<()> {
        let (objects, rest) = (&self.storage.objects, take(&mut self.buffer).into());
        match &mut self.upload {
            Some(upload) => {
                upload.put_part(rest).await.map_err(failure)?;
                upload.complete().await.map_err(failure)?
            }
            None => objects.put(&self.staging_path, rest).await.map_err(failure)?,
        };
        self.upload = None;
        if self.staging_path != self.path {
            objects.rename(&self.staging_path, &self.path).await.map_err(failure)?;
        }
        Ok(())
    }

    /// Growing by doubling would take nearly twice a part.
    fn append(&mut self, bytes: &[u8]) {
        self.buffer.reserve_exact(self.part_bytes - self.buffer.len());
        self.buffer.extend_from_slice(bytes);
    }
}

impl Drop for ObjectWriter<'_> {
    fn drop(&mut self) {
        let Some(mut upload) = self.upload.take() else { return };
        tokio::spawn(async move {
            upload
                .abort()
                .await
                .unwrap_or_else(|error| tracing::warn!(%error, "unfinished upload not removed"));
        });
    }
}

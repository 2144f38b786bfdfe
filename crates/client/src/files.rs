//! Files, on a server that offers `net.concrnt.storage.*`.

use std::time::Duration;

use bytes::Bytes;
use data_encoding::HEXLOWER;
use http::Method;
use precast_protocol::endpoint;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::{
    Client, Error, Request, Result,
    client::request,
    request::Target,
    transport::{ExtraTime, json},
};

/// An upload gets a second more than other requests for each so many bytes.
const MIN_BYTES_PER_SECOND: u64 = 16 << 10;

/// A stored file. Anyone who has its URL or its hash can read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct File {
    /// What deletes it.
    pub id: String,
    /// What goes into a post.
    pub url: String,
    /// In hex.
    pub sha256: String,
    /// In bytes.
    pub size: u64,
    /// Its media type.
    pub mime: String,
    /// When it was uploaded, in RFC 3339.
    pub cdate: String,
}

/// Some of a user's files, newest first.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct FilePage {
    /// The files.
    #[serde(rename = "content")]
    pub files: Vec<File>,
    /// For [`Request::files`], unless this is the last page.
    pub next: Option<String>,
}

/// What a user's files take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FileUsage {
    /// With the uploads that are under way.
    pub total_bytes: u64,
    /// The most bytes that they may take.
    pub quota: u64,
}

#[derive(Deserialize)]
struct Presigned {
    url: Url,
    file: File,
}

impl Request<FilePage> {
    /// Asks for the signer's newest files, or with a page's `next` for those that follow it.
    pub fn files(next: Option<&str>) -> Self {
        let variables =
            [("limit", "100".to_owned())].into_iter().chain(next.map(|next| ("before", next.to_owned())));
        Self::get(endpoint::STORAGE_LIST, variables.collect(), json)
    }
}

impl Request<FileUsage> {
    /// Asks for the signer's quota, and how much of it is used.
    pub fn file_usage() -> Self {
        Self::get(endpoint::STORAGE_USER, Vec::new(), content)
    }
}

impl Request<()> {
    /// Deletes one of the signer's files.
    pub fn delete_file(id: &str) -> Self {
        let target = Target::Endpoint(endpoint::STORAGE_DELETE, vec![("id", id.to_owned())]);
        Self::new(Method::DELETE, target, None, |response| json::<serde_json::Value>(response).map(drop))
    }
}

impl Client {
    /// The bytes of one of the signer's own files, even if it is not served. Only precast offers it.
    pub async fn download_own(&self, file: &File) -> Result<Bytes> {
        let url = self.endpoint(endpoint::STORAGE_DELETE, &[("id", file.id.clone())]).await?;
        let mut get = self.authorised(Method::GET, &url, None).await?;
        get.extensions_mut().insert(ExtraTime(Duration::from_secs(file.size / MIN_BYTES_PER_SECOND)));
        let response = self.0.transport.exchange(get, true).await?;
        match HEXLOWER.encode(&Sha256::digest(response.body())) {
            _ if !response.status().is_success() => Err(Error::from_response(&response)),
            sha256 if sha256 == file.sha256 => Ok(response.into_body()),
            _ => Err(Error::Unverified(format!("the file {} does not have its SHA-256", file.id))),
        }
    }

    /// Stores a file, and returns once the server has it.
    pub async fn upload(&self, content_type: &str, bytes: Bytes) -> Result<File> {
        let size = bytes.len() as u64;
        let announcement = json!({ "contentType": content_type, "size": size, "sha256": HEXLOWER.encode(&Sha256::digest(&bytes)) });
        let Presigned { url, file } = self
            .send(Request::with_json(Method::POST, endpoint::STORAGE_PRESIGN, &announcement, content))
            .await?;

        // The URL is the whole authority, and may be another host's.
        let mut put = request(Method::PUT, self.locate(url).await, Some(&file.mime), bytes)?;
        put.extensions_mut().insert(ExtraTime(Duration::from_secs(size / MIN_BYTES_PER_SECOND)));
        let response = self.0.transport.exchange(put, true).await?;
        if response.status().is_success() { Ok(file) } else { Err(Error::from_response(&response)) }
    }
}

fn content<T: DeserializeOwned>(response: http::Response<Bytes>) -> Result<T> {
    #[derive(Deserialize)]
    struct Envelope<T> {
        content: T,
    }
    json(response).map(|Envelope { content }| content)
}

//! Reading a feed chunk by chunk (CIP-8), newest first.

use std::num::NonZeroU32;

use bytes::Bytes;
use http::{Method, Response, StatusCode};
use precast_protocol::{FeedEntry, Time};
use serde::Deserialize;

use crate::{
    Error, Request, Result,
    request::{Reader, Target},
    transport::json,
};

/// A template holds its feed's key, percent-encoded.
const MAX_TEMPLATE_BYTES: usize = 8192;

/// Where a feed's nodes are (CIP-8 §4). Its methods take the URI that it was asked for by, since its templates
/// are relative to that.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Manifest {
    chunk_size: NonZeroU32,
    descending: Nodes,
    removed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
struct Nodes {
    iterator: String,
    body: String,
}

impl Request<Manifest> {
    /// Asks for the manifest of the feed below a key (CIP-8 §8). One that has no `descending` nodes is an error.
    pub fn manifest(timeline: impl Into<String>) -> Self {
        let read: Reader<Manifest> = |response| {
            let manifest: Manifest = json(response)?;
            let is_short = manifest.templates().all(|template| template.len() <= MAX_TEMPLATE_BYTES);
            is_short
                .then_some(manifest)
                .ok_or_else(|| Error::malformed("a template of the manifest is too long"))
        };
        let mut request = Self::new(Method::GET, Target::Resolve(timeline.into()), None, read);
        request = request
            .header(http::header::ACCEPT, http::HeaderValue::from_static("application/chunkline+json"));
        request
    }
}

impl Manifest {
    /// Its URI templates, as they are written.
    pub fn templates(&self) -> impl Iterator<Item = &str> {
        [&self.descending.iterator, &self.descending.body]
            .into_iter()
            .chain(&self.removed)
            .map(String::as_str)
    }

    /// The chunk that covers `time` (§5).
    pub fn chunk_of(&self, time: Time) -> i64 {
        time.unix_seconds().div_euclid(self.chunk_size.get().into())
    }

    /// The first instant of a chunk.
    pub fn start_of(&self, chunk: i64) -> Time {
        Time::from_unix_nanos(
            chunk.saturating_mul(self.chunk_size.get().into()).saturating_mul(1_000_000_000),
        )
    }

    /// Asks for the latest chunk up to `chunk` that has an entry (§4.1).
    pub fn latest_chunk(&self, timeline: &str, chunk: i64) -> Request<Option<i64>> {
        node(timeline, self.descending.iterator.replace("{chunk}", &chunk.to_string()), json_if_found)
    }

    /// Asks for a chunk's entries (§4.2). Older ones may come with them.
    pub fn entries(&self, timeline: &str, chunk: i64) -> Request<Vec<FeedEntry>> {
        node(timeline, self.descending.body.replace("{chunk}", &chunk.to_string()), list)
    }

    /// Asks for the entries that have been withdrawn lately (§7), if the feed tells of that.
    pub fn removed(&self, timeline: &str) -> Option<Request<Vec<String>>> {
        Some(node(timeline, self.removed.clone().filter(|uri| !uri.is_empty())?, list))
    }
}

fn node<T>(timeline: &str, reference: String, read: Reader<T>) -> Request<T> {
    Request::new(Method::GET, Target::Beside(timeline.into(), reference), None, read)
}

fn json_if_found<T: serde::de::DeserializeOwned>(response: Response<Bytes>) -> Result<Option<T>> {
    if response.status() == StatusCode::NOT_FOUND { Ok(None) } else { json(response) }
}

/// Go writes an empty list as `null`, and a host of static files has no file for an empty chunk.
fn list<T: serde::de::DeserializeOwned>(response: Response<Bytes>) -> Result<Vec<T>> {
    json_if_found(response).map(Option::unwrap_or_default)
}

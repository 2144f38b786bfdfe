//! Keeps answers as they are sent, compressed and with their tags.
//!
//! Each is kept with its [`Basis`], which is checked for every request. So an answer goes only to a requester who would
//! have got the same bytes from the store at that moment.

use std::{
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use axum::{
    body::{Body, Bytes},
    extract::Request,
    http::{
        HeaderMap, StatusCode,
        header::{ACCEPT, ETAG},
    },
    response::Response,
};
use precast_node::{Basis, Node};
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};

use super::caching::{add_cache_headers, tag_of};
use crate::base::{
    body,
    caller::Caller,
    encoding::{Encoding, MIN_COMPRESSED_BYTES},
    error::ApiResult,
};

/// Some thousands of full pages when they are compressed, and some hundreds when they are not.
const MAX_BYTES: usize = 48 << 20;
const MAX_BODY_BYTES: usize = 512 << 10;
const SHARDS: usize = 16;

/// An answer's headers and allocations, besides their text.
const BYTES_PER_ANSWER: usize = 1024;

/// How many recent requests are remembered, to tell those that come again.
const RECENT_REQUESTS: usize = 1 << 16;

pub(crate) struct AnswerCache {
    node: Node,
    answers: Cache<AnswerKey, Variants, ByBytes>,
    /// Hashes of keys. Keeping the answer to a request that never comes again would cost time, and push out others.
    recent: Box<[AtomicU32]>,
    hasher: foldhash::quality::RandomState,
}

/// All of a request that its answer depends on, but for the requester.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct AnswerKey(Vec<u8>);

/// The two latest. Most that differ by requester have one for those who may read, and one for those who may not.
type Variants = [Option<Arc<Answer>>; 2];

struct Answer {
    basis: Basis,
    headers: HeaderMap,
    body: Bytes,
    weight_bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<AnswerKey, Variants> for ByBytes {
    fn weight(&self, key: &AnswerKey, variants: &Variants) -> u64 {
        (key.0.capacity() + variants.iter().flatten().map(|answer| answer.weight_bytes).sum::<usize>()) as u64
    }
}

impl AnswerKey {
    pub(super) fn of(request: &Request, encoding: Option<Encoding>) -> Self {
        let target = request.uri().path_and_query().map_or("", |target| target.as_str());
        let mut key = Vec::with_capacity(target.len() + 32);
        key.push(encoding.map_or(0, |encoding| 1 + encoding as u8));
        key.extend_from_slice(target.as_bytes());
        for line in request.headers().get_all(ACCEPT) {
            key.push(b'\n');
            key.extend_from_slice(line.as_bytes());
        }
        Self(key)
    }
}

impl AnswerCache {
    pub(crate) fn new(node: Node) -> Self {
        let mut options = OptionsBuilder::new();
        options.shards(SHARDS).weight_capacity(MAX_BYTES as u64);
        let options = options.estimated_items_capacity(MAX_BYTES / 4096).build().expect("it has a capacity");
        Self {
            node,
            answers: Cache::with_options(options, ByBytes, Default::default(), Default::default()),
            recent: (0..RECENT_REQUESTS).map(|_| AtomicU32::new(0)).collect(),
            hasher: Default::default(),
        }
    }

    /// A kept answer that holds for this caller now.
    pub(super) async fn find(&self, key: &AnswerKey, caller: &Caller) -> ApiResult<Option<Response>> {
        let (Some(variants), reader) = (self.answers.get(key), self.node.reader()) else { return Ok(None) };
        let revision = if caller.revision.is_some() { caller.revision } else { reader.revision().await? };
        let Some(revision) = revision else { return Ok(None) };
        for answer in variants.iter().flatten() {
            if reader.still_holds(&answer.basis, &caller.requester, revision).await? {
                return Ok(Some(answer.to_response()));
            }
        }
        Ok(None)
    }

    /// Notes a request, and says whether the same has come lately.
    pub(super) fn is_repeated(&self, key: &AnswerKey) -> bool {
        let hash = self.hasher.hash_one(key);
        let mark = (hash >> u32::BITS) as u32;
        self.recent[hash as usize % RECENT_REQUESTS].swap(mark, Relaxed) == mark
    }

    /// Keeps a handler's answer, and gives it as it is to be sent.
    pub(super) async fn keep(
        &self,
        key: AnswerKey,
        basis: Basis,
        encoding: Option<Encoding>,
        response: Response,
    ) -> ApiResult {
        let (mut head, body) = response.into_parts();
        let plain = body::read(body, usize::MAX).await?;
        if head.status != StatusCode::OK || plain.len() > MAX_BODY_BYTES {
            return Ok(Response::from_parts(head, plain.into()));
        }
        // They are set again for each requester. This only gives them their usual place.
        add_cache_headers(&mut head.headers, false);
        head.headers.entry(ETAG).or_insert_with(|| tag_of(&plain));
        let packed = encoding.filter(|_| plain.len() >= MIN_COMPRESSED_BYTES).map(|encoding| {
            encoding.mark(&mut head.headers);
            encoding.compress(&plain)
        });
        // A page has spare room, which a copy has not.
        let body = packed.unwrap_or_else(|| Bytes::copy_from_slice(&plain));
        let header_bytes: usize = head.headers.values().map(|value| value.len()).sum();
        let weight_bytes = BYTES_PER_ANSWER + header_bytes + body.len() + basis.weight_bytes();
        let answer = Arc::new(Answer { basis, headers: head.headers, body, weight_bytes });

        let earlier = self.answers.peek(&key).and_then(|[latest, _]| latest);
        let earlier = earlier.filter(|earlier| self.node.reader().is_unchanged(&earlier.basis));
        self.answers.insert(key, [Some(answer.clone()), earlier]);
        Ok(answer.to_response())
    }
}

impl Answer {
    fn to_response(&self) -> Response {
        let mut response = Response::new(Body::from(self.body.clone()));
        *response.headers_mut() = self.headers.clone();
        response
    }
}

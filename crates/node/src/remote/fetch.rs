//! Turns keys into requests. `None` stands for "could not ask", which says nothing about the thing and is not
//! cached: a stranger who uses up a rate limit must not make a policy count as failed.

use std::{collections::HashMap, sync::Arc};

use futures_util::{StreamExt, stream};
use precast_client::{Answers, Batch, Client, Request};
use precast_protocol::{Host, endpoint};

use super::{
    acks, documents,
    failures::peer_failure,
    feeds,
    fetch_key::{Answer, FetchKey, Found, Question},
    fetcher::Remote,
    in_flight::InFlight,
    outbound::{LOOKUP_TIMEOUT, Purpose},
    policies,
    storage::CopyKind,
};
use crate::base::{Error, Result};

/// To a peer that has no batch endpoint.
const REQUESTS_AT_ONCE: usize = 8;

/// Reads one answer of a batch.
type ReadAnswer = Box<dyn FnOnce(&mut Answers) -> Option<Answer> + Send>;

impl Remote {
    /// `keys` is one key, or several for one peer.
    pub(super) async fn fetch(self: &Arc<Self>, keys: &[FetchKey]) -> HashMap<FetchKey, Answer> {
        let (mut answers, mut rest) = (HashMap::new(), Vec::new());
        for key in keys {
            match self.stored_copy(key).await {
                Ok(Some(copy)) => {
                    self.cache.restore(key, Ok(copy.clone()));
                    // A timeline may have been locked since, so its copy is only what an outage falls back on.
                    match key {
                        FetchKey::Policy(_) => _ = answers.insert(key.clone(), Ok(copy)),
                        _ => rest.push(key),
                    }
                }
                Ok(None) => rest.push(key),
                Err(error) => tracing::warn!(%error, "stored copy not read"),
            }
        }
        let fetched = match rest.first() {
            None => Vec::new(),
            Some(FetchKey::Policy(url)) => vec![self.fetch_policy(url).await],
            Some(FetchKey::Server(domain)) => vec![self.fetch_server(domain).await],
            Some(FetchKey::Alias(alias)) => vec![self.fetch_alias(alias).await],
            Some(FetchKey::Acks(peer, list)) => vec![self.fetch_acks(peer, list).await],
            Some(FetchKey::At(peer, ..)) => self.ask_peer(peer, &rest).await,
        };
        for (key, answer) in rest.into_iter().zip(fetched) {
            let Some(answer) = answer else { continue };
            let answer = match (key, answer) {
                (FetchKey::At(_, uri, Question::Entity), Ok(Found::Document(signed))) => {
                    self.store_entity(uri, &signed).await
                }
                (FetchKey::At(_, timeline, Question::Destination), Ok(Found::Destination(policy))) => {
                    self.store_copy(CopyKind::TimelinePolicy, timeline, &policy).await;
                    Ok(Found::Destination(policy))
                }
                // A timeline that is locked or gone keeps its last known policy.
                (FetchKey::At(_, _, Question::Destination), Err(error)) => {
                    Err(Error::Unavailable(error.to_string()))
                }
                (_, answer) => answer,
            };
            answers.insert(key.clone(), self.cache.record(key, answer, self.clock.now()));
        }
        answers
    }

    /// What an earlier process has left of something that is not in memory.
    async fn stored_copy(&self, key: &FetchKey) -> Result<Option<Found>> {
        let read = async |kind: CopyKind, name: &str| self.storage()?.copy(kind, name).await;
        Ok(match key {
            _ if self.cache.has(key) => None,
            FetchKey::Policy(url) => {
                policies::from_copy(url, &read(CopyKind::Policy, url).await?.unwrap_or_default())
            }
            FetchKey::At(_, timeline, Question::Destination) => read(CopyKind::TimelinePolicy, timeline)
                .await?
                .map(|policy| Found::Destination(policy.into())),
            _ => None,
        })
    }

    /// What was fetched is good even if it cannot be stored.
    pub(super) async fn store_copy(&self, kind: CopyKind, name: &str, text: &str) {
        let stored = async { self.storage()?.store_copy(kind, name, text).await };
        if let Err(error) = stored.await {
            tracing::warn!(?kind, ?name, %error, "copy not stored");
        }
    }

    /// Why there is no client for a peer, unless that says nothing about the peer.
    pub(super) fn reason_not_asked(&self, peer: &Host, error: Error) -> Option<Answer> {
        match error {
            Error::StoreAway(_) | Error::Internal(_) => {
                error.log("peer not asked");
                None
            }
            Error::Unavailable(_) if !self.cache.has(&FetchKey::Server(peer.clone())) => None,
            error => Some(Err(error)),
        }
    }

    async fn ask_peer(self: &Arc<Self>, peer: &Host, keys: &[&FetchKey]) -> Vec<Option<Answer>> {
        let mut answers = vec![None; keys.len()];
        let client = match self.client_of(peer, Purpose::Lookup).await {
            Ok(client) => client,
            Err(error) => {
                return vec![self.reason_not_asked(peer, error); keys.len()];
            }
        };
        let feed_parts = keys.iter().filter(|key| key.is_about_feed()).count();
        let InFlight { feed_parts: for_feeds, other_parts: for_others, .. } = &self.in_flight;
        // A request costs a few parts however small it is, or feeds could use up the host's requests.
        let feed_cost = if feed_parts == 0 { 0 } else { feed_parts.max(5) };
        if for_feeds
            .charge(peer, feed_cost)
            .and_then(|()| for_others.charge(peer, keys.len() - feed_parts))
            .is_err()
        {
            return answers;
        }
        let has_batch =
            client.discovery().await.is_ok_and(|discovery| discovery.endpoints.contains_key(endpoint::BATCH));
        let size = if has_batch { keys.len() } else { 1 };
        let runs: Vec<_> = keys
            .chunks(size)
            .zip(answers.chunks_mut(size))
            .map(|(keys, answers)| run(&client, peer, keys, answers))
            .collect();
        // Each request has its own limit, and a peer could spread its nodes over many slow hosts.
        // What has come by then is used.
        let _ = tokio::time::timeout(
            2 * LOOKUP_TIMEOUT,
            stream::iter(runs).buffer_unordered(REQUESTS_AT_ONCE).count(),
        )
        .await;
        answers
    }
}

async fn run(client: &Client, peer: &Host, keys: &[&FetchKey], out: &mut [Option<Answer>]) {
    let mut batch = Batch::new();
    let readers: Vec<ReadAnswer> = keys.iter().map(|key| add(&mut batch, peer, key)).collect();
    let mut answers = client.run(batch).await;
    for (read_with, answer) in readers.into_iter().zip(out) {
        *answer = read_with(&mut answers);
    }
}

fn add(batch: &mut Batch, peer: &Host, key: &FetchKey) -> ReadAnswer {
    fn read_with<T: 'static>(
        batch: &mut Batch,
        (peer, uri): (Host, String),
        request: Request<T>,
        read: fn(&str, T) -> Answer,
    ) -> ReadAnswer {
        let ticket = batch.add(request);
        Box::new(move |answers| match answers.take(ticket) {
            Ok(answer) => Some(read(&uri, answer)),
            Err(error) => peer_failure(&peer, error).map(Err),
        })
    }
    let FetchKey::At(_, uri, question) = key else { unreachable!("only these are grouped by peer") };
    let (about, resolve) = ((peer.clone(), uri.clone()), || Request::resolve(uri));
    match question {
        Question::Entity | Question::Document => read_with(batch, about, resolve(), documents::read_document),
        Question::AckPage(asked) => read_with(batch, about, asked.1.request(&asked.0), acks::read_page),
        Question::AckCounts(list) => {
            read_with(batch, about, Request::ack_counts(list.listing()), |_, mut counts| {
                counts.retain(|_, count| *count > 0);
                Ok(Found::AckCounts(counts.into()))
            })
        }
        Question::TimeAndSchema => read_with(batch, about, resolve(), documents::read_time_and_schema),
        Question::Subkey => read_with(batch, about, resolve(), documents::read_subkey),
        Question::Destination => read_with(batch, about, resolve(), documents::read_destination),
        Question::Manifest => read_with(batch, about, Request::manifest(uri), |_, manifest| {
            Ok(Found::Manifest(manifest.into()))
        }),
        Question::LatestChunk(manifest, chunk) => {
            read_with(batch, about, manifest.latest_chunk(uri, *chunk), |_, chunk| {
                Ok(Found::LatestChunk(chunk))
            })
        }
        Question::Entries(manifest, chunk) => {
            read_with(batch, about, manifest.entries(uri, *chunk), feeds::read_entries)
        }
        Question::Removed(manifest) => match manifest.removed(uri) {
            Some(request) => read_with(batch, about, request, |_, hrefs| {
                Ok(Found::Removed(std::sync::Arc::new(hrefs.into_iter().collect())))
            }),
            None => Box::new(|_| Some(Ok(Found::Removed(Default::default())))),
        },
    }
}

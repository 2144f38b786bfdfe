//! Turns wants into requests. `None` stands for "could not ask", which says nothing about the thing and is not
//! remembered: a stranger who uses up a budget must not make a policy count as failed.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};
use precast_client::{Answers, Batch, Client, Request};
use precast_protocol::{Host, endpoint};
use precast_store::{Effect, Shelf};

use super::{
    Traffic, documents, feeds, policies,
    want::{Answer, Found, Question, Want},
};
use crate::{
    Error, Node, Result,
    outbound::{Errand, Failure, LOOKUP_TIMEOUT},
    writer::Write,
};

/// To a peer that has no batch endpoint.
const REQUESTS_AT_ONCE: usize = 8;

/// Reads one answer of a batch.
type Claim = Box<dyn FnOnce(&mut Answers) -> Option<Answer> + Send>;

impl Node {
    /// `wants` is one want, or several for one peer.
    pub(super) async fn fetch(&self, wants: &[Want]) -> HashMap<Want, Answer> {
        let (mut answers, mut rest) = (HashMap::new(), Vec::new());
        for want in wants {
            match self.stored_copy(want).await {
                Ok(Some(copy)) => {
                    self.core.memo.restore(want, Ok(copy.clone()));
                    // A timeline may have been locked since, so its copy is only what an outage falls back on.
                    match want {
                        Want::Policy(_) => _ = answers.insert(want.clone(), Ok(copy)),
                        _ => rest.push(want),
                    }
                }
                Ok(None) => rest.push(want),
                Err(error) => tracing::warn!(%error, "stored copy not read"),
            }
        }
        let fetched = match rest.first() {
            None => Vec::new(),
            Some(Want::Policy(url)) => vec![self.fetch_policy(url).await],
            Some(Want::Server(domain)) => vec![self.fetch_server(domain).await],
            Some(Want::Alias(alias)) => vec![self.fetch_alias(alias).await],
            Some(Want::Acks(peer, list)) => vec![self.fetch_acks(peer, list).await],
            Some(Want::At(peer, ..)) => self.ask_peer(peer, &rest).await,
        };
        for (want, answer) in rest.into_iter().zip(fetched) {
            let Some(answer) = answer else { continue };
            let answer = match (want, answer) {
                (Want::At(_, uri, Question::Entity), Ok(Found::Document(signed))) => {
                    self.adopt_entity(uri, &signed).await
                }
                (Want::At(_, key, Question::Destination), Ok(Found::Destination(policy))) => {
                    self.keep_copy(Shelf::Destination, key, &policy).await;
                    Ok(Found::Destination(policy))
                }
                // A timeline that is locked or gone keeps its last known policy.
                (Want::At(_, _, Question::Destination), Err(error)) => {
                    Err(Error::Unavailable(error.to_string()))
                }
                (_, answer) => answer,
            };
            answers.insert(want.clone(), self.core.memo.settle(want, answer, self.core.clock.now()));
        }
        answers
    }

    /// What an earlier process has left of something that is not in memory.
    async fn stored_copy(&self, want: &Want) -> Result<Option<Found>> {
        let read = async |shelf: Shelf, name: &str| self.core.store.snapshot().await?.note(shelf, name).await;
        Ok(match want {
            _ if self.core.memo.has(want) => None,
            Want::Policy(url) => policies::revive(url, &read(Shelf::Policy, url).await?.unwrap_or_default()),
            Want::At(_, key, Question::Destination) => {
                read(Shelf::Destination, key).await?.map(|policy| Found::Destination(policy.into()))
            }
            _ => None,
        })
    }

    /// What was fetched is good even if it cannot be stored.
    pub(super) async fn keep_copy(&self, shelf: Shelf, name: &str, text: &str) {
        let keep = async {
            let stored = self.core.store.snapshot().await?.note(shelf, name).await?;
            if stored.as_deref() != Some(text) {
                let copy = Effect::Note { shelf, name: name.to_owned(), text: Some(text.to_owned()) };
                self.write_one(Write::Plain(vec![copy])).await?;
            }
            Ok::<(), Error>(())
        };
        if let Err(error) = keep.await {
            tracing::warn!(?name, %error, "copy not stored");
        }
    }

    /// Why there is no client for a peer, unless that says nothing about the peer.
    pub(super) fn reason_not_asked(&self, peer: &Host, error: Error) -> Option<Answer> {
        match error {
            Error::StoreAway(_) | Error::Internal(_) => None,
            Error::Unavailable(_) if !self.core.memo.has(&Want::Server(peer.clone())) => None,
            error => Some(Err(error)),
        }
    }

    async fn ask_peer(&self, peer: &Host, wants: &[&Want]) -> Vec<Option<Answer>> {
        let mut answers = vec![None; wants.len()];
        let client = match self.client_of(peer, Errand::Lookup).await {
            Ok(client) => client,
            Err(error) => {
                return vec![self.reason_not_asked(peer, error); wants.len()];
            }
        };
        let feed_parts = wants.iter().filter(|want| want.is_about_feed()).count();
        let Traffic { feed_parts: for_feeds, other_parts: for_others, .. } = &self.core.traffic;
        // A request costs a few parts however small it is, or feeds could use up the host's requests.
        let feed_cost = if feed_parts == 0 { 0 } else { feed_parts.max(5) };
        if for_feeds
            .charge(peer, feed_cost)
            .and_then(|()| for_others.charge(peer, wants.len() - feed_parts))
            .is_err()
        {
            return answers;
        }
        let has_batch =
            client.discovery().await.is_ok_and(|discovery| discovery.endpoints.contains_key(endpoint::BATCH));
        let size = if has_batch { wants.len() } else { 1 };
        let runs: Vec<_> = wants
            .chunks(size)
            .zip(answers.chunks_mut(size))
            .map(|(wants, answers)| run(&client, peer, wants, answers))
            .collect();
        // Each request has its own limit, and a peer could spread its nodes over many slow hosts.
        let _ = tokio::time::timeout(
            2 * LOOKUP_TIMEOUT,
            stream::iter(runs).buffer_unordered(REQUESTS_AT_ONCE).count(),
        )
        .await;
        answers
    }
}

async fn run(client: &Client, peer: &Host, wants: &[&Want], out: &mut [Option<Answer>]) {
    let mut batch = Batch::new();
    let claims: Vec<Claim> = wants.iter().map(|want| add(&mut batch, peer, want)).collect();
    let mut answers = client.run(batch).await;
    for (claim, answer) in claims.into_iter().zip(out) {
        *answer = claim(&mut answers);
    }
}

fn add(batch: &mut Batch, peer: &Host, want: &Want) -> Claim {
    fn claim<T: 'static>(
        batch: &mut Batch,
        (peer, uri): (Host, String),
        request: Request<T>,
        read: fn(&str, T) -> Answer,
    ) -> Claim {
        let ticket = batch.add(request);
        Box::new(move |answers| match answers.take(ticket) {
            Ok(answer) => Some(read(&uri, answer)),
            Err(error) => peer_failure(&peer, error).map(Err),
        })
    }
    let Want::At(_, uri, question) = want else { unreachable!("only these are grouped by peer") };
    let (about, resolve) = ((peer.clone(), uri.clone()), || Request::resolve(uri));
    match question {
        Question::Entity | Question::Document => claim(batch, about, resolve(), documents::read_document),
        Question::Subkey => claim(batch, about, resolve(), documents::read_subkey),
        Question::Destination => claim(batch, about, resolve(), documents::read_destination),
        Question::Manifest => {
            claim(batch, about, Request::manifest(uri), |_, manifest| Ok(Found::Manifest(manifest.into())))
        }
        Question::LatestChunk(manifest, chunk) => {
            claim(batch, about, manifest.latest_chunk(uri, *chunk), |_, chunk| Ok(Found::LatestChunk(chunk)))
        }
        Question::Entries(manifest, chunk) => {
            claim(batch, about, manifest.entries(uri, *chunk), feeds::read_entries)
        }
        Question::Removed(manifest) => match manifest.removed(uri) {
            Some(request) => claim(batch, about, request, |_, hrefs| {
                Ok(Found::Removed(std::sync::Arc::new(hrefs.into_iter().collect())))
            }),
            None => Box::new(|_| Some(Ok(Found::Removed(Default::default())))),
        },
    }
}

/// Clients see these words, so they tell nothing about our network.
pub(super) fn peer_failure(peer: &Host, error: precast_client::Error) -> Option<Error> {
    tracing::debug!(%peer, reason = ?error.to_string(), "lookup failed");
    match error.status() {
        _ if matches!(error, precast_client::Error::NotSent(_)) => None,
        Some(status) if matches!(status.as_u16(), 403 | 404) => {
            Some(Error::NotFound(format!("{peer} answers {status} for it")))
        }
        _ => Some(Error::Unavailable(format!("{peer} gives no usable answer just now"))),
    }
}

pub(super) fn host_failure(host: &str, failure: Failure) -> Option<Error> {
    (failure != Failure::Busy).then(|| Error::Unavailable(format!("{host} cannot be reached: {failure}")))
}

//! Batch (CIP-14), from the client's side.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use bytes::Bytes;
use http::{Method, Response, StatusCode, header::CONTENT_TYPE};
use precast_protocol::{
    batch::{Boundary, MAX_BYTES},
    endpoint,
};
use url::{Position, Url};

use crate::{
    Client, Error, Request, Result,
    json_batch::Links,
    request::{Message, Reader},
};

/// More than a part's delimiter and headers take.
const PART_OVERHEAD_BYTES: usize = 256;

/// Requests for [`Client::run`], which the server carries out in order. Only its [groups](Self::add_atomic) are atomic.
///
/// ```no_run
/// # async fn example(client: precast_client::Client) -> precast_client::Result<()> {
/// use precast_client::{Batch, Query, Request};
///
/// let mut batch = Batch::new();
/// let community = batch.add(Request::resolve("cckv://example.org/communities/1"));
/// let newest = batch.add(Request::page(Query::parent("cckv://example.org/communities/1")));
///
/// let mut answers = client.run(batch).await;
/// println!("{} has {} posts", answers.take(community)?.document, answers.take(newest)?.items.len());
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Batch {
    id: u64,
    messages: Vec<Message>,
    links: Vec<Links>,
}

/// The claim to one answer of a [`Batch`].
#[derive(Debug)]
#[must_use]
pub struct Ticket<T> {
    batch: u64,
    index: usize,
    read: Reader<T>,
}

/// The answers to a [`Batch`].
#[derive(Debug)]
#[must_use]
pub struct Answers {
    batch: u64,
    responses: Vec<Option<Result<Response<Bytes>>>>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: LAST_ID.fetch_add(1, Relaxed), messages: Vec::new(), links: Vec::new() }
    }

    /// Appends a request. There is no ceiling: a long batch is sent in pieces.
    pub fn add<T>(&mut self, request: Request<T>) -> Ticket<T> {
        self.messages.push(request.message);
        self.links.push(Links::default());
        Ticket { batch: self.id, index: self.messages.len() - 1, read: request.read }
    }

    /// Appends up to 256 commits that apply all or none. If one fails, the others fail with the status 424.
    pub fn add_atomic<T>(&mut self, commits: impl IntoIterator<Item = Request<T>>) -> Vec<Ticket<T>> {
        let first = self.messages.len();
        let tickets = commits.into_iter().map(|commit| self.add(commit)).collect();
        self.links[first..].iter_mut().for_each(|links| links.group = Some(first));
        tickets
    }

    /// Lets a request run only if an earlier one has succeeded. If not, it fails with the status 424.
    ///
    /// # Panics
    ///
    /// If a ticket is from another batch.
    pub fn add_dependency<T, U>(&mut self, later: &Ticket<T>, earlier: &Ticket<U>) {
        assert!(later.batch == self.id && earlier.batch == self.id, "the ticket is from another batch");
        self.links[later.index].depends_on.push(earlier.index);
    }
}

impl Default for Batch {
    fn default() -> Self {
        Self::new()
    }
}

impl Answers {
    /// The answer to one request, or why it has none.
    pub fn take<T>(&mut self, ticket: Ticket<T>) -> Result<T> {
        let response = self
            .responses
            .get_mut(ticket.index)
            .filter(|_| ticket.batch == self.batch)
            .and_then(Option::take);
        (ticket.read)(response.ok_or_else(|| Error::invalid("the ticket is from another batch"))??)
    }
}

/// A request with its place in the batch, which is also its `Content-ID`.
struct Addressed<'a> {
    index: usize,
    message: &'a Message,
    url: Url,
}

impl Client {
    /// Sends a batch: in several pieces if it is past the ceilings, or request by request if the server has
    /// no batch endpoint.
    ///
    /// If a piece fails as a whole, the answers before it are kept and the requests after it are not sent.
    pub async fn run(&self, batch: Batch) -> Answers {
        let mut responses = vec![None; batch.messages.len()];
        let sent = match batch.links.iter().any(|links| *links != Links::default()) {
            true => self.run_linked(&batch.messages, &batch.links, &mut responses).await,
            false => self.run_into(&batch.messages, &mut responses).await,
        };
        if let Err(error) = sent {
            let unanswered = responses.iter_mut().filter(|response| response.is_none());
            unanswered.for_each(|response| *response = Some(Err(Error::NotSent(Box::new(error.clone())))));
        }
        Answers { batch: batch.id, responses }
    }

    /// [`Self::run`] for requests that have one type of answer. The answers are in the requests' order.
    pub async fn run_all<T>(&self, requests: impl IntoIterator<Item = Request<T>>) -> Vec<Result<T>> {
        let mut batch = Batch::new();
        let tickets: Vec<Ticket<T>> = requests.into_iter().map(|request| batch.add(request)).collect();
        let mut answers = self.run(batch).await;
        tickets.into_iter().map(|ticket| answers.take(ticket)).collect()
    }

    async fn run_into(
        &self,
        messages: &[Message],
        responses: &mut [Option<Result<Response<Bytes>>>],
    ) -> Result<()> {
        let batch_url = match self.endpoint(endpoint::BATCH, &[]).await {
            Err(Error::Unsupported(_)) => None,
            Err(error) => {
                responses.fill(Some(Err(error)));
                return Ok(());
            }
            Ok(url) => Some(url),
        };
        let mut queue = Vec::with_capacity(messages.len());
        for (index, message) in messages.iter().enumerate() {
            match message.url(self).await {
                Ok(url) => queue.push(Addressed { index, message, url }),
                Err(error) => responses[index] = Some(Err(error)),
            }
        }

        let (mut queue, mut max_parts) = (&queue[..], self.0.max_batch_parts);
        while let Some(first) = queue.first() {
            let count = batch_url.as_ref().map_or(0, |url| fitting(queue, url, max_parts)).max(1);
            let answered = match &batch_url {
                Some(url) if count > 1 => self.send_piece(url, &queue[..count]).await,
                _ => first.message.send(self, &first.url).await.map(|response| vec![Ok(response)]),
            };
            // The server's ceilings are lower than ours, and nothing ran.
            if count > 1
                && answered.as_ref().is_err_and(|error| error.status() == Some(StatusCode::PAYLOAD_TOO_LARGE))
            {
                max_parts = count / 2;
                continue;
            }
            let (piece, failure) = (&queue[..count], answered.as_ref().err().cloned());
            for (part, response) in piece.iter().zip(answered.unwrap_or_else(|error| vec![Err(error); count]))
            {
                responses[part.index] = Some(response);
            }
            failure.map_or(Ok(()), Err)?;
            queue = &queue[count..];
        }
        Ok(())
    }

    async fn send_piece(&self, url: &Url, piece: &[Addressed<'_>]) -> Result<Vec<Result<Response<Bytes>>>> {
        let (boundary, mut body) = (Boundary::random(), Vec::new());
        for Addressed { index, message, url } in piece {
            let inner = message.to_request(&url[Position::BeforePath..Position::AfterQuery])?;
            boundary.write_request(&mut body, index.to_string().as_bytes(), &inner);
        }
        boundary.write_end(&mut body);
        let is_repeatable = piece.iter().all(|part| part.message.is_repeatable());
        let is_read = piece.iter().all(|part| part.message.method.is_safe());
        let request =
            self.authorised(Method::POST, url, Some((&boundary.content_type(), body.into()))).await?;
        let response = self.exchange_authorised(request, is_repeatable, is_read).await?;
        if !response.status().is_success() {
            return Err(Error::from_response(&response));
        }

        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let boundary =
            Boundary::from_content_type(content_type.unwrap_or_default()).map_err(Error::malformed)?;
        // §6: parts are matched by id, and never by order.
        let mut by_id = HashMap::new();
        for part in boundary.parts(response.into_body()) {
            let part = part.map_err(Error::malformed)?;
            by_id.insert(part.id().to_vec(), part);
        }
        let answer = |part: &Addressed<'_>| match by_id.get(part.index.to_string().as_bytes()) {
            Some(answer) => answer.response().map_err(Error::malformed),
            None => Err(Error::malformed("the batch has no part for this request")),
        };
        Ok(piece.iter().map(answer).collect())
    }
}

/// How many of the first requests can share a batch. One for another host cannot be in any (§5).
fn fitting(queue: &[Addressed<'_>], batch_url: &Url, max_parts: usize) -> usize {
    let mut bytes = PART_OVERHEAD_BYTES;
    let fits = |part: &&Addressed<'_>| {
        bytes += PART_OVERHEAD_BYTES + part.url.as_str().len() + part.message.size_bytes();
        bytes <= MAX_BYTES && part.url.origin() == batch_url.origin()
    };
    queue.iter().take(max_parts).take_while(fits).count()
}

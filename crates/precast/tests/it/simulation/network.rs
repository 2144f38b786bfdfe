//! The links between the servers. Every request of one to another passes here, and may be lost, late or doubled.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::Request,
    http::{self, StatusCode},
    response::{IntoResponse, Response},
};
use fastrand::Rng;
use precast_protocol::{Discovery, endpoint};

use super::schedule::SERVERS;
use crate::harness::{Server, listen};

#[derive(Clone)]
pub(super) struct Network {
    url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) servers: Vec<Server>,
    pub(super) is_faulty: bool,
    pub(super) partitions: HashSet<Link>,
    /// The server that looks like a Go reference server, and so gets no deliveries in batches.
    without_batches: Option<usize>,
    seed: u64,
    dice: HashMap<Link, Rng>,
    late: Vec<Message>,
}

/// From one server to another.
type Link = (usize, usize);

#[derive(Clone)]
struct Message {
    to: usize,
    request: http::Request<Bytes>,
}

enum Fate {
    Arrives,
    Slow(Duration),
    Lost,
    AnswerLost,
    /// Its sender gives up on it, and it arrives when the schedule says so.
    Late,
    /// It arrives now, and again later.
    Doubled,
}

impl Network {
    pub(super) async fn start(seed: u64) -> Self {
        let without_batches = Some(seed as usize % (2 * SERVERS)).filter(|server| *server < SERVERS);
        let state = Arc::new(Mutex::new(State { seed, without_batches, ..State::default() }));
        let network = Self { url: String::new(), state: state.clone() };
        let url =
            listen(Router::new().fallback(async move |request: Request| network.carry(request).await)).await;
        Self { url, state }
    }

    pub(super) fn url_of(&self, (from, to): Link) -> String {
        format!("{}/{from}/{to}", self.url)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(super) fn server(&self, number: usize) -> Server {
        self.state().servers[number].clone()
    }

    /// Delivers a late message, and says whether there was one.
    pub(super) async fn release(&self, place: usize) -> bool {
        let message = {
            let late = &mut self.state().late;
            place.checked_rem(late.len()).map(|index| late.remove(index))
        };
        let Some(message) = message else { return false };
        self.deliver(message).await;
        true
    }

    async fn carry(&self, request: Request) -> Response {
        let (mut head, body) = request.into_parts();
        let target = head.uri.to_string();
        let link = (target[1..2].parse().unwrap(), target[3..4].parse().unwrap());
        head.uri = target[4..].parse().unwrap();
        let Ok(body) = to_bytes(body, usize::MAX).await else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        let message = Message { to: link.1, request: http::Request::from_parts(head, body) };

        let fate = self.state().fate_of_next(link);
        match fate {
            Fate::Late | Fate::Doubled => self.state().late.push(message.clone()),
            Fate::Slow(delay) => tokio::time::sleep(delay).await,
            _ => {}
        }
        match fate {
            Fate::Lost => StatusCode::BAD_GATEWAY.into_response(),
            Fate::Late => StatusCode::GATEWAY_TIMEOUT.into_response(),
            Fate::AnswerLost => {
                self.deliver(message).await;
                StatusCode::GATEWAY_TIMEOUT.into_response()
            }
            Fate::Arrives | Fate::Slow(_) | Fate::Doubled => self.deliver(message).await,
        }
    }

    async fn deliver(&self, Message { to, mut request }: Message) -> Response {
        let hides_batches = request.uri() == Discovery::PATH && self.state().without_batches == Some(to);
        request.headers_mut().remove("accept-encoding");
        let (mut head, body) = self.server(to).call(request.map(Body::from)).await.into_parts();
        // The parts of a batch run as its answer is read.
        let mut body = to_bytes(body, usize::MAX).await.unwrap();
        if hides_batches {
            body = str::from_utf8(&body).unwrap().replace(endpoint::JSON_BATCH, "unknown").into();
            head.headers.remove("content-length");
        }
        Response::from_parts(head, body.into())
    }
}

impl State {
    fn fate_of_next(&mut self, link: Link) -> Fate {
        if !self.is_faulty {
            return Fate::Arrives;
        }
        let seed = self.seed << 8 | (link.0 * SERVERS + link.1 + 1) as u64;
        let dice = self.dice.entry(link).or_insert_with(|| Rng::with_seed(seed));
        match (dice.u8(..100), Duration::from_millis(dice.u64(..30))) {
            _ if self.partitions.contains(&link) => Fate::Lost,
            (0..6, _) => Fate::Lost,
            (6..12, _) => Fate::AnswerLost,
            (12..20, _) => Fate::Late,
            (20..32, _) => Fate::Doubled,
            (32..44, delay) => Fate::Slow(delay),
            _ => Fate::Arrives,
        }
    }
}

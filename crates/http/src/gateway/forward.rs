//! Passes one request to an add-on, and its answer back. Both bodies stream.

use std::{net::IpAddr, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{self, StatusCode, Version},
    response::Response,
};
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, split},
    sync::watch,
    time::sleep,
};

use super::{add_on::root_cause, headers, mount::Mount};
use crate::{
    base::{
        body_timeout::timed,
        caller::Caller,
        client_address::ClientAddress,
        error::{ApiError, ApiResult},
    },
    limits::usage::Permit,
    server::Shutdown,
};

/// Open requests and WebSockets of one add-on. Each holds a socket to it, and one that hangs must not use them up.
const MAX_OPEN: usize = 1024;
/// Twice what one HTTP/2 connection can ask at once.
const MAX_OPEN_PER_ADDRESS: usize = 256;

const CLOSING_TIME: Duration = Duration::from_secs(1);

/// Whom a request is waiting for.
#[derive(Clone)]
enum Waiting {
    AddOn,
    Client,
    /// The client's body has failed.
    Nobody(ApiError),
}

impl Mount {
    /// `peer` is the other end of the connection, which may be a proxy.
    pub(crate) async fn forward(&self, caller: &Caller, peer: IpAddr, request: Request) -> ApiResult {
        let (mut head, body) = request.into_parts();
        let (target, permit) = (self.target_for(&head.uri)?, self.admit(caller.client)?);
        let upgrade = head.extensions.remove::<OnUpgrade>().zip(head.extensions.remove::<Shutdown>());
        let upgrade = upgrade.filter(|_| headers::is_websocket(&head.headers));
        headers::remove_hop_by_hop(&mut head.headers, upgrade.is_some());
        headers::prepare_request(&mut head, &caller.requester, peer, self.scheme);
        (head.uri, head.version) = (self.add_on.url_of(target), Version::HTTP_11);
        head.extensions.clear();

        let mut answer = self.exchange(Request::from_parts(head, body)).await?;
        let is_upgraded = answer.status() == StatusCode::SWITCHING_PROTOCOLS;
        let mut response = Response::new(Body::empty());
        *response.status_mut() = status_for_client(answer.status());
        *response.headers_mut() = std::mem::take(answer.headers_mut());
        headers::remove_hop_by_hop(response.headers_mut(), is_upgraded);
        headers::replace(response.headers_mut(), "cc-service", self.add_on.settings.name.as_bytes());
        match (is_upgraded, upgrade) {
            (true, Some((client, shutdown))) => {
                tokio::spawn(tunnel(client, hyper::upgrade::on(answer), shutdown, permit));
            }
            (true, None) => return Err(self.failure("it has switched protocols unasked".into())),
            (false, _) => {
                let hold_permit = move |frame| {
                    let _held = &permit;
                    frame
                };
                *response.body_mut() = Body::new(answer.into_body().map_frame(hold_permit));
            }
        }
        Ok(response)
    }

    fn admit(&self, client: ClientAddress) -> ApiResult<Permit> {
        let mut permit = self.add_on.usage.acquire(Some(client), 0);
        let usage = permit.resize(1);
        if usage.total > MAX_OPEN || usage.own > MAX_OPEN_PER_ADDRESS {
            let problem = format!("too many requests are open at {}", self.add_on.settings.name);
            return Err(ApiError::RateLimited(problem, Duration::ZERO));
        }
        Ok(permit)
    }

    /// Fails once the add-on has for too long neither taken a piece of the body nor begun its answer.
    async fn exchange(&self, request: Request) -> ApiResult<http::Response<Incoming>> {
        let (sender, mut waiting) = watch::channel(Waiting::AddOn);
        let mut answer = self.add_on.client.request(request.map(|body| watched(body, sender.clone())));
        let timeout = self.add_on.settings.timeout;
        loop {
            let is_add_ons_turn = match &*waiting.borrow_and_update() {
                Waiting::Nobody(error) => return Err(error.clone()),
                whom => matches!(whom, Waiting::AddOn),
            };
            tokio::select! {
                biased;
                _ = waiting.changed() => {}
                answer = &mut answer => return answer.map_err(|error| self.failure(root_cause(&error))),
                () = sleep(timeout), if is_add_ons_turn => {
                    return Err(self.failure(format!("no answer within {timeout:?}")));
                }
            }
        }
    }

    fn failure(&self, cause: String) -> ApiError {
        self.add_on.has_failed.notify_one();
        ApiError::AddOnUnavailable { name: self.add_on.settings.name.clone(), cause }
    }
}

/// A client's body, which says whom it is waiting for.
fn watched(body: Body, waiting: watch::Sender<Waiting>) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let mut pieces = timed(body).boxed();
    Body::from_stream(stream::poll_fn(move |context| {
        let polled = pieces.poll_next_unpin(context);
        waiting.send_replace(if polled.is_pending() { Waiting::Client } else { Waiting::AddOn });
        polled.map_err(|error| {
            waiting.send_replace(Waiting::Nobody(error.clone()));
            error.into_message()
        })
    }))
}

/// On these three the official client takes the whole server for offline. Fediverse servers retry after a 500 too.
fn status_for_client(status: StatusCode) -> StatusCode {
    if matches!(status.as_u16(), 502..=504) { StatusCode::INTERNAL_SERVER_ERROR } else { status }
}

async fn tunnel(client: OnUpgrade, add_on: OnUpgrade, mut shutdown: Shutdown, _permit: Permit) {
    let Ok((client, add_on)) = tokio::try_join!(client, add_on) else { return };
    let ((from_client, to_client), (from_add_on, to_add_on)) =
        (split(TokioIo::new(client)), split(TokioIo::new(add_on)));
    tokio::select! {
        () = pass(from_client, to_add_on) => {}
        () = pass(from_add_on, to_client) => {}
        () = shutdown.begun() => {}
    }
}

/// One direction of a tunnel. When it has ended the other gets a moment to finish, and not for ever.
async fn pass(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    if copy(&mut from, &mut to).await.is_ok() && to.shutdown().await.is_ok() {
        sleep(CLOSING_TIME).await;
    }
}

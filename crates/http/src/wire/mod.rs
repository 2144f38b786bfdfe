//! From a listening socket to requests: HTTP/1.1 and HTTP/2, with or without TLS.

mod acme;
mod activity;
mod door;
mod oversize;
mod socket;
mod tls;

use std::{net::SocketAddr, pin::pin, time::Duration};

pub use acme::Acme;
use axum::{
    body::Body,
    extract::ConnectInfo,
    http::{Request, header::UPGRADE},
};
pub use door::Door;
use futures_util::TryFutureExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
pub use tls::Tls;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::watch,
    time::{sleep, timeout},
};
use tower::ServiceExt;

use self::{activity::Activity, oversize::ExplainOversize, socket::Socket};
use crate::Service;

/// Less than service managers wait before they kill.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(8);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The most that the `http` crate can parse.
const MAX_TARGET_BYTES: u32 = 65_534;
/// The longest target, with a token and the usual headers.
const MAX_HEAD_BYTES: u32 = 80 << 10;
const MAX_STREAMS: u32 = 128;

/// Tells a WebSocket that the server is stopping. The server waits for it for as long as it has this.
#[derive(Clone)]
pub(crate) struct Shutdown(watch::Receiver<bool>);

impl Shutdown {
    pub(crate) async fn begun(&mut self) {
        // An error means that the listener is gone already.
        _ = self.0.wait_for(|&is_draining| is_draining).await;
    }
}

/// Serves until `stop`, then lets the requests under way finish.
pub async fn serve(
    listener: TcpListener,
    door: Door,
    tls: Option<Tls>,
    service: Service,
    stop: impl Future<Output = ()>,
) {
    let (mut stop, (draining, _)) = (pin!(stop), watch::channel(false));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        let Ok((stream, peer)) =
            accepted.inspect_err(|error| tracing::warn!(%error, "connection not accepted"))
        else {
            // The cause is a lack of files or memory, which trying again at once would not mend.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Some(place) = door.enter(peer.ip()) else { continue };
        let socket = Socket::new(stream, place);
        let connection = Connection { peer, service: service.clone(), draining: draining.subscribe() };
        match tls.clone() {
            None => tokio::spawn(connection.run(socket)),
            Some(tls) => tokio::spawn(async move {
                match timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await {
                    Ok(Ok(Some(stream))) => Box::pin(connection.run(stream)).await,
                    Ok(Err(error)) => tracing::debug!(%peer, %error, "TLS handshake failed"),
                    _ => {}
                }
            }),
        };
    }
    drop(listener);
    draining.send_replace(true);
    if timeout(DRAIN_TIMEOUT, draining.closed()).await.is_err() {
        tracing::warn!("closing connections that did not finish in time");
    }
}

struct Connection {
    peer: SocketAddr,
    service: Service,
    draining: watch::Receiver<bool>,
}

impl Connection {
    /// Ends when the connection does, or becomes a WebSocket.
    async fn run(mut self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let mut builder = Builder::new(TokioExecutor::new());
        // `Activity` does the job of the header timeout.
        builder.http1().header_read_timeout(None).max_buf_size(MAX_HEAD_BYTES as usize);
        builder.http2().max_header_list_size(MAX_HEAD_BYTES).max_concurrent_streams(MAX_STREAMS);
        builder.http2().max_send_buf_size(activity::MAX_PIECE_BYTES);
        let (activity, shutdown) = (Activity::new(), Shutdown(self.draining.clone()));
        let stream = ExplainOversize::new(stream, activity.clone());
        let answer = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(self.peer));
            if request.headers().contains_key(UPGRADE) {
                request.extensions_mut().insert(shutdown.clone());
            }
            let work = activity.begin_work();
            self.service
                .clone()
                .oneshot(request.map(Body::new))
                .map_ok(|response| response.map(|body| work.answer(body)))
        });
        let mut served = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), answer));
        let patience = tokio::select! {
            biased;
            _ = &mut served => return,
            () = activity.stalled() => Duration::from_secs(1),
            _ = self.draining.changed() => DRAIN_TIMEOUT,
        };
        served.as_mut().graceful_shutdown();
        _ = timeout(patience, served).await;
    }
}

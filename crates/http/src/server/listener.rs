//! Accepts connections, and serves each until it ends, stalls or the server stops.

use std::{convert::Infallible, net::SocketAddr, pin::pin, time::Duration};

use axum::{
    body::Body,
    extract::ConnectInfo,
    http::{Request, Response},
};
use futures_util::TryFutureExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::watch,
    time::{sleep, timeout},
};
use tower::{ServiceExt, util::BoxCloneSyncService};

use super::{
    activity::{self, Activity},
    oversize::{ExplainOversize, MAX_HEAD_BYTES},
    socket::Socket,
    tls::Tls,
};
use crate::limits::connections::ConnectionLimiter;

/// Less than service managers wait before they kill.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(8);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

const MAX_STREAMS: u32 = 128;

/// What answers a listener's requests. They need the `ConnectInfo<SocketAddr>` that [`serve`] gives them.
pub type Service = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;

/// Tells a WebSocket or a waiting request that the server is stopping. The server waits until this is dropped.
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
    limiter: ConnectionLimiter,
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
            // The cause is a lack of files or memory, which trying again at once would not fix.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Some(permit) = limiter.admit(peer.ip()) else { continue };
        let socket = Socket::new(stream, permit);
        let connection = Connection { peer, service: service.clone(), draining: draining.subscribe() };
        match tls.clone() {
            None => tokio::spawn(connection.run(socket)),
            Some(tls) => tokio::spawn(connection.run_with_tls(tls, socket)),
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
    async fn run_with_tls(self, tls: Tls, socket: Socket) {
        match timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await {
            Ok(Ok(Some(stream))) => Box::pin(self.run(stream)).await,
            // It was a certificate authority's challenge, which ends with the handshake.
            Ok(Ok(None)) => {}
            Ok(Err(error)) => tracing::debug!(peer = %self.peer, %error, "TLS handshake failed"),
            Err(_) => tracing::debug!(peer = %self.peer, "TLS handshake timed out"),
        }
    }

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
            request.extensions_mut().insert(shutdown.clone());
            let in_progress = activity.begin_request();
            self.service
                .clone()
                .oneshot(request.map(Body::new))
                .map_ok(|response| response.map(|body| in_progress.answer(body)))
        });
        let mut served = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), answer));
        let grace_period = tokio::select! {
            biased;
            outcome = &mut served => {
                if let Err(error) = outcome {
                    tracing::debug!(peer = %self.peer, ?error, "connection failed");
                }
                return;
            }
            () = activity.stalled() => Duration::from_secs(1),
            _ = self.draining.changed() => DRAIN_TIMEOUT,
        };
        served.as_mut().graceful_shutdown();
        match timeout(grace_period, served).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::debug!(peer = %self.peer, ?error, "connection failed"),
            Err(_) => tracing::debug!(peer = %self.peer, "connection closed before it had finished"),
        }
    }
}

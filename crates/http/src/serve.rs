use std::{io, net::SocketAddr, time::Duration};

use axum::{Router, serve::ListenerExt};
use futures_util::FutureExt;
use tokio::net::TcpListener;

/// Less than service managers wait before they kill.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(8);

/// Serves until `stop`, then lets the requests under way finish.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    // A batch is written in pieces, which Nagle's algorithm would hold back.
    let listener = listener.tap_io(|stream| {
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%error, "TCP_NODELAY not set");
        }
    });
    let stop = stop.shared();
    let service = router.into_make_service_with_connect_info::<SocketAddr>();
    tokio::select! {
        drained = axum::serve(listener, service).with_graceful_shutdown(stop.clone()) => drained,
        () = stop.then(|()| tokio::time::sleep(DRAIN_TIMEOUT)) => {
            tracing::warn!("closing connections that did not finish in time");
            Ok(())
        }
    }
}

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

/// Resolves on SIGTERM or Ctrl-C. From this call on, neither ends the process by itself.
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()> + Send + 'static> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

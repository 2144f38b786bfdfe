//! Waiting out a server's absence, for the commands that run until they are stopped.

use std::time::Duration;

use anyhow::Result;
use precast_client::Error;

use crate::output::terminal;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(30);

/// `None` until the first success: a server that was never reached is more likely mistyped than down.
#[derive(Default)]
pub(super) struct Backoff(Option<Duration>);

impl Backoff {
    pub(super) fn reset(&mut self) {
        self.0 = Some(FIRST_DELAY);
    }

    /// Waits if trying again can help, and else gives the error back.
    pub(super) async fn wait_after(&mut self, error: anyhow::Error) -> Result<()> {
        let is_passing = |error: &Error| {
            matches!(error, Error::Network(_))
                || error.status().is_some_and(|it| it.is_server_error() || it.as_u16() == 429)
        };
        let Some(delay) = self.0.filter(|_| error.downcast_ref().is_some_and(is_passing)) else {
            return Err(error);
        };
        terminal::note(format_args!("{error}; trying again in {delay:?}"));
        tokio::time::sleep(delay).await;
        self.0 = Some(MAX_DELAY.min(delay * 2));
        Ok(())
    }
}

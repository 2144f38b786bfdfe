use std::time::{Duration, Instant};

const LENGTH: Duration = Duration::from_millis(1);

/// Makes a long loop give other tasks a turn now and then.
pub(crate) struct TimeSlice(Instant);

impl TimeSlice {
    pub(crate) fn start() -> Self {
        Self(Instant::now())
    }

    pub(crate) async fn yield_if_spent(&mut self) {
        if self.0.elapsed() > LENGTH {
            tokio::task::yield_now().await;
            *self = Self::start();
        }
    }
}

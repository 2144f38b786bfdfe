//! Closed-loop load: each client asks again as soon as it has its answer.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::Result;
use async_trait::async_trait;
use futures_util::{TryStreamExt, stream::FuturesUnordered};

/// Loads that are compared take turns, so that a noisy moment falls on them alike.
const TURNS: usize = 5;
const TURN: Duration = Duration::from_millis(500);
const WARM_UP: Duration = Duration::from_millis(800);
/// Enough to keep a core busy, and the size of the Go reference server's pool.
pub(crate) const CLIENTS: usize = 16;

#[async_trait(?Send)]
pub(crate) trait Client {
    /// Does one piece of work and checks its result. False if there is none left.
    async fn work(&mut self) -> Result<bool>;
}

pub(crate) struct Load(pub(crate) Vec<Box<dyn Client>>);

#[derive(Default)]
pub(crate) struct Sample {
    pub(crate) spans: Vec<Range<Instant>>,
    pub(crate) elapsed: Duration,
}

impl Load {
    pub(crate) async fn run(&mut self, duration: Duration) -> Result<Sample> {
        self.run_paced(duration, Duration::ZERO).await
    }

    /// Each client starts its work at most once in `interval`.
    pub(crate) async fn run_paced(&mut self, duration: Duration, interval: Duration) -> Result<Sample> {
        let start = Instant::now();
        let clients = self.0.iter_mut().map(async |client| {
            let mut spans = Vec::new();
            while let began = Instant::now()
                && began - start < duration
                && client.work().await?
            {
                spans.push(began..Instant::now());
                if !interval.is_zero() {
                    tokio::time::sleep_until((start + interval * spans.len() as u32).into()).await;
                }
            }
            anyhow::Ok(spans)
        });
        let spans = clients.collect::<FuturesUnordered<_>>().try_concat().await?;
        Ok(Sample { spans, elapsed: start.elapsed() })
    }
}

pub(crate) async fn compare<const N: usize>(mut loads: [Load; N]) -> Result<[Sample; N]> {
    let mut samples = [(); N].map(|()| Sample::default());
    for load in &mut loads {
        load.run(WARM_UP).await?;
    }
    for _ in 0..TURNS {
        for (load, sample) in loads.iter_mut().zip(&mut samples) {
            let turn = load.run(TURN).await?;
            sample.spans.extend(turn.spans);
            sample.elapsed += turn.elapsed;
        }
    }
    Ok(samples)
}

impl Sample {
    /// A second.
    pub(crate) fn rate(&self) -> f64 {
        self.spans.len() as f64 / self.elapsed.as_secs_f64()
    }

    pub(crate) fn percentile_ms(&self, percent: usize) -> f64 {
        let mut times: Vec<Duration> = self.spans.iter().map(|span| span.end - span.start).collect();
        times.sort_unstable();
        times
            .get(times.len().saturating_sub(1) * percent / 100)
            .map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
    }
}

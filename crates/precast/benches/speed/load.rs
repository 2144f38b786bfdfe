//! Closed-loop load: each client asks again as soon as it has its answer.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::Result;
use async_trait::async_trait;
use futures_util::{TryStreamExt, stream::FuturesUnordered};

use crate::server::cpu_time;

/// Loads that are compared take turns, so that a noisy moment falls on them alike.
pub(crate) const TURNS: usize = 5;
pub(crate) const TURN: Duration = Duration::from_millis(500);
const INTERVAL_BESIDE: Duration = Duration::from_millis(10);
const WARM_UP: Duration = Duration::from_millis(800);
/// Enough to keep a core busy, and the size of the Go reference server's pool.
pub(crate) const CLIENTS: usize = 16;

#[async_trait(?Send)]
pub(crate) trait Client {
    /// Does one piece of work and checks its result. False if there is none left.
    async fn work(&mut self) -> Result<bool>;

    /// The size of the answers so far.
    fn body_bytes(&self) -> usize {
        0
    }
}

pub(crate) struct Load {
    clients: Vec<Box<dyn Client>>,
    /// Runs at 100 a second whenever this does.
    pub(crate) beside: Option<Box<Load>>,
    /// The process whose CPU time is measured.
    pub(crate) server: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Sample {
    pub(crate) spans: Vec<Range<Instant>>,
    pub(crate) elapsed: Duration,
    /// How much the load beside it got done.
    pub(crate) beside: Option<usize>,
    pub(crate) server_cpu: Duration,
    pub(crate) body_bytes: usize,
}

impl Load {
    pub(crate) fn new(clients: Vec<Box<dyn Client>>) -> Self {
        Self { clients, beside: None, server: None }
    }

    pub(crate) async fn run(&mut self, duration: Duration) -> Result<Sample> {
        let (cpu_before, bytes_before) = self.totals()?;
        let sample = self.run_with_beside(duration).await?;
        let (cpu, bytes) = self.totals()?;
        Ok(Sample { server_cpu: cpu - cpu_before, body_bytes: bytes - bytes_before, ..sample })
    }

    fn totals(&self) -> Result<(Duration, usize)> {
        let cpu = self.server.map(cpu_time).transpose()?.unwrap_or_default();
        Ok((cpu, self.clients.iter().map(|client| client.body_bytes()).sum()))
    }

    async fn run_with_beside(&mut self, duration: Duration) -> Result<Sample> {
        let Some(beside) = &mut self.beside else { return self.run_paced(duration, Duration::ZERO).await };
        let interval = INTERVAL_BESIDE * beside.clients.len() as u32;
        let (sample, beside) = tokio::try_join!(
            run(&mut self.clients, duration, Duration::ZERO),
            beside.run_paced(duration, interval)
        )?;
        Ok(Sample { beside: Some(beside.spans.len()), ..sample })
    }

    /// For a load over many owners. A process has to map each page that it meets, and PostgreSQL has one for each client.
    pub(crate) async fn warmed(self) -> Result<Self> {
        self.warmed_for(Duration::from_secs(10)).await
    }

    pub(crate) async fn warmed_for(mut self, duration: Duration) -> Result<Self> {
        self.run(duration).await.map(|_| self)
    }

    /// Each client starts its work at most once in `interval`.
    pub(crate) async fn run_paced(&mut self, duration: Duration, interval: Duration) -> Result<Sample> {
        run(&mut self.clients, duration, interval).await
    }
}

async fn run(clients: &mut [Box<dyn Client>], duration: Duration, interval: Duration) -> Result<Sample> {
    let (start, stagger) = (Instant::now(), interval / clients.len() as u32);
    let clients = (0..).zip(clients).map(async |(number, client)| {
        let mut spans = Vec::new();
        loop {
            let due = stagger * number + interval * spans.len() as u32;
            if !interval.is_zero() && due < duration {
                tokio::time::sleep_until((start + due).into()).await;
            }
            let began = Instant::now();
            if due.max(began - start) >= duration || !client.work().await? {
                return anyhow::Ok(spans);
            }
            spans.push(began..Instant::now());
        }
    });
    let spans = clients.collect::<FuturesUnordered<_>>().try_concat().await?;
    Ok(Sample { spans, elapsed: start.elapsed(), ..Sample::default() })
}

pub(crate) async fn compare<const N: usize>(loads: [Load; N]) -> Result<[Sample; N]> {
    compare_for(loads, TURN).await
}

pub(crate) async fn compare_for<const N: usize>(mut loads: [Load; N], turn: Duration) -> Result<[Sample; N]> {
    let mut samples = [(); N].map(|()| Sample::default());
    for load in &mut loads {
        load.run(WARM_UP).await?;
    }
    for _ in 0..TURNS {
        for (load, sample) in loads.iter_mut().zip(&mut samples) {
            sample.add(load.run(turn).await?);
        }
    }
    Ok(samples)
}

impl Sample {
    pub(crate) fn add(&mut self, turn: Self) {
        self.spans.extend(turn.spans);
        self.elapsed += turn.elapsed;
        self.beside = turn.beside.map(|count| count + self.beside.unwrap_or(0));
        self.server_cpu += turn.server_cpu;
        self.body_bytes += turn.body_bytes;
    }

    /// For each piece of work.
    pub(crate) fn cpu_micros(&self) -> f64 {
        self.server_cpu.as_secs_f64() * 1e6 / self.spans.len() as f64
    }

    pub(crate) fn mean_body_bytes(&self) -> f64 {
        self.body_bytes as f64 / self.spans.len() as f64
    }

    /// A second.
    pub(crate) fn rate(&self) -> f64 {
        self.spans.len() as f64 / self.elapsed.as_secs_f64()
    }

    /// What the load beside it did, of what it was meant to.
    pub(crate) fn share_beside(&self) -> Option<f64> {
        self.beside.map(|count| count as f64 / (TURN * TURNS as u32).div_duration_f64(INTERVAL_BESIDE))
    }

    pub(crate) fn percentile_ms(&self, percent: usize) -> f64 {
        let mut times: Vec<Duration> = self.spans.iter().map(|span| span.end - span.start).collect();
        times.sort_unstable();
        times
            .get(times.len().saturating_sub(1) * percent / 100)
            .map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
    }
}

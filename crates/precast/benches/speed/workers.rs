//! Whether two worker threads get in each other's way. If they did, a request would cost more CPU when they run at once.

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio::io::AsyncWriteExt;

use crate::{
    calls::Calls,
    clients::{new_pages, repeated_pages},
    cores::Cores,
    http::Connection,
    instance::Instance,
    load::{CLIENTS, Client, Load, Sample, TURN, TURNS},
    table::{Table, Target, rounded},
};

/// The load has no core of its own here, so it is made cheap by sending this many requests at a time.
const REQUESTS_AT_ONCE: usize = 32;

pub(crate) async fn contention(large: &mut Instance, table: &mut Table) -> Result<()> {
    large.restart(Cores::Both)?;
    let data = &large.data;
    for (work, calls) in [
        ("asked again and again", repeated_pages(data, 10)),
        ("whose URL never repeats", new_pages(data, true)),
    ] {
        let mut clients: Vec<Box<dyn Client>> = Vec::new();
        for _ in 0..CLIENTS {
            clients.push(Box::new(Pipelining(Connection::open(large.server.address).await?, calls.clone())));
        }
        let (mut load, mut samples) = (Load::new(clients).warmed().await?, <[Sample; 2]>::default());
        load.server = Some(large.server.id());
        for _ in 0..TURNS {
            for (cores, sample) in [Cores::Both, Cores::Server].into_iter().zip(&mut samples) {
                cores.confine(large.server.id())?;
                sample.add(load.run(TURN).await?);
            }
        }
        let figures = samples.each_ref().map(|sample| {
            let cores = sample.server_cpu.div_duration_f64(sample.elapsed);
            format!(
                "{} µs of CPU; {cores:.1} cores busy",
                rounded(sample.cpu_micros() / REQUESTS_AT_ONCE as f64)
            )
        });
        let result = (samples[0].cpu_micros() / samples[1].cpu_micros(), "× the CPU");
        let work = format!("Two worker threads on two cores: pages of 10 {work}");
        table.figures(&work, figures, "On one core", result, Target::AtMost(1.25));
        Cores::Both.confine(large.server.id())?;
    }
    large.restart(Cores::Server)
}

struct Pipelining(Connection, Calls);

#[async_trait(?Send)]
impl Client for Pipelining {
    async fn work(&mut self) -> Result<bool> {
        let calls: Vec<_> =
            (0..REQUESTS_AT_ONCE).map(|_| self.1()).collect::<Option<_>>().context("no call")?;
        self.0.stream.write_all(&Vec::from_iter(calls.iter().map(|call| &call.request[..])).concat()).await?;
        for call in calls {
            self.0.checked_answer(&call).await?;
        }
        Ok(true)
    }
}

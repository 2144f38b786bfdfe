//! The server under faults: `cargo bench --bench endurance`. `docs/reliability.md` describes each trial.
//!
//! `cargo test --bench endurance` runs a short form of each. A broken promise fails the run. Times and memory are
//! only printed.

mod cleanup;
mod clients;
mod disk;
#[path = "../common/http.rs"]
mod http;
mod kills;
mod mixed;
#[path = "../common/server.rs"]
mod server;
mod site;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

/// Puts a server through faults, and prints how it does.
#[derive(Parser)]
struct Options {
    /// Run only these trials
    #[arg(long, value_delimiter = ',')]
    only: Vec<Trial>,
    /// What the random choices follow from
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Run them in full. `cargo bench` passes this
    #[arg(long)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Trial {
    Kills,
    Disk,
    Cleanup,
    Clients,
    Mixed,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Options { only, seed, bench: is_full } = Options::parse();
    rlimit::increase_nofile_limit(20_000)?;
    for trial in Trial::value_variants().iter().filter(|trial| only.is_empty() || only.contains(trial)) {
        fastrand::seed(seed);
        let outcome = match trial {
            Trial::Kills => kills::run(if is_full { 500 } else { 6 }).await,
            Trial::Disk => disk::run().await,
            Trial::Cleanup => cleanup::run(if is_full { &[3000, 30_000] } else { &[300] }).await,
            Trial::Clients => clients::run(is_full).await,
            Trial::Mixed => mixed::run(if is_full { &mixed::FULL } else { &mixed::SHORT }).await,
        };
        outcome.with_context(|| format!("{trial:?}, with seed {seed}"))?;
    }
    Ok(())
}

//! Three real servers under a seeded schedule of operations and faults, compared with a plain model once the faults stop.
//!
//! `PRECAST_SEEDS=100..2100` runs other seeds than the usual ones. A seed gives the same steps, and the same fate to the
//! nth message of each link. Threads and timers are real, so two runs of it can still interleave differently.

mod checks;
mod model;
mod network;
mod schedule;
mod world;

use std::ops::Range;

use futures_util::{StreamExt, stream};

use self::{schedule::schedule, world::World};

const USUAL_SEEDS: Range<u64> = 0..36;
/// A run spends much of its time waiting for timers.
const RUNS_AT_ONCE: usize = 6;

async fn run(seed: u64) {
    let mut world = World::start(seed).await;
    for step in schedule(seed) {
        world.take(step).await;
    }
    world.end_faults().await;
    checks::compare_with_model(&world).await;
    world.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn federation_ends_in_the_models_state_whatever_fails() {
    let seeds = std::env::var("PRECAST_SEEDS").map_or(USUAL_SEEDS, |seeds| {
        let (first, end) = seeds.split_once("..").expect("PRECAST_SEEDS is a range, such as 7..8");
        first.parse().unwrap()..end.parse().unwrap()
    });
    // Each has a runtime of its own, so that a failed one leaves no task behind.
    let runs = stream::iter(seeds).map(async |seed| {
        let outcome = tokio::task::spawn_blocking(move || crate::harness::block_on(run(seed))).await;
        outcome.err().map(|failure| format!("seed {seed}: {failure}"))
    });
    let failures: Vec<String> = runs.buffer_unordered(RUNS_AT_ONCE).filter_map(async |it| it).collect().await;
    assert!(failures.is_empty(), "{} seeds have failed:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn a_seed_gives_one_schedule() {
    assert_eq!(schedule(1), schedule(1));
    assert_ne!(schedule(1), schedule(2));
}

//! The fuzz targets, on their seeds and on seeded changes to those. What the fuzzer finds is kept as a further seed.

mod targets;

use std::{fs, path::Path};

use crate::harness::*;

fn inputs(target: &str, changes_per_seed: usize) -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(target);
    let mut seeds =
        Vec::from_iter(folder.read_dir().unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()));
    seeds.sort();
    let mut random = fastrand::Rng::with_seed(14);
    let mut change = |seed: &Vec<u8>| {
        let donor = random.choice(&seeds).unwrap();
        let [cut, graft] = [seed, donor].map(|bytes| {
            let start = random.usize(..bytes.len());
            start..bytes.len().min(start + random.usize(..8))
        });
        [&seed[..cut.start], &donor[graft], &seed[cut.end..]].concat()
    };
    let changed = Vec::from_iter(seeds.iter().cycle().take(seeds.len() * changes_per_seed).map(&mut change));
    [seeds, changed].concat()
}

#[test]
fn no_input_breaks_a_parser() {
    let all = [
        ("batch", targets::batch as fn(&[u8])),
        ("uri", targets::uri),
        ("document", targets::document),
        ("token", targets::token),
        ("policy", targets::policy),
    ];
    for (name, target) in all {
        inputs(name, 500).iter().for_each(|input| target(input));
    }
}

#[tokio::test]
async fn no_query_string_is_the_servers_fault() {
    let alice = Server::start().await.user().await;
    alice.put(&["a", "b", "c/d"]).await;
    for input in inputs("query_string", 40) {
        targets::query_string(&alice.server.service, &input).await;
    }
}

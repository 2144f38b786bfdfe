use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use axum::{Router, routing::post};
use futures_util::TryStreamExt;
use precast_protocol::SignedDocument;
use serde_json::json;

use super::{Pair, key, now};
use crate::harness::{cluster::psql, *};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn events_reach_every_replica_and_one_that_was_cut_off_catches_up() {
    let (mut pair, wire) = (Pair::start(""), Wire::new().await);
    let database = pair.cluster.url("postgres");
    let address = database.split(['@', '/']).nth(3).unwrap();
    wire.plug(address);
    let (folder, flags) =
        (pair.folder.path().to_owned(), pair.flags.replace(address, wire.url.trim_start_matches("http://")));
    pair.replicas[1] = tokio::task::spawn_blocking(move || Process::serve(&folder, &flags)).await.unwrap();

    let alice = pair.user().await;
    let mut sockets = Vec::new();
    for replica in 0..2 {
        sockets.push(pair.client(replica, None).subscribe(&[&key(&alice, "")]).await.unwrap());
    }
    pair.write(1, &alice, record(&key(&alice, "1"))).await;
    wire.unplug();
    for path in ["2", "3"] {
        pair.write(0, &alice, record(&key(&alice, path))).await;
    }
    wire.plug(address);
    for socket in &mut sockets {
        for path in ["1", "2", "3"] {
            let event = socket.try_next().await.unwrap().unwrap();
            assert_eq!((&event.uri, event.documents.len()), (&key(&alice, path), 1));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn while_the_database_is_away_requests_fail_clearly_and_then_all_goes_on() {
    let pair = Pair::start("");
    let alice = pair.user().await;
    pair.write(0, &alice, record(&key(&alice, "before"))).await;
    let probe = async |replica: usize, path: &str| {
        http().get(format!("{}{path}", pair.replicas[replica].admin_url)).send().await.unwrap().status()
    };
    assert_eq!(probe(0, "/ready").await, 200);

    pair.cluster.halt().unwrap();
    let during = alice.sign(&record(&key(&alice, "during")), now());
    for replica in 0..2 {
        assert_eq!(
            (probe(replica, "/ready").await.as_u16(), probe(replica, "/health").await.as_u16()),
            (503, 200)
        );
        assert_eq!(pair.commit(replica, &during).await, (503, false));
        let error = pair.client(replica, None).resolve(&key(&alice, "before")).await.unwrap_err().to_string();
        assert!(error.contains("503") && error.contains("database is away"), "{error}");
    }
    fails(
        &mut precast(pair.folder.path(), &format!("serve --offline --listen 127.0.0.1:0 {}", pair.flags)),
        "PostgreSQL is away",
    );

    pair.cluster.resume().unwrap();
    assert_eq!(probe(1, "/ready").await, 200);
    assert_eq!(pair.commit(1, &during).await, (200, true));
    assert_eq!(pair.keys(0, &key(&alice, "")).await, [key(&alice, "during"), key(&alice, "before")]);

    psql(&pair.cluster.url("postgres"), "INSERT INTO migrations VALUES (99)");
    fails(
        &mut precast(pair.folder.path(), &format!("serve --offline --listen 127.0.0.1:0 {}", pair.flags)),
        "format version 99",
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_is_killed_in_the_middle_of_a_delivery_loses_nothing() {
    // The peer never answers the first commit that it gets.
    let taken = Arc::new(Mutex::new(Vec::new()));
    let kept = taken.clone();
    let commit = async move |body: String| {
        kept.lock().unwrap().push(body.clone());
        if kept.lock().unwrap().len() == 1 { std::future::pending().await } else { body }
    };
    let discovery = json!({"version": "2.0", "domain": "b.test", "csid": "", "layer": "concrnt-mainnet", "endpoints": {"net.concrnt.core.commit": "/commit"}});
    let peer =
        listen(Router::new().route("/commit", post(commit)).fallback(async move || discovery.to_string()))
            .await;
    let mut pair = Pair::start(&format!("--route b.test={peer}"));
    // So that it is known which replica has the queue, the second comes only once the first is stuck.
    pair.replicas[1] = Process::serve(pair.folder.path(), "");

    let alice = pair.user().await;
    let post = |number: usize| record(&key(&alice, &number.to_string())).distribute("cckv://b.test/timeline");
    pair.write(0, &alice, post(0)).await;
    eventually(async || taken.lock().unwrap().len() == 1).await;
    pair.replicas[1] = Process::serve(pair.folder.path(), &pair.flags);
    for number in 1..10 {
        pair.write(1, &alice, post(number)).await;
    }
    assert_eq!(taken.lock().unwrap().len(), 1, "the queue is the first replica's");

    pair.replicas[0] = Process::serve(pair.folder.path(), &pair.flags);
    let peers = format!("peers --database {}", pair.cluster.url("postgres"));
    eventually(async || taken.lock().unwrap().len() >= 11).await;
    eventually(async || json_lines(&mut precast(pair.folder.path(), &peers))[0]["backlog"] == 0).await;
    let taken = taken.lock().unwrap();
    let hrefs = taken[1..].iter().map(|body| {
        serde_json::from_str::<SignedDocument>(body).unwrap().parse().unwrap().href().unwrap().to_owned()
    });
    // This peer gets several at once, so the repeated one need not be the first to arrive.
    assert_eq!((taken.len(), taken[1..].contains(&taken[0])), (11, true));
    assert_eq!(BTreeSet::from_iter(hrefs), (0..10).map(|number| key(&alice, &number.to_string())).collect());
}

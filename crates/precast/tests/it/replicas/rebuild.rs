//! `check --rebuild` beside running replicas.

use precast_client::{Query, Request};
use precast_protocol::Draft;
use serde_json::json;

use super::{Pair, key};
use crate::harness::{cluster::psql, *};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn readers_see_every_row_throughout_and_damage_is_mended() {
    let pair = Pair::start("");
    let (alice, database) = (pair.user().await, pair.cluster.url("postgres"));
    for number in 0..20 {
        pair.write(0, &alice, record(&key(&alice, &format!("posts/{number}")))).await;
    }
    let (post, guest) = (key(&alice, "posts/0"), pair.client(1, None));
    pair.write(0, &alice, Draft::association(&post, "like", json!({}))).await;
    let rebuild = || precast(pair.folder.path(), &format!("check --rebuild --database {database}"));
    let read = async || {
        let (rows, names, counts) = tokio::join!(
            pair.keys(0, "cckv://"),
            guest.send(Request::page(Query::keys(key(&alice, "")))),
            guest.send(Request::association_counts(&post, None)),
        );
        (rows.len(), names.unwrap().items.len(), counts.unwrap().len())
    };
    for _ in 0..3 {
        let mut running = Running(rebuild().spawn().unwrap());
        while running.0.try_wait().unwrap().is_none() {
            assert_eq!(read().await, (20, 1, 1));
        }
        assert!(running.0.wait().unwrap().success());
    }

    // The new revision makes the replicas read again. The rebuild has to drop what they then keep.
    psql(&database, "DELETE FROM ancestry; DELETE FROM counts; UPDATE state SET revision = revision + 1");
    for _ in 0..3 {
        assert_eq!(read().await, (0, 1, 0));
    }
    succeeds(&mut rebuild());
    assert_eq!(read().await, (20, 1, 1));
}

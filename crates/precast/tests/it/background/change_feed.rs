//! The feed of committed changes, which features read.

use std::{collections::BTreeSet, time::Duration};

use precast_node::Change;
use precast_protocol::{Cdid, Draft, SignedDocument};
use serde_json::json;

use crate::harness::*;

/// The documents that a reader of the whole feed takes to be current.
async fn by_the_feed(server: &Server) -> BTreeSet<Cdid> {
    let mut current = BTreeSet::new();
    for row in server.node.change_feed().read(0, 1000).await.unwrap().unwrap() {
        for change in row.changes().unwrap() {
            match change {
                Change::Added(cdid) => current.insert(cdid),
                Change::Retired(cdid) => current.remove(&cdid),
            };
        }
    }
    current
}

async fn records(user: &User) -> BTreeSet<Cdid> {
    let cdid = |item| serde_json::from_value::<SignedDocument>(item).unwrap().parse().unwrap().cdid;
    user.query("prefix=cckv://&limit=100").await.items().into_iter().map(cdid).collect()
}

#[tokio::test]
async fn it_has_edits_deletes_timeline_rows_closed_accounts_and_imports() {
    let server = Server::start().await;
    let (alice, lobby) = (server.user().await, format!("cckv://{DOMAIN}/lobby"));
    let others = by_the_feed(&server).await;
    let call = async |method, route: &str, body: String| {
        server.send(alice.request(method, &format!("/api/v2/{route}")).body(body).unwrap()).await.expect(200)
    };
    for path in ["a", "a", "b", "c"] {
        alice.write(record(&alice.key(path)).distribute(&lobby)).await;
    }
    let delete = alice.sign(Draft::delete(alice.key("b")));
    server.commit(&delete).await.expect(200);
    let (before, export) = (records(&alice).await, call("GET", "repository", String::new()).await.text());
    let others = &others | &[delete.parse().unwrap().cdid].into();
    assert_eq!((&by_the_feed(&server).await - &others, before.len()), (before.clone(), 4));

    call("DELETE", "register", String::new()).await;
    assert_eq!(by_the_feed(&server).await, others);

    alice.register(json!({})).await.expect(200);
    let others = by_the_feed(&server).await;
    call("POST", "repository", export).await;
    assert_eq!(&by_the_feed(&server).await - &others, before);
}

#[tokio::test]
async fn a_reader_that_is_too_far_behind_or_ahead_is_told() {
    let server = Server::start().await;
    let (alice, feed) = (server.user().await, server.node.change_feed());
    alice.put(&["a"]).await;
    let old = feed.last_position().await.unwrap();
    server.advance(Duration::from_hours(8 * 24));
    alice.put(&["b", "c"]).await;
    server.node.collect_garbage().await.unwrap();

    let rows_after = async |position| feed.read(position, 10).await.unwrap().map(|rows| rows.len());
    assert_eq!(rows_after(old - 1).await, None);
    assert_eq!([rows_after(old).await, rows_after(old + 2).await], [Some(2), Some(0)]);
    assert_eq!(rows_after(old + 3).await, None);
}

//! Reads beside slow ones, and after the database has lost its latest commits.

use precast_protocol::SecretKey;
use precast_store::{Error, Pace, Postgres, TableId};

use super::now;
use crate::harness::{
    cluster::{Cluster, psql},
    *,
};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn slow_reads_leave_connections_to_quick_reads_and_commits() {
    let (_folder, cluster) = Cluster::throw_away().unwrap();
    let store = Postgres::open(cluster.url("postgres").parse().unwrap()).await.unwrap();
    let mut held = Vec::new();
    'reads: for _ in 0..20 {
        let mut snapshot = store.paced_snapshot(Pace::Quick).await.unwrap();
        for _ in 0..100 {
            match snapshot.row(TableId::SETTINGS, "any").await {
                Err(Error::TooManySlowReads) => continue 'reads,
                other => drop(other.unwrap()),
            }
        }
        held.push(snapshot);
    }
    assert_eq!(held.len(), 4);

    for _ in 0..12 {
        held.push(store.snapshot().await.unwrap());
    }
    store.begin().await.unwrap().commit().await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_answer_outlives_a_commit_that_a_failover_has_lost() {
    for is_read_in_between in [false, true] {
        let (_folder, cluster) = Cluster::throw_away().unwrap();
        let url = cluster.url("postgres");
        let alice = Server::in_database(&url, SecretKey::generate(), now()).await.user().await;
        alice.put(&["posts/1"]).await;
        psql(&url, "CREATE TABLE old_state AS TABLE state; CREATE TABLE old_revisions AS TABLE revisions");
        alice.put(&["posts/lost"]).await;
        let page = async || alice.query(&format!("parent={}", alice.key("posts"))).await.paths();
        for _ in 0..3 {
            assert_eq!(page().await, ["posts/lost", "posts/1"]);
        }

        let rewind = "DELETE FROM entries WHERE receipt > (SELECT last_receipt FROM old_state); \
            UPDATE state SET revision = (SELECT revision FROM old_state); \
            DELETE FROM revisions; INSERT INTO revisions TABLE old_revisions";
        psql(&url, rewind);
        if is_read_in_between {
            assert_eq!(page().await, ["posts/1"]);
        }
        alice.put(&["elsewhere"]).await;
        assert_eq!(page().await, ["posts/1"]);
    }
}

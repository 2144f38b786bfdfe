use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_task_that_panics_fails_the_health_check_and_is_started_again() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice.put(&["a", "a"]).await;
    server.advance(std::time::Duration::from_hours(9 * 24));
    server.admin("/health").await.expect(200);

    server.store.panics_on_reads.store(true, SeqCst);
    server.node.start_housekeeping();
    let is_reported = async || {
        let reply = server.admin("/health").await;
        reply.status == 503
            && reply.json()["tasks"].as_array().unwrap().contains(&json!("garbage collection"))
    };
    eventually(is_reported).await;

    server.store.panics_on_reads.store(false, SeqCst);
    let log = format!("/api/v2/replication?owner={}", alice.ccid());
    eventually(async || alice.get(&log).await.items().len() == 2).await;
}

//! What the log says about refusals and failures.

use std::{io::Write, net::TcpStream, time::SystemTime};

use serde_json::{Value, json};

use crate::harness::{cluster::Cluster, *};

impl LoggedServer {
    /// Each refusal in a JSON log, together with the fields of its spans.
    fn refusals(&self) -> Vec<Value> {
        let flatten = |line: &String| {
            let mut event: Value = serde_json::from_str(line).unwrap();
            for span in event["spans"].take().as_array().unwrap() {
                event.as_object_mut().unwrap().extend(span.as_object().unwrap().clone());
            }
            event
        };
        self.lines_with(r#""message":"request refused""#).iter().map(flatten).collect()
    }
}

#[tokio::test]
async fn a_refusal_is_logged_with_its_status_reason_user_and_key() {
    let server = LoggedServer::start("debug", "--log-format json").await;
    let ((alice, owner), (bob, reader)) = (server.user().await, server.user().await);
    let key = format!("cckv://{}/secret", owner.ccid());
    alice.commit(&record(&key).policy(private())).await.unwrap();
    let error = bob.resolve(&key).await.unwrap_err().to_string();

    let refusal = server.refusals().pop().expect("no refusal was logged");
    assert_eq!(
        json!([refusal["level"], refusal["status"], refusal["user"], refusal["key"]]),
        json!(["DEBUG", 403, reader.ccid().as_str(), key])
    );
    assert!(error.contains(refusal["reason"].as_str().unwrap()), "{refusal}");
}

#[tokio::test]
async fn a_refused_part_is_logged_with_its_content_id_also_in_a_run_of_commits() {
    let server = LoggedServer::start("debug", "--log-format json").await;
    let ((_, alice), (_, bob)) = (server.user().await, server.user().await);
    let [missing, own, foreign] = [(&alice, "missing"), (&bob, "own"), (&alice, "foreign")]
        .map(|(owner, name)| format!("cckv://{}/{name}", owner.ccid()));
    let commit = |key: &str| commit_message(&bob.sign(&record(key), SystemTime::now().into()));
    let parts = [get_message(&format!("/api/v2/resolve?uri={missing}")), commit(&own), commit(&foreign)];
    let request = http().post(format!("{}/api/v2/batch", server.url));
    let request = request.header("content-type", "multipart/mixed; boundary=B").body(batch_body(&parts));
    request.send().await.unwrap().bytes().await.unwrap();

    let summary = |it: &Value| json!([it["content_id"], it["status"], it["user"], it["key"], it["author"]]);
    assert_eq!(
        Value::from_iter(server.refusals().iter().map(summary)),
        json!([["0", 404, "guest", missing, null], ["2", 403, "guest", foreign, bob.ccid().as_str()]])
    );
    assert!(server.refusals().iter().all(|refusal| refusal["reason"].is_string()));
    assert!(server.lines_with("the text of").is_empty());
}

#[tokio::test]
async fn a_refusal_cannot_forge_a_line_or_put_a_body_into_the_log() {
    let server = LoggedServer::start("debug", "").await;
    assert_eq!(server.status_of("/api/v2/resolve?uri=a%0Aforged%1B").await, 400);
    http().post(format!("{}/api/v2/commit", server.url)).body(r#""hush""#).send().await.unwrap();

    assert_eq!(server.lines_with("request refused").len(), 2);
    let lines = server.lines_with("forged");
    assert!(!lines.is_empty() && lines.iter().all(|line| line.contains(r"a\nforged\u{1b}")), "{lines:?}");
    assert_eq!(server.lines_with("hush"), [""; 0]);
}

#[tokio::test]
async fn refusals_are_not_logged_at_the_default_level() {
    let server = LoggedServer::start("info", "").await;
    assert_eq!(server.status_of("/api/v2/resolve").await, 400);
    assert_eq!(server.lines_with("refused"), [""; 0]);
}

#[tokio::test]
async fn a_connection_that_fails_is_logged() {
    let server = LoggedServer::start("debug", "").await;
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.write_all(b"this is not HTTP at all, nor its second version\r\n\r\n").unwrap();
    assert!(server.wait_for("connection failed").await.contains("error="));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_store_that_is_away_is_a_warning_and_does_not_flood_the_log() {
    let (_folder, cluster) = Cluster::throw_away().unwrap();
    let server = LoggedServer::start("info", &format!("--database {}", cluster.url("postgres"))).await;
    cluster.halt().unwrap();
    for _ in 0..5 {
        assert_eq!(server.status_of("/api/v2/query?prefix=cckv://").await, 503);
    }
    let warnings = server.lines_with("the store is unavailable");
    assert!(
        warnings.len() == 1 && warnings[0].contains("WARN") && warnings[0].contains("cause="),
        "{warnings:?}"
    );

    http().get(format!("{}/metrics", server.admin_url)).send().await.unwrap();
    assert_eq!(server.lines_with("metrics lack the store's figures").len(), 1);
}

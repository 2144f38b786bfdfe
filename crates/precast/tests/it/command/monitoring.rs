//! Metrics and logs.

use std::{
    fs::File,
    process::Stdio,
    time::{Duration, SystemTime},
};

use precast_client::{Client, Request};
use precast_protocol::{Claims, SecretKey, Signer};
use serde_json::Value;

use crate::harness::*;

#[tokio::test]
async fn metrics_count_by_route_and_only_the_admin_listener_has_them() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::serve(folder.path(), "--registration open --admin-listen 127.0.0.1:0");
    let signer = Signer::master(SecretKey::generate());
    let key = format!("cckv://{}/secret", signer.ccid());
    let (alice, guest) =
        (Client::builder(&process.url).signer(signer).build().unwrap(), Client::new(&process.url).unwrap());
    alice.register(None, None).await.unwrap();
    alice.commit(&record(&key).policy(private()).distribute("cckv://far.test/timeline")).await.unwrap();
    assert!(guest.run_all([&key; 3].map(Request::resolve)).await.iter().all(Result::is_err));
    let _socket = guest.realtime().await.unwrap();
    assert_eq!(http().get(format!("{}/metrics", process.url)).send().await.unwrap().status(), 404);

    let text =
        http().get(format!("{}/metrics", process.admin_url)).send().await.unwrap().text().await.unwrap();
    let value = |name: &str| -> f64 {
        let found = text
            .lines()
            .find_map(|line| line.strip_prefix("precast_")?.strip_prefix(name)?.strip_prefix(' '));
        found.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    };
    for (name, expected) in [
        (r#"request_duration_seconds_count{route="/api/v2/commit",status="200"}"#, 1.0),
        (r#"request_duration_seconds_count{route="other",status="404"}"#, 1.0),
        ("batch_parts_sum", 3.0),
        ("policy_refusals_total", 3.0),
        ("outbox_backlog", 1.0),
        ("realtime_sockets", 1.0),
    ] {
        assert_eq!(value(name), expected, "{name}");
    }
    assert!(value("connections") >= 2.0 && value("store_bytes") > 0.0);
}

#[tokio::test]
async fn a_json_log_has_neither_tokens_nor_bodies_at_any_level() {
    let folder = tempfile::tempdir().unwrap();
    let (path, signer) = (folder.path().join("log"), Signer::master(SecretKey::generate()));
    let mut command = precast(folder.path(), "serve --offline --listen 127.0.0.1:0 --log-format JSON");
    let _server = Running(
        command
            .env("PRECAST_LOG", "trace")
            .stdout(Stdio::null())
            .stderr(File::create(&path).unwrap())
            .spawn()
            .unwrap(),
    );
    let lines = || -> Vec<Value> {
        let text = std::fs::read_to_string(&path).unwrap();
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let find = |message: &str| lines().into_iter().find(|line| line["message"] == message);
    eventually(async || find("listening").is_some()).await;

    let expiry = (SystemTime::now() + Duration::from_hours(1)).into();
    let token = signer.token(&Claims::new(signer.ccid().as_str(), Claims::USER, "localhost", expiry));
    let target = format!("{}/api/v2/commit?hush", find("listening").unwrap()["url"].as_str().unwrap());
    http().post(target).bearer_auth(&token).body("hush").send().await.unwrap();
    assert_eq!(find("request").unwrap()["status"], 400);
    let log = Value::from(lines()).to_string();
    assert!(!log.contains("hush") && token.split('.').all(|part| !log.contains(part)), "{log}");
}

#[tokio::test]
async fn a_peer_that_refuses_deliveries_is_not_shown_as_up_and_they_are_counted() {
    let (folder, peer) = (tempfile::tempdir().unwrap(), Mock::peer("far.test", "another-layer").await);
    let flags = format!("--registration open --admin-listen 127.0.0.1:0 --route far.test={}", peer.url);
    let (process, signer) = (Process::serve(folder.path(), &flags), Signer::master(SecretKey::generate()));
    let key = format!("cckv://{}/post", signer.ccid());
    let alice = Client::builder(&process.url).signer(signer).build().unwrap();
    alice.register(None, None).await.unwrap();
    alice.commit(&record(&key).distribute("cckv://far.test/timeline")).await.unwrap();

    let report = || json_lines(&mut precast(folder.path(), "peers far.test")).remove(0);
    eventually(async || report()["givenUp"] == 1).await;
    assert_eq!(report()["state"], "refusing");
    assert!(report()["error"].as_str().unwrap().contains("layer"));
    let text =
        http().get(format!("{}/metrics", process.admin_url)).send().await.unwrap().text().await.unwrap();
    assert!(text.contains("\nprecast_outbox_given_up 1\n"), "{text}");
}

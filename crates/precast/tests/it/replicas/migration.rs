use std::{os::unix::fs::chown, process::Command};

use precast_client::Client;
use precast_protocol::{Draft, SecretKey, Signer};
use serde_json::json;

use super::key;
use crate::harness::{
    cluster::{Cluster, psql},
    *,
};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_answers_the_same_after_moving_to_postgres_and_back() {
    let (folder, cluster) = Cluster::throw_away().unwrap();
    let (folder, database) = (folder.path(), cluster.url("postgres"));
    let (process, alice) =
        (Process::serve(folder, "--registration open"), Signer::master(SecretKey::generate()));
    let client = Client::builder(&process.url).signer(alice.clone()).build().unwrap();
    client.register(None, Some(json!({"name": "a\0"}))).await.unwrap();
    let (post, timeline) = (key(&alice, "posts/a\0%_\\é"), key(&alice, "timeline"));
    for draft in [
        record(&post).schema("s\0").retain().distribute(&timeline),
        record(&post)
            .distribute(&timeline)
            .distribute("cckv://elsewhere.test/t")
            .policy(published("t/write-public", json!({"x": "\0"}))),
        record(&key(&alice, "gone")).distribute(&timeline),
        Draft::delete(key(&alice, "gone")),
        Draft::association(&post, "like", json!({})).variant("\0"),
        Draft::ack(alice.ccid().as_str(), "follow"),
    ] {
        client.commit(&draft).await.unwrap();
    }
    let token = succeeds(&mut precast(folder, "token"));
    let targets = [
        "/.well-known/concrnt".to_owned(),
        "/api/v2/replication?limit=100".into(),
        "/api/v2/query?prefix=cckv://".into(),
        format!("/api/v2/query?prefix={}", encode(&key(&alice, "posts/a\0%"))),
        format!("/api/v2/query?parent={}&orderby=key", key(&alice, "")),
        format!("/api/v2/association-counts?uri={}&schema=like", encode(&post)),
        format!("/api/v2/acknowledges?to={}", alice.ccid()),
        format!("/api/v2/chunkline/removed?uri={timeline}"),
    ];
    let answers = async |process: Process| {
        let mut answers = Vec::new();
        for target in &targets {
            let reply = http()
                .get(format!("{}{target}", process.url))
                .bearer_auth(token.trim())
                .send()
                .await
                .unwrap();
            answers.push(reply.error_for_status().unwrap().text().await.unwrap());
        }
        answers
    };
    let expected = answers(process).await;

    fails(
        &mut precast(folder, &format!("serve --offline --listen 127.0.0.1:0 --database {database}")),
        "migrate-store",
    );
    for (from, to, flag) in [("precast-data", &database[..], "--database"), (&database, "back", "--data")] {
        let mut migrate = precast(folder, &format!("migrate-store --from {from} --to {to}"));
        succeeds(&mut migrate);
        fails(&mut migrate, "not empty");
        assert_eq!(
            answers(Process::serve(folder, &format!("--registration open --files files {flag} {to}"))).await,
            expected
        );
        assert_eq!(json_lines(&mut precast(folder, &format!("peers {flag} {to}")))[0]["backlog"], 2);
    }
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn tls_is_verified_and_the_password_is_never_printed() {
    let (folder, cluster) = Cluster::throw_away().unwrap();
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db -keyout server.key -out server.crt \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    succeeds(Command::new("openssl").args(certify.split_whitespace()).current_dir(cluster.folder()));
    let owner = std::os::unix::fs::MetadataExt::uid(&cluster.folder().metadata().unwrap());
    chown(cluster.folder().join("server.key"), Some(owner), None).unwrap();
    psql(&cluster.url("postgres"), "ALTER SYSTEM SET ssl = on");
    cluster.halt().and_then(|()| cluster.resume()).unwrap();

    let database = cluster.url("postgres").replace("postgres@", "postgres:hunter2@") + "?sslmode=verify-full";
    let refusal =
        precast(folder.path(), &format!("serve --offline --listen 127.0.0.1:0 --database {database}"))
            .output()
            .unwrap()
            .stderr;
    let refusal = String::from_utf8(refusal).unwrap();
    assert!(refusal.contains("certificate") && !refusal.contains("hunter2"), "{refusal}");

    let _process =
        Process::serve(folder.path(), &format!("--database {database}&sslrootcert=cluster/server.crt"));
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'precast'";
    assert_eq!(psql(&cluster.url("postgres"), encrypted), "t");
}

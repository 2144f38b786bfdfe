//! Moving, closing, and taking everything along.

use std::fs;

use super::client::Session;
use crate::harness::*;

#[test]
fn a_move_that_has_failed_halfway_is_finished_by_running_it_again() {
    let [old_port, new_port] = [free_port(), free_port()];
    let mut old = Session::with("--domain a.test");
    let folder = old.folder.path().to_owned();
    let serve = |port: u16, flags: &str| {
        Process::start(&mut precast(&folder, &format!("serve --offline --listen 127.0.0.1:{port} {flags}")))
    };
    let new = serve(new_port, "--domain b.test --data new");
    old.process.kill();
    old.process = serve(old_port, "--domain a.test --registration open");
    old.quietly(&["register", "put diary/1 x", "share diary --nobody"]);

    let moving = format!("account move {}", new.url);
    fails(&mut old.run(&moving), "inviteToken");
    let invite = succeeds(&mut precast(&folder, "invite --data new"));
    // The old server cannot reach the new one yet, and so refuses the last step.
    fails(&mut old.run(&format!("{moving} --invite {invite}")), "the move is unfinished");
    old.process.kill();
    old.process = serve(old_port, &format!("--domain a.test --route b.test={}", new.url));
    assert_eq!(json_lines(&mut old.run(&moving))[0]["home"], "b.test");

    succeeds(&mut precast(&folder, "get diary/1 --identity me.json"));
    fails(&mut precast(&folder, &format!("get {}/diary/1 --server {}", old.root, new.url)), "403");
    assert_eq!(json_lines(&mut old.guest("users"))[0]["account"], "moved");
    fails(&mut old.run(&moving), "your home already");
}

#[test]
fn a_member_and_the_operator_export_the_same_and_closing_needs_a_yes() {
    let session = Session::start();
    let folder = session.folder.path();
    fs::write(folder.join("a.txt"), "my upload").unwrap();
    session.quietly(&["put post x", "put cckv://localhost/cats Cats", "upload a.txt"]);
    succeeds(&mut session.run("export --all own.jsonl"));
    fails(&mut session.run("export --all -"), "ordinary file");

    fails(&mut session.run("account close"), "add --yes");
    succeeds(&mut session.run("account close --yes"));
    fails(&mut session.run("account close --yes"), "no open account");
    assert_eq!(json_lines(&mut session.guest("users"))[0]["account"], "closed");
    succeeds(&mut session.guest(&format!("users block {}", session.root)));
    says(&mut session.guest(&format!("users export {} theirs.jsonl", session.root)), "and 1 files");

    let [own, theirs] = ["own", "theirs"].map(|name| {
        let file = folder.join(format!("{name}.jsonl.files")).read_dir().unwrap().next().unwrap().unwrap();
        (
            fs::read_to_string(folder.join(format!("{name}.jsonl"))).unwrap(),
            file.file_name(),
            fs::read(file.path()).unwrap(),
        )
    });
    assert!(own.1.to_str().unwrap().ends_with(".txt"), "{own:?}");
    assert!(own == theirs && own.0.contains("Cats") && own.2 == b"my upload", "{own:?} {theirs:?}");

    succeeds(&mut session.guest(&format!("users unblock {}", session.root)));
    succeeds(&mut session.run("account close --erase --yes"));
    fails(&mut session.guest("get cckv://localhost/cats"), "404");
}

#[tokio::test]
async fn erasing_ends_a_follow_on_another_server() {
    let [a_port, b_port] = [free_port(), free_port()];
    let folder = tempfile::tempdir().unwrap();
    let routes = format!("--route a.test=http://127.0.0.1:{a_port} --route b.test=http://127.0.0.1:{b_port}");
    let [a, b] = [("a", a_port), ("b", b_port)].map(|(name, port)| {
        let flags = format!(
            "--listen 127.0.0.1:{port} --domain {name}.test --data {name} --registration open {routes}"
        );
        Process::start(&mut precast(folder.path(), &format!("serve --offline {flags}")))
    });
    let keys = [(); 2].map(|()| precast_protocol::SecretKey::generate());
    let mut clients = Vec::new();
    for (process, key) in [&a, &b].into_iter().zip(&keys) {
        let client = precast_client::Client::builder(&process.url)
            .signer(precast_protocol::Signer::master(key.clone()))
            .build()
            .unwrap();
        client.register(None, None).await.unwrap();
        clients.push(client);
    }
    let bob = clients[1].signer().unwrap().ccid().to_string();
    clients[0].resolve_unverified(&format!("cckv://{bob}@b.test")).await.unwrap();
    clients[0].commit(&precast_protocol::Draft::ack(&bob, "follow")).await.unwrap();
    let followers = async || {
        http()
            .get(format!("{}/api/v2/acknowledge-counts?to={bob}", b.url))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    };
    eventually(async || followers().await.contains("follow")).await;

    succeeds(feeding(&mut precast(folder.path(), "identity import --identity me.json"), &keys[0].to_hex()));
    succeeds(&mut precast(
        folder.path(),
        &format!("account close --erase --yes --identity me.json --server {}", a.url),
    ));
    eventually(async || followers().await == "{}").await;
}

#[test]
fn an_import_signs_the_policy_that_a_collected_take_down_has_left() {
    let session = Session::start();
    session.quietly(&["put diary/1 x"]);
    let holder = serde_json::json!({
        "kind": "record", "key": format!("{}/diary", session.root), "author": session.root["cckv://".len()..],
        "createdAt": "2026-01-01T00:00:00.000Z", "value": {}, "takenDown": true, "policy": naming("t/restrict-readers", &[]),
    });
    let line = serde_json::json!({"document": holder.to_string(), "proof": {"type": "none"}});
    fs::write(session.folder.path().join("all.jsonl"), line.to_string()).unwrap();
    succeeds(&mut session.run("import all.jsonl"));
    fails(&mut session.guest(&format!("get {}/diary/1", session.root)), "403");
}

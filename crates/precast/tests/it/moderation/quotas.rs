use std::time::Duration;

use precast_node::{Action, AdminRole, QuotaKind, Quotas};
use precast_protocol::Draft;
use serde_json::{Value, json};

use crate::harness::*;

fn with_quota(bytes: u64) -> Config {
    Config { quotas: Quotas { record_bytes: Some(bytes), ..Quotas::default() }, ..Config::default() }
}

fn large(user: &User, path: &str) -> Draft {
    Draft::record(user.key(path), "x".repeat(4000))
}

async fn held_bytes(user: &User) -> u64 {
    user.server
        .node
        .administration()
        .user(user.signer.ccid(), AdminRole::Operator)
        .await
        .unwrap()
        .record_bytes
}

#[tokio::test]
async fn past_the_quota_only_what_frees_room_or_keeps_a_user_safe_is_taken() {
    let server = Server::with(with_quota(20_000)).await;
    let [alice, bob] = server.users().await;
    alice.write(Draft::ack(bob.ccid(), "follow")).await;
    alice.write_all(["a", "b", "c", "d"].map(|path| large(&alice, path))).await;
    let refused = alice.commit(large(&alice, "e")).await;
    assert_eq!(refused.json()["code"], "quota-exceeded");
    refused.expect_error(403, &format!("take {} of 20000 bytes", held_bytes(&alice).await));

    server
        .as_operator(Action::SetQuota(alice.signer.ccid().clone(), QuotaKind::Records, Some("10KB".into())))
        .await;
    alice.commit(record(&alice.key("small"))).await.expect(403);
    alice.commit(Draft::record(alice.key("a"), "y".repeat(4000)).policy(private())).await.expect(403);
    let (_, enactment) = alice.subkey("keys/1").await;
    alice
        .write_all([
            Draft::revoke(alice.key("keys/1"), &enactment),
            Draft::entity(DOMAIN),
            record(&alice.key(&format!(".concrnt/blocking/{}", bob.ccid()))),
            Draft::unack(bob.ccid(), "follow"),
            large(&alice, "a").policy(private()),
            Draft::record(alice.key("folder"), json!({})).policy(private()),
            Draft::record(alice.key("b"), "shorter"),
            Draft::delete(alice.key("c")),
            Draft::delete(alice.key("d")),
        ])
        .await;
    server.as_operator(Action::SetQuota(alice.signer.ccid().clone(), QuotaKind::Records, None)).await;
    alice.write(large(&alice, "e")).await;
}

#[tokio::test]
async fn rewriting_and_deleting_have_an_allowance_that_collection_gives_back() {
    let server = Server::with(with_quota(10_000)).await;
    let alice = server.user().await;
    let empty = held_bytes(&alice).await;
    for _ in 0..11 {
        alice.write(large(&alice, "a")).await;
    }
    alice.commit(large(&alice, "a")).await.expect_error(403, "replaced and deleted documents take");
    alice.delete(&alice.key("a")).await.expect(200);
    alice.commit(record(&alice.key("b"))).await.expect(403);
    server.advance(Duration::from_hours(9 * 24));
    server.node.collect_garbage().await.unwrap();
    assert_eq!(held_bytes(&alice).await, empty);
    alice.write(large(&alice, "a")).await;
}

#[tokio::test]
async fn timeline_rows_count_and_only_the_operators_import_ignores_the_quota() {
    let server = Server::with(with_quota(10_000)).await;
    let alice = server.user().await;
    let to_many = (0..30)
        .fold(record(&alice.key("a")), |draft, number| draft.distribute(alice.key(&format!("t{number}"))));
    alice.commit(to_many).await.expect_error(403, "quota exceeded");

    let lines = ["a", "b", "c"].map(|path| json!(alice.sign(large(&alice, path))).to_string()).join("\n");
    let system =
        User { token: Some(precast_node::system_token(&server.key, server.now())), ..server.guest() };
    for (importer, refused) in [(&alice, 1), (&system, 0)] {
        let reply =
            server.send(importer.request("POST", "/api/v2/repository").body(lines.clone()).unwrap()).await;
        assert_eq!(reply.json().as_array().unwrap().len(), refused);
    }
}

#[tokio::test]
async fn a_user_of_another_server_has_a_sixteenth() {
    let [a, b, _] = network_with(with_quota(16 * 6000)).await;
    let ((alice, timeline), (bob, _)) = (a.resident().await, b.resident().await);
    for (number, status) in [(1, 200), (2, 403)] {
        let reply = Draft::association(&timeline, "reply", json!([number, "x".repeat(4000)]));
        alice.server.commit(&bob.introduce(reply).await).await.expect(status);
    }
}

/// Makes the store look like one of the first release, which had no figures.
async fn forget_figures(server: &Server, users: &[&User]) {
    let rows = users.iter().map(|user| (user.ccid().to_owned(), "{}".to_owned()));
    server.set_rows(32, rows.chain([("#counted until".into(), "0".into())])).await;
}

#[tokio::test]
async fn an_old_store_is_counted_while_it_is_written_to_and_nobody_past_the_quota_is_locked_out() {
    let server = Server::start().await;
    let [heavy, light] = server.users().await;
    heavy.write_all((0..700).map(|number| record(&heavy.key(&number.to_string())))).await;
    light.write(Draft::association(heavy.key("1"), "like", 1)).await;
    forget_figures(&server, &[&heavy, &light]).await;

    // The start counts the first 512 entries.
    let server = server.restarted(with_quota(10_000)).await;
    let (heavy, light) = (heavy.visiting(&server), light.visiting(&server));
    heavy
        .write_all([
            Draft::delete(heavy.key("1")),
            record(&heavy.key("2")).retain(),
            record(&heavy.key("2")),
            record(&heavy.key("699")),
        ])
        .await;
    server.node.administration().sample().await.unwrap();
    heavy.write(Draft::delete(heavy.key("2"))).await;
    let counted = [held_bytes(&heavy).await, held_bytes(&light).await];
    forget_figures(&server, &[&heavy, &light]).await;
    server.node.administration().sample().await.unwrap();
    assert_eq!([held_bytes(&heavy).await, held_bytes(&light).await], counted);

    for user in [&heavy, &light] {
        user.write_all([large(user, "a"), large(user, "b")]).await;
        user.commit(large(user, "c")).await.expect(403);
    }
}

#[tokio::test]
async fn on_a_nearly_full_disk_uploads_stop_first_and_reads_and_deletes_go_on() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice.put(&["a"]).await;
    let disk = rustix::fs::statvfs(server.folder.path()).unwrap();
    for (disk_reserve_bytes, post_status) in [(disk.f_bavail * disk.f_frsize / 2, 200), (u64::MAX / 8, 507)] {
        let quotas = Quotas {
            disk_reserve_bytes,
            store_folder: Some(server.folder.path().into()),
            record_bytes: None,
        };
        let alice = alice.visiting(&server.restarted(Config { quotas, ..Config::default() }).await);
        alice.presign("a/b", b"x").await.expect(507);
        alice.commit(record(&alice.key("b"))).await.expect(post_status);
        assert!(alice.server.node.administration().overview().await.unwrap().low_disk_bytes.is_some());
        if post_status == 507 {
            alice.write_all([record(&alice.key("a")).policy(private()), Draft::delete(alice.key("b"))]).await;
            assert_ne!(alice.resolve(&alice.key("a")).await.expect(200).json()["cckv"], Value::Null);
        }
    }
}

#[tokio::test]
async fn a_lowered_quota_leaves_the_reserve_and_once_that_is_used_up_only_a_plain_revocation_is_taken() {
    let server = Server::start().await;
    let alice = server.user().await;
    let padded = |path: String| Draft::record(alice.key(&path), "x".repeat(30_000));
    let (_, enactment) = alice.subkey("keys/1").await;
    alice.write_all((0..40).map(|number| padded(number.to_string()))).await;
    server
        .as_operator(Action::SetQuota(alice.signer.ccid().clone(), QuotaKind::Records, Some("10KB".into())))
        .await;

    alice.write_all((0..34).map(|number| padded(format!(".concrnt/blocking/{number}")))).await;
    alice.commit(padded(".concrnt/blocking/last".into())).await.expect(403);
    let mut number = 0;
    while alice.commit(record(&alice.key(&format!(".concrnt/blocking/small{number}")))).await.status == 200 {
        number += 1;
    }
    let (unstored, subkey) = (alice.key(".concrnt/blocking/small0"), precast_protocol::SecretKey::generate());
    let made_up = alice.sign(Draft::enact(&unstored, subkey.address()));
    alice.commit(Draft::revoke(&unstored, &made_up)).await.expect_error(403, "quota exceeded");
    alice.write(Draft::revoke(alice.key("keys/1"), &enactment)).await;
}

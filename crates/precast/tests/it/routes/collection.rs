//! Spent documents leave the store, and nothing that they guarded against comes back.

use std::time::Duration;

use precast_protocol::{Draft, SignedDocument};
use serde_json::json;

use crate::harness::*;

const DAY: Duration = Duration::from_hours(24);

/// The texts in the whole log.
async fn logged(server: &Server) -> Vec<String> {
    let token = precast_node::system_token(&server.key, server.now() + DAY);
    let pages = User { token: Some(token), ..server.guest() }.pages("/api/v2/replication?limit=100").await;
    pages.iter().flat_map(Reply::items).map(|item| item["document"].as_str().unwrap().into()).collect()
}

async fn collect_after(server: &Server, days: u32) -> usize {
    server.advance(days * DAY);
    let collected = server.node.collect_garbage().await.unwrap();
    server.check().await;
    collected
}

async fn import(user: &User, lines: &[&SignedDocument]) {
    let body: String = lines.iter().map(|line| format!("{}\n", json!(line))).collect();
    user.server.send(user.request("POST", "/api/v2/repository").body(body).unwrap()).await.expect(200);
}

#[tokio::test]
async fn what_is_forgotten_or_deleted_goes_after_the_window_and_cannot_be_sent_again() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let [post, note, kept] = ["post", "note", "kept"].map(|path| alice.key(path));
    let retained = alice.write(record(&kept).retain()).await;
    alice.write(record(&kept)).await;
    let held = logged(&server).await;

    let forgotten = alice.write(record(&note)).await;
    let current = alice.write(record(&note)).await;
    // Dated as far ahead as can be, so it can be sent again for longest.
    let deleted = alice.signer.sign(&record(&post).distribute(alice.key("home")), server.now() + DAY / 2);
    server.commit(&deleted).await.expect(200);
    bob.write(Draft::association(&post, "like", json!({}))).await;
    alice.delete(&post).await.expect(200);

    assert_eq!(collect_after(&server, 7).await, 0);
    server.commit(&deleted).await.expect(200);
    alice.resolve(&post).await.expect(404);

    // The old note, the post with its row and its like, and the delete.
    assert_eq!(collect_after(&server, 2).await, 5);
    assert_eq!(logged(&server).await, [held, vec![current.document]].concat());
    for spent in [&forgotten, &deleted] {
        server.commit(spent).await.expect_error(400, "7 days");
    }
    alice.resolve(retained.ccfs.as_ref().unwrap()).await.expect(200);
    assert_eq!(collect_after(&server, 100).await, 0);
}

#[tokio::test]
async fn a_tombstone_goes_on_guarding_and_shows_nothing() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let (timeline, post) = (alice.key("secret"), alice.key("posts/1"));
    let community = format!("cckv://{DOMAIN}/concrnt.world/communities/club");
    let locked = alice.write(record(&timeline).policy(naming("t/restrict-readers", &[&alice]))).await;
    alice.write(record(&post).distribute(&timeline)).await;
    alice.write(record(&community)).await;
    let (_, enactment) = alice.subkey("keys/phone").await;
    alice.write(Draft::revoke(alice.key("keys/phone"), &enactment)).await;
    for key in [&timeline, &community, &alice.key("keys/phone")] {
        alice.delete(key).await.expect(200);
    }
    bob.resolve(&post).await.expect(403);

    assert_eq!(collect_after(&server, 9).await, 7);
    assert_eq!(collect_after(&server, 9).await, 0);
    assert!(
        logged(&server).await.iter().all(|text| !text.contains("restrict-readers") && !text.contains("club"))
    );
    alice.get("/api/v2/repository").await.expect(200);
    import(&alice, &[&locked]).await;
    alice.resolve(&timeline).await.expect(404);
    bob.resolve(&post).await.expect(403);
    bob.commit(record(&community)).await.expect_error(403, "held another author's record");
    alice
        .commit(Draft::enact(alice.key("keys/phone"), server.key.address()))
        .await
        .expect_error(400, "revoked for good");

    // A later record at the key has the last word, and the tombstone goes with it.
    alice.write(record(&timeline)).await;
    alice.delete(&timeline).await.expect(200);
    assert_eq!(collect_after(&server, 9).await, 3);
    bob.resolve(&post).await.expect(200);
}

#[tokio::test]
async fn a_closed_account_goes_after_a_month_and_can_still_be_imported() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let lock = alice.write(record(&alice.key("diary")).policy(naming("t/restrict-readers", &[&alice]))).await;
    let page = alice.write(record(&alice.key("diary/1"))).await;
    server.send(alice.request("DELETE", "/api/v2/register").body("").unwrap()).await.expect(200);
    assert_eq!(collect_after(&server, 29).await, 0);
    assert_eq!(collect_after(&server, 2).await, 2);

    alice.register(json!({})).await.expect(200);
    import(&alice, &[&lock, &page]).await;
    alice.resolve(&alice.key("diary/1")).await.expect(200);
    bob.resolve(&alice.key("diary/1")).await.expect(403);
    server.check().await;
}

#[tokio::test]
async fn rebuilt_indexes_answer_as_the_old_ones_did() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    for path in ["a/1", "a/1", "a/2", "b/c/1"] {
        alice.write(record(&alice.key(path)).retain().distribute(alice.key("home"))).await;
        bob.commit(Draft::association(alice.key(path), "like", json!({})).variant("x")).await.expect(200);
    }
    bob.write(Draft::ack(alice.ccid(), "follow")).await;
    alice.delete(&alice.key("b*")).await.expect(200);
    let targets = [
        "query?prefix=cckv://&limit=100".to_owned(),
        format!("query?parent={}&orderby=key", alice.root()),
        format!("association-counts?uri={}", alice.key("a/1")),
        format!("acknowledges?to={}", alice.ccid()),
        format!("chunkline/removed?uri={}", alice.key("home")),
    ];
    let messages = targets.map(|target| get_message(&format!("/api/v2/{target}")));
    let answers =
        async || Vec::from_iter(bob.batch(&messages).await.into_iter().map(|reply| reply.expect(200).text()));
    let before = answers().await;
    let mut transaction = server.store.begin().await.unwrap();
    transaction.reindex(&mut |_| ()).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(answers().await, before);
    server.check().await;
}

#[tokio::test]
async fn a_collected_version_does_not_take_its_key_from_a_withdrawn_one() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let (profile, post) = (alice.key("profile"), alice.key("profile/post"));
    let open = alice.write(record(&profile)).await;
    let locked = alice.write(record(&profile).policy(naming("t/restrict-readers", &[&alice]))).await;
    let written = alice.write(record(&post)).await;
    server.send(alice.request("DELETE", "/api/v2/register").body("").unwrap()).await.expect(200);
    assert_eq!(collect_after(&server, 10).await, 1);
    alice.register(json!({})).await.expect(200);
    import(&alice, &[&open, &locked, &written]).await;
    bob.resolve(&post).await.expect(403);

    // What has been restored has a withdrawn twin, which must not be left over.
    alice.delete(&post).await.expect(200);
    assert_eq!(collect_after(&server, 9).await, 4);
}

#[tokio::test]
async fn an_export_can_be_imported_though_the_first_versions_are_gone() {
    let server = Server::start().await;
    let alice = server.user().await;
    let ((phone, enactment), post) = (alice.subkey("keys/phone").await, alice.key("profile/post"));
    let drafts =
        [record(&alice.key("profile")).policy(naming("t/restrict-readers", &[&alice])), record(&post)];
    for draft in drafts
        .clone()
        .into_iter()
        .chain([Draft::association(&post, "like", json!({}))])
        .chain(drafts.into_iter().rev())
    {
        phone.write(draft).await;
    }
    alice.write(Draft::revoke(alice.key("keys/phone"), &enactment)).await;
    assert_eq!(collect_after(&server, 9).await, 2);
    let export = alice.get("/api/v2/repository").await.expect(200).text();
    let keys =
        export.lines().map(|line| serde_json::from_str::<SignedDocument>(line).unwrap().parse().unwrap().key);
    assert_eq!(
        Vec::from_iter(keys.flatten().map(|key| key.to_string())),
        ["keys/phone", "profile", "profile/post", "keys/phone"].map(|path| alice.key(path))
    );

    let moved = User::signing_with(&server.beside(Config::default()).await, alice.signer.clone());
    moved.register(json!({})).await.expect(200);
    assert_eq!(
        moved.server.send(moved.request("POST", "/api/v2/repository").body(export).unwrap()).await.json(),
        json!([])
    );
    assert_eq!(moved.get(&format!("/api/v2/association-counts?uri={post}")).await.json(), json!({"like": 1}));
}

use std::time::Duration;

use precast_node::Action::{TakeDown, UndoTakedown};
use precast_protocol::Draft;
use serde_json::{Value, json};

use crate::harness::*;

const DAY: Duration = Duration::from_hours(24);

async fn counts(user: &User, uri: &str) -> Value {
    user.get(&format!("/api/v2/association-counts?uri={uri}")).await.json()
}

#[tokio::test]
async fn a_post_leaves_with_its_rows_and_likes_followers_see_a_delete_and_an_undo_brings_all_back() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let (post, lobby) = (alice.key("posts/1"), format!("cckv://{DOMAIN}/lobby"));
    let signed = alice.sign(record(&post).distribute(&lobby));
    server.commit(&signed).await.expect(200);
    bob.write(Draft::association(&post, "like", 1)).await;
    let mut mirrors = [
        Mirror::caught_up(&bob, format!("parent={lobby}")).await,
        Mirror::caught_up(&bob, format!("prefix={}/", alice.root())).await,
    ];
    let mut socket = Socket::open(&server, &[&lobby, &post]).await;

    server.as_operator(TakeDown(format!(" {post}/ "))).await;
    assert!(server.as_operator(TakeDown(post.clone())).await.message.contains("already"));
    server.commit(&signed).await.expect(200);
    bob.resolve(&post).await.expect_error(404, "holds nothing");
    bob.commit(Draft::association(&post, "reply", 1)).await.expect(404);
    alice.resolve(&post).await.expect(200);
    assert_eq!((alice.timeline(&lobby).await.len(), counts(&bob, &post).await), (0, json!({})));
    assert_eq!(bob.get(&format!("/api/v2/chunkline/removed?uri={lobby}")).await.json(), json!([post]));
    assert!(alice.get("/api/v2/repository").await.text().contains("the text of"));
    let events = socket.events().await;
    assert!(
        events.iter().all(|event| event["type"] == "deleted")
            && events.iter().any(|it| it["source"] == lobby && it["uri"] == post)
    );
    for mirror in &mut mirrors {
        assert!(matches!(&mirror.catch_up(10).await[..], [change] if change.starts_with("delete")));
    }

    server.as_operator(UndoTakedown(post.clone())).await;
    assert_eq!(
        (bob.timeline(&lobby).await, counts(&bob, &post).await),
        (vec![post.clone()], json!({"like": 1}))
    );
    assert!(socket.events().await.is_empty());
    for mirror in &mut mirrors {
        assert!(matches!(&mirror.catch_up(10).await[..], [change] if change.starts_with("put")));
    }

    // Its author can write anew, and what was taken down stays so.
    let old = alice.write(record(&post).retain().distribute(&lobby)).await.ccfs.unwrap();
    server.as_operator(TakeDown(post.clone())).await;
    alice.write(record(&post).distribute(&lobby)).await;
    assert_eq!((bob.timeline(&lobby).await, bob.resolve(&old).await.status), (vec![post], 404));
}

#[tokio::test]
async fn what_cannot_be_taken_down_is_refused_with_the_reason() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice.subkey("keys/1").await;
    let entity = alice.resolve(&alice.root()).await.json()["ccfs"].as_str().unwrap().to_owned();
    for (action, cause) in [
        (TakeDown(alice.key("keys/1")), "no subkey's"),
        (TakeDown(entity), "only records and associations"),
        (TakeDown(alice.root()), "can be hidden"),
        (TakeDown(alice.key("nothing")), "holds nothing"),
        (TakeDown("https://example.org/a.png".into()), "cckv or ccfs"),
        (UndoTakedown(alice.key("nothing")), "not taken down"),
    ] {
        let error = server.try_as_operator(action).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(server.node.administration().audit_log(None, "", 10).await.unwrap().is_empty());
    let mistyped = server.as_operator(TakeDown("cckv://a.tset/cats/1".into())).await;
    assert!(mistyped.warning.unwrap().contains("not among the peers"));
}

#[tokio::test]
async fn after_thirty_days_its_text_is_gone_its_policy_still_protects_and_no_import_brings_it_back() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let [lock, plain] = ["diary", "plain"].map(|path| alice.key(path));
    let locked = |text: &str| Draft::record(&lock, text).policy(naming("t/restrict-readers", &[]));
    alice
        .write_all([
            locked("ABUSE 1").retain(),
            locked("ABUSE 2"),
            Draft::record(&plain, "ABUSE 3"),
            record(&alice.key("diary/1")),
        ])
        .await;
    alice.write(record(&alice.key("sent")).distribute(&lock)).await;
    let export = alice.get("/api/v2/repository").await.text();
    for uri in [&lock, &plain] {
        server.as_operator(TakeDown(uri.clone())).await;
    }
    let is_as_it_should_be = async || {
        let statuses = ["diary", "plain", "diary/1", "sent"]
            .map(async |path| bob.resolve(&alice.key(path)).await.status);
        futures_util::future::join_all(statuses).await == [404, 404, 403, 403]
    };

    for _ in 0..2 {
        server.advance(31 * DAY);
        server.node.collect_garbage().await.unwrap();
        assert!(is_as_it_should_be().await);
        let own =
            alice.resolve(&lock).await.expect(200).text() + &alice.get("/api/v2/repository").await.text();
        assert!(own.contains("restrict-readers") && !own.contains("ABUSE"), "{own}");
        assert!(server.try_as_operator(UndoTakedown(lock.clone())).await.is_err());
        server.check().await;

        // Also once all that was here has been purged.
        alice.send("DELETE", "/api/v2/register", Value::Null).await.expect(200);
        server.advance(31 * DAY);
        server.node.collect_garbage().await.unwrap();
        alice.register(json!({})).await.expect(200);
        server
            .send(alice.request("POST", "/api/v2/repository").body(export.clone()).unwrap())
            .await
            .expect(200);
        assert!(is_as_it_should_be().await);
    }

    server.node.collect_garbage().await.unwrap();
    alice.write(record(&lock)).await;
    bob.resolve(&alice.key("diary/1")).await.expect(200);
    server.node.collect_garbage().await.unwrap();
    assert!(server.node.takedowns().list().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_file_leaves_every_address_and_the_picture_cache_and_is_not_taken_again() {
    let server = Server::start().await;
    let (alice, bytes) = (server.user().await, picture(8, 8, image::ImageFormat::Png));
    let file = alice.upload("image/png", &bytes).await;
    let url = file["url"].as_str().unwrap();
    let targets = [
        target_of(&file["url"]),
        format!("/api/v2/image/4x/{url}"),
        format!("/api/v2/resolve?uri={}", file["ccfs"].as_str().unwrap()),
        format!("/api/v2/storage/resolve/{}", sha256(&bytes)),
    ];
    let statuses = async || {
        futures_util::future::join_all(targets.iter().map(async |it| server.guest().get(it).await.status))
            .await
    };
    assert_eq!(statuses().await, [200, 200, 302, 301]);

    server.as_operator(TakeDown(url.into())).await;
    assert_eq!(statuses().await, [404; 4]);
    alice.presign("a/b", &bytes).await.expect_error(403, "taken this file down");
    let own = format!("/api/v2/storage/file/{}", file["id"].as_str().unwrap());
    assert_eq!(
        (alice.get(&own).await.header("cache-control"), server.user().await.get(&own).await.status),
        (Some("no-store"), 404)
    );
    server.as_operator(UndoTakedown(url.into())).await;
    assert_eq!(statuses().await, [200, 200, 302, 301]);

    server.as_operator(TakeDown(file["ccfs"].as_str().unwrap().into())).await;
    server.advance(31 * DAY);
    server.node.collect_garbage().await.unwrap();
    eventually(async || server.stored_sizes().is_empty()).await;
    alice.presign("a/b", &bytes).await.expect(403);
}

#[tokio::test]
async fn another_servers_post_is_kept_out_of_the_timelines_here_also_when_it_is_edited() {
    let [a, b, _] = network().await;
    let ((alice, _), (bob, timeline)) = (a.resident().await, b.resident().await);
    a.meet(&bob).await;
    let post = alice.key("posts/1");
    let send = async || {
        alice.write(record(&post).distribute(&timeline)).await;
        a.delivered().await;
    };
    send().await;
    let mut mirror = Mirror::caught_up(&bob, format!("parent={timeline}")).await;
    b.as_operator(TakeDown(post.clone())).await;
    b.jobs_done().await;
    assert_eq!(mirror.catch_up(10).await.len(), 1);
    send().await;
    assert!(bob.timeline(&timeline).await.is_empty());
    b.as_operator(UndoTakedown(post.clone())).await;
    assert_eq!(bob.timeline(&timeline).await, [post]);
}

#[tokio::test]
async fn a_post_over_a_subkeys_record_can_be_taken_down() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    alice.subkey("keys/1").await;
    alice.write(record(&alice.key("keys/1"))).await;
    server.as_operator(TakeDown(alice.key("keys/1"))).await;
    bob.resolve(&alice.key("keys/1")).await.expect(404);
}

#[tokio::test]
async fn an_old_export_does_not_bring_back_a_replaced_version_of_a_collected_post() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let post = alice.key("post");
    alice.write(Draft::record(&post, "ABUSE with a typo")).await;
    let export = alice.get("/api/v2/repository").await.text();
    alice.write(Draft::record(&post, "ABUSE")).await;
    server.as_operator(TakeDown(post.clone())).await;
    for _ in 0..2 {
        server.advance(31 * DAY);
        server.node.collect_garbage().await.unwrap();
    }
    server.send(alice.request("POST", "/api/v2/repository").body(export).unwrap()).await.expect(200);
    bob.resolve(&post).await.expect(404);
    alice.write(record(&post)).await;
    bob.resolve(&post).await.expect(200);
}

#[tokio::test]
async fn what_is_taken_down_or_hidden_while_its_delivery_waits_is_not_sent() {
    let [a, b, _] = network().await;
    let ((alice, _), (carol, _), (bob, timeline)) =
        (a.resident().await, a.resident().await, b.resident().await);
    a.meet(&bob).await;
    alice.write(record(&alice.key("first")).distribute(&timeline)).await;
    a.delivered().await;
    b.wire.unplug();
    for (user, path) in [(&alice, "abuse"), (&carol, "spam"), (&alice, "fine")] {
        user.write(record(&user.key(path)).distribute(&timeline)).await;
    }
    a.as_operator(TakeDown(alice.key("abuse"))).await;
    a.as_operator(precast_node::Action::Hide(carol.signer.ccid().clone())).await;
    b.plug_in();
    eventually(async || {
        a.advance(Duration::from_secs(5));
        a.node.peers().list().await.unwrap().iter().all(|peer| peer.backlog == 0)
    })
    .await;
    assert_eq!(bob.timeline(&timeline).await, [alice.key("fine"), alice.key("first")]);
}

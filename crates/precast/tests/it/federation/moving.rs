//! Moving an account, step by step as the official client does it.

use std::time::Duration;

use precast_protocol::{Draft, Proof, SecretKey, SignedDocument, Signer};
use precast_store::{Effect, Name, Status};
use serde_json::json;

use super::{FOLLOW, LIKE};
use crate::harness::*;

/// The user's own subkey-signed lines are signed again by a subkey that is enacted in the past and then revoked.
fn signed_again(master: &User, export: &str) -> String {
    let (secret, key) = (SecretKey::generate(), master.key("keys/import"));
    let signer = Signer::subkey(secret.clone(), key.parse().unwrap()).unwrap();
    let enactment = master.signer.sign(&Draft::enact(&key, secret.address()), time("2026-08-01T12:00:00Z"));
    let again = |line: &str| {
        let signed: SignedDocument = serde_json::from_str(line).unwrap();
        let is_own = matches!(signed.proof, Proof::Subkey { .. })
            && signed.parse().unwrap().author.as_str() == master.ccid();
        // Like an export of the Go reference server, no line bundles anything.
        if is_own {
            signer.sign_text(signed.document)
        } else {
            SignedDocument::new(signed.document, signed.proof)
        }
    };
    let lines = [enactment.clone()]
        .into_iter()
        .chain(export.lines().map(again))
        .chain([master.sign(Draft::revoke(&key, &enactment))]);
    lines.map(|signed| json!(signed).to_string()).collect::<Vec<_>>().join("\n")
}

#[tokio::test]
async fn an_account_moves_with_its_posts_likes_and_followers_and_deliveries_follow_it() {
    let [old, new, third] = network().await;
    let (master, (carol, carols), secret) = (old.user().await, third.resident().await, SecretKey::generate());
    let enact = Draft::enact(master.key("keys/1"), secret.address());
    master.write(enact.clone()).await;
    let alice =
        User::signing_with(&old, Signer::subkey(secret, master.key("keys/1").parse().unwrap()).unwrap());
    let (post, timeline) = (alice.key("post"), alice.key("timeline"));
    alice.write(record(&timeline).policy(published("t/write-public", json!({})))).await;
    old.meet(&carol).await;
    alice.write(record(&post).distribute(&timeline).distribute(&carols)).await;
    old.delivered().await;
    old.commit(&carol.introduce(Draft::association(&post, LIKE, json!({})).distribute(&timeline)).await)
        .await
        .expect(200);
    carol.write(Draft::ack(alice.ccid(), FOLLOW).distribute(&timeline)).await;
    third.delivered().await;
    old.delivered().await;
    let rows = alice.timeline(&timeline).await;
    assert_eq!(rows.len(), 3);
    old.advance(Duration::from_hours(30 * 24));

    let (master_there, alice_there) = (master.visiting(&new), alice.visiting(&new));
    master_there.register(json!({})).await.expect(200);
    new.commit(&master.introduce(enact).await).await.expect(200);
    let export = alice.get("/api/v2/repository").await.expect(200).text();
    let import = alice_there.request("POST", "/api/v2/repository").body(signed_again(&master, &export));
    assert_eq!(new.send(import.unwrap()).await.expect(200).json(), json!([]));
    master.write(Draft::entity("b.test")).await;
    old.send(alice.request("DELETE", "/api/v2/register").body("").unwrap()).await.expect(200);

    assert_eq!(alice_there.timeline(&timeline).await, rows);
    assert_eq!(
        alice_there.get(&format!("/api/v2/association-counts?uri={post}")).await.json(),
        json!({LIKE: 1})
    );
    assert_eq!(
        alice_there.get(&format!("/api/v2/acknowledge-counts?to={}", alice.ccid())).await.json(),
        json!({FOLLOW: 1})
    );
    old.guest().resolve(&post).await.expect_error(404, "ask b.test");

    // The third server has not been told, and still sends to the old one.
    carol.write(record(&carol.key("hello")).distribute(&timeline)).await;
    eventually(async || alice_there.timeline(&timeline).await[0] == carol.key("hello")).await;
    assert_eq!(carol.timeline(&carols).await, [&post[..]]);
    alice_there.delete(&post).await.expect(200);
    eventually(async || carol.timeline(&carols).await.is_empty()).await;
}

#[tokio::test]
async fn a_token_that_names_a_new_home_is_news_of_a_move() {
    let [old, new, third] = network().await;
    let master = old.user().await;
    third.meet(&master).await;
    old.wire.unplug();
    let moved = master.visiting(&new);
    moved.register(json!({})).await.expect(200);
    let (device, _) = moved.subkey("keys/1").await;
    device.visiting(&third).get("/api/v2/register").await.expect(404);
    assert!(third.guest().resolve(&master.root()).await.text().contains("b.test"));
}

/// Everything that a guest can get of a namespace.
async fn shown_to_guests(site: &Site, user: &User) -> String {
    let (root, post) = (user.root(), user.key("posts/1"));
    let mut shown = String::new();
    for target in [
        format!("resolve?uri={post}"),
        "query?prefix=cckv://&limit=100".into(),
        format!("query?parent={root}/posts&orderby=key"),
        format!("query?parent=cckv://{}/lobby", site.domain()),
        format!("associations?uri={post}"),
        "replication?limit=100".into(),
    ] {
        shown += &site.guest().get(&format!("/api/v2/{target}")).await.text();
    }
    shown + &site.guest().get(&format!("/explore?uri={root}/posts")).await.text()
}

#[tokio::test]
async fn the_old_server_shows_nothing_after_a_move_however_it_learns_of_it_and_the_owner_can_still_export() {
    for is_bundled in [false, true] {
        let [old, new, _] = network().await;
        let [alice, bob] = old.users().await;
        let (post, lobby) = (alice.key("posts/1"), "cckv://a.test/lobby");
        bob.write(record(lobby).policy(published("t/write-public", json!({})))).await;
        alice.write(Draft::record(&post, "first draft").distribute(lobby)).await;
        bob.write(Draft::association(&post, LIKE, json!("a regret"))).await;
        alice.write(Draft::record(&post, "a regret").distribute(lobby)).await;
        assert!(shown_to_guests(&old, &alice).await.contains("a regret"));

        let moved = alice.visiting(&new);
        moved.register(json!({})).await.expect(200);
        match is_bundled {
            true => old.commit(&moved.introduce(Draft::association(lobby, LIKE, json!({}))).await).await,
            false => alice.commit(Draft::entity("b.test")).await,
        }
        .expect(200);
        assert!(!shown_to_guests(&old, &alice).await.contains("regret"));
        old.guest().resolve(&post).await.expect_error(404, "ask b.test");
        assert_eq!(bob.timeline(lobby).await, [&post[..]]);
        let users = json!(old.node.accounts().users().await.unwrap());
        assert!(
            users
                .as_array()
                .unwrap()
                .iter()
                .all(|user| (user["account"] == "moved") == (user["ccid"] == alice.ccid()))
        );

        // By now the first version is collected, so the like would come before its post.
        old.advance(Duration::from_hours(90 * 24));
        old.node.collect_garbage().await.unwrap();
        old.check().await;
        let export = alice.get("/api/v2/repository").await.expect(200).text();
        let import = async |user: &User| {
            let request = user.request("POST", "/api/v2/repository").body(export.clone());
            assert_eq!(user.server.send(request.unwrap()).await.expect(200).json(), json!([]));
            assert!(user.resolve(&post).await.expect(200).text().contains("a regret"));
            assert_eq!(user.get(&format!("/api/v2/associations?uri={post}")).await.items().len(), 1);
        };
        import(&moved).await;

        alice.register(json!({})).await.expect(200);
        old.node.collect_garbage().await.unwrap();
        assert_eq!(alice.get("/api/v2/repository").await.text().matches("a regret").count(), 2);
        import(&alice).await;
    }
}

#[tokio::test]
async fn a_move_that_an_earlier_release_has_stored_takes_effect_at_the_next_start() {
    let [old, new, _] = network().await;
    let alice = old.user().await;
    alice.write(Draft::record(alice.key("posts/1"), "a regret")).await;
    alice.visiting(&new).register(json!({})).await.expect(200);
    let entity_at = async |site: &Site| {
        site.store.snapshot().await.unwrap().entry(Name::Entity(alice.ccid())).await.unwrap().unwrap()
    };
    let effects = [
        Effect::Log(entity_at(&new).await.into()),
        Effect::Retire(entity_at(&old).await.cdid, Status::Retained),
    ];
    let mut transaction = old.store.begin().await.unwrap();
    transaction.apply(&effects, old.now()).await.unwrap();
    transaction.commit().await.unwrap();

    assert!(shown_to_guests(&old, &alice).await.contains("a regret"));
    old.restarted(old.config.clone()).await;
    assert!(!shown_to_guests(&old, &alice).await.contains("a regret"));
}

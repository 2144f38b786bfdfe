//! A stand-in that sends what the Go reference server does, as read from its source.

use std::time::Duration;

use precast_protocol::{Cdid, Draft, Proof, SignedDocument, schema};
use serde_json::{Value, json};

use super::{FOLLOW, LIKE};
use crate::harness::*;

/// Go's members in Go's order, with its raw clock.
fn reference(author: &User, target: &SignedDocument, timeline: &str) -> SignedDocument {
    let href = target.cckv.as_ref().unwrap();
    let nanos = author.server.advance(Duration::from_nanos(1_234_567)).unix_nanos();
    let now = chrono::DateTime::from_timestamp_nanos(nanos)
        .with_timezone(&chrono::FixedOffset::east_opt(9 * 3600).unwrap());
    let document = format!(
        r#"{{"kind":"record","key":"{timeline}/{}","value":{{"href":"{href}"}},"author":"{}","schema":"{}","createdAt":"{}"}}"#,
        Cdid::hash_based(href),
        author.ccid(),
        schema::REFERENCE,
        now.to_rfc3339_opts(chrono::SecondsFormat::Nanos, false),
    );
    bundling(SignedDocument::new(document, Proof::Reference { href: href.clone() }), href, target)
}

fn bundling(mut signed: SignedDocument, uri: &str, bundled: &SignedDocument) -> SignedDocument {
    signed.references.insert(uri.into(), bundled.clone());
    signed
}

/// Signs a post that its home server never hears of, so that only the stand-in delivers it.
fn post(author: &User, path: &str, timeline: &str) -> SignedDocument {
    let mut signed = author.sign(record(&author.key(path)).distribute(timeline));
    signed.cckv = Some(author.key(path));
    signed
}

#[tokio::test]
async fn its_references_land_and_its_delete_is_taken_one_target_at_a_time() {
    let [a, go, _] = network().await;
    let ((alice, timeline), (bob, _), mallory) = (a.resident().await, go.resident().await, go.user().await);
    a.meet(&bob).await;
    let posts = ["posts/1", "posts/2", "posts2"].map(|path| post(&bob, path, &timeline));
    for post in &posts {
        a.commit(&reference(&bob, post, &timeline)).await.expect(200);
    }
    let rows = async || alice.timeline(&timeline).await.len();
    let with = |delete: &SignedDocument, post: &SignedDocument| {
        bundling(delete.clone(), post.cckv.as_ref().unwrap(), post)
    };

    // Neither a delete without its targets nor somebody else's takes anything, or gets into the log.
    let (delete, strangers) = (
        bob.sign(Draft::delete(bob.key("posts*"))),
        mallory.introduce(Draft::delete(bob.key("posts*"))).await,
    );
    for idle in [delete.clone(), with(&strangers, &posts[0]), with(&delete, &posts[2])] {
        a.commit(&idle).await.expect(200);
        assert_eq!(
            (
                rows().await,
                alice.get(&format!("/api/v2/replication?owner={}", bob.ccid())).await.items().len()
            ),
            (3, 1)
        );
    }
    for (post, left) in posts.iter().zip([2, 1, 1]) {
        a.commit(&with(&delete, post)).await.expect(200);
        assert_eq!(rows().await, left);
    }
    let removed = alice.get(&format!("/api/v2/chunkline/removed?uri={}", encode(&timeline))).await.json();
    assert_eq!(removed, json!([bob.key("posts/1"), bob.key("posts/2")]));

    // The old delete does not take what is written at the key later, and the old Reference does not return.
    let again = post(&bob, "posts/1", &timeline);
    for signed in
        [reference(&bob, &again, &timeline), with(&delete, &again), reference(&bob, &posts[1], &timeline)]
    {
        a.commit(&signed).await.expect(200);
        assert_eq!(rows().await, 2);
    }
}

#[tokio::test]
async fn its_copy_of_an_association_raises_one_event_and_is_not_stored() {
    let [a, go, _] = network().await;
    let ((_, timeline), (bob, _)) = (a.resident().await, go.resident().await);
    let (target, mut socket) = (post(&bob, "post", &timeline), Socket::open(&a, &[&timeline]).await);
    let like = bob.introduce(Draft::association(bob.key("post"), LIKE, json!({}))).await;
    a.commit(&like).await.expect(421);
    a.commit(&bundling(like.clone(), &bob.key("post"), &post(&bob, "another", &timeline))).await.expect(421);
    for _ in 0..2 {
        a.commit(&bundling(like.clone(), &bob.key("post"), &target)).await.expect(200);
    }
    let events = socket.events().await;
    assert_eq!(
        Vec::from_iter(events.iter().map(|it| [&it["type"], &it["source"], &it["uri"], &it["documents"]])),
        [[&json!("associated"), &json!(timeline), &json!(bob.key("post")), &json!({})]]
    );
    a.guest().resolve(&like.parse().unwrap().ccfs()).await.expect(404);
}

#[tokio::test]
async fn its_acked_introduces_a_follower_who_signs_with_a_subkey() {
    let [a, go, _] = network().await;
    let (alice, (bob, _)) = (a.user().await, go.resident().await);
    let ack = bob.introduce(Draft::ack(alice.ccid(), FOLLOW)).await;
    let mut acked = ack.derive_acked().unwrap();
    acked.references = ack.references;
    a.commit(&acked).await.expect(200);
    assert_eq!(
        alice.get(&format!("/api/v2/acknowledge-counts?to={}", alice.ccid())).await.json(),
        json!({FOLLOW: 1})
    );
}

#[tokio::test]
async fn its_reads_with_uris_encoded_twice_and_as_content_ids_are_answered() {
    let [a, ..] = network().await;
    let (alice, timeline) = a.resident().await;
    alice.write(record(&alice.key("post")).distribute(&timeline)).await;
    let guest = a.guest();
    guest.get(&format!("/api/v2/resolve?uri={}", encode(&encode(&alice.key("keys/1"))))).await.expect(200);

    let ask = async |target: String, accept: &str| -> Value {
        let request = format!("GET {target} HTTP/1.1\r\nHost: a.test\r\n{accept}\r\n");
        let (id, reply) = guest.raw_batch(part(&timeline, &request) + "--B--\r\n").await.parts().remove(0);
        assert_eq!(id, timeline.as_bytes());
        serde_json::from_slice(&reply.expect(200).body).unwrap()
    };
    let manifest = ask(
        format!("/api/v2/resolve?uri={}", encode(&encode(&timeline))),
        "Accept: application/chunkline+json\r\n",
    )
    .await;
    let node =
        |name: &str, chunk: String| manifest["descending"][name].as_str().unwrap().replace("{chunk}", &chunk);
    let chunk = ask(node("iterator", (a.now().unix_seconds() / 600 + 9).to_string()), "").await;
    assert_eq!(ask(node("body", chunk.to_string()), "").await[0]["href"], alice.key("post"));
}

#[tokio::test]
async fn a_delete_that_never_came_here_cannot_be_used_on_a_later_post() {
    let [a, go, _] = network().await;
    let ((alice, timeline), (bob, _)) = (a.resident().await, go.resident().await);
    a.meet(&bob).await;
    let (old, later) = (bob.sign(Draft::delete(bob.key("posts/*"))), post(&bob, "posts/1", &timeline));
    a.commit(&reference(&bob, &later, &timeline)).await.expect(200);
    a.commit(&bundling(old, &bob.key("posts/1"), &later)).await.expect(200);
    assert_eq!(alice.timeline(&timeline).await.len(), 1);

    let mut ahead =
        bob.signer.sign(&record(&bob.key("ahead")).distribute(&timeline), a.now() + Duration::from_hours(1));
    ahead.cckv = Some(bob.key("ahead"));
    a.commit(&reference(&bob, &ahead, &timeline)).await.expect(200);
    a.commit(&bundling(bob.sign(Draft::delete(bob.key("ahead"))), &bob.key("ahead"), &ahead))
        .await
        .expect(200);
    assert_eq!(alice.timeline(&timeline).await, [bob.key("posts/1")]);
}

#[tokio::test]
async fn a_notice_whose_commit_has_failed_counts_as_new_when_it_comes_again() {
    let [a, go, _] = network().await;
    let ((_, timeline), (bob, _)) = (a.resident().await, go.resident().await);
    a.meet(&bob).await;
    let (target, mut socket) = (post(&bob, "post", &timeline), Socket::open(&a, &[&timeline]).await);
    let like =
        bundling(bob.sign(Draft::association(bob.key("post"), LIKE, json!({}))), &bob.key("post"), &target);
    // Another notice first, so that all that they need has been fetched.
    let other = bundling(bob.sign(Draft::association(bob.key("post"), LIKE, 1)), &bob.key("post"), &target);
    a.commit(&other).await.expect(200);
    a.guest().resolve(&like.parse().unwrap().ccfs()).await.expect(404);
    assert_eq!(socket.events().await.len(), 1);

    for (fails, status) in [(true, 507), (false, 200)] {
        a.store.fails_commits.store(fails, std::sync::atomic::Ordering::SeqCst);
        a.commit(&like).await.expect(status);
    }
    assert_eq!(socket.events().await.len(), 1);
}

#[tokio::test]
async fn a_row_that_arrives_after_its_delete_does_not_land_and_only_its_author_can_cause_that() {
    let [a, go, _] = network().await;
    let ((alice, timeline), (bob, _), mallory) = (a.resident().await, go.resident().await, go.user().await);
    a.meet(&bob).await;
    let [deleted, kept] = ["deleted", "kept"].map(|path| post(&bob, path, &timeline));
    let delete = bob.sign(Draft::delete(bob.key("deleted")));
    a.commit(&bundling(delete.clone(), &bob.key("deleted"), &deleted)).await.expect(200);
    for claimed in [kept.clone(), mallory.sign(record(&bob.key("kept")).distribute(&timeline))] {
        let strangers = mallory.introduce(Draft::delete(bob.key("kept"))).await;
        a.commit(&bundling(strangers, &bob.key("kept"), &claimed)).await.expect(200);
    }
    for post in [&deleted, &kept] {
        a.commit(&reference(&bob, post, &timeline)).await.expect(200);
    }
    assert_eq!(alice.timeline(&timeline).await, [bob.key("kept")]);

    let again = post(&bob, "deleted", &timeline);
    a.commit(&bundling(delete, &bob.key("deleted"), &again)).await.expect(200);
    a.commit(&reference(&bob, &again, &timeline)).await.expect(200);
    assert_eq!(alice.timeline(&timeline).await, [bob.key("deleted"), bob.key("kept")]);
}

#[tokio::test]
async fn made_up_targets_of_a_replayed_delete_are_not_remembered() {
    let [a, go, _] = network().await;
    let ((alice, timeline), (bob, _)) = (a.resident().await, go.resident().await);
    a.meet(&bob).await;
    let real = post(&bob, "posts/1", &timeline);
    let made_up = SignedDocument::new(real.document.replace("the text", "no text"), real.proof.clone());
    let delete = bob.sign(Draft::delete(bob.key("posts/*")));
    a.commit(&bundling(delete, &bob.key("posts/1"), &made_up)).await.expect(200);
    a.commit(&reference(&bob, &real, &timeline)).await.expect(200);
    assert_eq!(alice.timeline(&timeline).await, [bob.key("posts/1")]);
}

//! A protected or hidden post reaches a stranger by no route.

use precast_node::Action;
use precast_protocol::{Cdid, Draft};
use serde_json::json;

use crate::harness::*;

const MARKER: &str = "MARKER";

/// Everything that `reader` can get about `post`, alone and in a batch.
async fn everything_shown_to(reader: &User, post: &str, names: &[String], timeline: &str) -> String {
    let owner = precast_protocol::key::owner(post);
    let chunk = reader.server.now().unix_seconds() / 600;
    let mut targets = vec![
        "/api/v2/query?prefix=cckv://&limit=100".into(),
        "/api/v2/replication?limit=100".into(),
        format!("/api/v2/replication?owner={owner}&limit=100"),
        "/api/v2/repository".into(),
        "/api/v2/export".into(),
        format!("/api/v2/timeline/recent?uris={timeline}"),
        format!("/api/v2/chunkline/body/{chunk}?uri={timeline}"),
        format!("/api/v2/chunkline/removed?uri={timeline}"),
        "/explore".into(),
        "/api/v2/search?prefix=cckv://&limit=100&include=counts".into(),
        format!("/api/v2/changes?prefix=cckv://{owner}/"),
    ];
    for parent in [timeline, precast_protocol::key::parent(post).unwrap()] {
        targets.extend([
            format!("/api/v2/query?parent={parent}"),
            format!("/api/v2/query?parent={parent}&orderby=key"),
            format!("/explore?uri={parent}"),
            format!("/api/v2/search?parent={parent}&q={MARKER}"),
            format!("/api/v2/changes?parent={parent}"),
        ]);
    }
    for route in [
        "/api/v2/resolve",
        "/api/v2/associations",
        "/api/v2/association-counts",
        "/explore",
        "/explore/document",
    ] {
        targets.extend(names.iter().map(|name| format!("{route}?uri={name}")));
    }
    let mut shown = String::new();
    for (target, part) in targets
        .iter()
        .zip(reader.batch(&targets.iter().map(|target| get_message(target)).collect::<Vec<_>>()).await)
    {
        let alone = reader.get(target).await;
        assert_eq!((part.status, &part.body), (alone.status, &alone.body), "{target}");
        shown += &alone.text();
    }
    let requests = targets
        .iter()
        .enumerate()
        .map(|(id, url)| json!({"id": id.to_string(), "method": "GET", "url": url}));
    shown += &reader.json_batch(Vec::from_iter(requests)).await.expect(200).text();
    // That something matches would tell of its text too.
    for criterion in
        [format!("q={MARKER}"), format!("where={}", encode(&format!("search(@.value.body, '{MARKER}')")))]
    {
        let count =
            reader.search(&format!("prefix=cckv://&count=true&{criterion}")).await.json()["count"].as_u64();
        shown += &MARKER.repeat(count.unwrap() as usize);
    }
    shown
}

#[tokio::test]
async fn no_route_gives_a_protected_post_to_a_stranger() {
    let server = Server::start().await;
    let [alice, friend, mallory] = server.users().await;
    let (post, lobby) = (alice.key("profile/posts/1"), format!("cckv://{DOMAIN}/lobby"));
    let mut socket = Socket::open(&server, &[&alice.root(), &mallory.root(), &lobby]).await;
    alice.write(record(&alice.key("profile")).policy(naming("t/restrict-readers", &[&friend]))).await;
    let version =
        |number: u32| Draft::record(&post, json!({"body": format!("{MARKER} {number}")})).distribute(&lobby);
    let mut names = vec![post.clone(), format!("{lobby}/{}", Cdid::hash_based(&post)), mallory.key("bait")];

    let mut mirror = Mirror::caught_up(&mallory, format!("prefix={}/", alice.root())).await;
    for step in 0..4 {
        match step {
            0 => names.extend(alice.write(version(0).retain()).await.ccfs),
            1 | 2 => names.extend(alice.write(version(step)).await.ccfs),
            _ => drop(alice.delete(&alice.key("profile*")).await.expect(200)),
        }
        let mut shown =
            mallory.commit(Draft::reference(mallory.key("bait"), &names[3]).distribute(&lobby)).await.text();
        shown += &mallory
            .commit(Draft::association(&post, "like", step).distribute(mallory.key("activity")))
            .await
            .text();
        shown += &mallory.delete(&post).await.text();
        shown += &mirror.ask("").await.text();
        mirror.catch_up(10).await;
        for stranger in [&mallory, &server.guest()] {
            shown += &everything_shown_to(stranger, &post, &names, &lobby).await;
        }
        let events = socket.events().await;
        assert!(!events.is_empty() && !(shown + &json!(events).to_string()).contains(MARKER), "step {step}");

        // The same routes do show it to those who may read it.
        assert_eq!(everything_shown_to(&friend, &post, &names, &lobby).await.contains(MARKER), step < 3);
        assert!(everything_shown_to(&alice, &post, &names, &lobby).await.contains(MARKER));
    }

    // Written and deleted in one transaction, so that the policy is gone before the event is sent.
    let lock = record(&alice.key("profile")).policy(naming("t/restrict-readers", &[]));
    alice
        .batch(
            &[lock, version(4), Draft::delete(alice.key("profile*"))]
                .map(|draft| commit_message(&alice.sign(draft))),
        )
        .await;
    assert!(!json!(socket.events().await).to_string().contains(MARKER));
}

#[tokio::test]
async fn no_route_gives_what_is_taken_down_or_hidden_to_anyone_else() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let (post, lobby) = (alice.key("profile/posts/1"), format!("cckv://{DOMAIN}/lobby"));
    let version =
        |number: u32| Draft::record(&post, json!({"body": format!("{MARKER} {number}")})).distribute(&lobby);
    let mut names = vec![
        post.clone(),
        format!("{post}/"),
        format!("{lobby}/{}", Cdid::hash_based(&post)),
        bob.key("mine"),
    ];
    for draft in [version(0).retain(), version(1), version(2)] {
        names.extend(alice.write(draft).await.ccfs);
    }
    bob.write(Draft::reference(bob.key("bookmark"), &post).distribute(&lobby)).await;
    bob.write(Draft::record(bob.key("mine"), 1)).await;
    let reply = alice
        .write(Draft::association(bob.key("mine"), "reply", MARKER).distribute(bob.key("inbox")))
        .await
        .ccfs
        .unwrap();
    names.push(reply.clone());

    let system =
        User { token: Some(precast_node::system_token(&server.key, server.now())), ..server.guest() };
    let ccid = alice.signer.ccid().clone();
    for (hiding, undoing) in [
        (
            vec![Action::TakeDown(names[4].clone()), Action::TakeDown(reply.clone())],
            vec![Action::UndoTakedown(post.clone()), Action::UndoTakedown(reply)],
        ),
        (vec![Action::Hide(ccid.clone())], vec![Action::Unhide(ccid)]),
    ] {
        for action in hiding {
            server.as_operator(action).await;
        }
        server.jobs_done().await;
        for reader in [&bob, &server.guest(), &system] {
            assert!(!everything_shown_to(reader, &post, &names, &lobby).await.contains(MARKER));
            for feed in [
                format!("timeline/recent?uris={lobby}"),
                format!("chunkline/body/{}?uri={lobby}", server.now().unix_seconds() / 600),
            ] {
                assert_eq!(reader.get(&format!("/api/v2/{feed}")).await.json(), json!([]));
            }
        }
        for action in undoing {
            server.as_operator(action).await;
        }
        server.jobs_done().await;
        assert!(everything_shown_to(&bob, &post, &names, &lobby).await.contains(MARKER));
    }
}

//! CIP-7 on one server, and the sweep of CIP-4 §6.1.

use precast_protocol::{Cdid, Draft, Proof, SignedDocument};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_post_is_in_its_timelines_once_it_is_answered_and_a_refusal_costs_only_that_one() {
    let server = Server::start().await;
    let [alice, bob, carol] = server.users().await;
    let (open, closed, blocking) = (bob.key("open"), bob.key("closed"), carol.key("open"));
    for (owner, timeline) in [(&bob, &open), (&carol, &blocking)] {
        owner.write(record(timeline).policy(published("t/write-public", json!({})))).await;
    }
    carol.put(&[&format!(".concrnt/blocking/{}", alice.ccid())]).await;
    let too_long = alice.key(&"x".repeat(1000));
    let destinations = [
        &alice.key("home"),
        &closed,
        &blocking,
        &too_long,
        "cckv://elsewhere.test/t",
        &open,
        &format!("{open}/"),
    ];
    let post = alice
        .write(destinations.into_iter().fold(record(&alice.key("post")).schema("s"), Draft::distribute))
        .await;

    let rows =
        server.guest().query(&format!("prefix=c&schema=s&author={}&order=asc", alice.ccid())).await.items();
    let rows: Vec<SignedDocument> = rows
        .into_iter()
        .filter_map(|row| serde_json::from_value(row).ok())
        .filter(|row| *row != post)
        .collect();
    let mut keys: Vec<_> = rows.iter().map(|row| row.cckv.clone().unwrap()).collect();
    let mut expected = [alice.key("home"), open]
        .map(|timeline| format!("{timeline}/{}", Cdid::hash_based(&alice.key("post"))));
    keys.sort();
    expected.sort();
    assert_eq!(keys, expected);
    assert_eq!(
        (&rows[0].proof, &rows[0].references[&alice.key("post")]),
        (&Proof::Reference { href: alice.key("post") }, &post)
    );
    assert_eq!(rows[0].parse().unwrap().value, json!({"href": alice.key("post")}));
}

#[tokio::test]
async fn an_edit_replaces_rows_and_takes_away_those_that_it_drops() {
    let alice = Server::start().await.user().await;
    let version = |timelines: [&str; 2]| {
        alice.sign(
            timelines.iter().fold(record(&alice.key("post")), |post, it| post.distribute(alice.key(it))),
        )
    };
    // The clock stands still between these, so the rows' own times could collide.
    for signed in [version(["a", "b"]), version(["a", "b"]), version(["b", "c"])] {
        alice.server.commit(&signed).await.expect(200);
    }
    for (timeline, rows) in [("a", 0), ("b", 1), ("c", 1)] {
        assert_eq!(alice.timeline(&alice.key(timeline)).await, vec![alice.key("post"); rows]);
    }
    let page = alice.query(&format!("parent={}", alice.key("b"))).await.json();
    assert_eq!(page["prev"], alice.server.now().to_string());
}

#[tokio::test]
async fn a_delete_sweeps_the_rows_that_its_author_may_delete_and_no_others() {
    let [alice, bob] = Server::start().await.users().await;
    let (wall, lobby) = (alice.key("wall"), format!("cckv://{DOMAIN}/lobby"));
    alice.write(record(&wall).policy(published("t/write-public", json!({})))).await;
    let post = || record(&alice.key("wall/post")).distribute(&lobby).distribute(&wall);
    bob.write(post()).await;
    bob.delete(&alice.key("wall/post")).await.expect(200);
    assert_eq!((alice.timeline(&lobby).await.len(), alice.timeline(&wall).await.len()), (0, 0));

    bob.write(post()).await;
    alice.delete(&alice.key("wall/*")).await.expect(200);
    assert_eq!((alice.timeline(&lobby).await.len(), alice.timeline(&wall).await.len()), (1, 0));

    // A Reference that a user signed is no generated row, even at the same key.
    alice.write(record(&alice.key("a")).distribute(alice.key("list"))).await;
    alice
        .write(Draft::reference(
            alice.key(&format!("list/{}", Cdid::hash_based(&alice.key("a")))),
            &alice.key("a"),
        ))
        .await;
    alice.delete(&alice.key("a")).await.expect(200);
    assert_eq!(alice.timeline(&alice.key("list")).await, [alice.key("a")]);
}

#[tokio::test]
async fn the_answer_names_each_destination_that_refused_or_holds_no_record() {
    let server = Server::start().await;
    let [alice, bob, gone] = server.users().await;
    bob.write(record(&bob.key("open")).policy(published("t/write-public", json!({})))).await;
    bob.put(&["closed"]).await;
    server.send(gone.request("DELETE", "/api/v2/register").body("").unwrap()).await.expect(200);
    let misspelt = format!("cckv://{DOMAIN}/lobyy");
    let destinations = [
        (bob.key("open"), None),
        (bob.key("closed"), Some("destination-refused")),
        (bob.key("opne"), Some("destination-refused")),
        (gone.key("open"), Some("destination-refused")),
        (misspelt.clone(), Some("destination-missing")),
        (server.stranger().key("open"), Some("destination-unknown")),
        ("cckv://far.test/open".into(), None),
    ];
    let post = destinations.iter().fold(record(&alice.key("post")), |post, (key, _)| post.distribute(key));
    let answer = alice.commit(post).await.expect(200).json();
    let warned =
        answer["warnings"].as_array().unwrap().iter().map(|it| json!([it["destination"], it["code"]]));
    let expected = destinations.iter().filter_map(|(key, code)| Some(json!([key, (*code)?])));
    assert_eq!(Vec::from_iter(warned), Vec::from_iter(expected));
    assert_eq!(alice.timeline(&misspelt).await, [alice.key("post")]);

    let link = Draft::reference(alice.key("link"), &alice.key("post")).distribute(bob.key("open"));
    assert_eq!(alice.commit(link).await.json()["warnings"][0]["code"], "destination-refused");
    assert!(
        alice
            .commit(record(&alice.key("2")).distribute(bob.key("open")))
            .await
            .json()
            .get("warnings")
            .is_none()
    );
}

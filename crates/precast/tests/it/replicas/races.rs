use std::time::Duration;

use futures_util::TryStreamExt;
use precast_client::{Associations, Changes, Log, Request};
use precast_protocol::{Draft, Item, SecretKey, SignedDocument, Signer};
use serde_json::json;

use super::{Pair, key, now};
use crate::harness::*;

async fn race(pair: &Pair, [first, second]: [&SignedDocument; 2]) -> [(u16, bool); 2] {
    tokio::join!(pair.commit(0, first), pair.commit(1, second)).into()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commits_that_race_on_two_replicas_end_as_some_serial_order_would() {
    let pair = Pair::start("");
    let (alice, bob, guest) = (pair.user().await, pair.user().await, pair.client(1, None));
    let was_before = async |first: &SignedDocument, second: &SignedDocument| {
        let log: Vec<Item> = guest.list(Log::of(alice.ccid().as_str())).try_collect().await.unwrap();
        let place = |signed: &SignedDocument| {
            log.iter().position(|item| matches!(item, Item::Document(it) if it.document == signed.document))
        };
        place(first).is_some() && place(first) < place(second)
    };
    for round in 0..10 {
        let (time, at) = (now(), |path: &str| key(&alice, &format!("{round}/{path}")));
        let later = time + Duration::from_millis(1);

        let mut versions = [(time, "older"), (later, "newer")]
            .map(|(time, text)| alice.sign(&Draft::record(at("post"), text), time));
        versions.rotate_left(round % 2);
        race(&pair, versions.each_ref()).await;
        assert_eq!(guest.resolve(&at("post")).await.unwrap().document.value, "newer");

        let once = alice.sign(&record(&at("once")), time);
        let twins =
            [time, later].map(|time| bob.sign(&Draft::association(at("post"), "like", json!({})), time));
        for documents in [[&once, &once], twins.each_ref()] {
            let mut outcomes = race(&pair, documents).await;
            outcomes.sort_unstable();
            assert_eq!(outcomes, [(200, false), (200, true)]);
        }
        assert_eq!(guest.send(Request::page(Associations::of(at("post")))).await.unwrap().items.len(), 1);

        // A guest sees in the log only what is held, so a record that is there has to follow the delete.
        pair.write(0, &alice, record(&at("range/old"))).await;
        let (delete, new) =
            (alice.sign(&Draft::delete(at("range/*")), now()), alice.sign(&record(&at("range/new")), now()));
        assert_eq!(race(&pair, [&delete, &new]).await.map(|(status, _)| status), [200, 200]);
        assert_eq!(
            pair.keys(0, &at("range")).await,
            Vec::from_iter(was_before(&delete, &new).await.then(|| at("range/new")))
        );

        pair.write(0, &alice, record(&at("wall")).policy(published("t/write-public", json!({})))).await;
        let (closing, note) = (
            alice.sign(&record(&at("wall")), now() + Duration::from_millis(1)),
            bob.sign(&record(&at("wall/note")), now()),
        );
        let [_, (status, _)] = race(&pair, [&closing, &note]).await;
        assert_eq!(
            (status, pair.keys(1, &at("wall/")).await.len()),
            if was_before(&note, &closing).await { (200, 1) } else { (403, 0) }
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_replica_obeys_a_commit_as_soon_as_it_is_answered() {
    let pair = Pair::start("");
    let (alice, secret) = (pair.user().await, SecretKey::generate());
    assert_eq!(
        pair.client(0, None).discovery().await.unwrap(),
        pair.client(1, None).discovery().await.unwrap()
    );
    assert!(!pair.folder.path().join("precast-data").exists());

    let enactment = pair.write(0, &alice, Draft::enact(key(&alice, "keys/1"), secret.address())).await;
    let device = Signer::subkey(secret, key(&alice, "keys/1").parse().unwrap()).unwrap();
    let post = key(&alice, "profile/post");
    pair.write(1, &device, record(&post)).await;
    let [guest, on_device] = [None, Some(&device)].map(|signer| pair.client(1, signer));
    guest.resolve(&post).await.unwrap();

    pair.write(
        0,
        &alice,
        record(&key(&alice, "profile")).policy(published("t/restrict-readers", json!({"entities": []}))),
    )
    .await;
    assert_eq!(guest.resolve(&post).await.unwrap_err().status().unwrap(), 403);
    on_device.resolve(&post).await.unwrap();

    pair.write(0, &alice, Draft::revoke(key(&alice, "keys/1"), &enactment)).await;
    assert_eq!(on_device.resolve(&post).await.unwrap_err().status().unwrap(), 403);
    assert_eq!(pair.commit(1, &device.sign(&record(&post), now() + Duration::from_secs(1))).await.0, 400);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_update_of_a_counter_is_lost_between_two_replicas() {
    let pair = Pair::start("");
    assert_eq!(
        crate::client::conditional::raise_counter(&[&pair.replicas[0].url, &pair.replicas[1].url]).await,
        1600
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_token_of_one_replica_waits_on_the_other_for_a_write_to_the_first() {
    let pair = Pair::start("");
    let alice = pair.user().await;
    let all = Changes::prefix(key(&alice, ""));
    let first = pair.client(0, Some(&alice)).send(Request::changes(all.clone())).await.unwrap();
    let other = pair.client(1, Some(&alice));
    let waiting = other.send(Request::changes(all.token(&first.token).wait(Duration::from_secs(60))));
    let write_later = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        pair.write(0, &alice, record(&key(&alice, "secret")).policy(private())).await
    };
    assert_eq!(tokio::join!(waiting, write_later).0.unwrap().changes.len(), 1);
}

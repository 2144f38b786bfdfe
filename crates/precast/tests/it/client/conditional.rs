//! What only precast offers: conditions, groups, search and changes.

use std::time::Duration;

use futures_util::{TryStreamExt, future::join_all};
use precast_client::{Batch, Change, Changes, Client, Error, Expected, Query, Request, Search};
use precast_protocol::{Draft, SecretKey, Signer};
use serde_json::json;

use super::{Front, builder, connect};
use crate::harness::*;

/// Eight clients, spread over the servers, each raise one counter 200 times. Gives where it ends.
pub(crate) async fn raise_counter(urls: &[&str]) -> u64 {
    let signer = Signer::master(SecretKey::generate());
    let key = format!("cckv://{}/counter", signer.ccid());
    let clients = Vec::from_iter(
        urls.iter().cycle().take(8).map(|url| Client::builder(url).signer(signer.clone()).build().unwrap()),
    );
    clients[0].register(None, None).await.unwrap();
    clients[0].commit_if(&Draft::record(&key, 0), Expected::Absent).await.unwrap();
    let read = async |client: &Client| client.resolve_itself(&key).await.unwrap().parse().unwrap();
    let raise = async |client: &Client| {
        let mut raised = 0;
        while raised < 200 {
            let current = read(client).await;
            let next = Draft::record(&key, current.value.as_u64().unwrap() + 1);
            match client.commit_if(&next, Expected::Version(current.cdid)).await {
                Ok(_) => raised += 1,
                Err(error) => assert_eq!(error.code(), Some("precondition-failed"), "{error}"),
            }
        }
    };
    join_all(clients.iter().map(raise)).await;
    read(&clients[0]).await.value.as_u64().unwrap()
}

#[tokio::test]
async fn no_update_of_a_counter_is_lost() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::serve(folder.path(), "--registration open");
    assert_eq!(raise_counter(&[&process.url]).await, 1600);
}

#[tokio::test]
async fn a_conditional_commit_is_dated_after_a_version_from_a_clock_that_is_ahead() {
    let server = Server::start().await;
    let (alice, url) = (server.user().await, server.listen().await);
    let (client, draft) = (connect(&url, &alice), record(&alice.key("a")));
    let ahead = alice.signer.sign(&draft, server.now() + Duration::from_hours(1));
    server.commit(&ahead).await.expect(200);
    for expected in [Expected::Version(ahead.parse().unwrap().cdid), Expected::Any] {
        assert!(client.commit_if(&draft, expected).await.unwrap().ccfs.is_some());
    }
}

#[tokio::test]
async fn a_batch_is_split_only_between_what_is_not_linked() {
    let server = Server::start().await;
    let (alice, front) = (server.user().await, Front::plain(&server).await);
    let client = builder(&front.url, &alice).max_batch_parts(2).build().unwrap();
    let put = |path: &str| Request::commit(&alice.sign(record(&alice.key(path))));

    let mut batch = Batch::new();
    let stored = batch.add_atomic([put("a"), put("b"), put("c")]);
    let failed = batch.add_atomic([put("d"), put("a").only_if(Expected::Absent)]);
    let held_back = batch.add(put("e"));
    batch.add_dependency(&held_back, &failed[0]);
    let found = batch.add(Request::count(Search::new(Query::parent(alice.root()))));
    let mut answers = client.run(batch).await;

    let status = |ticket| answers.take(ticket).map_or_else(|error| error.status().unwrap().as_u16(), |_| 200);
    assert_eq!(
        Vec::from_iter(stored.into_iter().chain(failed).chain([held_back]).map(status)),
        [200, 200, 200, 424, 412, 424]
    );
    assert_eq!(
        (answers.take(found).unwrap().count, front.paths()),
        (3, vec!["/api/v2/$batch".to_owned(); 3])
    );
}

#[tokio::test]
async fn search_and_changes_are_typed_and_wait_outlasts_the_timeout() {
    let server = Server::start().await;
    let (alice, url) = (server.user().await, server.listen().await);
    alice
        .write_all((0..9).map(|number| Draft::record(alice.key(&number.to_string()), json!({"n": number}))))
        .await;
    let client = builder(&url, &alice).timeout(Duration::from_secs(2)).build().unwrap();

    let search = Search::new(Query::parent(alice.root()).limit(2)).filter("@.value.n >= 4").with_counts();
    let found: Vec<_> = client.search(search.clone()).try_collect().await.unwrap();
    assert_eq!(
        (found.len(), &found[0].counts, client.count(search).await),
        (5, &Some(Default::default()), Ok(5))
    );

    let all = Changes::parent(alice.root());
    let first = client.send(Request::changes(all.clone())).await.unwrap();
    let delete_later = async {
        tokio::time::sleep(Duration::from_millis(2500)).await;
        alice.delete(&alice.key("3")).await
    };
    let patient = builder(&url, &alice).timeout(Duration::from_secs(2)).retries(0).build().unwrap();
    let next = patient.send(Request::changes(all.token(&first.token).wait(Duration::from_secs(60))));
    assert_eq!(
        (first.changes.len(), tokio::join!(next, delete_later).0.unwrap().changes),
        (9, vec![Change::Delete { uri: alice.key("3") }])
    );
}

#[tokio::test]
async fn another_server_is_sent_nothing_that_it_would_misread() {
    let server = Server::start().await;
    let (alice, front) = (server.user().await, Front::without_additions(&server).await);
    let (client, draft) = (connect(&front.url, &alice), record(&alice.key("a")));
    let mut batch = Batch::new();
    let ticket = batch.add_atomic([Request::commit(&alice.sign(draft.clone()))]).remove(0);
    for error in [
        client.commit_if(&draft, Expected::Absent).await.unwrap_err(),
        client.run(batch).await.take(ticket).unwrap_err(),
        client.count(Search::new(Query::prefix("cckv://"))).await.unwrap_err(),
    ] {
        assert!(matches!(error, Error::Unsupported(_)), "{error}");
    }
    assert_eq!(front.paths(), [""; 0]);
}

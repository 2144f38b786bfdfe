//! How often a group of commits waits for the database while it has the lock.

use precast_client::Request;
use precast_protocol::{Cdid, Draft, SecretKey, Signer};
use serde_json::json;

use super::{key, now};
use crate::harness::{cluster::Cluster, *};

const GROUP: usize = 8;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_group_of_the_apps_commits_takes_six_round_trips_at_most() {
    let (_folder, cluster) = Cluster::throw_away().unwrap();
    let server = LoggedServer::start("debug", &format!("--database {}", cluster.url("postgres"))).await;
    let ((client, master), (_, bob)) = (server.user().await, server.user().await);
    let (secret, subkey) = (SecretKey::generate(), key(&master, "keys/1"));
    client.commit(&Draft::enact(&subkey, secret.address())).await.unwrap();
    let alice = Signer::subkey(secret, subkey.parse().unwrap()).unwrap();
    let in_profile =
        |signer: &Signer, path: &str| key(signer, &format!("concrnt.world/profiles/main/{path}"));
    let (home, club, inbox) = (
        in_profile(&alice, "home-timeline"),
        in_profile(&bob, "club"),
        in_profile(&alice, "notify-timeline"),
    );
    for (signer, timeline) in [(&alice, &home), (&bob, &club), (&alice, &inbox)] {
        let draft = record(timeline).policy(published("t/write-public", json!({})));
        client.send(Request::commit(&signer.sign(&draft, now()))).await.unwrap();
    }

    // The most of any transaction meanwhile, and the documents' URIs.
    let commit = async |signer: &Signer, draft: &dyn Fn(usize) -> Draft| {
        let earlier = server.lines_with("transaction committed").len();
        let commits = (0..GROUP).map(|number| Request::commit(&signer.sign(&draft(number), now())));
        let answers =
            Vec::from_iter(client.run_all(commits).await.into_iter().map(|answer| answer.unwrap().ccfs));
        (most_round_trips(&server, earlier), answers)
    };
    let earlier = server.lines_with("transaction committed").len();
    server.user().await;
    assert!(most_round_trips(&server, earlier) <= 6);

    // The second round's follows replace earlier ones.
    for round in 0..2 {
        let post_key = |number: usize| {
            in_profile(&alice, &format!("posts/{}", Cdid::hash_based(&format!("{round} {number}"))))
        };
        let post = |number| record(&post_key(number)).distribute(&home).distribute(&club);
        let like = |number| Draft::association(post_key(number), "like", json!({})).distribute(&inbox);
        let (posts, edits) = (commit(&alice, &post).await.0, commit(&alice, &post).await.0);
        let (likes, uris) = commit(&bob, &like).await;
        let counts = [
            posts,
            edits,
            likes,
            commit(&bob, &|number| Draft::delete(uris[number].clone().unwrap())).await.0,
            commit(&alice, &|number| Draft::delete(post_key(number))).await.0,
            commit(&bob, &|number| Draft::ack(alice.ccid().as_str(), &format!("follow {number}"))).await.0,
            commit(&bob, &|number| Draft::unack(alice.ccid().as_str(), &format!("follow {number}"))).await.0,
        ];
        assert!(counts.iter().all(|count| *count <= 6), "{counts:?}");
    }
}

/// Of the transactions after the first `earlier`.
fn most_round_trips(server: &LoggedServer, earlier: usize) -> usize {
    let count = |line: &String| line.split("round_trips=").nth(1).unwrap().trim().parse::<usize>().unwrap();
    server.lines_with("transaction committed")[earlier..].iter().map(count).max().unwrap()
}

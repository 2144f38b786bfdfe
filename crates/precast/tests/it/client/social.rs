use futures_util::{StreamExt, TryStreamExt};
use precast_client::{Acks, Associations, Batch, Counts, Log, Request as Ask};
use precast_protocol::{Draft, EventKind, Item};

use super::*;

#[tokio::test]
async fn likes_follows_feeds_the_log_and_events() {
    let server = Server::start().await;
    let ([alice, bob], url) = (server.users().await, server.listen().await);
    let (client, post, home) = (connect(&url, &bob), alice.key("post"), alice.key("home"));
    let mut events = client.subscribe(&[&home]).await.unwrap();
    alice.write(record(&post).distribute(&home)).await;
    for variant in ["", "🎉"] {
        client.commit(&Draft::association(&post, "like", json!({})).variant(variant)).await.unwrap();
    }
    client.commit(&Draft::ack(alice.ccid(), "follow")).await.unwrap();
    let kinds: Vec<_> = events.by_ref().take(2).map(|event| event.unwrap().kind).collect().await;
    assert_eq!(kinds, [EventKind::Created, EventKind::Associated]);

    let mut batch = Batch::new();
    let plain = batch.add(Ask::page(Associations::of(&post).variant("").author(bob.ccid())));
    let by_variant = batch.add(Ask::association_counts(&post, Some("like")));
    let following = batch.add(Ask::ack_counts(Acks::by(bob.ccid())));
    let followers = batch.add(Ask::page(Acks::to(alice.ccid()).schema("follow")));
    let feed = batch.add(Ask::recent(&[&home, &bob.key("home")], None, 16));
    let mut answers = client.run(batch).await;
    assert_eq!(
        (answers.take(plain).unwrap().items.len(), answers.take(followers).unwrap().items.len()),
        (1, 1)
    );
    assert_eq!(answers.take(by_variant).unwrap(), Counts::from([(String::new(), 1), ("🎉".into(), 1)]));
    assert_eq!(answers.take(following).unwrap(), Counts::from([("follow".into(), 1)]));
    assert_eq!(answers.take(feed).unwrap()[0].href, post);

    let log: Vec<Item> = client.list(Log::of(alice.ccid()).limit(2)).try_collect().await.unwrap();
    let mut kinds = Vec::new();
    for item in log {
        let Item::Document(signed) = item else { panic!("the log has only documents") };
        kinds.push(client.verify(&signed).await.unwrap().kind.to_string());
    }
    assert_eq!(kinds.join(" "), "entity record record association association acked");
}

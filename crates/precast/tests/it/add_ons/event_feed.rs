use precast_node::Action;
use precast_protocol::{Draft, SecretKey};
use serde_json::{Value, json};

use crate::harness::*;

fn publishing_to(redis: &Redis) -> Config {
    Config { redis: Some(redis.url()), ..Config::default() }
}

/// All that has been published since the last call, as far as `user`'s server goes.
async fn published(redis: &mut Redis, user: &User) -> Vec<Value> {
    user.put(&["end"]).await;
    let events = redis.events_until(&user.key("end")).await;
    eventually(async || user.server.node.event_feed().state().await.unwrap().unwrap().backlog == 0).await;
    events
}

fn sources(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["source"].as_str().unwrap()).collect()
}

async fn restart(user: &User, config: Config) -> User {
    user.server.node.stop().await.unwrap();
    User { server: user.server.restarted(config).await, ..user.clone() }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn bridges_get_each_kind_of_event_with_what_a_guest_may_read() {
    let mut redis = Redis::start().await;
    let alice = Server::with(publishing_to(&redis)).await.user().await;
    let (post, home) = (alice.key("post"), alice.key("home"));
    let row = home.parse::<precast_protocol::Key>().unwrap().reference_key(&post).unwrap().to_string();
    let signed = alice.write(record(&post).distribute(&home)).await;
    let like = alice.write(Draft::association(&post, "like", json!({}))).await.ccfs.unwrap();
    let events = published(&mut redis, &alice).await;
    assert_eq!(sources(&events), [&post, &row, &post, &home]);
    let documents = [
        &events[0]["documents"][&post],
        &events[1]["documents"][&row]["references"][&post],
        &events[1]["documents"][&row],
        &events[2]["documents"][&like],
    ];
    assert!(documents.iter().all(|document| document["isPublic"] == true), "{events:?}");
    assert!(documents[..2].iter().all(|document| document["document"] == signed.document));
    assert_eq!(
        [&events[2]["type"], &events[2]["uri"], &events[2]["association"]],
        ["associated", &post, &like]
    );

    alice.delete(&like).await.expect(200);
    alice.delete(&post).await.expect(200);
    let events = published(&mut redis, &alice).await;
    for expected in [
        ["deleted", &like, &like],
        ["unassociated", &home, &post],
        ["deleted", &post, &post],
        ["deleted", &home, &post],
    ] {
        assert!(events.iter().any(|it| [&it["type"], &it["source"], &it["uri"]] == expected), "{expected:?}");
    }

    alice.write(Draft::record(alice.key("diary"), "secret").policy(private()).distribute(&home)).await;
    let events = published(&mut redis, &alice).await;
    assert!(events.len() == 2 && !json!(events).to_string().contains("secret"), "{events:?}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_row_has_another_servers_post_only_if_that_shows_it_to_guests() {
    let (mut redis, [a, b, _]) = (Redis::start().await, network().await);
    let ((alice, _), (bob, timeline)) = (a.resident().await, b.resident().await);
    let bob = restart(&bob, Config { redis: Some(redis.url()), ..b.config.clone() }).await;
    b.wire.plug(&bob.server.listen().await);
    // Only now: plugging breaks open connections, and while the clock stands still nothing is tried again.
    a.meet(&bob).await;
    alice.write(Draft::record(alice.key("open"), "public").distribute(&timeline)).await;
    alice.write(Draft::record(alice.key("locked"), "secret").policy(private()).distribute(&timeline)).await;
    a.delivered().await;
    let text = json!(published(&mut redis, &bob).await).to_string();
    assert!(text.contains(r#"\"public\""#) && !text.contains("secret"), "{text}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn after_an_outage_and_a_restart_it_goes_on_where_it_was() {
    let mut redis = Redis::start().await;
    let alice = Server::with(publishing_to(&redis)).await.user().await;
    published(&mut redis, &alice).await;

    redis.unplug();
    let keys = Vec::from_iter((0..150).map(|number| alice.key(&format!("posts/{number}"))));
    for key in &keys[..149] {
        alice.write(record(key)).await;
    }
    eventually(async || alice.server.node.event_feed().state().await.unwrap().unwrap().error.is_some()).await;
    assert!(alice.server.admin("/metrics").await.text().contains("precast_event_feed_failing 1"));
    let alice = restart(&alice, publishing_to(&redis)).await;
    alice.write(record(&keys[149])).await;
    redis.plug_in();
    assert_eq!(sources(&published(&mut redis, &alice).await), keys);
    assert!(alice.server.admin("/metrics").await.text().contains("precast_event_feed_failing 0"));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_event_that_a_stalled_redis_publishes_late_is_not_repeated() {
    let mut redis = Redis::start().await;
    let alice = Server::with(publishing_to(&redis)).await.user().await;
    published(&mut redis, &alice).await;
    redis.signal("STOP");
    alice.put(&["once"]).await;
    eventually(async || alice.server.node.event_feed().state().await.unwrap().unwrap().error.is_some()).await;
    redis.signal("CONT");
    assert_eq!(sources(&published(&mut redis, &alice).await), [alice.key("once")]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn history_is_never_published() {
    let mut redis = Redis::start().await;
    let alice = Server::start().await.user().await;
    // With a subscriber, the change feed holds events although there is no Redis.
    let mut subscription = alice.server.node.realtime().subscribe(true).unwrap();
    alice.server.node.realtime().listen(&mut subscription, &[&alice.root()]).await.unwrap();
    alice.put(&["before"]).await;
    let alice = restart(&alice, publishing_to(&redis)).await;
    let line = json!(alice.sign(record(&alice.key("imported")))).to_string();
    let imported = alice.server.send(alice.request("POST", "/api/v2/repository").body(line).unwrap()).await;
    assert_eq!(imported.json(), json!([]));
    assert_eq!(published(&mut redis, &alice).await, [] as [Value; 0]);

    let ccid = alice.signer.ccid().clone();
    for action in [
        Action::TakeDown(alice.key("before")),
        Action::UndoTakedown(alice.key("before")),
        Action::Hide(ccid.clone()),
        Action::Unhide(ccid),
    ] {
        alice.server.as_operator(action).await;
        alice.server.jobs_done().await;
    }
    let events = published(&mut redis, &alice).await;
    assert!(!events.is_empty() && events.iter().all(|event| event["type"] == "deleted"), "{events:?}");

    redis.unplug();
    alice.put(&["in-the-backup"]).await;
    alice.server.node.stored_settings().mark_restored().await.unwrap();
    let alice = restart(&alice, publishing_to(&redis)).await;
    redis.plug_in();
    assert_eq!(published(&mut redis, &alice).await, [] as [Value; 0]);

    redis.unplug();
    alice.put(&["before-it-was-turned-off"]).await;
    let alice = restart(&restart(&alice, Config::default()).await, publishing_to(&redis)).await;
    redis.plug_in();
    assert_eq!(published(&mut redis, &alice).await, [] as [Value; 0]);
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn one_replica_publishes_for_all_and_another_takes_over_when_it_is_killed() {
    let (mut redis, (folder, cluster)) = (Redis::start().await, cluster::Cluster::throw_away().unwrap());
    let flags = format!("--database {} --redis {} --registration open", cluster.url("postgres"), redis.url());
    let first = Process::serve(folder.path(), &flags);
    let signer = precast_protocol::Signer::master(SecretKey::generate());
    let key = |number: usize| format!("cckv://{}/{number}", signer.ccid());
    let client_of = |process: &Process| {
        precast_client::Client::builder(&process.url).signer(signer.clone()).build().unwrap()
    };
    client_of(&first).register(None, None).await.unwrap();
    client_of(&first).commit(&record(&key(0))).await.unwrap();
    redis.events_until(&key(0)).await;

    let second = Process::serve(folder.path(), &flags);
    let clients = [client_of(&first), client_of(&second)];
    for number in 1..=20 {
        clients[number % 2].commit(&record(&key(number))).await.unwrap();
    }
    assert_eq!(sources(&redis.events_until(&key(20)).await), Vec::from_iter((1..20).map(key)));
    drop(first);
    for number in [21, 22] {
        clients[1].commit(&record(&key(number))).await.unwrap();
    }
    assert_eq!(sources(&redis.events_until(&key(22)).await), [key(21)]);
}

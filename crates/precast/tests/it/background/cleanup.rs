//! Large removals: readers see them at once, and a job carries them out.

use precast_protocol::Draft;
use serde_json::{Value, json};

use crate::harness::*;

/// More than one transaction removes.
const MANY: usize = 200;

async fn without_jobs() -> Server {
    Server::with(Config { runs_jobs: false, ..Config::default() }).await
}

/// Starts the server again with its jobs, as after a kill, and waits for those.
async fn finish_jobs(server: &Server, config: Config) {
    let jobs = async || server.node.monitoring().state().await.unwrap().jobs;
    assert!(jobs().await > 0, "nothing was left to a job");
    let _running = server.restarted(config).await;
    eventually(async || jobs().await == 0).await;
    server.check().await;
}

/// What `reader` gets from every route that could show `author`'s post or its traces.
async fn all_that_shows(reader: &User, author: &User) -> Vec<Value> {
    let (post, lobby) = (author.key("posts/199"), lobby());
    let chunk = reader.server.now().unix_seconds() / 600;
    let mut answers = Vec::new();
    for target in [
        "query?prefix=cckv://&limit=7".to_owned(),
        format!("query?parent={lobby}&limit=1"),
        format!("query?parent={lobby}&orderby=key&limit=1"),
        format!("query?parent={}&orderby=key", author.root()),
        format!("query?parent={}", reader.key("likes")),
        format!("timeline/recent?uris={lobby},{}", author.key("home")),
        format!("chunkline/body/{chunk}?uri={lobby}"),
        format!("associations?uri={post}"),
        format!("association-counts?uri={post}"),
        format!("acknowledges?to={}", author.ccid()),
        format!("acknowledge-counts?to={}", author.ccid()),
    ] {
        answers.extend(reader.pages(&format!("/api/v2/{target}")).await.iter().map(Reply::json));
    }
    answers.push(reader.resolve(&post).await.status.into());
    answers
}

fn lobby() -> String {
    format!("cckv://{DOMAIN}/lobby")
}

async fn write_posts(author: &User) {
    let post = |number| {
        record(&author.key(&format!("posts/{number}"))).distribute(author.key("home")).distribute(lobby())
    };
    author.write_all((0..MANY).map(post)).await;
}

/// Each like goes into the fan's own timeline, where it stays, and into one where the post's author may delete it.
async fn like(fan: &User, post: &str, numbers: std::ops::Range<usize>) {
    let notifications = format!("cckv://{}/notifications", precast_protocol::key::owner(post));
    fan.write_all(numbers.map(|number| {
        Draft::association(post, "like", number).distribute(fan.key("likes")).distribute(&notifications)
    }))
    .await;
}

async fn open_notifications(user: &User) {
    user.write(record(&user.key("notifications")).policy(published("t/write-public", json!({})))).await;
}

async fn close(user: &User) {
    user.server.send(user.request("DELETE", "/api/v2/register").body("").unwrap()).await.expect(200);
}

#[tokio::test]
async fn a_large_account_is_gone_at_once_and_the_job_changes_nothing_that_shows() {
    let server = without_jobs().await;
    let [alice, bob] = server.users().await;
    bob.write(record(&bob.key("first")).distribute(lobby())).await;
    write_posts(&alice).await;
    open_notifications(&alice).await;
    like(&bob, &alice.key("posts/199"), 0..2).await;
    bob.write(Draft::ack(alice.ccid(), "follow")).await;
    bob.write(record(&bob.key("last")).distribute(lobby())).await;

    close(&alice).await;
    assert_eq!(bob.timeline(&lobby()).await, [bob.key("last"), bob.key("first")]);
    let at_once = all_that_shows(&bob, &alice).await;
    assert!(!json!(at_once).to_string().contains("posts/"), "{at_once:#?}");
    finish_jobs(&server, Config::default()).await;
    assert_eq!(all_that_shows(&bob, &alice).await, at_once);
}

#[tokio::test]
async fn whoever_registers_again_during_the_cleanup_starts_empty_and_can_import() {
    let server = without_jobs().await;
    let alice = server.user().await;
    write_posts(&alice).await;
    let export = alice.get("/api/v2/repository").await.text();
    close(&alice).await;

    alice.register(json!({})).await.expect(200);
    alice.put(&["new"]).await;
    finish_jobs(&server, Config::default()).await;
    assert_eq!(alice.query("prefix=cckv://").await.paths(), ["new"]);

    let imported = server.send(alice.request("POST", "/api/v2/repository").body(export).unwrap()).await;
    assert_eq!(imported.json(), json!([]));
    let pages = alice.pages("/api/v2/query?prefix=cckv://&limit=100").await;
    assert_eq!(pages.iter().flat_map(Reply::items).count(), 3 * MANY + 1);
}

#[tokio::test]
async fn a_large_account_that_moves_is_gone_at_once_and_keeps_its_rows() {
    let [old, new, _] = network_with(Config { runs_jobs: false, ..Config::default() }).await;
    let [alice, bob] = old.users().await;
    let timeline = "cckv://a.test/lobby";
    alice
        .write_all(
            (0..MANY).map(|number| record(&alice.key(&format!("posts/{number}"))).distribute(timeline)),
        )
        .await;
    old.commit(&alice.sign(Draft::entity(new.domain()))).await.expect(200);

    let shown = async || {
        let pages = bob.pages("/api/v2/query?prefix=cckv://&limit=100").await;
        Vec::from_iter(pages.iter().flat_map(Reply::items))
    };
    let at_once = shown().await;
    assert!(at_once.len() == MANY && !json!(at_once).to_string().contains("the text of"));
    finish_jobs(&old, Config { runs_jobs: true, ..old.config.clone() }).await;
    assert_eq!(shown().await, at_once);
}

#[tokio::test]
async fn the_likes_of_a_deleted_post_are_gone_at_once() {
    let server = without_jobs().await;
    let [alice, bob] = server.users().await;
    let post = alice.key("posts/199");
    alice.write(record(&post).distribute(lobby())).await;
    open_notifications(&alice).await;
    like(&bob, &post, 0..MANY).await;

    alice.delete(&post).await.expect(200);
    let at_once = all_that_shows(&bob, &alice).await;
    assert!(!json!(at_once).to_string().contains("association"), "{at_once:#?}");
    assert_eq!(bob.timeline(&alice.key("notifications")).await.len(), 0);
    finish_jobs(&server, Config::default()).await;
    assert_eq!(all_that_shows(&bob, &alice).await, at_once);
}

#[tokio::test]
async fn a_new_post_at_that_key_keeps_only_its_own_likes() {
    let server = without_jobs().await;
    let [alice, bob] = server.users().await;
    let post = alice.key("post");
    alice.put(&["post"]).await;
    open_notifications(&alice).await;
    like(&bob, &post, 0..MANY).await;
    alice.delete(&post).await.expect(200);

    alice.put(&["post"]).await;
    let counts = async || bob.get(&format!("/api/v2/association-counts?uri={post}")).await.json();
    assert_eq!(counts().await, json!({}));
    like(&bob, &post, MANY - 1..MANY + 1).await;
    finish_jobs(&server, Config::default()).await;
    assert_eq!(
        (counts().await, bob.timeline(&alice.key("notifications")).await.len()),
        (json!({"like": 2}), 2)
    );
}

#[tokio::test]
async fn a_reference_learns_nothing_of_a_private_post_whose_parent_has_gone_first() {
    let server = without_jobs().await;
    let [alice, bob] = server.users().await;
    alice.write(record(&alice.key("diary")).policy(private())).await;
    let entry = |number| record(&alice.key(&format!("diary/{number}"))).schema("secret");
    alice.write_all((0..MANY).map(entry)).await;
    close(&alice).await;

    bob.write(Draft::reference(bob.key("guess"), &alice.key("diary/199"))).await;
    assert_eq!(bob.query("prefix=cckv://&schema=secret").await.paths(), [""; 0]);
}

#[tokio::test]
async fn closing_announces_only_deletes() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    alice.put(&["post"]).await;
    bob.write(Draft::association(alice.key("post"), "like", 1)).await;
    let mut socket = Socket::open(&server, &[&alice.key("post")]).await;
    close(&alice).await;
    assert_eq!(Vec::from_iter(socket.events().await.iter().map(|event| &event["type"])), ["deleted"]);
}

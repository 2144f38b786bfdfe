//! One's own account, its export and import, and abuse reports.

use std::time::Duration;

use precast_protocol::{Draft, Proof, SignedDocument, schema::REFERENCE};
use precast_store::TableId;
use serde_json::{Value, json};

use crate::harness::*;

async fn call(user: &User, method: &str, route: &str, body: impl ToString) -> Reply {
    user.server.send(user.request(method, &format!("/api/v2/{route}")).body(body.to_string()).unwrap()).await
}

async fn everything(user: &User) -> Vec<Value> {
    user.query(&format!("prefix={}/&limit=100", user.root())).await.items()
}

#[tokio::test]
async fn meta_is_read_and_replaced_by_its_owner_alone() {
    let server = Server::start().await;
    let alice = server.stranger();
    alice.register(json!({"meta": {"email": "a@example.org"}})).await.expect(200);
    alice.register(json!({"meta": "replayed"})).await.expect(200);
    let content = async || call(&alice, "GET", "register", "").await.expect(200).json()["content"].take();
    assert_eq!(content().await, json!({"ccid": alice.ccid(), "meta": {"email": "a@example.org"}}));
    call(&alice, "PUT", "register", json!({"meta": [1]})).await.expect(200);
    call(&alice, "PUT", "register", json!({"email": "x"})).await.expect_error(400, "meta");
    assert_eq!(content().await["meta"], json!([1]));
    for (method, route) in [
        ("GET", "register"),
        ("PUT", "register"),
        ("DELETE", "register"),
        ("GET", "repository"),
        ("POST", "repository"),
        ("POST", "abuse"),
    ] {
        call(&server.guest(), method, route, "{}").await.expect_error(403, "token");
    }
}

#[tokio::test]
async fn closing_withdraws_everything_and_an_import_brings_it_back() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let (bot, enactment) = alice.subkey("k").await;
    let lobby = format!("cckv://{DOMAIN}/lobby");
    for _ in 0..2 {
        bot.write(record(&alice.key("post")).distribute(alice.key("home")).distribute(&lobby)).await;
    }
    alice.write(Draft::revoke(alice.key("k"), &enactment)).await;
    bob.write(Draft::association(alice.key("post"), "like", json!({}))).await;
    bob.write(Draft::ack(alice.ccid(), "follow")).await;
    let (before, export) = (everything(&alice).await, call(&alice, "GET", "repository", "").await.text());

    for _ in 0..2 {
        call(&alice, "DELETE", "register", "").await.expect(200);
    }
    let missing = call(&alice, "GET", "register", "").await.expect(404).json();
    assert_eq!(missing["code"], "net.concrnt.errors.registration-not-found");
    assert_eq!(bob.query("prefix=c").await.items().len(), 0);
    alice.commit(record(&format!("{lobby}/x"))).await.expect_error(403, "closed its account");
    server.post("/api/v2/register", export.lines().next().unwrap().to_owned()).await.expect(403);

    server.advance(Duration::from_hours(30 * 24));
    alice.register(json!({})).await.expect(200);
    assert_eq!(call(&alice, "POST", "repository", export).await.json(), json!([]));
    assert_eq!(everything(&alice).await, before);
    assert_eq!(
        bob.get(&format!("/api/v2/association-counts?uri={}", alice.key("post"))).await.json(),
        json!({"like": 1})
    );
    assert_eq!(
        bob.get(&format!("/api/v2/acknowledge-counts?to={}", alice.ccid())).await.json(),
        json!({"follow": 1})
    );
}

#[tokio::test]
async fn an_export_rebuilds_a_namespace_elsewhere_without_fan_out_or_events() {
    let (old, new) = (Server::start().await, Server::start().await);
    let alice = old.user().await;
    let posts: Vec<_> = (0..70)
        .map(|number| {
            record(&alice.key(&format!("p/{}", number % 40)))
                .distribute(alice.key("home"))
                .distribute(format!("cckv://{DOMAIN}/lobby"))
        })
        .collect();
    alice.batch(&posts.into_iter().map(|post| commit_message(&alice.sign(post))).collect::<Vec<_>>()).await;
    alice.delete(&alice.key("p/3")).await.expect(200);
    let export = call(&alice, "GET", "repository", "").await.text();
    assert_eq!(export.lines().count(), 142);

    new.advance(Duration::from_hours(30 * 24));
    let [moved, mallory] = [User::signing_with(&new, alice.signer.clone()), new.user().await];
    moved.register(json!({})).await.expect(200);
    let refusals = call(&mallory, "POST", "repository", &export).await.json();
    assert!(
        refusals.as_array().unwrap().len() == 141
            && refusals[0]["error"].as_str().unwrap().contains("7 days")
    );

    let mut socket = Socket::open(&new, &[&alice.root()]).await;
    let refusals =
        call(&moved, "POST", "repository", format!("\r\n{}junk", export.replace('\n', "\r\n"))).await.json();
    assert_eq!(
        (refusals.as_array().unwrap().len(), &refusals[0]["line"], &refusals[0]["document"]),
        (1, &json!(144), &json!("junk"))
    );
    assert_eq!(everything(&moved).await, everything(&alice).await);
    assert_eq!(
        (moved.timeline(&format!("cckv://{DOMAIN}/lobby")).await.len(), socket.events().await.len()),
        (0, 0)
    );
}

#[tokio::test]
async fn rows_keyed_by_a_posts_cdid_are_taken_only_in_an_import() {
    let alice = Server::start().await.user().await;
    let post = alice.sign(record(&alice.key("post")).schema("s").distribute(alice.key("home")));
    let key = alice.key(&format!("home/{}", post.parse().unwrap().cdid));
    let text = alice
        .sign_json(
            json!({"key": key, "schema": REFERENCE, "value": {"href": alice.key("post"), "schema": "s"}}),
        )
        .document;
    let mut row = SignedDocument::new(text, Proof::Reference { href: alice.key("post") });
    row.references.insert(alice.key("post"), post.clone());
    alice.server.commit(&row).await.expect(400);
    assert_eq!(
        call(&alice, "POST", "repository", format!("{}\n{}", json!(post), json!(row))).await.json(),
        json!([])
    );
    assert_eq!(alice.timeline(&alice.key("home")).await, [alice.key("post")]);
    alice.delete(&alice.key("post")).await.expect(200);
    assert_eq!(alice.timeline(&alice.key("home")).await.len(), 0);
}

#[tokio::test]
async fn an_abuse_report_is_kept_with_its_reporter() {
    let alice = Server::start().await.user().await;
    call(&alice, "POST", "abuse", json!({"target": "cckv://a/b"})).await.expect_error(400, "body");
    call(&alice, "POST", "abuse", json!({"target": "cckv://a/b", "body": "spam"})).await.expect(200);
    let reports = alice.server.store.snapshot().await.unwrap().rows(TableId(5), "", 9).await.unwrap();
    let report: Value = serde_json::from_str(&reports[0].1).unwrap();
    assert_eq!(
        (reports.len(), &report["reporter"], &report["body"]),
        (1, &json!(alice.ccid()), &json!("spam"))
    );
}

#[tokio::test]
async fn the_home_of_a_held_entity_is_a_known_server() {
    let peer = Mock::peer("peer.test", LAYER).await;
    let server = Server::with(Config { routes: vec![("peer.test", peer.url)], ..Config::default() }).await;
    assert_eq!(server.guest().get("/api/v2/known-servers").await.json(), json!([]));
    server.stranger().write(Draft::entity("peer.test")).await;
    assert_eq!(server.guest().get("/api/v2/known-servers").await.json()[0]["domain"], "peer.test");
}

#[tokio::test]
async fn a_restored_document_brings_along_what_protects_it_and_what_it_hangs_on() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let (bot, _) = alice.subkey("k").await;
    let lobby = format!("cckv://{DOMAIN}/lobby");
    let locked = || record(&alice.key("diary")).policy(naming("t/restrict-readers", &[]));
    let post = || record(&alice.key("post")).distribute(&lobby);
    for draft in [locked(), record(&alice.key("diary/secret")), post()] {
        bot.write(draft).await;
    }
    bob.write(Draft::association(alice.key("post"), "like", json!({}))).await;
    for draft in [locked(), post()] {
        bot.write(draft).await;
    }
    alice.delete(&alice.key("k")).await.expect(200);
    let (before, export) = (everything(&alice).await, call(&alice, "GET", "repository", "").await.text());
    call(&alice, "DELETE", "register", "").await.expect(200);
    alice.register(json!({})).await.expect(200);

    assert_eq!(call(&bob, "POST", "repository", &export).await.json(), json!([]));
    assert_eq!(everything(&alice).await.len(), 0);
    for line in export.lines() {
        assert_eq!(call(&alice, "POST", "repository", line).await.json(), json!([]));
        assert_ne!(bob.resolve(&alice.key("diary/secret")).await.status, 200);
    }
    assert_eq!(everything(&alice).await, before);
    assert_eq!(bob.timeline(&lobby).await, [alice.key("post")]);
    assert_eq!(
        bob.get(&format!("/api/v2/association-counts?uri={}", alice.key("post"))).await.json(),
        json!({"like": 1})
    );
}

#[tokio::test]
async fn an_import_undoes_nothing_that_happened_later() {
    let server = Server::start().await;
    let [alice, bob, carol] = server.users().await;
    let old_delete = alice.sign(Draft::delete(alice.key("notes/*")));
    alice.put(&["notes/new"]).await;
    call(&alice, "POST", "repository", json!(old_delete)).await.expect(200);
    alice.resolve(&alice.key("notes/new")).await.expect(200);

    alice.put(&[&format!(".concrnt/blocking/{}", carol.ccid())]).await;
    let ack = carol.sign(Draft::ack(alice.ccid(), "follow"));
    call(&carol, "POST", "repository", json!(ack)).await.expect(200);
    server.commit(&ack.derive_acked().unwrap()).await.expect_error(403, "blocked");

    bob.write(Draft::ack(alice.ccid(), "follow")).await;
    let export = call(&alice, "GET", "repository", "").await.text();
    call(&alice, "DELETE", "register", "").await.expect(200);
    bob.write(Draft::unack(alice.ccid(), "follow")).await;
    alice.register(json!({})).await.expect(200);
    assert_eq!(call(&alice, "POST", "repository", export).await.json(), json!([]));
    assert_eq!(bob.get(&format!("/api/v2/acknowledge-counts?to={}", alice.ccid())).await.json(), json!({}));
}

#[tokio::test]
async fn an_export_names_the_other_authors_in_it() {
    let [alice, bob] = Server::start().await.users().await;
    alice.put(&["post"]).await;
    bob.write(Draft::association(alice.key("post"), "like", json!({}))).await;
    let export = call(&alice, "GET", "repository", "").await.text();
    let bundled =
        |line| serde_json::from_str::<SignedDocument>(line).unwrap().references.into_keys().collect();
    assert_eq!(export.lines().map(bundled).collect::<Vec<Vec<_>>>(), [vec![], vec![], vec![bob.root()]]);
}

#[tokio::test]
async fn an_export_keeps_a_delete_before_its_successor_and_follows_no_endless_chain() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice.put(&["a/c", "a"]).await;
    let delete = alice.sign(Draft::delete(alice.key("a")));
    server.commit(&delete).await.expect(200);
    alice.put(&["a"]).await;
    let export = alice.get("/api/v2/repository").await.expect(200).text();

    // The second has lost the delete's target, as to collection.
    for lines in [export.clone(), [export.lines().nth(3).unwrap(), export.lines().nth(4).unwrap()].join("\n")]
    {
        let moved = User::signing_with(&server.beside(Config::default()).await, alice.signer.clone());
        moved.register(json!({})).await.expect(200);
        assert_eq!(
            moved.server.send(moved.request("POST", "/api/v2/repository").body(lines).unwrap()).await.json(),
            json!([])
        );
        moved.server.commit(&delete).await.expect(200);
        moved.resolve(&alice.key("a")).await.expect(200);
    }

    // Each record is signed by the subkey below the next.
    let mut subkeys = Vec::new();
    for link in 0..300 {
        subkeys.push(alice.subkey(&format!("d{link}/key")).await.0);
    }
    for (link, subkey) in subkeys[1..].iter().enumerate() {
        subkey.put(&[&format!("d{link}")]).await;
    }
    assert_eq!(alice.get("/api/v2/repository").await.expect(200).text().lines().count(), 5 + 599);
}

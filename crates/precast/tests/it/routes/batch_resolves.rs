//! Consecutive resolves share a read, and still answer as they do alone (CIP-14 §7).

use std::sync::atomic::Ordering::SeqCst;

use precast_node::Action::Hide;
use precast_protocol::Draft;
use serde_json::json;

use crate::harness::*;

fn target(uri: &str) -> String {
    format!("/api/v2/resolve?uri={}", encode(uri))
}

/// Gives the statuses. The batch goes first, and so meets empty caches.
async fn check(user: &User, uris: &[String], header: (&str, &str)) -> Vec<u16> {
    let (name, value) = header;
    let message = |uri: &String| format!("GET {} HTTP/1.1\r\n{name}: {value}\r\n\r\n", target(uri));
    let parts = user.batch(&Vec::from_iter(uris.iter().map(message))).await;
    for (uri, part) in uris.iter().zip(&parts) {
        let request = user.request("GET", &target(uri)).header(name, value);
        let alone = user.server.send(request.body("").unwrap()).await;
        assert_eq!((part.status, part.text()), (alone.status, alone.text()), "{uri}");
        for name in ["content-type", "location", "etag", "cache-control"] {
            assert_eq!(part.header(name), alone.header(name), "{name} of {uri}");
        }
    }
    parts.iter().map(|part| part.status).collect()
}

const ANY_TYPE: (&str, &str) = ("accept", "*/*");

#[tokio::test]
async fn each_gets_its_own_verdict_status_and_headers() {
    let server = Server::start().await;
    let [alice, bob, spammer] = server.users().await;
    alice.write(record(&alice.key("open")).retain()).await;
    let old_version = alice.resolve(&alice.key("open")).await.json()["ccfs"].as_str().unwrap().to_owned();
    alice.write(record(&alice.key("open"))).await;
    alice.write(record(&alice.key("locked")).policy(naming("t/restrict-readers", &[&bob]))).await;
    alice.write_all([record(&alice.key("locked/a")), record(&alice.key("own")).policy(private())]).await;
    alice.write(Draft::reference(alice.key("link"), &alice.key("open"))).await;
    spammer.put(&["spam"]).await;
    server.as_operator(Hide(spammer.signer.ccid().clone())).await;

    let mut uris =
        Vec::from(["absent", "open", "locked/a", "own", "link", "no/such"].map(|it| alice.key(it)));
    uris.extend([spammer.key("spam"), old_version, alice.key("open")]);
    // These end a run.
    uris.extend([alice.key("open/"), alice.root(), "nonsense".into(), alice.key("own"), alice.key("open")]);
    for (user, [locked, own, spam]) in [
        (&server.guest(), [403, 403, 404]),
        (&bob, [200, 403, 404]),
        (&alice, [200, 200, 404]),
        (&spammer, [403, 403, 200]),
    ] {
        let expected = [404, 200, locked, own, 302, 404, spam, 200, 200, 200, 200, 400, own, 200];
        assert_eq!(check(user, &uris, ANY_TYPE).await, expected);
    }

    let tag = alice.resolve(&alice.key("open")).await.header("etag").unwrap().to_owned();
    assert_eq!(check(&bob, &uris[..4], ("if-none-match", &tag)).await, [404, 304, 200, 403]);
    check(&bob, &uris[..4], ("accept", "application/chunkline+json")).await;
}

#[tokio::test]
async fn a_hundred_take_one_snapshot() {
    let server = Server::with(Config { runs_jobs: false, ..Config::default() }).await;
    let alice = server.user().await;
    let keys = Vec::from_iter((0..250).map(|number| alice.key(&format!("{}/{number}", number % 7))));
    alice.write_all(keys.iter().map(|key| record(key))).await;

    let before = server.store.read_count.load(SeqCst);
    let parts = server.guest().batch(&Vec::from_iter(keys.iter().map(|key| get_message(&target(key))))).await;
    assert_eq!(server.store.read_count.load(SeqCst) - before, 3);
    assert_eq!(Vec::from_iter(parts.iter().map(|part| part.json()["cckv"].clone())), keys);
}

#[tokio::test]
async fn a_policy_that_has_to_be_fetched_still_decides() {
    let [a, b, _] = network().await;
    let (alice, bob) = (a.user().await, b.user().await);
    let (mut lines, mut keys) = (String::new(), Vec::new());
    for (name, policy) in [("open", "t/allow-writers"), ("locked", "t/restrict-readers")] {
        let timeline = format!("cckv://b.test/{name}");
        bob.write(record(&timeline).policy(naming(policy, &[]))).await;
        lines += &format!("{}\n", json!(alice.sign(record(&alice.key(name)).distribute(timeline))));
        keys.push(alice.key(name));
    }
    // An import fetches nothing ahead.
    a.send(alice.request("POST", "/api/v2/repository").body(lines).unwrap()).await.expect(200);
    assert_eq!(check(&a.guest(), &keys, ANY_TYPE).await, [200, 403]);
}

#[tokio::test]
async fn the_limit_on_a_decisions_calls_also_counts_those_that_an_earlier_one_has_made() {
    let mock = Mock::start().await;
    let routes = vec![("policy.test", mock.url.clone())];
    let server = Server::with(Config { routes, ..Config::default() }).await;
    let alice = server.user().await;
    let has_ack = |number: usize| {
        let words = [
            alice.ccid(),
            "net.concrnt.core.acknowledges",
            "from",
            alice.ccid(),
            "schema",
            &number.to_string(),
        ];
        let call =
            json!({"op": "ConcrntCall", "args": words.map(|word| json!({"op": "Const", "const": word}))});
        json!({"op": "IsNotEmpty", "args": [call]})
    };
    for calls in [16, 17] {
        let condition = json!({"op": "Or", "args": Vec::from_iter((0..calls).map(has_ack))});
        let statement = json!({"action": "record:read", "emit": "ng", "condition": condition});
        mock.set(&format!("/{calls}"), json!({"versions": {"2025-12-23": {"statements": [statement]}}}));
        let policy = json!({"entries": [{"url": format!("https://policy.test/{calls}")}]});
        alice.write(record(&alice.key(&calls.to_string())).policy(policy)).await;
    }
    let keys = ["16", "17", "17"].map(|path| alice.key(path));
    // The first time the policies are fetched, and the parts run one by one.
    for _ in 0..2 {
        assert_eq!(check(&server.guest(), &keys, ANY_TYPE).await, [200, 403, 403]);
    }
}

#[tokio::test]
async fn a_panic_in_their_read_leaves_the_batch_running() {
    let server = Server::with(Config { runs_jobs: false, ..Config::default() }).await;
    let key = server.user().await.key("a");
    server.store.panics_on_reads.store(true, SeqCst);
    let messages = [target(&key), target(&key), "/.well-known/concrnt".into()].map(|it| get_message(&it));
    let parts = server.guest().batch(&messages).await;
    assert_eq!(Vec::from_iter(parts.iter().map(|part| part.status)), [500, 500, 200]);
}

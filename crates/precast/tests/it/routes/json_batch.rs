use std::time::Duration;

use axum::http::Request;
use precast_protocol::{Draft, SignedDocument};
use serde_json::{Value, json};

use crate::harness::*;

fn get(id: &str, url: &str) -> Value {
    json!({"id": id, "method": "GET", "url": url})
}

fn with(mut request: Value, name: &str, value: impl Into<Value>) -> Value {
    request[name] = value.into();
    request
}

fn commit(id: &str, signed: &SignedDocument) -> Value {
    json!({"id": id, "method": "post", "url": "commit", "body": signed})
}

fn group(name: &str, commits: &[SignedDocument]) -> Vec<Value> {
    let member = |(number, signed)| with(commit(&format!("{name}{number}"), signed), "atomicityGroup", name);
    commits.iter().enumerate().map(member).collect()
}

fn statuses(reply: Reply) -> Vec<u64> {
    reply.expect(200).json()["responses"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["status"].as_u64().unwrap())
        .collect()
}

#[tokio::test]
async fn each_response_is_that_of_the_request_alone() {
    let alice = Server::start().await.user().await;
    alice.write(Draft::record(alice.key("é 1"), "text").policy(private())).await;
    let resolve = format!("resolve?uri={}", alice.key("é 1"));
    let requests = [
        get("relative", &resolve),
        with(
            get("absolute", &format!("https://{DOMAIN}/api/v2/{resolve}")),
            "headers",
            json!({"Authorization": "Bearer x"}),
        ),
        get("text", "/api/v2/repository"),
        get("search", &format!("search?parent={}&where=@.value == \"text\"", alice.root())),
        with(get("head", &resolve), "method", "Head"),
    ];
    let (responses, alone) =
        (alice.json_batch(requests).await.json()["responses"].take(), alice.resolve(&alice.key("é 1")).await);
    assert_eq!(
        (&responses[0]["id"], &responses[0]["body"], &responses[1]["body"]),
        (&json!("relative"), &alone.json(), &alone.json())
    );
    assert_eq!(responses[0]["headers"]["etag"].as_str(), alone.header("etag"));
    assert_eq!(responses[2]["body"], alice.get("/api/v2/repository").await.text());
    assert_eq!(responses[3]["body"]["items"], json!([alone.json()]));
    assert_eq!((&responses[4]["status"], responses[4].get("body")), (&json!(200), None));

    let request = Request::post("/api/v2/%24batch").body("\u{feff}{\"requests\": []}".into()).unwrap();
    assert_eq!(Reply::read(alice.server.call(request).await).await.json(), json!({"responses": []}));
}

#[tokio::test]
async fn a_bad_request_fails_alone_and_batches_do_not_nest() {
    let alice = Server::start().await.user().await;
    let inner = |url: &str| json!({"id": url, "method": "POST", "url": url, "body": {"requests": []}});
    let requests = [
        inner("$batch"),
        inner("/api/v2/%24batch"),
        inner("batch"),
        with(get("method", "query"), "method", "G T"),
        with(get("header", "query?prefix=c"), "headers", json!({"a": "b\r\nc: d"})),
        get("host", "https://elsewhere.test/api/v2/query"),
        get("route", "nothing"),
        get("fine", "query?prefix=c"),
    ];
    assert_eq!(statuses(alice.json_batch(requests).await), [400, 400, 400, 400, 400, 421, 404, 200]);
    alice
        .batch(&["POST /api/v2/$batch HTTP/1.1\r\n\r\n".into()])
        .await
        .remove(0)
        .expect_error(400, "do not nest");
}

#[tokio::test]
async fn a_request_whose_dependency_has_failed_does_not_run() {
    let alice = Server::start().await.user().await;
    let put =
        |id: &str, after: &[&str]| with(commit(id, &alice.sign(record(&alice.key(id)))), "dependsOn", after);
    let refused = with(put("refused", &[]), "headers", json!({"If-Match": "*"}));
    let requests = [
        put("a", &[]),
        put("b", &["a"]),
        refused,
        put("c", &["b", "refused"]),
        // As Microsoft's msgraph-core for Python spells it.
        with(commit("d", &alice.sign(record(&alice.key("d")))), "depends_on", ["c"]),
        put("e", &["b"]),
    ];
    assert_eq!(statuses(alice.json_batch(requests).await), [200, 200, 412, 424, 424, 200]);
    assert_eq!(alice.query("prefix=cckv://").await.paths(), ["e", "b", "a"]);
}

#[tokio::test]
async fn a_malformed_envelope_runs_nothing() {
    let alice = Server::start().await.user().await;
    let put = |id: &str| commit(id, &alice.sign(record(&alice.key(id))));
    let member = |id: &str, group: &str| with(put(id), "atomicityGroup", group);
    let too_many = group("g", &vec![alice.sign(record(&alice.key("a"))); 257]);
    for (rest, cause) in [
        (vec![put("first")], "id:"),
        (vec![with(put("a"), "dependsOn", ["b"]), put("b")], "dependsOn:"),
        (vec![with(put("a"), "dependsOn", ["a"])], "dependsOn:"),
        (vec![with(put("a"), "dependsOn", "first")], "dependsOn:"),
        (vec![member("a", "g"), with(member("b", "g"), "dependsOn", ["g"])], "dependsOn:"),
        (vec![member("a", "g"), put("b"), member("c", "g")], "adjacent"),
        (vec![member("a", "first")], "atomicityGroup:"),
        (vec![member("g", "g")], "id:"),
        (vec![with(get("a", "query?prefix=c"), "atomicityGroup", "g")], "only a POST to commit"),
        (vec![with(put("a"), "atomicitygroup", "g")], "unknown field"),
        (vec![json!({"id": "a", "method": "GET"})], "url"),
        (too_many, "the most is 256"),
    ] {
        alice.json_batch([vec![put("first")], rest].concat()).await.expect_error(400, cause);
    }
    alice
        .json_batch(Vec::from_iter((0..2000).map(|id| get(&id.to_string(), "query"))))
        .await
        .expect_error(413, "1024");
    assert!(alice.query("prefix=cckv://").await.items().is_empty());
}

#[tokio::test]
async fn a_group_applies_all_or_none_with_its_rows_events_and_deliveries() {
    let peer = Mock::peer("peer.test", LAYER).await;
    let server = Server::with(Config {
        routes: vec![("peer.test", peer.url.clone())],
        runs_jobs: false,
        ..Config::default()
    })
    .await;
    let [alice, bob] = server.users().await;
    let mut socket = Socket::open(&server, &[&alice.root()]).await;
    let post =
        record(&alice.key("wall/post")).distribute(bob.key("home")).distribute("cckv://peer.test/lobby");
    let commits = [
        alice.sign(record(&alice.key("wall")).policy(published("t/write-public", json!({})))),
        // Each sees those before it: this needs the policy, and the next its target.
        bob.sign(post),
        alice.sign(Draft::association(alice.key("wall/post"), "like", 1)),
    ];
    let outdated = alice.signer.sign(&record(&alice.key("wall")), server.now() - Duration::from_secs(1));
    let mut forged = alice.sign(record(&alice.key("x")));
    forged.document = forged.document.replace("the text", "a text");
    let mut huge = alice.sign(record(&alice.key("x")));
    huge.document += &" ".repeat(1 << 20);

    let state = async || {
        (
            alice.get("/api/v2/replication?limit=100").await.body,
            server.node.monitoring().state().await.unwrap().backlog,
        )
    };
    let before = state().await;
    for (last, status) in [
        (bob.sign(record(&alice.key("x"))), 403),
        (outdated, 409),
        (alice.sign(Draft::delete("cckv://peer.test/x")), 421),
        (forged, 400),
        (huge, 413),
    ] {
        let after = with(get("after", "query?prefix=c"), "dependsOn", ["g"]);
        let requests =
            [group("g", &[&commits[..], &[last]].concat()), vec![after, get("free", "query?prefix=c")]];
        assert_eq!(statuses(alice.json_batch(requests.concat()).await), [424, 424, 424, status, 424, 200]);
        assert_eq!(state().await, before);
    }
    assert!(socket.events().await.is_empty());

    // The second time is a repeat, as after a lost answer.
    for _ in 0..2 {
        let reply = alice.json_batch(group("g", &commits)).await;
        assert_eq!(reply.json()["responses"][2]["atomicityGroup"], "g");
        assert_eq!(statuses(reply), [200; 3]);
    }
    assert_eq!((bob.timeline(&bob.key("home")).await, state().await.1), (vec![alice.key("wall/post")], 2));
    assert_eq!(socket.events().await.len(), 3);
    server.check().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_reader_sees_a_part_of_a_group_and_a_failed_one_undoes_nobody_elses_write() {
    let alice = Server::start().await.user().await;
    let write = async {
        for round in 0..8 {
            let mut drafts =
                Vec::from_iter((0..60).map(|number| Draft::record(alice.key(&format!("t/{number}")), round)));
            drafts.extend((round % 2 == 1).then(|| Draft::delete(alice.key("missing"))));
            let requests = group("g", &Vec::from_iter(drafts.into_iter().map(|draft| alice.sign(draft))));
            let beside = [format!("beside/{round}")];
            let beside = beside.each_ref().map(String::as_str);
            assert_eq!(
                statuses(tokio::join!(alice.json_batch(requests), alice.put(&beside)).0)[0],
                [200, 424][round % 2]
            );
        }
    };
    let read = async {
        loop {
            let items = alice.query(&format!("parent={}&limit=100", alice.key("t"))).await.items();
            let rounds = Vec::from_iter(items.iter().map(|item| {
                serde_json::from_str::<Value>(item["document"].as_str().unwrap()).unwrap()["value"]
                    .as_u64()
                    .unwrap()
            }));
            assert!(rounds.is_empty() || (rounds == [rounds[0]; 60] && rounds[0] % 2 == 0), "{rounds:?}");
            tokio::task::yield_now().await;
        }
    };
    tokio::select! { () = write => {}, () = read => {} }
    assert_eq!(alice.query(&format!("parent={}", alice.key("beside"))).await.items().len(), 8);
}

//! Three real servers, used through the client library.

use std::{collections::BTreeSet, time::SystemTime};

use axum::{Router, http::Uri};
use futures_util::{TryStreamExt, future::join_all};
use precast_client::{Acks, Client, Listing, Log, Query, Request};
use precast_protocol::{Document, Draft, Item, SecretKey, SignedDocument, Signer};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{FOLLOW, LIKE};
use crate::harness::*;

struct Town {
    domain: &'static str,
    folder: TempDir,
    flags: String,
    wire: Wire,
    process: Option<Process>,
}

async fn towns() -> [Town; 3] {
    let wires = [Wire::new().await, Wire::new().await, Wire::new().await];
    let routes: String =
        DOMAINS.iter().zip(&wires).map(|(domain, wire)| format!(" --route {domain}={}", wire.url)).collect();
    [0, 1, 2].map(|index| {
        let (domain, wire) = (DOMAINS[index], wires[index].clone());
        let flags = format!("--domain {domain} --registration open {routes}");
        let mut town = Town { domain, folder: tempfile::tempdir().unwrap(), flags, wire, process: None };
        town.start();
        town
    })
}

impl Town {
    fn start(&mut self) {
        self.wire.plug(&self.process.insert(Process::serve(self.folder.path(), &self.flags)).url);
    }

    /// With SIGKILL.
    fn kill(&mut self) {
        self.wire.unplug();
        self.process = None;
    }

    fn peers(&self, arguments: &str) -> Vec<Value> {
        json_lines(&mut precast(self.folder.path(), &format!("peers {arguments}")))
    }

    fn guest(&self) -> Client {
        Client::new(&self.wire.url).unwrap()
    }

    /// It signs with a subkey, and anyone may post to its `timeline`.
    async fn resident(&self) -> Person {
        let (master, subkey) = (Signer::master(SecretKey::generate()), SecretKey::generate());
        let client = Client::builder(&self.wire.url).signer(master.clone()).build().unwrap();
        let (entity, key) =
            (client.register(None, None).await.unwrap(), format!("cckv://{}/keys/1", master.ccid()));
        client.commit(&Draft::enact(&key, subkey.address())).await.unwrap();
        let person = Person {
            signer: Signer::subkey(subkey, key.parse().unwrap()).unwrap(),
            entity,
            domain: self.domain,
        };
        person
            .at(self)
            .commit(&record(&person.key("timeline")).policy(published("t/write-public", json!({}))))
            .await
            .unwrap();
        person
    }

    async fn meet(&self, person: &Person) {
        self.guest().resolve(&format!("cckv://{}@{}", person.ccid(), person.domain)).await.unwrap();
    }

    async fn hrefs_in(&self, timeline: &str) -> Vec<String> {
        documents(&self.guest(), Query::parent(timeline))
            .await
            .iter()
            .map(|row| row.href().unwrap().into())
            .collect()
    }
}

struct Person {
    signer: Signer,
    entity: SignedDocument,
    domain: &'static str,
}

impl Person {
    fn ccid(&self) -> &str {
        self.signer.ccid().as_str()
    }

    fn key(&self, path: &str) -> String {
        format!("cckv://{}/{path}", self.ccid())
    }

    fn at(&self, town: &Town) -> Client {
        Client::builder(&town.wire.url)
            .signer(self.signer.clone())
            .entity(self.entity.clone())
            .retries(0)
            .build()
            .unwrap()
    }
}

async fn documents(client: &Client, listing: impl Into<Listing>) -> Vec<Document> {
    let parse =
        |item: Item| if let Item::Document(signed) = item { signed.parse().unwrap() } else { panic!() };
    client.list(listing).map_ok(parse).try_collect().await.unwrap()
}

#[tokio::test]
async fn a_post_an_edit_a_like_a_follow_and_a_delete_cross_over() {
    let [a, b, c] = towns().await;
    let (alice, bob, carol) = (a.resident().await, b.resident().await, c.resident().await);
    let (post, bobs, carols, at_home) =
        (alice.key("posts/1"), bob.key("timeline"), carol.key("timeline"), alice.at(&a));
    a.meet(&bob).await;

    at_home.commit(&record(&post).schema("first").distribute(&bobs)).await.unwrap();
    eventually(async || b.hrefs_in(&bobs).await == [&post[..]]).await;
    at_home.commit(&record(&post).schema("second").distribute(&bobs)).await.unwrap();
    eventually(async || documents(&b.guest(), Query::parent(&bobs).schema("second")).await.len() == 1).await;
    assert_eq!(b.hrefs_in(&bobs).await, [&post[..]]);

    // A like goes to the post's server, which has never seen carol, and from there to her own.
    let mut events = b.guest().subscribe(&[&bobs]).await.unwrap();
    let like = carol
        .at(&a)
        .commit(&Draft::association(&post, LIKE, json!({})).distribute(&carols))
        .await
        .unwrap()
        .ccfs
        .unwrap();
    eventually(async || c.hrefs_in(&carols).await == [&like[..]]).await;
    let event = events.try_next().await.unwrap().unwrap();
    assert_eq!(
        (&event.uri, event.association.as_ref(), event.documents.keys().next()),
        (&post, Some(&like), Some(&like))
    );
    carol.at(&a).commit(&Draft::delete(&like)).await.unwrap();
    eventually(async || c.hrefs_in(&carols).await.is_empty()).await;
    assert_eq!(json!(events.try_next().await.unwrap())["type"], "unassociated");

    let followers = async || documents(&a.guest(), Acks::to(alice.ccid())).await.len();
    bob.at(&b).commit(&Draft::ack(alice.ccid(), FOLLOW)).await.unwrap();
    eventually(async || followers().await == 1).await;
    bob.at(&b).commit(&Draft::unack(alice.ccid(), FOLLOW)).await.unwrap();
    eventually(async || followers().await == 0).await;

    at_home.commit(&Draft::delete(&post)).await.unwrap();
    eventually(async || b.hrefs_in(&bobs).await.is_empty()).await;
    assert_eq!(a.peers("--given-up"), [] as [Value; 0]);
}

#[tokio::test]
async fn an_approved_reader_on_another_server_can_query_a_locked_profile_and_a_stranger_cannot() {
    let [a, b, c] = towns().await;
    let (alice, bob, carol) = (a.resident().await, b.resident().await, c.resident().await);
    let mut lock = published("t/restrict-readers", json!({"entities": [bob.ccid()]}));
    lock["entries"][0]["defaults"] = json!({"record:read": "no"});
    alice.at(&a).commit(&record(&alice.key("profile")).policy(lock)).await.unwrap();
    alice.at(&a).commit(&record(&alice.key("profile/posts/1"))).await.unwrap();

    let query = Query::prefix(alice.key("profile"));
    for (reader, rows) in [(bob.at(&a), 2), (carol.at(&a), 0), (a.guest(), 0)] {
        assert_eq!(documents(&reader, query.clone()).await.len(), rows);
        for page in reader.run_all([Request::page(query.clone()), Request::page(query.clone())]).await {
            assert_eq!(page.unwrap().items.len(), rows);
        }
    }
}

#[tokio::test]
async fn a_peer_that_was_down_gets_each_of_1000_posts_once_though_the_sender_is_killed() {
    let [mut a, mut b, c] = towns().await;
    let (alice, bob, carol) = (a.resident().await, b.resident().await, c.resident().await);
    let (bobs, carols) = (bob.key("timeline"), carol.key("timeline"));
    a.meet(&bob).await;
    a.meet(&carol).await;
    b.kill();

    let posts: Vec<String> = (0..1000).map(|number| alice.key(&format!("posts/{number}"))).collect();
    for half in posts.chunks(500) {
        let sign = |post: &String| {
            Request::commit(&alice.signer.sign(&record(post).distribute(&bobs), SystemTime::now().into()))
        };
        assert!(a.guest().run_all(half.iter().map(sign)).await.iter().all(Result::is_ok));
        a.kill();
        a.start();
    }
    // The dead peer delays no other.
    alice.at(&a).commit(&record(&alice.key("other")).distribute(&carols)).await.unwrap();
    eventually(async || c.hrefs_in(&carols).await.len() == 1).await;
    eventually(async || a.peers("b.test")[0]["state"] == "down").await;
    assert_eq!(a.peers("B.test")[0]["backlog"], 1000);

    b.start();
    a.peers("b.test --retry");
    eventually(async || !b.hrefs_in(&bobs).await.is_empty()).await;
    a.kill();
    a.start();
    let mut sent = 0;
    while a.peers("b.test")[0]["backlog"] != 0 {
        sent += b.wire.take_requests().len();
        assert!(sent < 2000, "it does not end");
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
    assert_eq!(BTreeSet::from_iter(b.hrefs_in(&bobs).await), BTreeSet::from_iter(posts));
    assert_eq!(
        documents(&b.guest(), Log::of(bob.ccid())).await.iter().filter(|it| it.is_reference()).count(),
        1000
    );
    assert_eq!((&a.peers("b.test")[0]["state"], &a.peers("b.test")[0]["givenUp"]), (&json!("up"), &json!(0)));
}

#[tokio::test]
async fn a_home_feed_of_20_timelines_on_one_peer_takes_three_requests() {
    let [a, b, _] = towns().await;
    let bob = b.resident().await;
    let (at_home, timelines): (_, Vec<String>) =
        (bob.at(&b), (0..20).map(|number| bob.key(&format!("timelines/{number}"))).collect());
    let posts: Vec<String> = (0..40).map(|number| bob.key(&format!("posts/{number}"))).collect();
    for (post, timeline) in posts.iter().zip(timelines.iter().cycle()) {
        at_home.commit(&record(post).distribute(timeline)).await.unwrap();
    }
    a.meet(&bob).await;
    assert_eq!(b.wire.take_requests().len(), 2, "discovery and the entity");

    let feed = a
        .guest()
        .send(Request::recent(&Vec::from_iter(timelines.iter().map(String::as_str)), None, 16))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(feed.iter().map(|entry| &entry.href)),
        Vec::from_iter(posts.iter().rev().take(16))
    );
    // Manifests, and the newest chunks. A third is needed only if the posts straddle the end of a chunk.
    let requests = b.wire.take_requests();
    assert!(
        (2..=3).contains(&requests.len()) && requests.iter().all(|it| it == "POST /api/v2/batch"),
        "{requests:?}"
    );
}

#[tokio::test]
async fn a_faulty_peer_changes_nothing_and_causes_no_5xx() {
    let liar = Signer::master(SecretKey::generate());
    let with_fault = async |fault: &'static str| {
        let [a, b, _] = towns().await;
        let (alice, bob, stranger) = (a.resident().await, b.resident().await, b.resident().await);
        let (post, bobs) = (alice.key("post"), bob.key("timeline"));
        alice.at(&a).commit(&record(&post)).await.unwrap();
        a.meet(&bob).await;
        let log = documents(&a.guest(), Log::all()).await;

        // It has the right author and a later time, and the wrong key has signed it.
        let mut forged: Value =
            serde_json::from_str(&liar.sign(&Draft::entity("c.test"), SystemTime::now().into()).document)
                .unwrap();
        forged["author"] = json!(stranger.ccid());
        let lies = [
            json!(liar.sign_text(forged.to_string())).to_string(),
            json!(liar.sign(&Draft::entity("b.test"), SystemTime::now().into())).to_string(),
        ];
        let answer = async move |_: Uri| match fault {
            "hangs" => std::future::pending().await,
            "garbage" => (axum::http::StatusCode::OK, "<html>\u{0}".to_owned()),
            "oversized" => (axum::http::StatusCode::OK, " ".repeat(9 << 20)),
            "gateway" => (axum::http::StatusCode::BAD_GATEWAY, String::new()),
            lie => (axum::http::StatusCode::OK, lies[usize::from(lie == "impostor")].clone()),
        };
        b.wire.plug(&listen(Router::new().fallback(answer)).await);

        let like = Draft::association(&post, LIKE, json!({}));
        let (as_bob, as_stranger, guest) = (bob.at(&a), stranger.at(&a), a.guest());
        let (hinted, page) =
            (format!("cckv://{}@b.test", stranger.ccid()), Request::page(Query::prefix(&post)));
        let (entity, liked, page, feed) = tokio::join!(
            guest.resolve(&hinted),
            as_bob.commit(&like),
            as_stranger.send(page),
            guest.send(Request::recent(&[&bobs], None, 16)),
        );
        assert_eq!(entity.unwrap_err().status().unwrap(), 404, "{fault}");
        assert!(liked.unwrap_err().status().unwrap().is_client_error(), "{fault}");
        assert_eq!((page.unwrap().items.len(), feed.unwrap().len()), (1, 0), "{fault}");
        assert_eq!(documents(&guest, Log::all()).await, log, "{fault}");

        let shared = alice.key("shared");
        alice.at(&a).commit(&record(&shared).distribute(&bobs)).await.unwrap();
        guest.resolve(&shared).await.unwrap();
    };
    join_all(["hangs", "garbage", "oversized"].map(&with_fault)).await;
    join_all(["gateway", "forger", "impostor"].map(&with_fault)).await;
}

//! Knowing other servers and their users, and the limits on what they send.

use std::time::Duration;

use futures_util::future::join_all;
use precast_node::{PeerLimits, Rate};
use precast_protocol::{Draft, SecretKey, Signer, schema};
use serde_json::json;

use super::LIKE;
use crate::harness::*;

#[tokio::test]
async fn many_requests_make_one_lookup_and_a_failure_is_remembered_too() {
    let [a, b, _] = network().await;
    let ((bob, _), nobody) = (b.resident().await, b.stranger());
    for (visitor, status, requests) in [(bob.visiting(&a), 404, 3), (nobody.visiting(&a), 403, 1)] {
        for _ in 0..2 {
            // 404 is "no account here", which only a known user is told.
            let replies = join_all((0..20).map(|_| visitor.get("/api/v2/register"))).await;
            assert!(replies.iter().all(|reply| reply.status == status));
        }
        assert_eq!(
            b.wire.take_requests().iter().filter(|it| !it.ends_with(&encode(&bob.root()))).count()
                + usize::from(status == 404),
            requests
        );
    }
}

#[tokio::test]
async fn a_subkey_counts_only_as_its_owners_home_has_it() {
    let [a, b, c] = network().await;
    let (alice, bob) = (a.user().await, b.user().await);
    alice.put(&["post"]).await;
    let (device, enactment) = bob.subkey("keys/1").await;
    device.visiting(&a).get("/api/v2/register").await.expect(404);
    bob.write(Draft::revoke(bob.key("keys/1"), &enactment)).await;
    a.advance(Duration::from_secs(61));
    device.visiting(&a).get("/api/v2/register").await.expect(403);

    // Neither a bundled copy nor a hint brings it back.
    let mut like = device.introduce(Draft::association(alice.key("post"), LIKE, json!({}))).await;
    like.references.insert(bob.key("keys/1"), enactment);
    let mut like = json!(like);
    like["proof"]["key"] = json!(format!("{}@c.test/keys/1", bob.root()));
    a.post("/api/v2/commit", like.to_string()).await.expect_error(400, "revoked");
    assert_eq!(c.wire.take_requests(), [] as [String; 0]);
}

#[tokio::test]
async fn another_server_resolves_by_domain_and_csid_unless_it_is_on_another_layer() {
    let other = Mock::peer("other.test", "another-layer").await;
    let [a, b, _] =
        network_with(Config { routes: vec![("other.test", other.url.clone())], ..Config::default() }).await;
    let (guest, csid) = (a.guest(), format!("cckv://{}", b.node.csid()));
    guest.resolve(&csid).await.expect(404);
    for uri in ["cckv://b.test", &format!("{csid}@b.test")] {
        let server = guest.resolve(uri).await.expect(200).json();
        assert_eq!((&server["domain"], &server["wellKnown"]["domain"]), (&json!("b.test"), &json!("b.test")));
    }
    guest.resolve(&format!("{csid}@c.test")).await.expect(404);
    a.meet(&b.user().await).await;
    guest.resolve(&csid).await.expect(200);

    guest.resolve("cckv://other.test").await.expect_error(404, "layer");
    guest.resolve(&format!("{}@other.test", a.stranger().root())).await.expect(404);
    let alice = a.user().await;
    alice.write(record(&alice.key("post")).distribute("cckv://other.test/timeline")).await;
    a.delivered().await;
    assert!(other.requests().iter().all(|path| path == "/.well-known/concrnt"));
}

#[tokio::test]
async fn a_reference_redirects_to_its_targets_server() {
    let [a, b, _] = network().await;
    let (alice, (bob, timeline)) = (a.user().await, b.resident().await);
    a.meet(&bob).await;
    alice.write(Draft::reference(alice.key("link"), &timeline)).await;
    let location = format!("https://b.test/api/v2/resolve?uri={}", encode(&timeline));
    assert_eq!(alice.resolve(&alice.key("link")).await.expect(302).header("location"), Some(&location[..]));
    alice.resolve(&timeline).await.expect_error(404, "ask b.test");
}

#[tokio::test]
async fn an_alias_is_checked_and_resolved_through_dns() {
    let secrets = [SecretKey::generate(), SecretKey::generate()];
    let [bobs, others] = secrets.clone().map(|secret| format!("cckv://{}@b.test", secret.address().ccid()));
    let records = vec![
        ("bob.example.org", "v=spf1 -all".into()),
        ("bob.example.org", bobs.clone()),
        ("other.example.org", others.clone()),
        ("both.example.org", bobs),
        ("both.example.org", others),
    ];
    let [a, b, _] =
        network_with(Config { name_server: Some(name_server(records).await), ..Config::default() }).await;
    let bob = User::signing_with(&b, Signer::master(secrets[0].clone()));
    bob.register(json!({})).await.expect(200);
    bob.put(&["post"]).await;

    let claim = async |alias: &str| {
        let entity = json!({"kind": "entity", "key": bob.root(), "schema": schema::ENTITY, "value": {"domain": "b.test", "alias": alias}});
        b.commit(&bob.sign_json(entity)).await
    };
    for alias in ["other.example.org", "none.example.org"] {
        claim(alias).await.expect_error(400, &format!("no TXT record at _concrnt.{alias}"));
    }
    let entity = claim("Bob.Example.org").await.expect(200).json();
    assert_eq!(
        a.guest().resolve("cckv://@bob.example.org").await.expect(200).json()["document"],
        entity["document"]
    );
    assert_eq!(
        b.guest().resolve("cckv://@bob.example.org/post").await.expect(200).json()["cckv"],
        bob.key("post")
    );
    a.guest().resolve("cckv://@both.example.org").await.expect_error(404, "several");
}

#[tokio::test]
async fn each_sending_domain_has_its_own_limits_and_only_real_commits_count() {
    let [commits, newcomers] = [5, 3].map(|burst| Rate { per_second: 1, burst });
    let [a, b, c] =
        network_with(Config { peer_limits: Some(PeerLimits { commits, newcomers }), ..Config::default() })
            .await;
    let alice = a.user().await;
    alice.put(&["post", "1", "2", "3", "4", "5", "6"]).await;
    let like = |number: usize| Draft::association(alice.key("post"), LIKE, json!(number));
    // The budgets go by the real clock, and a slow machine earns some back.
    let until_limited = async |next: &dyn Fn(usize) -> Option<User>, cause: &str| {
        for number in 0..200 {
            let author = match next(number) {
                Some(author) => author,
                None => b.user().await,
            };
            let reply = a.commit(&author.introduce(like(number)).await).await;
            if reply.status != 200 {
                assert!(number >= 2 && reply.header("retry-after").is_some());
                return reply.expect_error(429, cause);
            }
        }
        panic!("nothing was limited");
    };
    until_limited(&|_| None, "new authors from b.test").await;

    let carol = c.user().await;
    let first = carol.introduce(like(999)).await;
    for _ in 0..10 {
        a.commit(&first).await.expect(200);
    }
    until_limited(&|_| Some(carol.clone()), "commits from c.test").await;
    // Carol has only claimed to live there. A subkey shows it, and has a budget that she cannot spend.
    let (dave, _) = c.resident().await;
    a.commit(&dave.introduce(like(0)).await).await.expect(200);
}

#[tokio::test]
async fn a_stranger_cannot_have_us_call_hundreds_of_hosts() {
    let [a, b, _] = network().await;
    let (alice, bob) = (a.user().await, b.user().await);
    alice.put(&["post"]).await;
    let like = (0..65).fold(Draft::association(alice.key("post"), LIKE, json!({})), |like, number| {
        like.distribute(format!("cckv://{number}.test/t"))
    });
    a.commit(&bob.introduce(like).await).await.expect_error(400, "at most 64");
}

#[tokio::test]
async fn hosts_that_hang_take_nothing_from_a_peer_that_answers() {
    let silent = listen(axum::Router::new().fallback(std::future::pending::<()>)).await;
    let hosts: Vec<&'static str> = (0..320).map(|number| &*format!("{number}.test").leak()).collect();
    let [a, b, _] = network_with(Config {
        routes: hosts.iter().map(|host| (*host, silent.clone())).collect(),
        ..Config::default()
    })
    .await;
    let ([known, new], guest) = (b.users().await, a.guest());
    a.meet(&known).await;
    let feed = async |hosts: &[&str]| {
        guest
            .get(&format!(
                "/api/v2/timeline/recent?uris={}",
                hosts.iter().map(|host| format!("cckv://{host}/t,")).collect::<String>()
            ))
            .await
            .expect(200)
    };
    let meanwhile = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        a.meet(&new).await;
    };
    tokio::join!(join_all(hosts.chunks(64).map(feed)), meanwhile);
}

use std::time::Duration;

use axum::response::Redirect;
use precast_client::Error;
use precast_protocol::{Draft, Proof, SignedDocument};

use super::*;

#[tokio::test]
async fn a_reference_leads_to_its_verified_target_unless_that_is_on_the_web() {
    let alice = Server::start().await.user().await;
    let (bot, _) = alice.subkey("k").await;
    let client = connect(&alice.server.listen().await, &bot);
    client.commit(&Draft::record(alice.key("a b/🌏"), 7).policy(private())).await.unwrap();
    client.commit(&Draft::reference(alice.key("link"), &alice.key("a b/🌏"))).await.unwrap();
    assert_eq!(client.resolve(&alice.key("link")).await.unwrap().document.value, 7);

    let web = Mock::start().await;
    client.commit(&Draft::reference(alice.key("link"), &web.url)).await.unwrap();
    assert_eq!(client.resolve(&alice.key("link")).await.unwrap().document.href(), Some(web.url.as_str()));
    assert_eq!(web.requests().len(), 0);
}

#[tokio::test]
async fn a_static_host_is_asked_by_owner_and_key_and_another_origin_gets_no_token() {
    let alice = Server::start().await.user().await;
    let stored = json!(alice.write(record(&alice.key("a b/c"))).await);
    let files =
        Front::start(&alice.server, json!({}), move |_, _| std::future::ready(json_response(stored.clone())))
            .await;
    let files_url = files.url.clone();
    let front = Front::start(
        &alice.server,
        json!({"resolve": "/r/{owner}/{key}.json"}),
        move |_, request: Request<Bytes>| {
            std::future::ready(Redirect::temporary(&format!("{files_url}{}", request.uri())).into_response())
        },
    )
    .await;
    let client = connect(&front.url, &alice);
    let found = client.resolve(&alice.key("a b/c")).await.unwrap();
    assert_eq!(files.paths(), [format!("/r/{}/a%20b/c.json", alice.ccid())]);
    let has_token = |front: &Front| front.requests()[0].headers().contains_key("authorization");
    assert_eq!((has_token(&front), has_token(&files)), (true, false));

    assert!(matches!(client.resolve(&found.document.ccfs()).await, Err(Error::Unsupported(_))));
    assert!(matches!(client.resolve(&alice.key("another")).await, Err(Error::Unverified(_))));
    client.resolve_unverified(&alice.key("another")).await.unwrap();
}

#[tokio::test]
async fn proofs_that_do_not_hold_are_found_out() {
    let server = Server::start().await;
    let [alice, mallory] = server.users().await;
    let ((bot, enactment), (mallorys_bot, _)) = (alice.subkey("k").await, mallory.subkey("k").await);
    let post = bot.write(record(&alice.key("post"))).await;
    alice.write(Draft::revoke(alice.key("k"), &enactment)).await;
    let client = connect(&server.listen().await, &server.guest());
    let generated = |author: &User| {
        let text = author.sign(Draft::reference(alice.key("t/x"), &alice.key("post"))).document;
        SignedDocument::new(text, Proof::Reference { href: alice.key("post") })
    };
    for sound in [&post, &enactment, &generated(&alice)] {
        client.verify(sound).await.unwrap();
    }
    let edited = |signed: &SignedDocument| {
        SignedDocument::new(signed.document.replace("\"key\"", " \"key\""), signed.proof.clone())
    };
    let mut relabelled = post.clone();
    relabelled.cckv = Some(alice.key("other"));
    for forged in [
        edited(&post),
        relabelled,
        edited(&enactment),
        bot.sign(record(&alice.key("late"))),
        mallorys_bot.sign_json(json!({"key": alice.key("a"), "author": alice.ccid()})),
        mallorys_bot.sign(Draft::entity(DOMAIN)),
        generated(&mallory),
        SignedDocument::new(post.document.clone(), Proof::Other(json!({"type": "none"}))),
    ] {
        assert!(matches!(client.verify(&forged).await, Err(Error::Unverified(_))), "{forged:?}");
    }
}

#[tokio::test]
async fn a_subkey_is_read_from_its_owners_home_server() {
    let home = Mock::peer("peer.test", LAYER).await;
    let server =
        Server::with(Config { routes: vec![("peer.test", home.url.clone())], ..Config::default() }).await;
    let alice = server.user().await;
    let (bot, enactment) = alice.subkey("k").await;
    alice.write(Draft::entity("peer.test")).await;
    let endpoints = json!({"net.concrnt.core.resolve": "/{owner}/{key}"});
    home.set(
        "/.well-known/concrnt",
        json!({"version": "2.0", "domain": "peer.test", "csid": "", "layer": LAYER, "endpoints": endpoints}),
    );
    let path = format!("/{}/k", alice.ccid());
    home.set(&path, json!(enactment));
    let client =
        builder(&server.listen().await, &server.guest()).route("peer.test", &home.url).build().unwrap();
    client.verify(&bot.sign(record(&alice.key("a")))).await.unwrap();

    home.set(&path, json!(alice.sign(Draft::revoke(alice.key("k"), &enactment))));
    server.advance(Duration::from_mins(2));
    assert!(matches!(client.verify(&bot.sign(record(&alice.key("a")))).await, Err(Error::Unverified(_))));
}

#[tokio::test]
async fn what_a_proof_needs_is_fetched_through_redirects_too() {
    let alice = Server::start().await.user().await;
    alice.subkey("k").await.0.put(&["a"]).await;
    let elsewhere = alice.server.listen().await;
    let front = Front::start(&alice.server, json!({}), move |_, request: Request<Bytes>| {
        std::future::ready(Redirect::temporary(&format!("{elsewhere}{}", request.uri())).into_response())
    })
    .await;
    assert_eq!(
        connect(&front.url, &alice).resolve(&alice.key("a")).await.unwrap().document.author.as_str(),
        alice.ccid()
    );
}

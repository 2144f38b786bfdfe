use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::{Duration, Instant},
};

use axum::http::{Method, StatusCode};
use precast_client::{Error, Request as Ask};
use precast_protocol::{Draft, Token};

use super::*;

/// Answers the first `failures` requests with `status` and `Retry-After`.
async fn failing(server: &Server, failures: usize, status: u16, retry_after: &'static str) -> Front {
    let count = Arc::new(AtomicUsize::new(0));
    Front::start(server, json!({}), move |server, request| {
        let fails = count.fetch_add(1, SeqCst) < failures;
        let failure =
            (StatusCode::from_u16(status).unwrap(), [("retry-after", retry_after)], "busy").into_response();
        async move { if fails { failure } else { pass_on(server, request).await } }
    })
    .await
}

#[tokio::test]
async fn retries_honour_retry_after_and_repeat_only_what_is_harmless() {
    let alice = Server::start().await.user().await;
    let commit = || Ask::commit(&alice.sign(record(&alice.key("a"))));
    let (front, start) = (failing(&alice.server, 1, 429, "1").await, Instant::now());
    connect(&front.url, &alice).send(commit()).await.unwrap();
    assert!(start.elapsed() >= Duration::from_secs(1));

    let front = failing(&alice.server, 3, 503, "Sun, 06 Nov 1994 08:49:37 GMT").await;
    let client = connect(&front.url, &alice);
    assert_eq!(client.send(Ask::raw(Method::POST, "/", None)).await.unwrap().status(), 503);
    client.send(commit()).await.unwrap();
    assert_eq!(front.requests().len(), 4);

    for (retry_after, seconds, requests) in [("0", 0, 4), ("3600", 3600, 1)] {
        let front = failing(&alice.server, 99, 429, retry_after).await;
        let error = connect(&front.url, &alice).send(commit()).await.unwrap_err();
        assert!(
            matches!(error, Error::Status { retry_after, message, .. } if retry_after == Some(Duration::from_secs(seconds)) && message == "busy")
        );
        assert_eq!(front.requests().len(), requests);
    }
}

#[tokio::test]
async fn a_server_that_hangs_or_is_none_gives_a_clear_error() {
    let server = Server::start().await;
    let front = Front::start(&server, json!({}), |_, _| std::future::pending()).await;
    let client =
        builder(&front.url, &server.guest()).timeout(Duration::from_millis(200)).retries(0).build().unwrap();
    assert!(
        matches!(client.resolve("cckv://a/b").await, Err(Error::Network(message)) if message.contains("did not answer"))
    );

    let blog = listen(Router::new().fallback(async || "<html>")).await;
    assert!(
        Client::new(&blog)
            .unwrap()
            .discovery()
            .await
            .unwrap_err()
            .to_string()
            .contains("no Concrnt discovery")
    );
    assert!(matches!(Client::new("ftp://a.test"), Err(Error::Invalid(_))));
    assert!(matches!(client.commit(&Draft::record("cckv://a/b", 1)).await, Err(Error::Invalid(_))));
}

#[tokio::test]
async fn a_token_is_reused_until_it_grows_old_and_names_the_home_server() {
    let server = Server::start().await;
    let (alice, front) = (server.stranger(), Front::plain(&server).await);
    let entity = connect(&server.listen().await, &alice).register(None, None).await.unwrap();
    let client = builder(&front.url, &alice).entity(entity.clone()).build().unwrap();
    for minutes in [0, 1, 5] {
        server.advance(Duration::from_mins(minutes));
        assert_eq!(client.commit(&record(&alice.key("a"))).await.unwrap().references[&alice.root()], entity);
    }
    let token = |request: &Request<Bytes>| {
        request.headers()["authorization"].to_str().unwrap()["Bearer ".len()..].parse().unwrap()
    };
    let tokens: Vec<Token> = front.requests().iter().map(token).collect();
    assert!(tokens[0] == tokens[1] && tokens[1] != tokens[2]);
    assert_eq!(
        (&tokens[0].claims.issuer, tokens[0].claims.audience.as_str()),
        (&format!("{}@{DOMAIN}", alice.root()), DOMAIN)
    );
}

#[tokio::test]
async fn each_document_gets_its_own_millisecond_and_none_is_ahead_of_the_clock() {
    let signer = precast_protocol::Signer::master(precast_protocol::SecretKey::generate());
    let client = Client::builder("127.0.0.1:1").signer(signer).build().unwrap();
    let mut times = Vec::new();
    for _ in 0..50 {
        times.push(client.sign(&Draft::record("cckv://a/b", 1)).await.unwrap().parse().unwrap().created_at);
    }
    assert!(
        times.is_sorted_by(|earlier, later| earlier < later)
            && times[49] <= std::time::SystemTime::now().into()
    );
}

#[tokio::test]
async fn an_ignored_token_is_seen_and_fails_only_the_reads_of_a_client_that_asks_for_that() {
    let server = Server::start().await;
    let (alice, url) = (server.user().await, server.listen().await);
    // Its tokens have expired, and its commits are still good.
    let slow_clock = server.now() - std::time::Duration::from_hours(1);
    let builder = || Client::builder(&url).signer(alice.signer.clone()).clock(move || slow_clock);
    let (lenient, strict) = (builder().build().unwrap(), builder().require_valid_token().build().unwrap());
    let page = || Ask::page(precast_client::Query::prefix("cckv://"));

    assert_eq!(lenient.ignored_token(), None);
    lenient.send(page()).await.unwrap();
    assert!(lenient.ignored_token().unwrap().contains("expired"));
    strict.commit(&record(&alice.key("a"))).await.unwrap();
    for answer in strict.run_all([page(), page()]).await.into_iter().chain([strict.send(page()).await]) {
        assert!(matches!(answer, Err(Error::TokenIgnored(cause)) if cause.contains("expired")));
    }
    strict.as_guest().send(page()).await.unwrap();
}

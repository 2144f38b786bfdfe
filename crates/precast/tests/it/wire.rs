//! Clients that stall, or that hold too much. The clock is tokio's, so no test waits.

use std::{net::SocketAddr, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::ConnectInfo,
};
use futures_util::{StreamExt, stream};
use precast_http::RateLimit;
use precast_protocol::Draft;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::Instant,
};

use crate::harness::*;

const DISCOVERY: &str = "GET /.well-known/concrnt HTTP/1.1\r\n\r\n";

async fn open(url: &str, start: &str) -> TcpStream {
    let mut stream = TcpStream::connect(url.strip_prefix("http://").unwrap()).await.unwrap();
    stream.write_all(start.as_bytes()).await.unwrap();
    stream
}

#[tokio::test]
async fn a_connection_that_stalls_is_closed_however_it_trickles() {
    let url = Server::start().await.listen().await;
    let http2 = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    let mut streams = [open(&url, "").await, open(&url, DISCOVERY).await, open(&url, http2).await];
    tokio::time::pause();
    for (start, trickle) in [("GET / HTTP/1.1\r\nX: ", "x"), (http2, "\0\0\x08\x06\0\0\0\0\0any ping")] {
        let (began, mut trickling) = (Instant::now(), open(&url, start).await);
        while trickling.write_all(trickle.as_bytes()).await.is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            assert!(began.elapsed() < Duration::from_mins(10));
        }
        assert!(began.elapsed() > Duration::from_secs(75));
    }
    for stream in &mut streams {
        stream.read_to_end(&mut Vec::new()).await.unwrap();
    }
}

#[tokio::test]
async fn a_body_may_be_slow_but_not_too_slow() {
    let alice = Server::start().await.user().await;
    tokio::time::pause();
    for (bytes_per_second, status, cause) in
        [(10, 408, "less than 16384 bytes a second"), (20_000, 400, "has no line --B")]
    {
        let pieces = stream::iter(0..200).then(move |_| async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok::<_, String>(vec![b' '; bytes_per_second])
        });
        alice.server.send(alice.batch_request(Body::from_stream(pieces))).await.expect_error(status, cause);
    }
}

#[tokio::test]
async fn unread_answers_hold_up_their_own_address_and_large_requests_but_no_others() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice.write(Draft::record(alice.key("a"), "a")).await;
    let large = Bytes::from(format!("{}\r\n{}", " ".repeat(15 << 20), batch_body(&[get_message("/tos")])));
    let small = Bytes::from(batch_body(&[get_message("/tos")]));
    // The addresses are only attached to the requests. Nothing is sent anywhere.
    let send = async |host: u8, body: &Bytes| {
        let mut request = alice.batch_request(body.clone());
        request.extensions_mut().insert(ConnectInfo(SocketAddr::from(([127, 0, 0, host], 1))));
        server.call(request).await
    };
    let mut unread = Vec::new();
    for (host, taken) in [(2, 6), (3, 6), (4, 0)] {
        for _ in 0..taken {
            unread.push(send(host, &large).await);
        }
        Reply::read(send(host, &large).await).await.expect_error(429, "too many large requests");
    }
    assert!(unread.iter().all(|response| response.status() == 200));
    assert_eq!(send(4, &small).await.status(), 200);
    drop(unread);
    assert_eq!(send(2, &large).await.status(), 200);
}

#[tokio::test]
async fn one_address_gets_so_many_connections_and_a_place_is_free_again_when_one_closes() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let (mut config, plenty) = (Config::default(), 100_000.try_into().unwrap());
    config.options.rate_limit = Some(RateLimit { per_second: plenty, burst: plenty, exempt: Vec::new() });
    let url = Server::with(config).await.listen().await;
    let served = async || {
        let mut stream = open(&url, DISCOVERY).await;
        stream.read_u8().await.is_ok().then_some(stream)
    };
    let mut streams = Vec::new();
    while let Some(stream) = served().await {
        streams.push(stream);
    }
    assert_eq!(streams.len(), 2048);
    streams.pop();
    eventually(async || served().await.is_some()).await;
}

#[tokio::test]
async fn a_client_that_reads_slowly_and_steadily_is_never_cut_off() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice.write(Draft::record(alice.key("a"), "x".repeat(30_000))).await;
    let body = batch_body(&vec![get_message(&format!("/api/v2/resolve?uri={}", alice.key("a"))); 200]);
    let head =
        "POST /api/v2/batch HTTP/1.1\r\nConnection: close\r\nContent-Type: multipart/mixed; boundary=B";
    let stream =
        open(&server.listen().await, &format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
            .await;
    let (mut answer, mut piece) = (Vec::new(), [0; 4096]);
    stream.readable().await.unwrap();
    tokio::time::pause();
    // A read that waited would let the clock run ahead.
    loop {
        match stream.try_read(&mut piece) {
            Ok(0) => break,
            Ok(length) => answer.extend_from_slice(&piece[..length]),
            Err(error) => {
                assert_eq!(error.kind(), std::io::ErrorKind::WouldBlock);
                tokio::task::yield_now().await;
                continue;
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    assert!(answer.len() > 6_000_000 && answer.ends_with(b"--\r\n\r\n0\r\n\r\n"), "{}", answer.len());
}

#[tokio::test]
async fn a_request_past_the_stated_length_gets_an_error_that_a_browser_can_read() {
    let url = Server::start().await.listen().await;
    let start = "/api/v2/timeline/recent?uris=";
    let recent = |bytes: usize| format!("GET {start}{} HTTP/1.1\r\n\r\n", "x".repeat(bytes - start.len()));
    let headers = format!("GET / HTTP/1.1\r\n{}\r\n", "a: b\r\n".repeat(101));
    for (request, statuses) in
        [(recent(65_535), &["414"][..]), (recent(400_000), &["414", "431"]), (headers, &["431"])]
    {
        // The request before it is the longest that is allowed.
        let mut stream = open(&url, &recent(65_534)).await;
        let mut answer = Vec::new();
        while !answer.ends_with(b"[]") {
            answer.push(stream.read_u8().await.unwrap());
        }
        assert!(answer.starts_with(b"HTTP/1.1 200"));

        let mut answer = String::new();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        assert!(
            statuses.contains(&&head[9..12]) && head.contains("access-control-allow-origin: *"),
            "{head}"
        );
        let error: serde_json::Value = serde_json::from_str(body).unwrap();
        assert!(error["code"] == "too-large" && error["error"].as_str().unwrap().contains("65534"));
    }
}

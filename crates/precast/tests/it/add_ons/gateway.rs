use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Request, WebSocketUpgrade},
    http::{self, StatusCode},
    routing::{any, get, post},
};
use futures_util::{SinkExt, StreamExt, stream};
use precast_http::AddOnSettings;
use serde_json::{Map, Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
};

use crate::harness::*;

fn add_on(url: &str, mount_points: &[&str]) -> AddOnSettings {
    AddOnSettings {
        name: "bridge".into(),
        address: url.trim_start_matches("http://").parse().unwrap(),
        mount_points: mount_points.iter().map(|point| point.to_string()).collect(),
        discovery_prefix: String::new(),
        preserves_path: true,
        injects_cors: false,
        authenticates: true,
        timeout: Duration::from_secs(30),
    }
}

async fn server_with(add_ons: impl IntoIterator<Item = AddOnSettings>) -> Server {
    let mut config = Config::default();
    config.options.add_ons.extend(add_ons);
    Server::with(config).await
}

/// Answers with the target and the headers that it has got.
fn echo() -> Router {
    Router::new().fallback(async |request: Request| {
        let mut seen = Map::from_iter([("target".to_owned(), request.uri().to_string().into())]);
        for name in request.headers().keys() {
            let values =
                request.headers().get_all(name).iter().map(|value| str::from_utf8(value.as_bytes()).unwrap());
            seen.insert(name.to_string(), Vec::from_iter(values).join("\n").into());
        }
        Json(seen)
    })
}

/// Add-ons are outside the OpenAPI description that `Server::send` checks.
async fn send(server: &Server, request: http::request::Builder) -> Reply {
    Reply::read(server.call(request.body(Body::empty()).unwrap()).await).await
}

async fn endpoints(server: &Server) -> Value {
    server.guest().get("/.well-known/concrnt").await.json()["endpoints"].take()
}

#[tokio::test]
async fn a_preserved_target_and_the_host_arrive_byte_for_byte() {
    let server = server_with([add_on(&listen(echo()).await, &["/ap"])]).await;
    let mut socket = TcpStream::connect(server.listen().await.trim_start_matches("http://")).await.unwrap();
    let target = "/ap//posts/cckv://con1/%2f%2F%7e/./x/../?a=%20+b&&'{c}";
    let head = "Host: Concrnt.TEST:443\r\nSignature: keyId=\"k\"\r\nX-Forwarded-For: 192.0.2.1\r\n\
                Cookie: a=1; precast_admin=secret; b=2\r\nX-Hop: 1\r\nUpgrade: h2c\r\nConnection: close, x-hop, upgrade";
    socket.write_all(format!("GET {target} HTTP/1.1\r\n{head}\r\n\r\n").as_bytes()).await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert!(head.contains("cc-service: bridge") && !head.contains("access-control"), "{head}");
    let expected = json!({
        "target": target, "host": "Concrnt.TEST:443", "signature": "keyId=\"k\"", "cookie": "a=1; b=2",
        "x-forwarded-for": "192.0.2.1, 127.0.0.1", "x-forwarded-proto": "https",
    });
    assert_eq!(serde_json::from_str::<Value>(body).unwrap(), expected);

    // As HTTP/2 has them.
    let request = Request::get("https://concrnt.test/ap").header("cookie", "a=1").header("cookie", "b=2");
    let seen = send(&server, request).await.json();
    assert_eq!([&seen["target"], &seen["host"], &seen["cookie"]], ["/ap", DOMAIN, "a=1; b=2"]);
}

#[tokio::test]
async fn the_most_specific_mount_gets_a_path_unless_it_is_the_servers_own_or_leads_out() {
    let url = listen(echo()).await;
    let cut = AddOnSettings { preserves_path: false, ..add_on(&url, &["/ap/cut", "/api/v2"]) };
    let server = server_with([add_on(&url, &["", "/ap", "/.well-known", "/admin"]), cut]).await;
    for (target, expected) in [
        ("/", "/"),
        ("/ap/cutlery", "/ap/cutlery"),
        ("/ap/cut", "/"),
        ("/ap/cut//a/./b/../c/?q=//", "/a/c?q=//"),
        ("/.well-known/webfinger?resource=a", "/.well-known/webfinger?resource=a"),
        ("/api/v2/unknown", "/unknown"),
    ] {
        assert_eq!(send(&server, Request::get(target)).await.json()["target"], expected);
    }
    for (target, status) in [
        ("/.well-known/concrnt", 200),
        ("/api/v2/query?prefix=cckv://", 200),
        ("/api/v2/files/a/b", 404),
        ("/api/mistyped", 404),
        ("/tos", 200),
        ("/explore", 200),
        ("/admin/users", 403),
        ("/ap/../cc-info", 400),
        ("/ap/%2e%2e/-/resend-follows", 400),
        ("/ap/cut/x/..%2f../y", 400),
    ] {
        let reply = send(&server, Request::get(target)).await.expect(status);
        assert!(!reply.headers.contains_key("cc-service"), "{target}");
    }
    let part = server.guest().batch(&["GET /ap/x HTTP/1.1\r\n\r\n".to_owned()]).await.remove(0);
    assert!(part.expect(400).text().contains("add-ons"));
}

#[tokio::test]
async fn only_a_valid_token_names_a_requester() {
    let url = listen(echo()).await;
    let server = server_with([
        add_on(&url, &["/ap"]),
        AddOnSettings { authenticates: false, ..add_on(&url, &["/open"]) },
    ])
    .await;
    let alice = server.user().await;
    server.node.tags().add(alice.ccid(), &["mediaServerQuota:5".into(), "管理".into()]).await.unwrap();
    let seen = async |request: http::request::Builder| {
        let forged = ["cc-requester", "CC-Requester-Tag", "cc_requester"].into_iter();
        let request = forged.fold(request, |request, name| request.header(name, "forged"));
        let reply = send(&server, request.header("connection", "cc-requester")).await.expect(200);
        assert!(!reply.text().contains("forged"));
        reply.json()
    };
    let hers = seen(alice.request("GET", "/ap")).await;
    let expected = json!({"ccid": alice.ccid(), "domain": DOMAIN, "tag": "mediaServerQuota:5,管理"});
    assert_eq!(serde_json::from_str::<Value>(hers["cc-requester"].as_str().unwrap()).unwrap(), expected);
    assert_eq!(hers["cc-requester-tag"], expected["tag"]);
    assert!(hers["authorization"].is_string());
    let system = precast_node::system_token(&server.key, server.now() + Duration::from_hours(1));
    for request in [
        Request::get("/ap"),
        Request::get("/ap").header("authorization", "Bearer junk"),
        Request::get("/ap").header("authorization", format!("Bearer {system}")),
        server.stranger().request("GET", "/ap"),
        alice.request("GET", "/open"),
    ] {
        assert!(seen(request).await["cc-requester"].is_null());
    }
    server.node.tags().add(alice.ccid(), &[precast_node::BLOCKED.into()]).await.unwrap();
    send(&server, alice.request("GET", "/ap")).await.expect(403);
}

#[tokio::test]
async fn bodies_stream_both_ways_and_have_no_limit() {
    let mirror =
        Router::new().route("/ap", post(async |body: Body| Body::from_stream(body.into_data_stream())));
    let server = server_with([add_on(&listen(mirror).await, &["/ap"])]).await;
    let (sender, mut pieces) = mpsc::channel::<std::io::Result<Bytes>>(1);
    let body = Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context)));
    let request = Request::post("/ap").header("accept-encoding", "gzip").body(body).unwrap();
    let mut answer = server.call(request).await.into_body().into_data_stream();
    // Each piece comes back before the next is sent.
    for _ in 0..80 {
        sender.send(Ok(vec![7; 32 << 10].into())).await.unwrap();
        let mut received = Vec::new();
        while received.len() < 32 << 10 {
            received.extend(answer.next().await.unwrap().unwrap());
        }
        assert_eq!(received, [7; 32 << 10]);
    }
    drop(sender);
    assert!(answer.next().await.is_none());
}

#[tokio::test]
async fn a_websocket_passes() {
    let mirror = async |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async |mut socket| {
            while let Some(Ok(message)) = socket.recv().await {
                _ = socket.send(message).await;
            }
        })
    };
    let server =
        server_with([add_on(&listen(Router::new().route("/xrpc/firehose", get(mirror))).await, &["/xrpc"])])
            .await;
    let url = server.listen().await.replace("http:", "ws:");
    let (mut socket, _) = tokio_tungstenite::connect_async(format!("{url}/xrpc/firehose")).await.unwrap();
    socket.send("hello".into()).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), "hello".into());
}

#[tokio::test]
async fn a_websocket_that_the_add_on_has_closed_does_not_stay_open_for_a_silent_client() {
    let close = async |upgrade: WebSocketUpgrade| upgrade.on_upgrade(async |_| {});
    let server = server_with([add_on(&listen(Router::new().route("/ws", get(close))).await, &["/ws"])]).await;
    let url = server.listen().await.replace("http:", "ws:");
    let (mut socket, _) = tokio_tungstenite::connect_async(format!("{url}/ws")).await.unwrap();
    let is_open = async || server.admin("/metrics").await.text().contains("precast_connections 1");
    eventually(async || !is_open().await).await;
    assert!(socket.next().await.is_none_or(|message| message.is_err()));
}

#[tokio::test]
async fn no_failure_of_an_add_on_looks_like_one_of_the_server() {
    let failing = Router::new().route("/ap/slow", any(std::future::pending::<()>)).route(
        "/ap/{status}",
        get(async |request: Request| request.uri().path()[4..].parse::<StatusCode>().unwrap()),
    );
    let (url, wire) = (listen(failing).await, Wire::new().await);
    let impatient = AddOnSettings { timeout: Duration::from_millis(50), ..add_on(&url, &["/ap/slow"]) };
    let server = server_with([add_on(&url, &["/ap"]), impatient, add_on(&wire.url, &["/down"])]).await;
    for (theirs, ours) in [(502, 500), (503, 500), (504, 500), (501, 501), (404, 404)] {
        send(&server, Request::get(format!("/ap/{theirs}"))).await.expect(ours);
    }
    for target in ["/ap/slow", "/down"] {
        let reply =
            send(&server, Request::get(target).header("origin", "https://app.test")).await.expect(500);
        assert_eq!(reply.json()["code"], "add-on-unavailable");
        assert_eq!(reply.headers["access-control-allow-origin"], "*");
        send(&server, Request::options(target).header("access-control-request-method", "POST"))
            .await
            .expect(200);
    }
}

#[tokio::test]
async fn an_add_on_that_hangs_takes_only_so_many_requests_and_holds_up_no_other_route() {
    let arrived = Arc::new(Mutex::new(0));
    let counter = arrived.clone();
    let hang = async move || {
        *counter.lock().unwrap() += 1;
        std::future::pending::<()>().await
    };
    let server = server_with([add_on(&listen(Router::new().route("/ap", get(hang))).await, &["/ap"])]).await;
    for server in vec![server.clone(); 256] {
        tokio::spawn(async move { send(&server, Request::get("/ap")).await });
    }
    eventually(async || *arrived.lock().unwrap() == 256).await;
    send(&server, Request::get("/ap")).await.expect(429);
    server.user().await.put(&["post"]).await;
}

#[tokio::test]
async fn cors_is_the_add_ons_own_unless_it_is_injected() {
    let url = listen(echo()).await;
    let server = server_with([
        add_on(&url, &["/own"]),
        AddOnSettings { injects_cors: true, ..add_on(&url, &["/ours"]) },
    ])
    .await;
    let preflight = |target: &str| {
        let request = Request::options(target).header("origin", "https://app.test");
        request
            .header("access-control-request-method", "PATCH")
            .header("access-control-request-headers", "authorization")
    };
    assert_eq!(send(&server, preflight("/own")).await.json()["target"], "/own");
    let allowed = send(&server, preflight("/ours")).await.expect(200).headers;
    assert_eq!(
        [&allowed["access-control-allow-methods"], &allowed["access-control-allow-headers"]],
        ["PATCH", "authorization"]
    );
    assert_eq!(send(&server, Request::get("/ours")).await.headers["access-control-allow-origin"], "*");
}

#[tokio::test]
async fn its_names_join_discovery_once_it_answers_and_replace_the_built_in_storage() {
    let (storage, wire) = (Mock::start().await, Wire::new().await);
    let names = json!({
        "net.concrnt.storage.upload": "/files", "net.concrnt.storage.resolve": "/resolve/{hash}",
        "net.concrnt.core.commit": "/commit", "org.example.info": "/info{?a}",
    });
    storage.set("/cc-info", json!({"name": "storage", "version": "1", "endpoints": names}));
    let settings = AddOnSettings { discovery_prefix: "/storage".into(), ..add_on(&wire.url, &["/storage"]) };
    let mut config = Config::default();
    config.options.add_ons.push(settings);
    let server = Server::with(config.clone()).await;
    let own = endpoints(&server).await;
    assert!(own["net.concrnt.storage.presign"].is_string() && own["org.example.info"].is_null());

    wire.plug(&storage.url);
    eventually(async || endpoints(&server).await["org.example.info"] == "/storage/info{?a}").await;
    let merged = endpoints(&server).await;
    assert_eq!(merged["net.concrnt.storage.upload"], "/storage/files");
    assert!(merged["net.concrnt.storage.presign"].is_null());
    for name in ["net.concrnt.core.commit", "world.concrnt.hyperproxy.image"] {
        assert_eq!(merged[name], own[name]);
    }
    let (alice, hash) = (server.user().await, "ab".repeat(32));
    assert_eq!(alice.resolve(&format!("cckv://{DOMAIN}")).await.json()["endpoints"], merged);
    let blob = alice.resolve(&format!("ccfs://{}/blob/{hash}", alice.ccid())).await.expect(302);
    assert_eq!(blob.headers["location"], format!("https://{DOMAIN}/storage/resolve/{hash}"));

    // No file must go to the built-in storage, even if the add-on is down when the server starts.
    wire.unplug();
    eventually(async || server.node.stored_settings().get("add-on at /storage").await.unwrap().is_some())
        .await;
    let server = server.restarted(config).await;
    eventually(async || endpoints(&server).await["net.concrnt.storage.presign"].is_null()).await;
}

use std::{
    collections::HashMap,
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
};
use data_encoding::{BASE64URL_NOPAD as BASE64, HEXLOWER};
use precast_protocol::Draft;
use serde_json::{Value, json};
use web_push_native::p256::{SecretKey, elliptic_curve::sec1::ToEncodedPoint};

use crate::harness::*;

const VENDOR: &str = "world.concrnt.app";
const DEVICE_KEY: [u8; 32] = [7; 32];
const AUTH: [u8; 16] = [9; 16];

/// A push service. It answers each device with the statuses that it has been given, and then with 201.
#[derive(Clone, Default)]
struct PushService {
    statuses: Arc<Mutex<HashMap<String, Vec<u16>>>>,
    received: Arc<Mutex<Vec<(String, HeaderMap, Bytes)>>>,
}

impl PushService {
    async fn start(runs_jobs: bool) -> (Self, Config) {
        let service = Self::default();
        let state = service.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let device = uri.path()[1..].to_owned();
            if device == "hanging" {
                std::future::pending::<()>().await;
            }
            let status = state.statuses.lock().unwrap().get_mut(&device).and_then(Vec::pop).unwrap_or(201);
            state.received.lock().unwrap().push((device, headers, body));
            StatusCode::from_u16(status).unwrap()
        };
        (
            service,
            Config {
                routes: vec![("push.test", listen(Router::new().fallback(answer)).await)],
                runs_jobs,
                ..Config::default()
            },
        )
    }

    /// Once all jobs are done: each push since the last call, by device.
    async fn pushes(&self, server: &Server) -> Vec<(String, Value)> {
        eventually(async || {
            server.advance(Duration::from_millis(100));
            server.node.monitoring().state().await.unwrap().jobs == 0
        })
        .await;
        let decrypt = |(device, _, body): (String, HeaderMap, Bytes)| {
            let payload = web_push_native::decrypt(
                body.into(),
                &SecretKey::from_slice(&DEVICE_KEY).unwrap(),
                &AUTH.into(),
            )
            .unwrap();
            (device, serde_json::from_slice(&payload).unwrap())
        };
        let mut pushes =
            Vec::from_iter(std::mem::take(&mut *self.received.lock().unwrap()).into_iter().map(decrypt));
        pushes.sort_by_key(|(device, _)| device.clone());
        pushes
    }

    async fn devices_pushed_to(&self, server: &Server) -> Vec<String> {
        self.pushes(server).await.into_iter().map(|(device, _)| device).collect()
    }
}

fn path(user: &User, rest: &str) -> String {
    format!("/api/v2/subscribe/{}/{rest}", user.ccid())
}

fn timeline(user: &User, profile: &str) -> String {
    user.key(&format!("concrnt.world/profiles/{profile}/notify-timeline"))
}

fn subscription(device: &str, prefix: &str, schemas: &[&str]) -> Value {
    let key = SecretKey::from_slice(&DEVICE_KEY).unwrap().public_key().to_encoded_point(false);
    let keys = json!({"p256dh": BASE64.encode(key.as_bytes()), "auth": BASE64.encode(&AUTH)});
    json!({"prefixes": [prefix], "schemas": schemas, "subscription": json!({"endpoint": format!("https://push.test/{device}"), "keys": keys}).to_string()})
}

async fn subscribe(user: &User, device: &str, schemas: &[&str]) {
    user.send("POST", &path(user, VENDOR), subscription(device, &timeline(user, "main"), schemas))
        .await
        .expect(201);
}

/// Alice has a post, and notify timelines that only she reads and anyone writes to.
async fn alice_and_bob(server: &Server) -> [User; 2] {
    let [alice, bob] = server.users().await;
    let policy = published(
        "t/inline-read-write",
        json!({"isReadPublic": false, "isWritePublic": true, "reader": [], "writer": []}),
    );
    for profile in ["main", "work"] {
        alice.write(record(&timeline(&alice, profile)).policy(policy.clone())).await;
    }
    alice.put(&["post"]).await;
    [alice, bob]
}

fn reaction(alice: &User, schema: &str, number: u32) -> Draft {
    Draft::association(alice.key("post"), schema, number).distribute(timeline(alice, "main"))
}

async fn unread(user: &User) -> Value {
    user.get(&path(user, "any/counter")).await.expect(200).json()["content"]["count"].take()
}

#[tokio::test]
async fn each_device_is_told_of_what_others_do_by_a_uri_that_a_guest_can_resolve() {
    let (service, config) = PushService::start(true).await;
    let server = Server::with(config).await;
    let [alice, bob] = alice_and_bob(&server).await;
    for (device, schemas) in
        [("phone", &["like", "reply"][..]), ("laptop", &["like"]), ("laptop", &["reply"]), ("tablet", &[])]
    {
        subscribe(&alice, device, schemas).await;
    }
    // An older vendor id, which the app deletes once.
    alice.send("DELETE", &path(&alice, "world.concrnt.web"), Value::Null).await.expect(204);
    alice.write(reaction(&alice, "like", 0)).await;
    let like = bob.write(reaction(&alice, "like", 1)).await;

    let created_at = like.parse().unwrap().created_at.to_string();
    let payload = json!({"type": "notification", "uri": like.ccfs, "schema": "like", "author": bob.ccid(), "createdAt": created_at, "badge": 1});
    assert_eq!(
        service.pushes(&server).await,
        [("phone".into(), payload.clone()), ("tablet".into(), payload)]
    );
    server.guest().resolve(&like.ccfs.unwrap()).await.expect(200);

    alice.send("DELETE", &path(&alice, &format!("{VENDOR}/counter")), Value::Null).await.expect(204);
    eventually(async || !service.received.lock().unwrap().is_empty()).await;
    assert_eq!(service.received.lock().unwrap()[0].1["topic"], "counter-reset");
    assert_eq!(
        service.pushes(&server).await[2],
        ("tablet".into(), json!({"type": "counter-reset", "badge": 0}))
    );

    alice.get(&path(&alice, VENDOR)).await.expect(200);
    alice.send("DELETE", &path(&alice, VENDOR), Value::Null).await.expect(204);
    alice.get(&path(&alice, VENDOR)).await.expect(404);
    bob.write(reaction(&alice, "like", 2)).await;
    assert_eq!((service.pushes(&server).await, unread(&alice).await), (vec![], json!(1)));
}

#[tokio::test]
async fn the_counter_rises_once_for_each_new_row_by_someone_else_and_an_import_neither_counts_nor_pushes() {
    let (service, config) = PushService::start(true).await;
    let server = Server::with(config).await;
    let [alice, bob] = alice_and_bob(&server).await;
    let mention =
        || record(&bob.key("post")).distribute(timeline(&alice, "main")).distribute(timeline(&alice, "work"));
    let first = bob.sign(mention());
    for signed in [&first, &first, &bob.sign(mention()), &alice.sign(reaction(&alice, "like", 0))] {
        server.commit(signed).await.expect(200);
    }
    assert_eq!(unread(&alice).await, 2);

    subscribe(&alice, "phone", &[]).await;
    let line = json!(bob.sign(record(&format!("{}/imported", timeline(&alice, "main"))))).to_string();
    assert_eq!(
        server.send(alice.request("POST", "/api/v2/repository").body(line).unwrap()).await.json(),
        json!([])
    );
    assert_eq!((service.pushes(&server).await, unread(&alice).await), (vec![], json!(2)));
    for (user, method) in [(&bob, "GET"), (&bob, "DELETE"), (&server.guest(), "GET")] {
        user.send(method, &path(&alice, "any/counter"), Value::Null).await.expect(403);
    }
}

#[tokio::test]
async fn nothing_is_pushed_that_the_subscriber_may_not_read() {
    let (service, config) = PushService::start(true).await;
    let server = Server::with(config).await;
    let [alice, bob] = alice_and_bob(&server).await;
    let mallory = server.user().await;
    mallory.send("POST", &path(&mallory, VENDOR), subscription("spy", &alice.root(), &[])).await.expect(201);
    subscribe(&alice, "phone", &[]).await;

    alice.write(record(&alice.key("secret")).policy(private())).await;
    bob.write(record(&bob.key("secret")).policy(private()).distribute(timeline(&alice, "main"))).await;
    alice.put(&["public"]).await;
    let pushes = service.pushes(&server).await;
    assert_eq!(
        Vec::from_iter(pushes.iter().map(|(device, it)| (device.as_str(), &it["uri"]))),
        [("spy", &json!(alice.key("public")))]
    );
}

#[tokio::test]
async fn a_push_outlives_the_process_is_retried_for_its_device_alone_and_a_dead_device_is_dropped() {
    let (service, config) = PushService::start(false).await;
    let server = Server::with(config.clone()).await;
    let [alice, bob] = alice_and_bob(&server).await;
    for (device, statuses) in
        [("fine", vec![]), ("flaky", vec![429, 503]), ("gone", vec![410]), ("refusing", vec![400])]
    {
        subscribe(&alice, device, &[]).await;
        service.statuses.lock().unwrap().insert(device.into(), statuses);
    }
    bob.write(reaction(&alice, "like", 0)).await;
    let restarted = server.restarted(Config { runs_jobs: true, ..config }).await;
    assert_eq!(restarted.node.vapid_public_key(), server.node.vapid_public_key());
    assert_eq!(
        service.devices_pushed_to(&server).await,
        ["fine", "flaky", "flaky", "flaky", "gone", "refusing"]
    );

    bob.visiting(&restarted).write(reaction(&alice, "like", 1)).await;
    assert_eq!(service.devices_pushed_to(&server).await, ["fine", "flaky", "refusing"]);
}

#[tokio::test]
async fn a_push_from_before_a_restore_is_not_sent_and_the_oldest_of_seventeen_devices_goes() {
    let (service, config) = PushService::start(false).await;
    let server = Server::with(config).await;
    let [alice, bob] = alice_and_bob(&server).await;
    for number in 10..27 {
        subscribe(&alice, &number.to_string(), &[]).await;
    }
    bob.write(reaction(&alice, "like", 0)).await;
    server.tick();
    server.node.stored_settings().mark_restored().await.unwrap();
    bob.write(reaction(&alice, "like", 1)).await;
    server.node.start_jobs();
    assert_eq!(
        service.devices_pushed_to(&server).await,
        Vec::from_iter((11..27).map(|number| number.to_string()))
    );
}

#[tokio::test]
async fn a_device_that_watches_a_post_and_its_timeline_is_told_once() {
    let (service, config) = PushService::start(true).await;
    let server = Server::with(config).await;
    let [alice, bob] = alice_and_bob(&server).await;
    alice.send("POST", &path(&alice, VENDOR), subscription("phone", &alice.key(""), &[])).await.expect(201);
    bob.write(reaction(&alice, "like", 1)).await;
    assert_eq!(service.devices_pushed_to(&server).await, ["phone"]);
}

#[tokio::test]
async fn a_device_that_hangs_holds_up_no_other() {
    let (service, config) = PushService::start(true).await;
    let server = Server::with(config).await;
    let [alice, bob] = alice_and_bob(&server).await;
    for device in ["hanging", "phone"] {
        subscribe(&alice, device, &[]).await;
    }
    for number in 0..20 {
        bob.write(reaction(&alice, "like", number)).await;
    }
    eventually(async || service.received.lock().unwrap().len() == 20).await;
}

#[tokio::test]
async fn a_prefix_has_to_be_here_and_one_user_cannot_fill_a_namespace() {
    let [alice, bob] = Server::start().await.users().await;
    for (prefix, cause) in
        [("cckv://other.test/a".into(), "no namespace"), (bob.key(&"a".repeat(2048)), "2048 bytes")]
    {
        alice
            .send("POST", &path(&alice, VENDOR), subscription("phone", &prefix, &[]))
            .await
            .expect_error(400, cause);
    }
}

#[tokio::test]
async fn a_subscription_that_could_not_work_is_refused() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let good = subscription("phone", &alice.root(), &[]);
    bob.send("POST", &path(&alice, VENDOR), good.clone()).await.expect_error(403, "owner mismatch");
    let text = good["subscription"].as_str().unwrap();
    for (member, value, cause) in [
        ("prefixes", json!([]), "prefixes must not be empty"),
        ("prefixes", json!(["cckv://"]), "prefixes:"),
        ("subscription", json!(""), "subscription must not be empty"),
        ("subscription", json!(text.replace("https", "http")), "https"),
        ("subscription", json!(text.replace("p256dh", "other")), "p256dh"),
        ("subscription", json!(text.replace("CQkJ", "")), "auth"),
    ] {
        let mut body = good.clone();
        body[member] = value;
        alice.send("POST", &path(&alice, VENDOR), body).await.expect_error(400, cause);
    }
}

/// Decrypts with http-ece, and verifies the VAPID token with `cryptography`.
const RECEIVER: &str = r#"
import base64, json, sys, http_ece
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils
body, key, auth = (bytes.fromhex(text) for text in sys.argv[1:4])
token, vapid = (part.split("=", 1)[1] for part in sys.argv[4].removeprefix("vapid ").split(", "))
decode = lambda text: base64.urlsafe_b64decode(text + "==")
signed, signature = token.rsplit(".", 1)
signature = utils.encode_dss_signature(int.from_bytes(decode(signature)[:32]), int.from_bytes(decode(signature)[32:]))
ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), decode(vapid)).verify(signature, signed.encode(), ec.ECDSA(hashes.SHA256()))
payload = http_ece.decrypt(body, private_key=ec.derive_private_key(int.from_bytes(key), ec.SECP256R1()), auth_secret=auth)
claims = json.loads(decode(signed.split(".")[1]))
print(json.dumps([json.loads(payload)["badge"], claims["aud"], claims["sub"], vapid]))
"#;

#[tokio::test]
#[ignore = "needs Python with examples/requirements-dev.txt"]
async fn an_independent_receiver_reads_a_push() {
    let (service, config) = PushService::start(true).await;
    let server = Server::with(config).await;
    let [alice, bob] = alice_and_bob(&server).await;
    subscribe(&alice, "phone", &[]).await;
    bob.write(reaction(&alice, "like", 0)).await;
    eventually(async || !service.received.lock().unwrap().is_empty()).await;

    let (_, headers, body) = service.received.lock().unwrap().remove(0);
    assert!(headers["content-encoding"] == "aes128gcm" && headers.contains_key("ttl"));
    let arguments = [&body[..], &DEVICE_KEY, &AUTH].map(|bytes| HEXLOWER.encode(bytes));
    let read = json_lines(
        Command::new("python3")
            .args(["-c", RECEIVER])
            .args(arguments)
            .arg(headers["authorization"].to_str().unwrap()),
    );
    let vapid_key = alice.get("/.well-known/concrnt").await.json()["meta"]["vapidKey"].take();
    assert_eq!(read, [json!([1, "https://push.test", "mailto:admin@concrnt.test", vapid_key])]);
}

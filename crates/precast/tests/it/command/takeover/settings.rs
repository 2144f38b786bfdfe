//! What a takeover makes of the old server's add-ons, push and captcha.

use std::{fs, os::unix::fs::PermissionsExt};

use data_encoding::{BASE64, BASE64URL_NOPAD};
use precast_protocol::{Draft, SecretKey, Signer};
use serde_json::{Value, json};
use web_push_native::jwt_simple::algorithms::{ECDSAP256PublicKeyLike, ES256KeyPair};

use super::{Dump, TAKEOVER, take_over};
use crate::harness::*;

fn public_key(pair: &ES256KeyPair) -> String {
    BASE64URL_NOPAD.encode(&pair.public_key().public_key().to_bytes_uncompressed())
}

#[tokio::test]
async fn the_new_server_starts_with_them_all() {
    let (folder, bridge) = (tempfile::tempdir().unwrap(), Mock::start().await);
    let (folder, alice, mut dump) = (folder.path(), Signer::master(SecretKey::generate()), Dump::default());
    dump.sign(&alice, 0, Draft::entity("old.test"));
    dump.write(folder, &[&alice], "");
    bridge.set("/cc-info", json!({"endpoints": {"org.example.info": "/info"}}));
    bridge.set("/info", json!("from the bridge"));
    let subscription = |owner: &str| {
        let keys = json!({"p256dh": public_key(&ES256KeyPair::generate()), "auth": BASE64.encode(&[1; 16])});
        json!({
            "vendorID": "app", "owner": owner, "schemas": [], "prefixes": [format!("cckv://{owner}/notify")], "cdate": "",
            "subscription": json!({"endpoint": "https://push.test/1", "keys": keys}).to_string(),
        })
    };
    let stranger = Signer::master(SecretKey::generate());
    let lines = [subscription(alice.ccid().as_str()), subscription(stranger.ccid().as_str())];
    fs::write(folder.join("subscriptions.jsonl"), format!("{}\r\n{}\r\n", lines[0], lines[1])).unwrap();
    fails(&mut precast(folder, &format!("{TAKEOVER} --subscriptions subscriptions.jsonl")), "VAPID pair");

    // Its private key starts with a zero, which Go leaves out.
    let private_key = [7; 31];
    let vapid = public_key(&ES256KeyPair::from_bytes(&[&[0], &private_key[..]].concat()).unwrap());
    let (port, redis_port) =
        (bridge.url.rsplit(':').next().unwrap(), Wire::new().await.url.replace("http://", ""));
    let config = format!(
        "integrations:\n  vapidPublicKey: {vapid}\n  vapidPrivateKey: {}\n  captchaSiteKey: site\n\
         backends:\n  redisAddr: {redis_port}\n  redisDB: 2\n\
         services:\n  - {{name: bridge, host: 127.0.0.1, port: {port}, path: /bridge, injectCors: true, gone: false}}\n\
         additionalWellKnown:\n  a.json: {{type: json, value: {{b: null}}}}\n  c: {{type: json, value: '[1]'}}\n  \
         d.txt: {{type: string, value: hello}}\n  concrnt: {{type: string, value: x}}\n",
        BASE64.encode(&private_key),
    );
    fs::write(folder.join("config/30-more.yaml"), config).unwrap();
    for _ in 0..2 {
        let (reasons, notes) = take_over(folder, "--subscriptions subscriptions.jsonl");
        assert!(reasons.len() == 1 && reasons[0].contains("registered here"), "{reasons:?}");
        let left_behind = Vec::from_iter(notes.lines().filter(|line| line.starts_with("Not carried over")));
        assert!(left_behind.len() == 1 && left_behind[0].contains("additionalWellKnown.concrnt"), "{notes}");
        assert!(notes.contains("1 push subscriptions") && !notes.contains("hush"), "{notes}");
    }
    let file = folder.join("precast-data/precast.toml");
    assert!(fs::read_to_string(&file).unwrap().contains(&format!("redis = \"redis://{redis_port}/2\"")));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let process = Process::serve(folder, "--config precast-data/precast.toml");
    let get = async |target: &str| {
        http().get(format!("{}{target}", process.url)).send().await.unwrap().text().await.unwrap()
    };
    for (target, expected) in [
        ("/bridge/info", "\"from the bridge\""),
        ("/.well-known/a.json", "{\"b\":null}"),
        ("/.well-known/c", "[1]"),
        ("/.well-known/d.txt", "hello"),
    ] {
        assert_eq!(get(target).await, expected);
    }
    eventually(async || get("/.well-known/concrnt").await.contains("\"/bridge/info\"")).await;
    let meta = serde_json::from_str::<Value>(&get("/.well-known/concrnt").await).unwrap()["meta"].take();
    assert_eq!([&meta["vapidKey"], &meta["captchaSiteKey"]], [vapid.as_str(), "site"]);
    let claims = precast_protocol::Claims::new(
        alice.ccid().as_str(),
        "concrnt",
        "old.test",
        time("2200-01-01T00:00:00Z"),
    );
    let device = http()
        .get(format!("{}/api/v2/subscribe/{}/app", process.url, alice.ccid()))
        .bearer_auth(alice.token(&claims));
    assert!(device.send().await.unwrap().text().await.unwrap().contains("push.test/1"));
}

//! What an operator types to set a bridge up.

use std::fs;

use precast_protocol::{SecretKey, Signer};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn the_settings_file_mounts_an_add_on_that_is_called_even_offline() {
    let (folder, bridge) = (tempfile::tempdir().unwrap(), Mock::start().await);
    bridge.set("/cc-info", json!({"endpoints": {"org.example.info": "/ap/info"}}));
    bridge.set("/ap/info", json!("from the bridge"));
    let port = bridge.url.rsplit(':').next().unwrap();
    let settings = format!(
        "[well-known]\n'nostr.json' = {{ json = '{{\"a\": null}}' }}\n'security.txt'.text = 'Contact: me'\n\n\
         [[services]]\nname = 'bridge'\nhost = '127.0.0.1'\nport = {port}\npaths = ['/ap/', '/.well-known']\npreserve-path = true\n"
    );
    fs::write(folder.path().join("precast.toml"), settings).unwrap();
    let process = Process::serve(folder.path(), "--config precast.toml");
    let get = async |target: &str| {
        http().get(format!("{}{target}", process.url)).send().await.unwrap().text().await.unwrap()
    };
    assert_eq!(get("/ap/info").await, "\"from the bridge\"");
    assert_eq!(get("/.well-known/nostr.json").await, "{\"a\": null}");
    assert_eq!(get("/.well-known/security.txt").await, "Contact: me");
    eventually(async || get("/.well-known/concrnt").await.contains(r#""org.example.info":"/ap/info""#)).await;
}

#[test]
fn a_mistake_in_the_settings_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let service =
        |rest: &str| format!("[[services]]\nname = 'bridge'\nhost = 'localhost'\nport = 1\n{rest}\n");
    for (settings, cause) in [
        (service(""), "give `path` or `paths`"),
        (service("path = 'ap'"), "no mount point"),
        (service("path = '/ap/*'"), "no mount point"),
        (service("path = '/ap'\npreserve = true"), "unknown field `preserve`"),
        (service("path = '/ap'\nredis = 'redis://localhost'"), "unknown field `redis`"),
        (service("path = '/ap'").replace("localhost", "http://localhost"), "no http://"),
        (service("path = '/ap'") + &service("paths = ['/ap/']"), "are both at /ap/"),
        ("redis = 'localhost:6379'".into(), "redis: give a URL"),
        ("[well-known]\nconcrnt.text = ''".into(), "the discovery document"),
        ("[well-known]\na.json = '{'".into(), "well-known: \"a\""),
    ] {
        fs::write(folder.path().join("precast.toml"), settings).unwrap();
        refuses_to_serve(folder.path(), "--config precast.toml", cause);
    }
    assert!(!folder.path().join("precast-data").exists());
}

#[tokio::test]
async fn a_bridges_account_needs_no_invite_and_has_no_quota() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::serve(folder.path(), "--registration close --record-quota 1");
    let account = json_lines(&mut precast(folder.path(), "users create")).remove(0);
    let key = account["privateKey"].as_str().unwrap();
    let signer = Signer::master(key.parse::<SecretKey>().unwrap());
    assert_eq!(account["ccid"], signer.ccid().as_str());
    let client = precast_client::Client::builder(&process.url).signer(signer.clone()).build().unwrap();
    client.commit(&record(&format!("cckv://{}/inbox/1", signer.ccid()))).await.unwrap();

    fs::write(folder.path().join("bridge.key"), format!("\u{feff}{}\r\n", key.to_uppercase())).unwrap();
    let again = json_lines(&mut precast(folder.path(), "users create --key-file bridge.key"));
    assert_eq!(again, [json!({"ccid": account["ccid"]})]);
    assert_eq!(json_lines(&mut precast(folder.path(), "users")).len(), 1);
    fs::write(folder.path().join("bridge.key"), &key[1..]).unwrap();
    fails(&mut precast(folder.path(), "users create --key-file bridge.key"), "64 hex digits");
}

//! `precast serve` and `precast invite`.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    time::SystemTime,
};

use futures_util::StreamExt;
use precast_protocol::{Draft, SecretKey, Signer};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::harness::*;

async fn get(process: &Process, target: &str) -> Value {
    let response = http().get(format!("{}{target}", process.url)).send().await.unwrap();
    serde_json::from_slice(&response.bytes().await.unwrap()).unwrap()
}

async fn post(process: &Process, route: &str, body: &Value) -> u16 {
    http()
        .post(format!("{}/api/v2/{route}", process.url))
        .body(body.to_string())
        .send()
        .await
        .unwrap()
        .status()
        .as_u16()
}

#[tokio::test]
async fn the_defaults_make_an_invite_only_server_whose_commits_survive_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fails(&mut precast(folder, "invite"), "has `precast serve` run");
    let process = Process::serve(folder, "");
    let discovery = get(&process, "/.well-known/concrnt").await;
    assert_eq!((&discovery["domain"], &discovery["layer"]), (&json!("localhost"), &json!("concrnt-mainnet")));
    let key_file = folder.join("precast-data/server.key");
    assert_eq!(fs::metadata(&key_file).unwrap().permissions().mode() & 0o777, 0o600);

    let (alice, now) = (Signer::master(SecretKey::generate()), SystemTime::now().into());
    let mut application = json!(alice.sign(&Draft::entity("localhost"), now));
    assert_eq!(post(&process, "register", &application).await, 403);
    application["inviteToken"] = json!(succeeds(&mut precast(folder, "invite")));
    assert_eq!(post(&process, "register", &application).await, 200);
    let key = |path: &str| format!("cckv://{}/{path}", alice.ccid());
    for draft in [Draft::record(key("a"), "kept"), Draft::reference(key("link"), &key("a"))] {
        assert_eq!(post(&process, "commit", &json!(alice.sign(&draft, now))).await, 200);
    }
    drop(process);

    fails(
        &mut precast(folder, "serve --offline --listen 127.0.0.1:0 --domain other.test"),
        "domain localhost, not other.test",
    );
    let process = Process::serve(folder, "--domain LOCALHOST");
    assert_eq!(get(&process, "/.well-known/concrnt").await, discovery);
    assert_eq!(get(&process, &format!("/api/v2/resolve?uri={}", key("link"))).await["cckv"], key("a"));
    drop(process);

    fs::write(&key_file, SecretKey::generate().to_hex()).unwrap();
    fails(&mut precast(folder, "serve --offline --listen 127.0.0.1:0"), "Put the original key back");
    fs::remove_file(&key_file).unwrap();
    fails(&mut precast(folder, "serve --offline --listen 127.0.0.1:0"), "no server.key");
}

#[tokio::test]
async fn a_flag_outranks_a_variable_which_outranks_the_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("etc")).unwrap();
    let file = "\u{feff}# saved on Windows\r\ndata = 'here'\r\ndomain = 'file.test'\r\nlayer = 'file'\r\n\r\nregistration = 'Close'\r\n\
                demo = true\r\noffline = true\r\nno-rate-limit = true\r\nroute = ['a.test=http://127.0.0.1:1']\r\n";
    fs::write(folder.path().join("etc/precast.toml"), file).unwrap();
    let mut command = precast(folder.path(), "serve --config etc/precast.toml --domain flag.test");
    command.envs([
        ("PRECAST_DOMAIN", "variable.test"),
        ("PRECAST_LAYER", "variable"),
        ("PRECAST_DEMO", "0"),
        ("PRECAST_LISTEN", "127.0.0.1:0"),
    ]);
    let discovery = get(&Process::start(&mut command), "/.well-known/concrnt").await;
    assert_eq!(
        [&discovery["domain"], &discovery["layer"], &discovery["meta"]["registration"]],
        ["flag.test", "variable", "close"]
    );
    assert!(folder.path().join("etc/here/server.key").exists());
}

#[test]
fn a_bad_setting_is_named_and_nothing_is_made() {
    let folder = tempfile::tempdir().unwrap();
    for (arguments, file, cause) in [
        ("", "domian = 'a.test'", "c.toml, line 2: unknown field `domian`"),
        ("", "registration = 'maybe'", "open, invite and close"),
        ("--domain https://a.test", "", "not a host name"),
        ("--route a.test", "", "HOST=URL"),
        ("--route a.test=127.0.0.1:9", "", "http://"),
        ("--trusted-proxy nginx", "", "10.0.0.0/8"),
        ("--rate-limit-burst 5", "", "at least 1024"),
        ("--acme you", "", "one e-mail address"),
        ("--acme you@a.test", "", "offline and demo forbid"),
        ("--tls-cert a.pem", "", "both of tls-cert and tls-key"),
        ("--tls-cert a.pem --tls-key a.key", "", "tls-cert: a.pem"),
        ("", "log-format = 'xml'", "text and json"),
        ("--listen 8000", "", "cannot listen on \"8000\""),
    ] {
        fs::write(folder.path().join("c.toml"), format!("listen = '127.0.0.1:0'\n{file}")).unwrap();
        fails(&mut precast(folder.path(), &format!("serve --offline --config c.toml {arguments}")), cause);
    }
    fails(&mut precast(folder.path(), "serve --offline --config missing.toml"), "missing.toml");
    assert!(!folder.path().join("precast-data").exists());
}

#[tokio::test]
async fn sigterm_lets_a_request_under_way_finish() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::serve(folder.path(), "--registration open");
    let body = json!(
        Signer::master(SecretKey::generate()).sign(&Draft::entity("localhost"), SystemTime::now().into())
    )
    .to_string();
    let address = process.url.strip_prefix("http://").unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map(Result::unwrap);
    write!(
        stream,
        "POST /api/v2/register HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    )
    .unwrap();
    assert_eq!(lines.next().unwrap(), "HTTP/1.1 100 Continue");

    process.terminate();
    eventually(async || TcpStream::connect(address).is_err()).await;
    stream.write_all(body.as_bytes()).unwrap();
    assert_eq!(lines.nth(1).unwrap(), "HTTP/1.1 200 OK");
    assert!(process.wait().success());
}

#[tokio::test]
async fn the_demo_prints_a_query_and_a_batch_that_work_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let mut process = Process::start(
        precast(folder.path(), "serve --demo --listen 127.0.0.1:0").env("TMPDIR", folder.path()),
    );
    let tour = process.output_until("--B--'");
    let quoted: Vec<&str> = tour.split('\'').skip(1).step_by(2).collect();
    let [query, batch, content_type, body] = quoted[..] else { panic!("{tour}") };

    assert_eq!(
        get(&process, query.strip_prefix(&process.url).unwrap()).await["items"].as_array().unwrap().len(),
        3
    );
    let (name, value) = content_type.split_once(": ").unwrap();
    let answer = http()
        .post(batch)
        .header(name, value)
        .body(body.to_owned())
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(
        answer.contains("HTTP/1.1 200 OK") && answer.contains("/posts\"}") && answer.contains("HTTP/1.1 403"),
        "{answer}"
    );

    process.terminate();
    assert!(process.wait().success());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn sigterm_closes_realtime_sockets_with_1001() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::serve(folder.path(), "");
    let url = format!("{}/api/v2/realtime", process.url.replace("http", "ws"));
    let (mut socket, _) = tokio_tungstenite::connect_async(url).await.unwrap();
    process.terminate();
    let Message::Close(Some(frame)) = socket.next().await.unwrap().unwrap() else { panic!() };
    assert_eq!(u16::from(frame.code), 1001);
    assert!(process.wait().success());
}

#[cfg(target_os = "linux")]
#[test]
fn the_server_takes_no_transparent_huge_pages() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::serve(folder.path(), "");
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    assert!(status.contains("THP_enabled:\t0\n"), "{status}");
}

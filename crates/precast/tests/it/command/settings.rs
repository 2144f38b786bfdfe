//! Settings that would be misread, or published.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

async fn discovery(process: &Process) -> Value {
    let response = http().get(format!("{}/.well-known/concrnt", process.url)).send().await.unwrap();
    serde_json::from_slice(&response.bytes().await.unwrap()).unwrap()
}

#[test]
fn a_setting_or_a_password_below_meta_is_refused_by_its_line() {
    let folder = tempfile::tempdir().unwrap();
    for last_lines in [
        "\ndatabase = 'postgres://u:secret@127.0.0.1:1/x'",
        "\n  Rate_Limit = 5",
        "\nregistration = 'close'",
        "\ndatabse = 'postgres://u:secret@127.0.0.1:1,127.0.0.1:2/x'",
        "[meta.contact]\noffline = true",
    ] {
        fs::write(folder.path().join("c.toml"), format!("[meta]\nnickname = 'Ours'\n{last_lines}\n"))
            .unwrap();
        refuses_to_serve(folder.path(), "--config c.toml", "c.toml, line 4");
        let output = precast(folder.path(), "users --config c.toml").output().unwrap();
        assert!(!String::from_utf8_lossy(&output.stderr).contains("secret"));
    }
    refuses_to_serve(folder.path(), r#"--meta {"a":["https://u:secret@a.test"]}"#, "password");
    assert!(!folder.path().join("precast-data").exists());
}

#[tokio::test]
async fn meta_is_published_as_it_was_written() {
    let folder = tempfile::tempdir().unwrap();
    let file = "[meta]\nsince = 2026-08-01\nevents = [{ at = 2026-08-01T12:00:00Z, domain = 'a.test' }]\nseats = 300\n";
    fs::write(folder.path().join("c.toml"), file).unwrap();
    let meta = discovery(&Process::serve(folder.path(), "--config c.toml")).await["meta"].take();
    assert_eq!(
        [&meta["since"], &meta["events"], &meta["seats"]],
        [&json!("2026-08-01"), &json!([{"at": "2026-08-01T12:00:00Z", "domain": "a.test"}]), &json!(300)]
    );
}

#[tokio::test]
async fn every_empty_variable_is_unset() {
    let folder = tempfile::tempdir().unwrap();
    let help = succeeds(&mut precast(folder.path(), "serve --help"));
    let names = help.split("[env:").skip(1).map(|rest| rest.trim_start().split(['=', ']']).next().unwrap());
    let empty: Vec<(&str, &str)> = names.chain(["PRECAST_LOG"]).map(|name| (name, "")).collect();
    assert!(empty.len() > 25);
    fs::write(folder.path().join("c.toml"), "registration = 'close'").unwrap();
    let mut command = precast(folder.path(), "serve --offline --listen 127.0.0.1:0 --config c.toml");
    let process = Process::start(command.envs(empty.clone()));
    let discovery = discovery(&process).await;
    assert_eq!([&discovery["layer"], &discovery["meta"]["registration"]], ["concrnt-mainnet", "close"]);
    succeeds(precast(folder.path(), "users list").envs(empty.clone()));
    succeeds(precast(folder.path(), &format!("query --prefix cckv:// --server {}", process.url)).envs(empty));

    fs::write(folder.path().join("c.toml"), "layer = ''").unwrap();
    refuses_to_serve(folder.path(), "--config c.toml --data other", "a layer has a name");
}

#[tokio::test]
async fn the_layer_changes_only_with_a_flag() {
    let folder = tempfile::tempdir().unwrap();
    drop(Process::serve(folder.path(), ""));
    refuses_to_serve(folder.path(), "--layer concrnt-mainet", "--change-layer");
    drop(Process::serve(folder.path(), "--layer ours --change-layer"));
    refuses_to_serve(folder.path(), "", r#"the layer "ours""#);
    assert_eq!(discovery(&Process::serve(folder.path(), "--layer ours")).await["layer"], "ours");
}

#[test]
fn a_misspelt_variable_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let mut serve = precast(folder.path(), "serve --offline --config missing.toml");
    fails(serve.env("PRECAST_REGISTRATON", "close"), "PRECAST_REGISTRATON is no setting");
}

//! `watch`, `export`, `import` and `token`, and the settings for a public site.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use super::client::Session;
use crate::harness::*;

#[test]
fn watch_gives_each_record_once_across_a_restart() {
    let mut session = Session::start();
    succeeds(&mut session.run("put d/before 0"));
    succeeds(&mut session.run("put other 0"));
    let mut watch =
        session.run("watch d/ --since 1h").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let root = session.root.clone();
    let mut expect = |kind: &str, path: &str| {
        let event: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        assert_eq!((&event["type"], &event["uri"]), (&json!(kind), &json!(format!("{root}/{path}"))));
        assert_eq!(event["documents"].as_object().unwrap().len(), usize::from(kind == "created"));
    };
    expect("created", "d/before");
    succeeds(&mut session.run("put d/live 1 --policy private"));
    expect("created", "d/live");
    succeeds(&mut session.run("rm d/live"));
    expect("deleted", "d/live");

    // The same data goes on at another address, where the watcher cannot see it.
    let address = session.process.url.strip_prefix("http://").unwrap().to_owned();
    session.process.kill();
    session.process = Process::serve(session.folder.path(), "");
    succeeds(&mut session.run("put d/missed 2"));
    succeeds(&mut session.run("rm d/before"));
    session.process.kill();
    session.process =
        Process::start(&mut precast(session.folder.path(), &format!("serve --offline --listen {address}")));
    expect("created", "d/missed");
    expect("deleted", "d/before");
    succeeds(&mut session.run("put d/after 3"));
    expect("created", "d/after");
    watch.kill().unwrap();
    watch.wait().unwrap();
}

#[test]
fn an_export_is_imported_at_another_server() {
    let session = Session::start();
    for arguments in
        ["put a 1 --policy private", "put b 2 --distributes home", "put c 3", "rm c", "export backup.jsonl"]
    {
        succeeds(&mut session.run(arguments));
    }
    let backup = fs::read_to_string(session.folder.path().join("backup.jsonl")).unwrap();
    assert_eq!((backup.lines().count(), &backup), (6, &succeeds(&mut session.run("export"))));

    let other = Process::serve(session.folder.path(), "--data other --registration open");
    let there = |arguments: &str| session.run(&format!("{arguments} --server {}", other.url));
    succeeds(&mut there("register"));
    fails(feeding(&mut there("import"), &format!("{backup}{{}}")), "line 7");
    fails(
        feeding(&mut there("import"), &backup.replace("value\\\":1", "value\\\":9")),
        "1 of 6 lines were refused",
    );
    succeeds(&mut there("import backup.jsonl"));
    assert_eq!(json_lines(&mut there("tree")), json_lines(&mut session.run("tree")));
}

#[tokio::test]
async fn a_system_token_reads_the_whole_log() {
    let session = Session::start();
    succeeds(&mut session.run("put a MARKER --policy private"));
    let token = succeeds(&mut session.guest("token"));
    for (token, is_shown) in [(token.trim(), true), ("none", false)] {
        let log = http()
            .get(format!("{}/api/v2/replication", session.process.url))
            .bearer_auth(token)
            .send()
            .await
            .unwrap();
        assert_eq!(log.text().await.unwrap().contains("MARKER"), is_shown);
    }
}

#[tokio::test]
async fn an_operator_brings_a_web_app_texts_and_a_name() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("app/assets")).unwrap();
    for (path, content) in [
        ("app/index.html", "<p>app"),
        ("app/assets/a.js", "script"),
        ("app/.env", "secret"),
        ("tos.txt", "our terms"),
        ("c.toml", "web-root = 'app'\n[meta]\nnickname = 'Ours'"),
    ] {
        fs::write(folder.path().join(path), content).unwrap();
    }
    let process = Process::serve(folder.path(), "--config c.toml --texts .");
    for (path, status, content) in [
        ("/", 200, "<p>app"),
        ("/register?document=x", 200, "<p>app"),
        ("/assets/a.js", 200, "script"),
        ("/..%2fc.toml", 404, "no such route"),
        ("/%2eenv", 404, "no such route"),
        ("/api/v2/nothing", 404, "no such route"),
        ("/.well-known/nothing", 404, "no such route"),
        ("/.well-known/concrnt", 200, "\"nickname\":\"Ours\""),
        ("/explore", 200, "as a guest sees it"),
        ("/tos", 200, "our terms"),
        ("/code-of-conduct", 200, "Code of conduct"),
        ("/register-template", 200, "\"object\""),
        ("/robots.txt", 200, "Allow: /api/v2/replication"),
    ] {
        let response = http().get(format!("{}{path}", process.url)).send().await.unwrap();
        assert_eq!(response.status(), status, "{path}");
        assert!(response.text().await.unwrap().contains(content), "{path}");
    }
    fs::write(folder.path().join("register-template.json"), "{").unwrap();
    for (arguments, cause) in [
        ("--web-root .", "no index.html"),
        ("--texts app", "has none of"),
        ("--texts .", "register-template.json"),
    ] {
        fails(
            &mut precast(folder.path(), &format!("serve --offline --listen 127.0.0.1:0 {arguments}")),
            cause,
        );
    }
}

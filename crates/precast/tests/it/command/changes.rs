//! `search` and `changes`.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use super::client::Session;
use crate::{client::Front, harness::*};

fn summary(change: &Value) -> String {
    format!(
        "{} {}",
        change["type"].as_str().unwrap(),
        change["uri"].as_str().unwrap_or_default().rsplit('/').next().unwrap()
    )
}

#[test]
fn search_prints_a_page_or_all_or_a_count() {
    let session = Session::start();
    let lines = (0..30).map(|n| {
        json!({"key": format!("t/{n}"), "value": {"n": n, "title": if n % 2 == 0 { "Buy milk" } else { "Sell hay" }}})
            .to_string()
            + "\n"
    });
    succeeds(feeding(&mut session.run("put --from -"), &lines.collect::<String>()));
    says(&mut session.run("search --parent t MILK buy"), "add --all");
    assert_eq!(json_lines(&mut session.run("search --parent t milk --all")).len(), 15);
    assert_eq!(
        json_lines(&mut session.run("search --prefix t/ --where @.value.n<7 hay --count")),
        [json!({"count": 3})]
    );
    fails(&mut session.run("search --parent t --where @.value.n="), "at position 10");
}

#[test]
fn changes_resumes_after_a_kill_and_starts_again_after_a_restore() {
    let mut session = Session::start();
    let changes = |session: &Session| {
        Vec::from_iter(json_lines(&mut session.run("changes t/ --state t.state")).iter().map(summary))
    };
    succeeds(&mut session.run("put t/a 1"));
    let mut following =
        Running(session.run("changes t/ --state t.state --follow").stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(following.0.stdout.take().unwrap())
        .lines()
        .map(|line| summary(&serde_json::from_str(&line.unwrap()).unwrap()));
    assert_eq!(lines.next().unwrap(), "put a");
    succeeds(&mut session.run("put t/b 2 --policy private"));
    assert_eq!(lines.next().unwrap(), "put b");
    drop(following);

    succeeds(&mut session.run("rm t/a"));
    // The kill may have come between printing and saving.
    assert_eq!(
        Vec::from_iter(changes(&session).into_iter().skip_while(|line| line == "put b")),
        ["delete a"]
    );
    assert_eq!(changes(&session), [""; 0]);

    succeeds(&mut precast(session.folder.path(), "backup saved"));
    succeeds(&mut precast(session.folder.path(), "restore saved --data restored"));
    session.process = Process::serve(session.folder.path(), "--data restored");
    assert_eq!(changes(&session), ["reset ", "put b"]);
}

#[test]
fn a_state_file_is_kept_for_its_own_prefix_and_reader() {
    let session = Session::start();
    succeeds(&mut session.run("changes t/ --state t.state"));
    fails(&mut session.run("changes u/ --state t.state"), "give that prefix and identity");
    fails(
        &mut session.guest(&format!("changes {}/t/ --state t.state", session.root)),
        "give that prefix and identity",
    );
    // As a kill during the first page leaves it.
    let state = session.folder.path().join("t.state");
    let mut saved: Value = serde_json::from_slice(&fs::read(&state).unwrap()).unwrap();
    saved["token"] = Value::Null;
    fs::write(&state, saved.to_string()).unwrap();
    assert_eq!(json_lines(&mut session.run("changes t/ --state t.state")), [json!({"type": "reset"})]);

    let key_file = fs::read(session.folder.path().join("me.json")).unwrap();
    fails(&mut session.run("changes t/ --state me.json"), "no state file");
    assert_eq!(fs::read(session.folder.path().join("me.json")).unwrap(), key_file);
}

#[tokio::test]
async fn a_stopping_server_answers_those_who_wait() {
    let session = Session::start();
    let url = format!("{}/api/v2/changes?parent={}&wait=60", session.process.url, session.root);
    let stop_later = async {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        session.process.terminate();
    };
    assert_eq!(tokio::join!(http().get(url).send(), stop_later).0.unwrap().status(), 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_without_these_routes_is_named_as_such() {
    let server = Server::start().await;
    let (front, folder) = (Front::without_additions(&server).await, tempfile::tempdir().unwrap());
    for (command, name) in [("search --prefix cckv:// a", "search"), ("changes cckv://a.test/", "changes")] {
        fails(
            &mut precast(folder.path(), &format!("{command} --server {}", front.url)),
            &format!("does not offer precast.{name}"),
        );
    }
}

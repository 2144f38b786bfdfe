//! `commit`, `api`, `identity token`, `policy explain`, and the reads of a whole server.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Read},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::client::Session;
use crate::harness::*;

#[test]
fn commit_signs_any_document_and_keeps_the_checks_of_put_and_rm() {
    let session = Session::start();
    let commit = |flags: &str, document: Value| {
        let mut command = session.run(&format!("commit {flags}"));
        feeding(&mut command, &format!("\u{feff}{document:#}\r\n"));
        command
    };
    let stored = json_lines(&mut commit("", json!({"key": "a", "value": 1, "extra": true}))).remove(0);
    assert!(
        stored["cckv"] == format!("{}/a", session.root)
            && stored["document"].as_str().unwrap().contains("extra")
    );
    succeeds(&mut commit(
        "",
        json!({"kind": "association", "associate": "a", "schema": "star", "value": {}}),
    ));
    assert_eq!(
        succeeds(&mut session.guest(&format!("api association-counts?uri={}/a", session.root))),
        r#"{"star":1}"#
    );
    let signed = succeeds(&mut commit("--dry-run", json!({"key": "later", "value": 2})));
    fails(&mut session.run("get later"), "404");
    succeeds(feeding(&mut session.guest("commit"), &signed));
    assert_eq!(succeeds(&mut session.run("get later --value")), "2\n");

    session.quietly(&["put diary/1 x"]);
    succeeds(&mut session.run("share diary --nobody"));
    fails(&mut commit("", json!({"key": "diary", "value": 1})), "would make it so");
    fails(&mut commit("", json!({"kind": "delete", "value": "diary"})), "protects the records below");
    fails(&mut commit("", json!({"key": "a", "value": 1, "author": "someone"})), "the signer is");
    fails(&mut commit("", json!({"key": "b", "value": 1, "polciy": "private"})), "is not `policy`");
    succeeds(&mut commit("", json!({"key": "b", "value": 1, "policy": "private"})));
    succeeds(&mut commit(
        "",
        json!({"key": "club", "value": 1, "policy": published("t/restrict-readers", json!({"entities": []}))}),
    ));
    fails(&mut commit("", json!({"key": "club", "value": 2})), "would make it so");
    assert!(!session.is_public("diary/1") && !session.is_public("b"));
}

#[tokio::test]
async fn api_and_token_act_as_the_user() {
    let session = Session::start();
    let ccid = &session.root["cckv://".len()..];
    for path in ["register", "/api/v2/register", "api/v2/register"] {
        assert!(succeeds(&mut session.run(&format!("api {path}"))).contains(ccid));
    }
    fails(&mut session.guest("api register"), "403");
    assert!(succeeds(&mut session.guest("api -i owners")).starts_with("HTTP/1.1 200 OK\n"));
    let report = json!({"target": session.root, "body": "spam"}).to_string();
    succeeds(feeding(&mut session.run("api abuse --input -"), &report));

    let token = succeeds(&mut session.run("identity token"));
    let answer = http()
        .get(format!("{}/api/v2/register", session.process.url))
        .bearer_auth(token.trim_end())
        .send()
        .await;
    assert!(answer.unwrap().text().await.unwrap().contains(ccid));
}

#[test]
fn explain_succeeds_whatever_the_verdict() {
    let session = Session::start();
    succeeds(&mut session.run("share diary --nobody"));
    let verdict = |command: &mut Command| json_lines(command).remove(0)["verdict"].clone();
    assert_eq!(verdict(&mut session.run("policy explain diary/1 --as guest")), "refused");
    assert_eq!(verdict(&mut session.run("policy explain diary/1 --action create")), "permitted");
    assert_eq!(verdict(&mut session.guest(&format!("policy explain {}/diary", session.root))), "refused");
}

#[test]
fn ls_tree_and_watch_take_the_whole_server() {
    let session = Session::start();
    let bob = session.join("bob");
    session.quietly(&["put t {}"]);
    succeeds(&mut session.as_user("bob", "put diary 1 --policy private"));
    let keys = |mut command: Command| {
        Vec::from_iter(json_lines(&mut command).iter().map(|item| item["cckv"].clone()))
    };
    assert_eq!(keys(session.guest("ls cckv://")), [json!(session.root)]);
    assert!(keys(session.as_user("bob", "ls cckv://")).contains(&json!(format!("cckv://{bob}"))));
    assert_eq!(keys(session.guest("tree cckv://")), [session.root.clone(), format!("{}/t", session.root)]);

    let mut watch = Running(
        session.guest("watch cckv://").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
    );
    assert!(
        BufReader::new(watch.0.stderr.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap()
            .starts_with("Watching")
    );
    succeeds(&mut session.run("put post Hello --distributes t"));
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let row: Value =
        serde_json::from_str(&lines.find(|line| line.contains("reference.json")).unwrap()).unwrap();
    let target =
        &row["documents"][row["uri"].as_str().unwrap()]["references"][format!("{}/post", session.root)];
    assert!(target["document"].as_str().unwrap().contains("Hello"), "{row}");
}

#[test]
fn an_interrupted_query_goes_on_from_its_cursor_through_records_that_share_milliseconds() {
    let session = Session::with("--no-rate-limit");
    let lines = String::from_iter(
        (0..1500).map(|number| format!("{}\n", json!({"key": format!("n/{number}"), "value": number}))),
    );
    let stored = json_lines(feeding(&mut session.run("put --from -"), &lines));
    assert_eq!(stored.len(), 1500);

    // A full pipe holds it up, so the signal comes before the end.
    let query = "query --parent n --order asc --all";
    let mut first =
        Running(session.run(query).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let (mut printed, mut notes, mut output) =
        (String::new(), String::new(), BufReader::new(first.0.stdout.take().unwrap()));
    output.read_line(&mut printed).unwrap();
    succeeds(Command::new("kill").args(["-INT", &first.0.id().to_string()]));
    output.read_to_string(&mut printed).unwrap();
    first.0.stderr.take().unwrap().read_to_string(&mut notes).unwrap();
    assert!(!first.0.wait().unwrap().success());
    let cursor = notes.split_once("--cursor ").unwrap().1.lines().next().unwrap();
    printed += &succeeds(&mut session.run(&format!("{query} --cursor {cursor}")));

    let documents = printed
        .lines()
        .map(|line| serde_json::from_str::<precast_protocol::SignedDocument>(line).unwrap().parse().unwrap());
    let documents = Vec::from_iter(documents);
    assert!(documents.iter().map(|it| it.value.clone()).eq((0..1500).map(Value::from)));
    assert_eq!(BTreeSet::from_iter(documents.iter().map(|it| it.created_at)).len(), 1500);
    assert!(documents.iter().any(|it| it.created_at.unix_nanos() % 1_000_000 != 0));
    fails(
        &mut session.run(&format!("query --parent other --all --cursor {cursor}")),
        "not from this listing",
    );
}

//! `post`, `reply`, `like`, `follow`, `timeline` and `notifications`.

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::client::Session;
use crate::harness::*;

fn key_of(command: &mut Command) -> String {
    json_lines(command)[0]["cckv"].as_str().unwrap().into()
}

/// The type and the text of each entry.
fn entries(command: &mut Command) -> Vec<String> {
    let line = |entry: &Value| {
        format!("{} {}", entry["type"].as_str().unwrap(), entry["text"].as_str().unwrap_or("-"))
    };
    json_lines(command).iter().map(line).collect()
}

fn document(signed: &Value) -> Value {
    serde_json::from_str(signed["document"].as_str().unwrap()).unwrap()
}

#[test]
fn each_writes_what_the_app_does_and_can_be_undone() {
    let session = Session::start();
    let (me, bob) = (session.root["cckv://".len()..].to_owned(), session.join("bob"));
    let profile = |ccid: &str, rest: &str| format!("cckv://{ccid}/concrnt.world/profiles/main/{rest}");
    fs::write(session.folder.path().join("a.png"), "not looked at").unwrap();
    let posted =
        json_lines(feeding(&mut session.run("post - --attach a.png"), "Hello\r\nthere\r\n")).remove(0);
    let (key, post) = (posted["cckv"].as_str().unwrap(), document(&posted));
    assert_eq!(
        [&post["schema"], &post["value"]["body"], &post["value"]["medias"][0]["mediaType"]],
        ["https://schema.concrnt.world/m/media.json", "Hello\nthere", "image/png"]
    );
    assert_eq!(post["distributes"], json!([profile(&me, "home-timeline")]));

    let reply = key_of(&mut session.as_user("bob", &format!("reply {key} Hi")));
    let like = document(&json_lines(&mut session.as_user("bob", &format!("like {key}")))[0]);
    assert_eq!(
        like["distributes"],
        json!([profile(&bob, "activity-timeline"), profile(&me, "notify-timeline")])
    );
    says(&mut session.as_user("bob", &format!("like {key}")), "already");
    succeeds(&mut session.as_user("bob", &format!("follow {me} --watch")));
    assert_eq!(entries(&mut session.run("notifications")), ["follow -", "like -", "reply Hi"]);
    assert_eq!(
        succeeds(&mut session.guest(&format!("query --parent {}", profile(&me, "notify-timeline")))),
        ""
    );
    assert_eq!(json_lines(&mut session.run("notifications"))[2]["uri"], reply);
    assert_eq!(entries(&mut session.as_user("bob", "timeline")), ["reply Hi", "post Hello\nthere"]);
    assert_eq!(entries(&mut session.guest(&format!("timeline {bob}"))), ["reply Hi"]);
    says(&mut session.as_user("bob", "timeline --limit 1"), "There is more");

    fails(&mut session.as_user("bob", &format!("post --undo {key}")), "not yours");
    for undo in [format!("like {key}"), format!("reply {key}"), format!("follow {me} --watch")] {
        succeeds(&mut session.as_user("bob", &format!("{undo} --undo")));
    }
    fails(&mut session.as_user("bob", &format!("like {key} --undo")), "have not liked");
    assert_eq!(succeeds(&mut session.guest(&format!("api association-counts -f uri={key}"))), "{}");
    assert_eq!(entries(&mut session.as_user("bob", "timeline")), [""; 0]);
    succeeds(&mut session.run(&format!("post --undo {key}")));
    assert_eq!(entries(&mut session.run("timeline")), [""; 0]);
}

#[test]
fn a_post_for_a_closed_community_and_its_replies_stay_there() {
    let session = Session::start();
    let bob = session.join("bob");
    succeeds(&mut session.run("put club {} --policy write-public"));
    succeeds(&mut session.run(&format!("share club --with {bob}")));
    fails(&mut session.run("post secret --to clbu"), "nothing was posted");
    let key = key_of(&mut session.run("post secret --to club"));
    let reply = key_of(&mut session.as_user("bob", &format!("reply {key} too")));
    for key in [&key, &reply] {
        fails(&mut session.guest(&format!("get {key}")), "403");
    }
    assert_eq!(entries(&mut session.run("timeline")), ["post secret"]);

    fails(&mut session.run(&format!("post x --to {key}")), "is no timeline");
    succeeds(&mut session.as_user("bob", "put open {}"));
    fails(&mut session.run(&format!("post x --to {bob}/open")), "does not let you post");
    says(&mut session.as_user("bob", &format!("reply {key} aloud --to open")), "your reply is");
}

#[test]
fn they_reach_users_of_another_server() {
    let ports = [free_port(), free_port()];
    let routes = format!("a.test=http://127.0.0.1:{},b.test=http://127.0.0.1:{}", ports[0], ports[1]);
    let folder = tempfile::tempdir().unwrap();
    let run = |name: &str, arguments: &str| {
        precast(
            folder.path(),
            &format!("--connect-to {routes} --server {name}.test --identity {name}.json {arguments}"),
        )
    };
    let [(_a, alice), (_b, bob)] = [("a", ports[0]), ("b", ports[1])].map(|(name, port)| {
        let flags = format!(
            "--data {name} --domain {name}.test --registration open --route {}",
            routes.replace(',', " --route ")
        );
        let process = Process::start(&mut precast(
            folder.path(),
            &format!("serve --offline --listen 127.0.0.1:{port} {flags}"),
        ));
        succeeds(&mut run(name, "identity new"));
        (process, json_lines(&mut run(name, "register"))[0]["ccid"].as_str().unwrap().to_owned())
    });
    let key = key_of(&mut run("a", "post Hello"));
    fails(&mut run("b", &format!("like {key}")), "@<its domain>");
    succeeds(&mut run("b", &format!("follow {alice}@a.test --watch")));
    succeeds(&mut run("b", &format!("like {key}")));
    succeeds(&mut run("b", &format!("reply {key} Hi")));
    assert_eq!(entries(&mut run("b", "timeline")), ["reply Hi", "post Hello"]);
    block_on(eventually(async || {
        entries(&mut run("a", "notifications")) == ["reply Hi", "like -", "follow -"]
    }));
    assert_eq!(json_lines(&mut run("a", "notifications"))[0]["author"], bob);
    let club = format!("{alice}/club");
    succeeds(&mut run("a", "put club {} --policy write-public"));
    succeeds(&mut run("a", &format!("share club --with {bob}")));
    fails(&mut run("b", &format!("post secret --to {club}")), "would show the post to everyone");
    fails(
        &mut run("b", &format!("post x --to {alice}/concrnt.world/profiles/main/home-timeline")),
        "does not let you",
    );
    succeeds(&mut run("b", &format!("reply {key} Hi --undo")));
    succeeds(&mut run("b", &format!("like {key} --undo")));
    assert_eq!(entries(&mut run("a", "notifications")), ["follow -"]);
}

#[test]
fn a_long_timeline_is_read_past_the_servers_page_and_past_locked_posts() {
    let session = Session::start();
    let line = |number: usize| {
        let policy = if number.is_multiple_of(3) { "private" } else { "none" };
        format!(
            "{}\n",
            json!({"key": format!("posts/{number}"), "value": {"body": number.to_string()}, "policy": policy})
        )
    };
    succeeds(&mut session.run("put t {}"));
    succeeds(feeding(
        &mut session.run("put --from - --distributes t"),
        &String::from_iter((0..150).map(line)),
    ));
    let expected = Vec::from_iter(
        (0..150).rev().filter(|number| number % 3 != 0).map(|number| format!("record {number}")),
    );
    assert_eq!(entries(&mut session.guest(&format!("timeline {}/t --limit 500", session.root))), expected);

    let verify = format!("query --parent {}/t --all --verify", session.root);
    assert_eq!(json_lines(&mut session.guest(&verify)).len(), 100);
    says(&mut session.guest(&verify), "not verified: 50");
}

#[test]
fn what_a_stranger_writes_steers_no_command() {
    let session = Session::start();
    session.join("bob");
    let (root, key) = (&session.root, key_of(&mut session.run("post -5°C")));
    session.quietly(&["put announcements {}"]);
    let commit = |document: Value| {
        json_lines(feeding(&mut session.as_user("bob", "commit"), &document.to_string())).remove(0)
    };
    let notify = format!("{root}/concrnt.world/profiles/main/notify-timeline");
    let (schema, value) =
        ("https://schema.concrnt.world/a/reply.json", json!({"targetURI": "cckv://localhost"}));
    commit(
        json!({"kind": "association", "associate": key, "schema": schema, "value": value, "distributes": [notify]}),
    );
    assert_eq!(entries(&mut session.run("notifications")), ["reply -"]);

    let bait = commit(json!({"key": "bait", "value": {}, "distributes": [format!("{root}/announcements")]}));
    succeeds(&mut session.run(&format!("reply {} Hi", bait["cckv"].as_str().unwrap())));
    assert_eq!(session.paths("ls announcements"), [""; 0]);
}

#[test]
fn undo_deletes_only_what_the_same_command_has_written() {
    let session = Session::start();
    fs::write(session.folder.path().join("a.png"), "not looked at").unwrap();
    let key = key_of(&mut session.run("post first"));
    let reply = key_of(&mut session.run(&format!("reply {key} second")));
    for command in [
        format!("reply {reply} --attach a.png"),
        format!("reply {reply} third --attach a.png"),
        "post fourth".into(),
    ] {
        succeeds(&mut session.run(&command));
        succeeds(&mut session.run(&format!("{command} --undo")));
    }
    assert_eq!(entries(&mut session.run("timeline")), ["reply second", "post first"]);
    succeeds(&mut session.run(&format!("post {key}")));
    fails(&mut session.run(&format!("post {key} --undo")), "also the text of");
    fails(&mut session.run("post --tol"), "no flag");
    fails(&mut session.run("timeline nowhere"), "no timeline");
    fails(&mut session.run(&format!("follow --undo {}", session.join("bob"))), "do not follow");
}

//! No command publishes a record, or leaves it public against its author's wish, without saying so.

use serde_json::{Value, json};

use super::client::Session;
use crate::harness::*;

/// Hides a record and all below it, as the official client locks a profile.
fn lock(readers: &[&str]) -> Value {
    let mut lock = published("t/restrict-readers", json!({"entities": readers}));
    lock["entries"][0]["defaults"] = json!({"record:read": "no"});
    lock
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

#[test]
fn private_covers_one_record_and_a_write_that_seems_to_expect_more_is_told() {
    let session = Session::start();
    session.quietly(&["put diary x --policy private", "put diary/0 x --policy private", "put notes/1 x"]);
    says(&mut session.run("put diary/1 secret"), "precast share");
    assert!(session.is_public("diary/1"));
    says(&mut session.run("put notes x --policy private"), "covers only the record itself");

    let file = lines(&[
        json!({"key": "log", "value": 0, "policy": "private"}),
        json!({"key": "log/1", "value": 1}),
        json!({"key": "log/deep/2", "value": 2}),
    ]);
    let said = notes(feeding(&mut session.run("put --from -"), &file));
    assert_eq!(said.matches("/log is private").count(), 1, "{said}");

    let only_below = published("t/restrict-readers", json!({"entities": []}));
    says(&mut session.run(&format!("put inbox x --policy {only_below}")), "not that record");
}

#[test]
fn put_keeps_a_stored_policy_unless_one_is_given() {
    let session = Session::start();
    session.quietly(&["put k one --policy private", "put k two"]);
    assert!(!session.is_public("k"));
    assert_eq!(json_lines(&mut session.run("get k --value")), ["two"]);

    let file = lines(&[
        json!({"key": "k", "value": 3}),
        json!({"key": "new", "value": 1, "policy": "private"}),
        json!({"key": "new", "value": 2}),
    ]);
    succeeds(feeding(&mut session.run("put --from -"), &file));
    assert!(!session.is_public("k") && !session.is_public("new"));

    says(&mut session.run("put k four --policy none"), "becomes readable by everyone");
    succeeds(feeding(&mut session.run("put --from -"), r#"{"key": "new", "value": 3, "policy": "None"}"#));
    assert!(session.is_public("k") && session.is_public("new"));
}

#[test]
fn an_edit_keeps_the_timeline_that_hides_a_post_and_no_other() {
    let session = Session::start();
    succeeds(&mut session.run(&format!("put club x --policy {}", lock(&[]))));
    session.quietly(&[
        "put open x",
        "put p/1 a --distributes club",
        "put p/2 a --distributes open",
        "put p/2 b",
    ]);
    assert_eq!(session.paths("ls open").len(), 0);
    for delete_first in [false, true] {
        if delete_first {
            // Its policy goes on governing, and can no longer be read.
            succeeds(&mut session.run("rm club*"));
        }
        says(&mut session.run("put p/1 b"), "stays in its timelines");
        assert!(!session.is_public("p/1"));
    }
    says(&mut session.run("put p/1 c --distributes open"), "becomes readable by everyone");
    says(
        &mut session.run("put p/3 a --policy private --distributes cckv://far.test/t"),
        "whatever its policy",
    );
}

#[test]
fn a_new_policy_that_opens_what_is_below_is_refused_or_said() {
    let session = Session::start();
    succeeds(&mut session.run(&format!("put diary x --policy {}", lock(&[]))));
    session.quietly(&["put diary/1 secret", "put diary y"]);
    fails(&mut session.run("put diary z --policy private"), "records below");
    assert!(!session.is_public("diary/1"));
    says(&mut session.run("put diary z --policy write-public"), "records below");
    assert!(session.is_public("diary/1"));
}

#[test]
fn a_record_that_its_author_cannot_read_does_not_lose_its_policy() {
    let session = Session::start();
    session.join("bob");
    session.quietly(&["put box x --policy write-public"]);
    let put = |flags: &str| session.as_user("bob", &format!("put {}/box/1 x {flags}", session.root));
    succeeds(&mut put("--policy private"));
    fails(&mut put(""), "cannot be kept");
    assert!(!session.is_public("box/1"));
    succeeds(&mut put("--policy private"));
}

#[test]
fn rm_refuses_a_record_that_protects_others() {
    let session = Session::start();
    let bob = session.join("bob");
    let diary = json_lines(&mut session.run(&format!("put diary x --policy {}", lock(&[&bob])))).remove(0);
    succeeds(&mut session.run(&format!("put diary/own x --policy {}", lock(&[]))));
    succeeds(&mut session.run(&format!("put empty x --policy {}", lock(&[]))));
    session.quietly(&["put diary/own/1 x", "put open x --policy write-public", "put open/1 x"]);

    for cause in ["rm 'diary*'", "--force"] {
        fails(&mut session.run("rm diary"), cause);
    }
    fails(&mut session.run(&format!("rm {}", diary["ccfs"].as_str().unwrap())), "protects");
    fails(&mut session.run("rm diary/own"), &bob);
    assert!(!session.is_readable_by("bob", "diary/own/1"));

    session.quietly(&["rm empty", "rm open"]);
    says(&mut session.run("rm diary/own --force"), &bob);
    assert!(session.is_readable_by("bob", "diary/own/1"));
    says(&mut session.run("rm diary*"), "from now on is public");
    assert_eq!(session.paths("ls"), ["open"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_policy_that_would_protect_nothing_is_refused_before_anything_is_written() {
    let policies = Mock::start().await;
    let deny = json!({"op": "Not", "args": [{"op": "Load", "const": "params.isOpen"}]});
    for (path, emit, condition) in [("/closed", "deny", deny), ("/open", "allow", json!({"const": true}))] {
        let statement = json!({"action": "record:read", "emit": emit, "condition": condition});
        policies.set(path, json!({"versions": {"2025-12-23": {"statements": [statement]}}}));
    }
    let session = Session::with(&format!("--route policy.test={}", policies.url));
    let entry = |entry: Value| json!({"entries": [entry]}).to_string();
    let readers = "https://policy.concrnt.world/t/restrict-readers.json";
    for (policy, cause) in [
        ("https://policy.concrnt.world/privat.json".into(), "check the URL"),
        ("https://policy.test/closd".into(), "answered 500"),
        (readers.into(), r#""entities" is missing"#),
        (entry(json!({"url": readers, "params": {"entites": []}})), "entites"),
        (entry(json!({"url": readers, "param": {"entities": []}})), r#""param""#),
        (entry(json!({"url": readers, "params": {"entities": [""]}})), "no CCID"),
        (entry(json!({"url": "https://policy.test/closed", "params": {"isOpen": "no"}})), "true or false"),
        (entry(json!({"params": {}})), "no url"),
    ] {
        fails(&mut session.run(&format!("put k secret --policy {policy}")), cause);
        let file =
            lines(&[json!({"key": "first", "value": 1}), json!({"key": "k", "value": 1, "policy": policy})]);
        fails(feeding(&mut session.run("put --from -"), &file), "line 2");
    }
    assert_eq!(session.paths("ls").len(), 0);

    let closed = entry(json!({"url": "https://policy.test/closed", "params": {"isOpen": false}}));
    session.quietly(&[&format!("put k secret --policy {closed}"), "put k/1 x"]);
    assert!(!session.is_public("k/1"));
    fails(&mut session.run("rm k"), "--force");
    says(&mut session.run("put later x --policy https://policy.test/later --force"), "mistake");

    session.quietly(&["put shown x --policy https://policy.test/open"]);
    fails(&mut session.run("put shown/1 secret --policy private"), "outranks");
}

#[test]
fn a_timeline_that_refuses_or_does_not_exist_is_named() {
    let session = Session::start();
    let bob = session.join("bob");
    succeeds(&mut session.as_user("bob", "put closed x"));
    session.quietly(&["put home x", "put 0 x --distributes home"]);
    says(&mut session.run(&format!("put 1 x --distributes {bob}/closed")), "closed has refused");
    says(&mut session.run("put 2 x --distributes cckv://localhost/lobyy"), "lobyy: there is no record");

    let file = lines(&[json!({"key": "3", "value": 1}), json!({"key": "4", "value": 1})]);
    let said = notes(feeding(&mut session.run("put --from - --distributes hoem"), &file));
    assert_eq!(said.lines().filter(|line| line.contains("hoem")).count(), 1, "{said}");
}

#[test]
fn a_read_with_a_token_that_is_ignored_fails_with_the_cause() {
    let session = Session::start();
    session.quietly(&["put secret x --policy private"]);
    let subkey =
        json_lines(&mut session.run("subkey new bot.json"))[0]["subkey"].as_str().unwrap().to_owned();
    succeeds(&mut session.run(&format!("subkey revoke {subkey}")));
    let reads =
        lines(&[json!({"path": "/api/v2/query?prefix=c"}), json!({"path": "/api/v2/query?prefix=c"})]);
    let mixed = reads.clone() + r#"{"path": "/api/v2/commit", "body": {}}"#;
    for command in
        ["query --prefix .", "query --prefix . --all", "ls", "tree", "get secret", "export", "subkey list"]
    {
        fails(&mut session.as_user("bot", command), "revoked");
    }
    for requests in [reads, mixed] {
        fails(feeding(&mut session.as_user("bot", "batch"), &requests), "revoked");
    }

    succeeds(&mut session.as_user("new", "identity new"));
    fails(&mut session.as_user("new", "ls"), "unknown user");
    assert_eq!(notes(&mut session.as_user("new", "register")), "");
}

#[test]
fn a_timeline_that_stops_hiding_its_posts_or_never_did_says_so() {
    let session = Session::start();
    session.quietly(&["share t --nobody", "put p1 secret --distributes t"]);
    says(&mut session.run("rm t*"), "from now on is public");
    assert!(!session.is_public("p1"));
    says(&mut session.run("put t new"), "no longer applies");

    session.quietly(&["share u --nobody", "put p2 secret --distributes u", "rm u/*"]);
    says(&mut session.run("put u x --policy none"), "any sent to it");

    session.quietly(&["share o --nobody", "put o/t x"]);
    says(&mut session.run("put p3 secret --distributes o/t"), "what is sent to it is public");
    assert!(["p1", "p2", "p3"].iter().all(|post| session.is_public(post)));

    session.quietly(&["put open x --policy write-public", "rm open", "put open y"]);
    assert_eq!(json_lines(&mut session.run("share typo --nobody"))[0]["isNew"], true);
}

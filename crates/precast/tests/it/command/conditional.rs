//! Conditions and groups in `put`, `rm` and `batch`.

use std::time::SystemTime;

use precast_protocol::Signer;
use serde_json::{Value, json};

use super::client::Session;
use crate::harness::*;

#[test]
fn put_and_rm_obey_their_conditions() {
    let session = Session::start();
    let first = json_lines(&mut session.run("put a 1 --if-absent"))[0]["ccfs"].as_str().unwrap().to_owned();
    fails(&mut session.run("put a 2 --if-absent"), "412");
    succeeds(&mut session.run(&format!("put a 3 --if-match {}", first.rsplit('/').next().unwrap())));
    fails(&mut session.run(&format!("put a 4 --if-match {first}")), "another version");
    fails(&mut session.run(&format!("rm a --if-match {first}")), "another version");
    for (member, cause) in [("\"ifAbsent\": false", "412"), ("\"ifMatch\": null", "ifMatch")] {
        fails(
            feeding(
                &mut session.run(&format!("put --from - --if-match {first}")),
                &format!("{{\"key\": \"a\", \"value\": 6, {member}}}"),
            ),
            cause,
        );
    }
    fails(&mut session.run("put a 5 --if-match latest"), "CDID");
    assert_eq!(succeeds(&mut session.run("get a --value")), "3\n");
}

#[test]
fn an_atomic_file_is_stored_whole_or_not_at_all() {
    let session = Session::start();
    let file = |count: usize| {
        String::from_iter((0..count).map(|n| json!({"key": format!("t/{n}"), "value": n}).to_string() + "\n"))
    };
    succeeds(&mut session.run("put t/2 taken"));
    fails(
        feeding(&mut session.run("put --from - --atomic --if-absent"), &file(4)),
        "only 0 of 4 records were stored: line 3: 412",
    );
    fails(feeding(&mut session.run("put --from - --atomic"), &file(257)), "up to 256");
    assert_eq!(json_lines(&mut session.run("ls t")).len(), 1);
    assert_eq!(json_lines(feeding(&mut session.run("put --from - --atomic"), &file(256))).len(), 256);
}

#[test]
fn a_batch_file_has_groups_and_dependencies() {
    let session = Session::start();
    let identity: Value =
        serde_json::from_slice(&std::fs::read(session.folder.path().join("me.json")).unwrap()).unwrap();
    let signer = Signer::master(identity["secretKey"].as_str().unwrap().parse().unwrap());
    let commit = |path: &str, group: &str, headers: Value| {
        let body = signer.sign(&record(&format!("{}/{path}", session.root)), SystemTime::now().into());
        json!({"path": "/api/v2/commit", "body": body, "atomicityGroup": group, "headers": headers})
    };
    let read = |after: Value| json!({"path": "/api/v2/query?prefix=c", "dependsOn": [after]});
    let file = |lines: &[Value]| String::from_iter(lines.iter().map(|line| format!("{line}\n")));
    let lines = [
        commit("a", "g", json!({})),
        commit("b", "h", json!({})),
        commit("c", "h", json!({"If-Match": "*"})),
        read(json!("h")),
        read(json!(1)),
    ];

    fails(
        feeding(&mut session.run("batch"), &file(&[lines[0].clone(), read(json!("h"))])),
        "line 2: dependsOn",
    );
    let answers = json_lines(feeding(&mut session.run("batch"), &file(&lines)));
    assert_eq!(Vec::from_iter(answers.iter().map(|answer| &answer["status"])), [200, 424, 412, 424, 200]);
    assert_eq!(answers[4]["body"]["items"].as_array().unwrap().len(), 1);
}

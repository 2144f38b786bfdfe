//! Getting a key or a server out of one's life.

use super::client::Session;
use crate::harness::*;

#[test]
fn a_device_that_has_closed_the_account_is_revoked_and_stays_so() {
    let session = Session::start();
    let [lost, deleted] = ["lost", "deleted"].map(|name| {
        json_lines(&mut session.run(&format!("subkey new {name}.json")))[0]["subkey"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    succeeds(&mut session.run(&format!("rm {deleted}")));
    succeeds(&mut session.as_user("lost", "put note x"));
    succeeds(&mut session.run("export before.jsonl"));
    let close = r#"{"method": "DELETE", "path": "/api/v2/register"}"#;
    succeeds(feeding(&mut session.as_user("lost", "batch --fail"), close));

    let listed = json_lines(&mut session.run("subkey list"));
    assert_eq!((listed.len(), &listed[0]["key"]), (1, &lost.as_str().into()));
    for _ in 0..2 {
        assert!(json_lines(&mut session.run(&format!("subkey revoke {lost}")))[0]["revokedAt"].is_string());
    }
    succeeds(&mut session.run("register"));
    succeeds(&mut session.run("import before.jsonl"));
    succeeds(&mut session.run("get note"));
    fails(&mut session.as_user("lost", "put note y"), "revoked");
    assert!(json_lines(&mut session.run("subkey list"))[0]["revokedAt"].is_string());
}

#[test]
fn registering_elsewhere_says_how_to_leave_and_the_old_server_then_shows_nothing() {
    let port = free_port();
    let old = Session::with(&format!("--domain a.test --route b.test=http://127.0.0.1:{port}"));
    let flags =
        format!("serve --offline --listen 127.0.0.1:{port} --domain b.test --registration open --data new");
    let new = Process::start(&mut precast(old.folder.path(), &flags));
    old.quietly(&["put post x"]);
    let leave = format!("leave {}", old.process.url);
    fails(&mut old.run(&leave), "still your home");

    says(&mut old.run(&format!("register --server {}", new.url)), &format!("precast {leave}"));
    assert!(old.is_public("post"));
    assert_eq!(json_lines(&mut old.run(&leave))[0]["home"], "b.test");
    fails(&mut old.guest(&format!("get {}/post", old.root)), "ask b.test");
    assert_eq!(json_lines(&mut old.guest("users"))[0]["account"], "moved");

    succeeds(&mut old.run("export all.jsonl"));
    succeeds(&mut old.run(&format!("import all.jsonl --server {}", new.url)));
    succeeds(&mut old.run(&format!("get post --server {}", new.url)));
}

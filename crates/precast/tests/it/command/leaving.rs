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

    let export = format!("export all.jsonl --server {}", old.process.url);
    let import = format!("import all.jsonl --server {}", new.url);
    let advice = notes(&mut old.run(&format!("register --server {}", new.url)));
    assert!(
        [&export, &import, &leave].iter().all(|step| advice.contains(&format!("precast {step}"))),
        "{advice}"
    );
    fails(&mut old.run(&leave), "lacks the last change to 1 of your keys");
    succeeds(&mut old.run(&export));
    fails(&mut old.run(&format!("export all.jsonl --server {}", new.url)), "left as it is");
    says(&mut old.run("import all.jsonl"), "your home is b.test");
    succeeds(&mut old.run(&import));
    assert!(old.is_public("post"));
    assert_eq!(json_lines(&mut old.run(&leave))[0]["home"], "b.test");
    fails(&mut old.guest(&format!("get {}/post", old.root)), "ask b.test");
    assert_eq!(json_lines(&mut old.guest("users"))[0]["account"], "moved");

    succeeds(&mut old.run("export all.jsonl"));
    succeeds(&mut old.run(&format!("import all.jsonl --server {}", new.url)));
    succeeds(&mut old.run(&format!("get post --server {}", new.url)));
}

#[test]
fn leaving_needs_the_last_locks_and_deletes_at_the_new_server_and_works_where_that_is_unreachable() {
    let old = Session::with("--domain a.test");
    let new = Process::serve(old.folder.path(), "--domain b.test --registration open --data new");
    old.quietly(&[
        "put diary/1 x",
        "put gone x",
        "export stale.jsonl",
        "share diary --nobody",
        "rm gone",
        "export all.jsonl",
    ]);
    let mut register = old.run(&format!("register --server {}", new.url));
    succeeds(&mut register);
    let leave = format!("leave {}", old.process.url);
    succeeds(&mut old.run(&format!("import stale.jsonl --server {}", new.url)));
    fails(&mut old.run(&leave), "to 2 of your keys");

    succeeds(&mut old.run(&format!("import all.jsonl --server {}", new.url)));
    fails(&mut old.run(&leave), "still shows your records; --close");
    let file = json_lines(&mut old.run(&format!("upload all.jsonl --server {}", old.process.url))).remove(0);
    fails(&mut old.run(&format!("{leave} --close")), "withdraws your files");
    succeeds(&mut old.run(&format!(
        "files --delete {} --server {}",
        file["id"].as_str().unwrap(),
        old.process.url
    )));
    succeeds(&mut old.run(&format!("{leave} --close")));
    fails(&mut old.run("get diary/1"), "404");
}

#[test]
fn a_subkey_that_left_with_a_closed_account_is_listed_beside_newer_ones() {
    let session = Session::start();
    succeeds(&mut session.run("subkey new lost.json"));
    succeeds(feeding(
        &mut session.run("batch --fail"),
        r#"{"method": "DELETE", "path": "/api/v2/register"}"#,
    ));
    succeeds(&mut session.run("register"));
    succeeds(&mut session.run("subkey new fresh.json"));
    assert_eq!(json_lines(&mut session.run("subkey list")).len(), 2);
}

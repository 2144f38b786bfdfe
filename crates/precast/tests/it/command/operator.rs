//! The operator's commands, beside a running server.

use std::{os::unix::fs::PermissionsExt, path::Path};

use futures_util::TryStreamExt;
use precast_client::{Client, Query, Request};
use precast_protocol::{Draft, Item, SecretKey, Signer};
use serde_json::{Value, json};

use crate::harness::*;

async fn resident(process: &Process, invite: Option<&str>) -> precast_client::Result<(Client, String)> {
    let signer = Signer::master(SecretKey::generate());
    let (ccid, client) = (signer.ccid().to_string(), Client::builder(&process.url).signer(signer).build()?);
    client.register(invite, None).await.map(|_| (client, ccid))
}

fn column(folder: &Path, command: &str, name: &str) -> Vec<Value> {
    json_lines(&mut precast(folder, command)).into_iter().map(|mut row| row[name].take()).collect()
}

#[tokio::test]
async fn a_user_is_tagged_blocked_unblocked_and_removed_while_the_server_runs() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, process) = (folder.path(), Process::serve(folder.path(), "--registration open"));
    let ((alice, ccid), guest) =
        (resident(&process, None).await.unwrap(), Client::new(&process.url).unwrap());
    let (post, run) =
        (format!("cckv://{ccid}/post"), |command: String| succeeds(&mut precast(folder, &command)));
    alice.commit(&record(&post)).await.unwrap();
    alice.resolve(&post).await.unwrap();

    run(format!("users tag {ccid} role:guest,trusted"));
    run(format!("users tag {} role:moderator --data precast-data", ccid.to_uppercase()));
    fails(&mut precast(folder, &format!("users tag {ccid} a:b:c")), "is no tag");
    run(format!("users untag {ccid} trusted"));
    assert_eq!(column(folder, "users", "tags"), ["role:moderator"]);

    run(format!("users block {post}"));
    assert_eq!(column(folder, "users list", "account"), ["blocked"]);
    for refusal in [
        alice.resolve(&post).await.unwrap_err(),
        guest.send(Request::commit(&alice.sign(&record(&post)).await.unwrap())).await.unwrap_err(),
    ] {
        assert!(refusal.status().unwrap() == 403 && refusal.to_string().contains("is blocked"), "{refusal}");
    }
    guest.resolve(&post).await.unwrap();
    run(format!("users unblock {ccid}"));
    alice.commit(&record(&post)).await.unwrap();

    fails(&mut precast(folder, &format!("users remove {ccid}")), "--yes");
    run(format!("users remove {ccid} --yes"));
    assert_eq!(guest.resolve(&post).await.unwrap_err().status().unwrap(), 404);
    assert_eq!(column(folder, "users", "account"), ["closed"]);
    fails(&mut precast(folder, &format!("users remove {ccid} --yes")), "not registered");

    run("peers https://Spam.test/ --block".into());
    assert_eq!(column(folder, "peers", "state"), ["blocked"]);
    fails(&mut precast(folder, "peers localhost --block"), "is this server");
}

#[tokio::test]
async fn invites_are_listed_and_revoked_and_reports_are_read_and_dismissed() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, process) = (folder.path(), Process::serve(folder.path(), ""));
    let [used, revoked, _, _] = ["3days --note emi", "2days", "1day", "0s"]
        .map(|flags| succeeds(&mut precast(folder, &format!("invite --valid-for {flags}"))));
    let (emi, ccid) = resident(&process, Some(used.trim())).await.unwrap();
    succeeds(&mut precast(folder, &format!("invites --revoke {revoked}")));
    assert!(resident(&process, Some(revoked.trim())).await.unwrap_err().to_string().contains("revoked"));
    assert_eq!(column(folder, "invites", "state"), ["used", "revoked", "open", "expired"]);
    let first = json_lines(&mut precast(folder, "invites")).remove(0);
    assert_eq!((&first["note"], &first["usedBy"]), (&json!("emi"), &json!(ccid)));
    fails(
        &mut precast(folder, &format!("invites --revoke {}", first["id"].as_str().unwrap())),
        "used that invite",
    );
    fails(&mut precast(folder, "invites --revoke 00"), "no invite");

    let report = json!({"target": "cckv://localhost/x", "body": "spam \u{1b}[2J\u{9b}"});
    emi.send(Request::raw("POST".parse().unwrap(), "/api/v2/abuse", Some(report.to_string().into())))
        .await
        .unwrap();
    assert!(!succeeds(&mut precast(folder, "reports")).trim_end().contains(char::is_control));
    assert_eq!(column(folder, "reports", "body"), [report["body"].clone()]);
    succeeds(&mut precast(
        folder,
        &format!("reports --dismiss {}", column(folder, "reports", "id")[0].as_str().unwrap()),
    ));
    assert_eq!(column(folder, "reports", "id").len(), 0);
}

#[tokio::test]
async fn a_backup_taken_during_commits_is_of_one_moment_and_comes_back_with_its_key() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, process) = (folder.path(), Process::serve(folder.path(), "--registration open"));
    let (alice, ccid) = resident(&process, None).await.unwrap();
    let [posts, timeline] = ["posts", "timeline"].map(|name| format!("cckv://{ccid}/{name}"));
    let post = async |number: usize| {
        alice.commit(&record(&format!("{posts}/{number:04}")).distribute(&timeline)).await.unwrap()
    };
    post(0).await;
    let mut backup = precast(folder, "backup copies/monday").spawn().unwrap();
    for number in 1.. {
        post(number).await;
        if let Some(status) = backup.try_wait().unwrap() {
            assert!(status.success());
            break;
        }
    }
    assert_eq!(folder.join("copies/monday").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(folder.join("copies").read_dir().unwrap().count(), 1);
    fails(&mut precast(folder, "backup copies/monday"), "never replaces");
    fails(&mut precast(folder, "restore copies/monday"), "another server is running");
    fails(&mut precast(folder, "restore copies --data restored"), "is no backup");

    succeeds(&mut precast(folder, "restore copies/monday --data restored"));
    fails(&mut precast(folder, "restore copies/monday --data restored"), "not empty");
    let restored = Process::serve(folder, "--data restored");
    let guest = Client::new(&restored.url).unwrap();
    assert_eq!(guest.discovery().await.unwrap().csid, alice.discovery().await.unwrap().csid);
    let list =
        async |parent: &str| guest.list(Query::parent(parent)).try_collect::<Vec<Item>>().await.unwrap();
    let (kept, rows) = (list(&posts).await, list(&timeline).await);
    assert_eq!(
        (kept[0].cckv().unwrap(), rows.len()),
        (&format!("{posts}/{:04}", kept.len() - 1)[..], kept.len())
    );
}

#[tokio::test]
async fn a_report_names_the_author_and_its_target_never_stands_for_the_victim() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, process) = (folder.path(), Process::serve(folder.path(), "--registration open"));
    let ((victim, owner), (spammer, author)) =
        (resident(&process, None).await.unwrap(), resident(&process, None).await.unwrap());
    let wall = format!("cckv://{owner}/Wall");
    victim.commit(&record(&wall).policy(published("t/write-public", json!({})))).await.unwrap();
    let (spam, community) = (format!("{wall}/Spam"), "cckv://localhost/spam".to_owned());
    let like = spammer.commit(&Draft::association(&wall, "like", json!({}))).await.unwrap().ccfs.unwrap();
    for key in [&spam, &community] {
        spammer.commit(&record(key)).await.unwrap();
    }
    let report = json!({"target": spam, "body": "spam"}).to_string();
    victim.send(Request::raw("POST".parse().unwrap(), "/api/v2/abuse", Some(report.into()))).await.unwrap();
    spammer.commit(&Draft::delete(&spam)).await.unwrap();
    assert_eq!(column(folder, "reports", "author"), [&author[..]]);

    for (target, namespace) in [(&spam, &owner[..]), (&like, &owner), (&community, "localhost")] {
        for command in [format!("users remove {target} --yes"), format!("users block {target}")] {
            fails(
                &mut precast(folder, &command),
                &format!("by {author}, and is in the namespace of {namespace}"),
            );
        }
    }
    fails(&mut precast(folder, &format!("users remove {wall}/long-gone --yes")), "give a CCID");
    assert_eq!(column(folder, "users", "account"), ["active", "active"]);

    let id = column(folder, "reports", "id")[0].as_str().unwrap().to_owned();
    succeeds(&mut precast(folder, "invite"));
    let invite = column(folder, "invites", "id")[0].as_str().unwrap().to_owned();
    for (command, words) in [
        (format!("users tag {author} a:b"), format!("Tagged {author} with a:b")),
        (format!("users untag {author} a"), format!("Took a off {author}")),
        (format!("users untag {author} a"), "had no tag a".into()),
        (format!("users unblock {wall}"), format!("{owner} was not blocked")),
        (format!("users block {author}"), format!("Blocked {author}")),
        (format!("users remove {author} --yes"), format!("Closed the account of {author}")),
        (format!("reports --dismiss {id}"), spam),
        (format!("invites --revoke {invite}"), invite),
        ("peers spam.test --unblock".into(), "spam.test was not blocked".into()),
        ("peers spam.test --block".into(), "Blocked spam.test".into()),
        ("peers spam.test --unblock".into(), "Unblocked spam.test".into()),
    ] {
        says(&mut precast(folder, &command), &words);
    }
}

//! The operator's commands for what the dashboard has buttons for.

use serde_json::json;

use super::client::Session;
use crate::harness::*;

#[test]
fn each_command_acts_on_the_running_server_and_is_in_the_audit_log() {
    let session = Session::with("--record-quota 5KB");
    let (root, post) = (&session.root, format!("{}/post", session.root));
    session.quietly(&["put post x", r#"put concrnt.world/profiles/main {"username":"Sam"}"#]);
    let large = format!("put large {}", "x".repeat(6000));
    fails(&mut session.run(&large), "of 5000 bytes");
    says(&mut session.guest(&format!("users quota {root} 1MB")), "may store 1MB");
    succeeds(&mut session.run(&large));

    for (hide, undo) in [
        (format!("takedown {post}"), format!("takedown {post} --undo")),
        (format!("users hide {root}"), format!("users unhide {root}")),
    ] {
        succeeds(&mut session.guest(&format!("{hide} --reason Spam")));
        fails(&mut session.guest(&format!("get {post}")), "404");
        assert_eq!(json_lines(&mut session.guest("takedown"))[0]["reason"], "Spam");
        succeeds(&mut session.guest(&undo));
        assert!(session.is_public("post"));
    }
    says(&mut session.guest("peers spam.test --hide"), "not among the peers");
    assert_eq!(json_lines(&mut session.guest("peers"))[0]["hidden"], true);
    let user = json_lines(&mut session.guest("users")).remove(0);
    assert!(
        user["name"] == "Sam" && user["recordBytes"].as_u64() > Some(6000) && user["joinedAt"].is_string(),
        "{user}"
    );

    let link = succeeds(&mut session.guest("admin-link --moderator Emi"));
    assert!(link.starts_with(&format!("{}/admin/sign-in?link=", session.process.url)));
    let id = json_lines(&mut session.guest("admin-sessions"))[0]["id"].take();
    says(&mut session.guest(&format!("admin-sessions --end {}", id.as_str().unwrap())), "Signed Emi out");
    assert!(succeeds(&mut session.guest("invite --uses 5 --link")).contains("/invitation?code="));
    let actions = Vec::from_iter(
        json_lines(&mut session.guest("audit --limit 9")).iter().rev().map(|entry| entry["action"].clone()),
    );
    let expected = [
        "set quota",
        "take down",
        "undo take-down",
        "hide",
        "unhide",
        "hide peer",
        "make sign-in link",
        "end session",
        "invite",
    ];
    assert_eq!(json!(actions), json!(expected));
}

#[tokio::test]
async fn the_demo_prints_a_sign_in_link_and_has_a_report_waiting() {
    let folder = tempfile::tempdir().unwrap();
    let mut process = Process::serve(folder.path(), "--demo");
    process.output_until("/admin/sign-in?link=");
    let token = process.output_until("\n");
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    let signed_in = client
        .post(format!("{}/admin/sign-in", process.url))
        .body(format!("link={}", token.trim()))
        .send()
        .await
        .unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let reports =
        client.get(format!("{}/admin/reports", process.url)).header("cookie", cookie).send().await.unwrap();
    assert!(reports.text().await.unwrap().contains("CHEAP followers"));
}

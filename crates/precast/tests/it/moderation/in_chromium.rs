use std::fs;

use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs Chromium and ChromeDriver"]
async fn a_report_leads_to_a_take_down_and_its_undo_for_both_roles_on_both_screens() {
    let folder = tempfile::tempdir().unwrap();
    let mut process = Process::serve(folder.path(), "--registration open");
    let run = |arguments: &str| {
        let mut command = precast(folder.path(), &format!("--identity me.json {arguments}"));
        command.env("PRECAST_SERVER", &process.url);
        command
    };
    succeeds(&mut run("identity new"));
    succeeds(&mut run("register"));
    fs::write(folder.path().join("a.png"), picture(640, 360, image::ImageFormat::Png)).unwrap();
    let file = json_lines(&mut run("upload a.png")).remove(0);
    let value = json!({"body": "Buy <b>followers</b> now", "medias": [{"mediaURL": file["url"], "mediaType": "image/png"}]});
    succeeds(run("put concrnt.world/profiles/main").arg(r#"{"username": "Sam"}"#));
    let post = json_lines(run("put post").arg(value.to_string()))[0]["cckv"].take();
    let report =
        json!({"path": "/api/v2/abuse", "body": {"target": post, "body": "Spam in the lobby"}}).to_string();
    let mut reporting = run("batch --fail");
    let (url, browser) = (process.url.clone(), Browser::start().await);
    let statuses = async || {
        let resolve = format!("{url}/api/v2/resolve?uri={}", post.as_str().unwrap());
        let status = async |url: &str| http().get(url).send().await.unwrap().status().as_u16();
        [status(&resolve).await, status(file["url"].as_str().unwrap()).await]
    };

    process.output_until("\n\n");
    let mut link = process.output_until("\n\n");
    for (role, width, scheme) in [
        ("operator", 1280, "light"),
        ("moderator", 390, "light"),
        ("moderator", 1280, "dark"),
        ("operator", 390, "dark"),
    ] {
        succeeds(feeding(&mut reporting, &report));
        let look = async |page: &str| {
            assert_eq!(browser.evaluate("document.documentElement.scrollWidth").await, width, "{page}");
            browser.screenshot(&format!("admin-{page}-{role}-{width}")).await;
        };
        browser.emulate(width, scheme).await;
        if link.is_empty() {
            link = succeeds(&mut precast(
                folder.path(),
                if role == "moderator" { "admin-link --moderator Emi" } else { "admin-link" },
            ));
        }
        browser.open(std::mem::take(&mut link).trim()).await;
        browser.submit("Sign in").await;
        look("overview").await;
        browser.follow("//a[.='Open reports: 1']").await;
        assert_eq!(browser.texts("blockquote .words").await, ["Buy <b>followers</b> now"]);
        eventually(async || {
            browser.evaluate("document.querySelector('.pictures img').naturalWidth").await == 512
        })
        .await;
        look("reports").await;
        browser.fill("reason", "Rule 4").await;
        browser.submit("Take down").await;
        assert!(browser.texts("#outcome").await[0].contains("Took down"));
        assert_eq!((statuses().await, browser.texts(".report").await.len()), ([404, 404], 0));

        browser.follow("//nav/a[.='Take-downs']").await;
        look("takedowns").await;
        for _ in 0..2 {
            browser.submit("Undo").await;
        }
        assert_eq!(statuses().await, [200, 200]);
        browser.follow("//nav/a[.='Users']").await;
        look("users").await;
        browser.follow("//a[bdi='Sam']").await;
        look("user").await;
        for page in ["invites", "peers", "jobs", "sessions", "audit"].iter().filter(|_| role == "operator") {
            browser.open(&format!("{url}/admin/{page}")).await;
            look(page).await;
        }
        assert_eq!(browser.texts(".menu a").await.len(), if role == "operator" { 9 } else { 4 });
        assert_eq!(browser.console().await, json!([]));
        browser.submit("Sign out").await;
    }
}

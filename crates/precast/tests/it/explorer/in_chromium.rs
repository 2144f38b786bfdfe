use precast_protocol::Draft;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs Chromium and ChromeDriver"]
async fn a_record_can_be_found_without_javascript_on_any_screen() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::start(
        precast(folder.path(), "serve --demo --listen 127.0.0.1:0").env("TMPDIR", folder.path()),
    );
    let browser = Browser::start().await;
    let mut backgrounds = Vec::new();
    for (width, scheme) in [(1200, "light"), (1200, "dark"), (375, "light"), (375, "dark")] {
        browser.emulate(width, scheme).await;
        let look = async |name: &str| {
            browser.screenshot(&format!("explorer-{name}-{width}-{scheme}")).await;
            assert_eq!(
                browser.evaluate("document.documentElement.scrollWidth").await,
                width,
                "{name} scrolls sideways"
            );
        };
        browser.open(&process.url).await;
        look("newest").await;
        for name in ["alice", "concrnt.world", "profiles", "main", "posts"] {
            browser.follow(&format!("//aside//a[contains(., '{name}')]")).await;
        }
        assert_eq!(
            browser.texts(".breadcrumbs a").await[2..],
            ["concrnt.world", "profiles", "main", "posts"]
        );

        browser.click("//summary").await;
        browser.fill("schema", "https://schema.concrnt.world/m/plaintext.json").await;
        browser.fill("limit", "5").await;
        browser.click("//option[@value='children']").await;
        browser.follow("//button").await;
        look("listing").await;
        assert_eq!(browser.texts("#rows .tag").await, ["plaintext"; 5]);
        let first = browser.texts("#rows .name").await;
        browser.follow("//a[@rel='next']").await;
        assert!(browser.texts("#rows .name").await.iter().all(|name| name < &first[4]));
        browser.follow("//a[@rel='prev']").await;
        assert_eq!(browser.texts("#rows .name").await, first);

        browser.follow("//ul[@id='rows']//a").await;
        look("document").await;
        assert!(browser.texts("#proof").await[0].starts_with("Verified."));
        browser.follow("//dd//a[contains(., 'home-timeline')]").await;
        assert_eq!(browser.texts("#value").await, ["{}"]);
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor").await);
    }
    assert!(backgrounds[0] != backgrounds[1] && backgrounds[..2] == backgrounds[2..]);
    assert_eq!(browser.console().await, json!([]));
}

#[tokio::test]
#[ignore = "needs Chromium and ChromeDriver"]
async fn users_text_stays_text() {
    let alice = Server::start().await.user().await;
    let hostile = "\"'><img id=planted src=x><script>alert(1)<\\script>";
    let policy = json!({"entries": [{"url": "javascript:alert(1)"}]});
    alice.write(Draft::record(alice.key("concrnt.world/profiles/main"), json!({"username": hostile}))).await;
    alice
        .write(Draft::record(alice.key(hostile), json!({"body": hostile})).schema(hostile).policy(policy))
        .await;
    alice.write(Draft::reference(alice.key("link"), "javascript:alert(1)")).await;
    let (url, browser) = (alice.server.listen().await, Browser::start().await);
    let (key, typed) = (encode(&alice.key(hostile)), encode(hostile));
    for target in [
        String::new(),
        format!("?uri={key}"),
        format!("/document?uri={key}"),
        format!("?since={typed}"),
        format!("/document?uri={}", alice.key("link")),
    ] {
        browser.open(&format!("{url}/explore{target}")).await;
        assert_eq!(browser.texts("#planted, script, a[href^='javascript']").await.len(), 0, "{target}");
        assert!(browser.texts("body").await[0].contains("<img id=planted"), "{target}");
    }
}

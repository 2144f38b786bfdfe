use precast_protocol::Draft;
use serde_json::json;

use crate::harness::*;

fn demo() -> (Process, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (
        Process::start(
            precast(folder.path(), "serve --demo --listen 127.0.0.1:0").env("TMPDIR", folder.path()),
        ),
        folder,
    )
}

const SCREENS: [(u32, &str); 4] = [(1200, "light"), (1200, "dark"), (375, "light"), (375, "dark")];

#[tokio::test]
#[ignore = "needs Chromium and ChromeDriver"]
async fn a_post_and_its_responses_can_be_found_without_javascript_on_any_screen() {
    let ((process, _folder), browser) = (demo(), Browser::start().await);
    for (width, scheme) in [SCREENS[0], SCREENS[3]] {
        browser.emulate(width, scheme).await;
        browser.open(&process.url).await;
        for name in ["alice", "concrnt.world", "profiles", "main", "home-timeline"] {
            if width < 500 {
                browser.click("//details[contains(@class, 'folded')]/summary").await;
            }
            let tree = if width < 500 { "details" } else { "aside" };
            browser.follow(&format!("//{tree}//a[contains(., '{name}')]")).await;
        }
        assert_eq!(
            browser.texts(".breadcrumbs a").await[2..],
            ["concrnt.world", "profiles", "main", "home-timeline"]
        );
        assert!(browser.texts("#rows .words").await[0].starts_with("Sunrise"));

        browser.click("//form//summary").await;
        browser.fill("schema", " plaintext ").await;
        browser.fill("limit", "5").await;
        browser.follow("//button").await;
        assert_eq!(browser.texts("#rows .tag").await, ["plaintext"; 5]);
        let first = browser.texts("#rows .name").await;
        browser.follow("//a[@rel='next']").await;
        assert!(browser.texts("#rows .name").await.iter().all(|name| name < &first[4]));
        browser.follow("//a[@rel='prev']").await;
        assert_eq!(browser.texts("#rows .name").await, first);

        browser.follow("//ul[@id='rows']//a[@class='when']").await;
        assert!(browser.texts("#proof").await[0].starts_with("Verified."));
        browser.fill("q", "ＳＵＮＲＩＳＥ ridge").await;
        browser.follow("//button").await;
        assert_eq!(browser.texts("#rows > li").await.len(), 1);
        browser.follow("//a[.='4 likes']").await;
        assert_eq!(browser.texts("#responses h2").await, ["4 likes", "1 reaction", "1 reroute", "2 replies"]);
        assert_eq!(browser.texts("#likes .username").await, ["bob", "daichi", "emi", "greta"]);
        eventually(async || {
            browser.evaluate("document.querySelector('#post .pictures img').naturalWidth").await == 480
        })
        .await;
    }
    assert_eq!(browser.console().await, json!([]));
}

#[tokio::test]
#[ignore = "needs Chromium, ChromeDriver and axe-core"]
async fn every_page_fits_every_screen_and_passes_axe() {
    let ((process, _folder), browser) = (demo(), Browser::with_scripts(true).await);
    let link = async |xpath: &str| {
        let found =
            format!("document.evaluate({xpath:?}, document, null, 9).singleNodeValue.href.split('#')[0]");
        browser.evaluate(&found).await.as_str().unwrap().to_owned()
    };
    let at = |target: &str| format!("{}/explore{target}", process.url);
    browser.open(&process.url).await;
    let (post, reply) = (link("//a[.='4 likes']").await, link("//a[@class='when']").await);
    browser.open(&post).await;
    let pages = [
        ("newest", at("")),
        ("timeline", at(link("//dd//a[contains(., 'lobby')]").await.split_once("/document").unwrap().1)),
        ("post", post),
        ("reply", reply),
        ("namespaces", at("?uri=cckv://")),
        ("user", at("?uri=alice")),
        ("search", at("?q=river&author=bob&since=2020-01-01&view=keys&uri=cckv://")),
        ("empty", at("?q=nowhere")),
        ("missing", at("/nope")),
    ];
    let mut backgrounds = Vec::new();
    for (width, scheme) in SCREENS {
        browser.emulate(width, scheme).await;
        for (name, url) in &pages {
            browser.open(url).await;
            assert_eq!(browser.accessibility_violations().await, json!([]), "{name} at {width}, {scheme}");
            assert_eq!(
                browser.evaluate("document.documentElement.scrollWidth").await,
                width,
                "{name} scrolls sideways"
            );
            browser.screenshot(&format!("explorer-{name}-{width}-{scheme}")).await;
        }
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor").await);
    }
    assert!(backgrounds[0] != backgrounds[1] && backgrounds[..2] == backgrounds[2..]);
    browser
        .evaluate(
            "document.querySelector('h1').insertAdjacentHTML('afterend', '<img src=/explore/icon.svg>')",
        )
        .await;
    assert_eq!(browser.accessibility_violations().await[0][0], "image-alt", "axe-core can fail");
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

use std::time::Duration;

use encoding_rs::{EUC_JP, SHIFT_JIS};
use serde_json::{Value, json};

use super::{beside_site, typed};
use crate::harness::*;

async fn summary(server: &Server, path: &str) -> Value {
    server
        .guest()
        .get(&format!("/api/v2/summary?url={}", encode(&format!("https://site.test{path}"))))
        .await
        .expect(200)
        .json()
}

#[tokio::test]
async fn a_summary_has_what_the_page_says_about_itself() {
    let large = r#"<!-- <title>No</title> --><script>"<meta property='og:title' content='No'>"</script><title>Plain</title>
        <META PROPERTY=og:title CONTENT='Fish &amp; <b>chips'><meta name="twitter:card" content="summary_large_image">
        <meta property="og:description" content=" Two
        lines "><meta property="og:image" content="../big.png"><link rel="Shortcut Icon" href="//cdn.test/i.ico">"#;
    let small = r#"<title>A &lt;b&gt;</title><meta property="og:image" content="/s.png"><svg><title>No</title></svg>"#;
    let pages = vec![
        ("/short", ("location", "/a/b/large"), Vec::new()),
        ("/a/b/large", typed("text/html"), large.into()),
        ("/small", typed("text/html"), [small.as_bytes(), &[b' '; 3 << 20]].concat()),
        (
            "/script",
            typed("text/html"),
            br#"<meta property="og:image" content="javascript:alert(1)">"#.into(),
        ),
        ("/file", typed("application/zip"), b"<title>No</title>".into()),
    ];
    let (server, _) = beside_site(Config::default(), pages).await;
    let expected = json!({"title": "Fish & <b>chips", "description": "Two lines", "thumbnail": "https://site.test/a/big.png", "icon": "https://cdn.test/i.ico"});
    assert_eq!(summary(&server, "/short").await, expected);
    assert_eq!(
        summary(&server, "/small").await,
        json!({"title": "A <b>", "description": "", "icon": "https://site.test/s.png"})
    );
    for path in ["/script", "/file"] {
        assert_eq!(summary(&server, path).await, json!({"title": "", "description": "", "icon": ""}));
    }
    server.guest().get("/api/v2/summary?url=ftp://site.test/").await.expect_error(400, "url:");
}

#[tokio::test]
async fn the_charset_is_the_headers_or_else_the_pages_own() {
    let page = |head: &str| format!("<title>今日の天気</title>{head}");
    let pages = vec![
        (
            "/header",
            typed("text/html; charset=Shift_JIS"),
            SHIFT_JIS.encode(&page("<meta charset=utf-8>")).0.into(),
        ),
        ("/meta", typed("text/html"), SHIFT_JIS.encode(&page("<meta charset='x-sjis'>")).0.into()),
        (
            "/old",
            typed("text/html"),
            EUC_JP
                .encode(&page(r#"<meta http-equiv="Content-Type" content="text/html;charset=EUC-JP">"#))
                .0
                .into(),
        ),
        ("/none", typed("text/html"), page("").into()),
    ];
    let (server, _) = beside_site(Config::default(), pages.clone()).await;
    for (path, ..) in pages {
        assert_eq!(summary(&server, path).await["title"], "今日の天気", "{path}");
    }
}

#[tokio::test]
async fn a_page_is_cached_for_a_day_and_a_failure_for_ten_minutes() {
    let (server, requests) =
        beside_site(Config::default(), vec![("/a", typed("text/html"), b"<title>A</title>".into())]).await;
    for (minutes, asked) in [(0, 2), (9, 2), (2, 3), (24 * 60, 5)] {
        server.advance(Duration::from_mins(minutes));
        assert_eq!(summary(&server, "/a").await["title"], "A");
        assert_eq!(
            summary(&server, "/broken").await,
            json!({"title": "site.test", "description": "Could not fetch the page", "icon": ""})
        );
        assert_eq!(requests.lock().unwrap().len(), asked);
    }
}

#[tokio::test]
async fn a_pictures_title_is_not_the_pages_and_no_proxy_is_served() {
    let page = b"<svg><title>Icon</title></svg><title>Page</title>".into();
    let (server, _) = beside_site(Config::default(), vec![("/a", typed("text/html"), page)]).await;
    assert_eq!(summary(&server, "/a").await["title"], "Page");
    for target in ["/api/v2/summary?url=https://site.test/a", "/api/v2/image/x/https://site.test/a"] {
        let request = axum::http::Request::get(target).header("user-agent", precast_node::SERVER_AGENT);
        server.send(request.body("").unwrap()).await.expect_error(400, "one proxy");
    }
}

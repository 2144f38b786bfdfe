use precast_protocol::{Draft, SecretKey};
use serde_json::{Value, json};

use crate::harness::*;

fn filtered(parent: &str, filter: &str) -> String {
    format!("parent={parent}&order=asc&where={}", encode(filter))
}

#[tokio::test]
async fn where_selects_by_the_parsed_document() {
    let alice = Server::start().await.user().await;
    for (name, value) in [
        ("due", json!({"status": "open", "due": "2026-12", "tags": ["home"]})),
        ("later", json!({"status": "open", "due": "2027-03", "points": 1.0})),
        ("done", json!({"status": "done", "due": "2026-01", "note": "open"})),
        ("quoted", json!({"status": "a/\"b\"\n"})),
    ] {
        alice.write(Draft::record(alice.key(&format!("t/{name}")), value)).await;
    }
    // Escapes that JSON allows and does not need.
    let document = alice.sign(Draft::record(alice.key("t/escaped"), json!({"status": "STATUS"}))).document;
    alice.server.commit(&alice.signer.sign_text(document.replace("STATUS", "\\u006fpen"))).await.expect(200);

    for (filter, expected) in [
        ("@.value.status == 'open' && @.value.due < '2027-01'", &["t/due"][..]),
        ("@.value.status == \"open\"", &["t/due", "t/later", "t/escaped"]),
        ("@.value.tags[?@ == 'home'] || $.value.points == 1", &["t/due", "t/later"]),
        (r#"@.value.status == 'a/"b"\n'"#, &["t/quoted"]),
        ("match(@.key, '.*/d.*') && !@.value.note", &["t/due"]),
        (" ", &["t/due", "t/later", "t/done", "t/quoted", "t/escaped"]),
    ] {
        assert_eq!(alice.search(&filtered(&alice.key("t"), filter)).await.paths(), expected, "{filter}");
    }
    alice
        .search(&filtered(&alice.key("t"), "@.value.status = 'open'"))
        .await
        .expect_error(400, "where: at position 16");
}

#[tokio::test]
async fn q_finds_words_in_string_values_whatever_their_case_and_width() {
    let alice = Server::start().await.user().await;
    for (name, value) in [
        ("ja", json!({"body": "今日の天気は ｶﾞｲﾄﾞ"})),
        ("en", json!({"title": "Precast", "list": [{"deep": "is FAST"}], "number": 1234})),
        ("de", json!("Straße, ΟΔΟΣ, cafe\u{301}")),
    ] {
        alice.write(Draft::record(alice.key(name), value)).await;
    }
    for (words, expected) in [
        ("天気", &["ja"][..]),
        ("ガイド\u{3000}今日", &["ja"]),
        ("ｐｒｅｃａｓｔ", &["en"]),
        ("fast\tCAST", &["en"]),
        ("STRASSE οδοσ café", &["de"]),
        ("precast 天気", &[]),
        ("title", &[]),
        ("1234", &[]),
        ("record", &[]),
        ("fastprecast", &[]),
    ] {
        assert_eq!(
            alice.search(&format!("parent={}&q={}", alice.root(), encode(words))).await.paths(),
            expected,
            "{words}"
        );
    }
}

#[tokio::test]
async fn a_reference_is_searched_by_its_target_only_for_those_who_may_read_that() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let (home, post) = (alice.key("home"), alice.key("posts/open"));
    alice.write(Draft::record(&post, "a heron").distribute(&home)).await;
    alice.write(Draft::record(alice.key("posts/closed"), "a heron").policy(private())).await;
    alice.write(Draft::reference(alice.key("home/link"), &alice.key("posts/closed"))).await;
    bob.write(Draft::association(&post, "like", json!({}))).await;

    let herons = format!("parent={home}&q=heron&include=counts&order=asc");
    let counts = |reply: Reply| Vec::from_iter(reply.items().iter().map(|item| item["counts"].clone()));
    assert_eq!(counts(alice.search(&herons).await), [json!({"like": 1}), json!({})]);
    assert_eq!(counts(bob.search(&herons).await), [json!({"like": 1})]);
    let unresolved = filtered(&home, "@.value.href");
    assert_eq!(bob.search(&unresolved).await.paths(), ["home/link"]);
    assert!(alice.search(&unresolved).await.items().is_empty());
}

#[tokio::test]
async fn hidden_rows_leave_no_trace_in_the_answer() {
    let (key, mut answers) = (SecretKey::generate(), Vec::new());
    for hidden in [0, 30] {
        let server = Server::start().await;
        let alice = User::new(&server, key.clone());
        alice.register(json!({})).await.expect(200);
        alice.put(&["a", "b"]).await;
        alice
            .write_all((0..hidden).map(|number| record(&alice.key(&format!("{number}"))).policy(private())))
            .await;
        for more in ["limit=2", "limit=2&order=asc", "count=true", "q=text&limit=3"] {
            answers.push(server.guest().search(&format!("prefix=cckv://&{more}")).await.expect(200).json());
        }
    }
    assert_eq!(answers[..4], answers[4..]);
}

#[tokio::test]
async fn a_page_covers_twenty_thousand_rows_and_then_ends_with_a_cursor() {
    let alice = Server::start().await.user().await;
    // Each post makes 500 rows, all of one time.
    let timelines = Vec::from_iter((0..500).map(|number| alice.key(&format!("t/{number}"))));
    for number in 0..52 {
        alice
            .write(
                timelines
                    .iter()
                    .fold(Draft::record(alice.key(&format!("p/{number}")), number), Draft::distribute),
            )
            .await;
    }
    let selector = format!("prefix={}&order=asc", alice.key("t/"));
    let counts = alice.search_pages(&format!("{selector}&count=true")).await;
    let counts = Vec::from_iter(counts.iter().map(|page| page["count"].as_u64().unwrap()));
    assert!(counts.len() == 2 && counts[0] >= 20_000 && counts.iter().sum::<u64>() == 26_000, "{counts:?}");
}

#[tokio::test]
async fn what_would_take_long_is_refused() {
    let alice = Server::start().await.user().await;
    let deep = (0..60).fold(json!([1]), |inner, _| json!([inner]));
    alice.write(Draft::record(alice.key("t/deep"), deep)).await;
    alice.write(Draft::record(alice.key("t/wide"), vec![0; 15_000])).await;
    for filter in [
        "@..*".to_owned() + &"..*".repeat(12),
        "@.value".to_owned() + &"[0,0]".repeat(50),
        "@.value[?count($..*) == 0]".into(),
    ] {
        alice.search(&filtered(&alice.key("t"), &filter)).await.expect_error(400, "too costly");
    }
    assert_eq!(alice.search(&filtered(&alice.key("t"), "count(@..*) > 10000")).await.paths(), ["t/wide"]);
    assert_eq!(
        alice
            .search(&filtered(&alice.key("t"), r"match(@.kind, '\\p{L}{1,20}') && @..[?@ == 1]"))
            .await
            .paths(),
        ["t/deep"]
    );
}

#[tokio::test]
async fn bad_parameters_are_named() {
    let alice = Server::start().await.user().await;
    alice.put(&["a", "b"]).await;
    let next: Value = alice.search("prefix=cckv://&limit=1").await.json()["next"].take();
    for (parameters, cause) in [
        ("q=a".into(), "exactly one of prefix and parent"),
        ("prefix=c&count=yes".into(), "count:"),
        ("prefix=c&where=@.a&&@.b".into(), "%26%26"),
        ("prefix=c&include=likes".into(), "include:"),
        ("prefix=c&orderby=key".into(), "orderby:"),
        ("prefix=c&cursor=abc".into(), "cursor:"),
        (format!("prefix=cckv://&order=asc&cursor={}", next.as_str().unwrap()), "cursor:"),
        (format!("prefix=c&q={}", "a+".repeat(33)), "q:"),
    ] {
        alice.search(&parameters).await.expect_error(400, cause);
    }
}

#[tokio::test]
async fn a_large_record_does_not_break_a_comparison_with_the_root() {
    let alice = Server::start().await.user().await;
    alice.write(Draft::record(alice.key("t/wide"), vec![0; 15_000])).await;
    alice.write(Draft::record(alice.key("t/a"), json!({"list": [1, 2], "a": 2}))).await;
    assert_eq!(
        alice.search(&filtered(&alice.key("t"), "@.value.list[?@ == $.value.a]")).await.paths(),
        ["t/a"]
    );
}

//! CIP-5.

use precast_protocol::Draft;
use serde_json::{Value, json};

use crate::harness::*;

#[track_caller]
fn cursors(page: &Reply) -> (Value, Value) {
    let envelope = page.json();
    assert!(envelope.get("prev").is_some() && envelope.get("next").is_some());
    assert_eq!(page.link().is_some(), !envelope["next"].is_null());
    (envelope["prev"].clone(), envelope["next"].clone())
}

/// Writes `d/<name>` at that many seconds before noon, and gives its ccfs URI.
async fn put_at(user: &User, name: &str, seconds: &str, policy: Value) -> String {
    let created_at = format!("2026-08-01T11:00:{seconds}Z");
    let signed = user
        .sign_json(json!({"key": user.key(&format!("d/{name}")), "createdAt": created_at, "policy": policy}));
    user.server.commit(&signed).await.expect(200).json()["ccfs"].as_str().unwrap().into()
}

#[tokio::test]
async fn bad_parameters_get_400_and_are_named() {
    let guest = Server::start().await.guest();
    for (parameters, cause) in [
        ("", "exactly one of prefix and parent"),
        ("prefix=&parent=", "exactly one of prefix and parent"),
        ("prefix=cckv://a/&parent=cckv://a", "exactly one of prefix and parent"),
        ("prefix=cckv://a/&orderby=key", "orderby: key works with parent"),
        ("parent=cckv://a&orderby=KEY", "orderby"),
        ("parent=cckv://a&orderby=createdat", "orderby"),
        ("parent=cckv://a&order=ASC", "order"),
        ("parent=cckv://a&orderby=key&order=up", "order"),
        ("parent=a/b", "parent"),
        ("parent=cckv://", "parent"),
        ("parent=ccfs://a/concrnt/06futchd3bsf5tezneu52yewwr", "parent"),
        ("prefix=c&since=yesterday", "since"),
        ("prefix=c&until=2026-08-01", "until"),
        ("prefix=c&until=2026-08-01T12:00:00", "until"),
        ("parent=cckv://a&orderby=key&since=2026-08-01T12:00:00Z", "since"),
        ("prefix=c&limit=1.0", "limit"),
        ("prefix=c&limit=ten", "limit"),
        ("prefix=c&limit=99999999999999999999999x", "limit"),
        ("prefix=c&limit=1&limit=2", "limit: is given twice"),
        ("prefix=c&author=CON1ABC", "author"),
        ("prefix=%FF", "prefix"),
        ("prefix=c&cursor=zz", "cursor"),
        ("prefix=c&cursor=00000000000000000000000000000000", "cursor: needs the until"),
    ] {
        guest.query(parameters).await.expect_error(400, cause);
    }
}

#[tokio::test]
async fn no_match_is_an_empty_array_with_null_cursors() {
    let alice = Server::start().await.user().await;
    alice.put(&["a"]).await;
    let root = alice.root();
    for parameters in [
        "prefix=https://".into(),
        "parent=cckv://con1alice".into(),
        "parent=cckv://elsewhere.test/a&orderby=key".into(),
        format!("prefix={root}/{}", "long".repeat(2000)),
        format!("parent={root}/{}&orderby=key", "long".repeat(2000)),
        format!("parent={root}&schema={}", "long".repeat(2000)),
        format!("parent={root}&author=con1nobody"),
        format!("parent={root}&since=2026-08-02T00:00:00Z&until=2026-07-01T00:00:00Z"),
    ] {
        assert_eq!(
            alice.query(&parameters).await.expect(200).text(),
            r#"{"items":[],"prev":null,"next":null}"#
        );
    }
}

#[tokio::test]
async fn an_item_is_the_signed_document_with_its_addresses() {
    let alice = Server::start().await.user().await;
    let stored = alice.write(record(&alice.key("a \"b\"\\\n"))).await;
    assert_eq!(alice.query("prefix=cckv://").await.items(), [json!(stored)]);
    assert_eq!(stored.ccfs, Some(stored.parse().unwrap().ccfs()));
}

#[tokio::test]
async fn prefix_is_plain_bytes_and_parent_is_one_level() {
    let alice = Server::start().await.user().await;
    alice.put(&["item", "item/a", "item/a/b", "item2", "Item", "it_m", "it%m", "🌏/a"]).await;
    let root = alice.root();
    let check = async |selector: &str, expected: &[&str]| {
        assert_eq!(alice.query(&format!("order=asc&{selector}")).await.paths(), expected, "{selector}");
    };
    check(&format!("prefix={root}/item"), &["item", "item/a", "item/a/b", "item2"]).await;
    check(&format!("prefix={root}/item/"), &["item/a", "item/a/b"]).await;
    check(&format!("prefix={root}/it_"), &["it_m"]).await;
    check(&format!("prefix={root}/it%25"), &["it%m"]).await;
    check(&format!("prefix={root}/%ED%A0%BC%ED%BC%8F"), &["🌏/a"]).await;
    check(&format!("prefix={}&limit=2", &root[..20]), &["item", "item/a"]).await;
    check("prefix=cck&limit=1&parent=&schema=&unknown=%FF", &["item"]).await;
    for parent in [root.clone(), format!("{root}/"), format!("{root}@hint.test")] {
        check(&format!("parent={parent}"), &["item", "item2", "Item", "it_m", "it%m"]).await;
    }
    for parent in [format!("{root}/item"), format!("{root}/item/"), format!("{root}@hint.test/item")] {
        check(&format!("parent={parent}"), &["item/a"]).await;
    }
}

#[tokio::test]
async fn limit_defaults_to_10_and_clamps_to_1_and_100() {
    let alice = Server::start().await.user().await;
    let commits: Vec<_> =
        (0..102).map(|number| commit_message(&alice.sign(record(&alice.key(&number.to_string()))))).collect();
    alice.batch(&commits).await;
    let huge = "9".repeat(40);
    for (limit, expected) in [
        ("", 10),
        ("1", 1),
        ("0", 1),
        ("-3", 1),
        ("+5", 5),
        ("007", 7),
        ("100", 100),
        ("101", 100),
        (&huge, 100),
        (&format!("-{huge}"), 1),
    ] {
        assert_eq!(alice.query(&format!("prefix=c&limit={limit}")).await.items().len(), expected, "{limit}");
    }
    assert_eq!(alice.query("prefix=c&limit=2").await.paths(), ["101", "100"]);
}

#[tokio::test]
async fn time_bounds_are_inclusive_exact_and_read_as_people_type_them() {
    let alice = Server::start().await.user().await;
    for (name, seconds) in [("a", "01"), ("b", "02.000000001"), ("c", "03.12")] {
        put_at(&alice, name, seconds, Value::Null).await;
    }
    let page = alice.query("prefix=c&limit=1").await;
    assert_eq!(cursors(&page), (json!("2026-08-01T11:00:03.120Z"), json!("2026-08-01T11:00:02.000000001Z")));
    for (bounds, expected) in [
        ("since=2026-08-01T11:00:02.000000001Z", "cb"),
        ("since=2026-08-01T11:00:02.000000002Z", "c"),
        ("until=2026-08-01T11:00:02.000000001Z", "ba"),
        ("until=2026-08-01T11:00:02Z&order=asc", "a"),
        ("since=2026-08-01t11:00:01z&until=2026-08-01T20:00:03+09:00", "ba"),
        ("since=2026-08-01+20:00:02%2B09:00&order=asc", "bc"),
        ("since=0001-01-01T00:00:00Z&until=9999-12-31T23:59:59Z", "cba"),
        ("since=9999-12-31T23:59:59Z", ""),
        ("until=0001-01-01T00:00:00Z", ""),
    ] {
        assert_eq!(
            alice.query(&format!("prefix=c&{bounds}")).await.paths().concat().replace("d/", ""),
            expected,
            "{bounds}"
        );
    }
}

#[tokio::test]
async fn ties_go_by_cdid_and_stall_the_cursor_but_not_the_link() {
    let alice = Server::start().await.user().await;
    let mut sorted = Vec::new();
    for number in 0..7 {
        sorted.push(put_at(&alice, &number.to_string(), "05", Value::Null).await);
    }
    sorted.sort();
    for order in ["asc", "desc"] {
        let pages = alice.pages(&format!("/api/v2/query?prefix=c&limit=2&order={order}")).await;
        assert_eq!(cursors(&pages[0]), (json!("2026-08-01T11:00:05Z"), json!("2026-08-01T11:00:05Z")));
        assert_eq!(
            pages.iter().flat_map(Reply::items).map(|item| item["ccfs"].clone()).collect::<Vec<_>>(),
            sorted
        );
        sorted.reverse();
    }
}

#[tokio::test]
async fn the_link_gives_each_unchanged_row_once_while_others_come_and_go() {
    let alice = Server::start().await.user().await;
    for number in 0..6 {
        put_at(&alice, &number.to_string(), "05", Value::Null).await;
    }
    let all = alice.query("prefix=c").await.paths();
    let first = alice.query("prefix=c&limit=2").await;
    // One row that was served, and the very row that the link points at.
    alice.delete(&alice.key(&all[0])).await.expect(200);
    alice.delete(&alice.key(&all[2])).await.expect(200);
    let rest: Vec<_> = alice.pages(&first.link().unwrap()).await.iter().flat_map(Reply::paths).collect();
    assert_eq!(rest, all[3..]);
}

#[tokio::test]
async fn cursors_come_from_before_authorisation_and_tell_nothing_more() {
    let server = Server::start().await;
    let alice = server.user().await;
    put_at(&alice, "open", "01", Value::Null).await;
    let hidden = put_at(&alice, "hidden", "02", private()).await;
    put_at(&alice, "hidden-too", "03", private()).await;

    let pages = server.guest().pages("/api/v2/query?prefix=c&limit=1").await;
    assert_eq!(pages.iter().map(Reply::paths).collect::<Vec<_>>(), [vec![], vec![], vec!["d/open"]]);
    assert_eq!(cursors(&pages[0]), (json!("2026-08-01T11:00:03Z"), json!("2026-08-01T11:00:02Z")));
    assert_eq!(cursors(&pages[2]), (json!("2026-08-01T11:00:01Z"), Value::Null));

    let cdid: precast_protocol::Cdid = hidden.rsplit('/').next().unwrap().parse().unwrap();
    let hash: String = cdid.to_bytes()[6..].iter().map(|byte| format!("{byte:02x}")).collect();
    let link = pages[0].link().unwrap();
    assert!(!link.contains(&cdid.to_string()) && !link.contains(&hash) && !link.contains("hidden"), "{link}");
    assert_eq!(alice.query("prefix=c").await.items().len(), 3);
}

#[tokio::test]
async fn key_order_is_byte_order_and_lists_keys_without_documents() {
    let alice = Server::start().await.user().await;
    alice.put(&["é", "a/x/y", "B", "a-b", "a0", "_"]).await;
    alice.write(record(&alice.key("z")).schema("s")).await;
    let by_key = format!("parent={}&orderby=key", alice.root());
    let query = async |more: &str| alice.query(&format!("{by_key}&{more}")).await;

    let page = query("order=asc").await;
    assert_eq!(page.paths(), ["B", "_", "a", "a-b", "a0", "z", "é"]);
    assert_eq!(page.items()[2], json!({"cckv": alice.key("a")}));
    assert_eq!(cursors(&query("order=asc&limit=2").await), (json!(alice.key("B")), json!(alice.key("a"))));
    assert_eq!(
        query(&format!("since={}&until={}", alice.key("a"), alice.key("a0"))).await.paths(),
        ["a0", "a-b", "a"]
    );
    assert_eq!(query(&format!("since={}&until={}", alice.key("a/x"), alice.key("b"))).await.paths(), ["a0"]);
    assert_eq!(query("schema=s").await.paths(), ["z"]);
    assert_eq!(query(&format!("author={}", alice.ccid())).await.items().len(), 6);
    assert_eq!(alice.query(&format!("parent={}", alice.root())).await.items().len(), 6);
}

#[tokio::test]
async fn a_key_only_entry_lasts_as_long_as_something_is_below_it() {
    let alice = Server::start().await.user().await;
    alice.put(&["a", "a/b/c", "a/d"]).await;
    let top = async || alice.query(&format!("parent={}&orderby=key", alice.root())).await.items();
    alice.delete(&alice.key("a")).await.expect(200);
    alice.delete(&alice.key("a/d")).await.expect(200);
    assert_eq!(top().await, [json!({"cckv": alice.key("a")})]);
    alice.delete(&alice.key("a/b/c")).await.expect(200);
    assert_eq!(top().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_key_only_entry_is_judged_by_its_ancestors_alone() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    alice.write(record(&alice.key("locked")).policy(naming("t/restrict-readers", &[&bob]))).await;
    alice.put(&["locked/dir/a"]).await;
    alice.write(record(&alice.key("open/dir/a")).policy(private())).await;
    let below = |name: &str| format!("parent={}&orderby=key", alice.key(name));

    let page = server.guest().query(&below("locked")).await;
    assert_eq!((page.items().len(), cursors(&page).0), (0, json!(alice.key("locked/dir"))));
    assert_eq!(bob.query(&below("locked")).await.paths(), ["locked/dir"]);
    assert_eq!(server.guest().query(&below("open")).await.paths(), ["open/dir"]);
}

#[tokio::test]
async fn author_means_the_signer_and_not_the_namespace() {
    let [alice, bob] = Server::start().await.users().await;
    alice.write(record(&alice.key("wall")).policy(published("t/write-public", json!({})))).await;
    bob.write(record(&alice.key("wall/note"))).await;
    bob.write(Draft::reference(alice.key("wall/link"), &alice.key("wall"))).await;
    let by = async |user: &User| {
        alice.query(&format!("prefix={}&author={}", alice.root(), user.ccid())).await.paths()
    };
    assert_eq!(by(&bob).await, ["wall/note", "wall/link"]);
    assert_eq!(by(&alice).await, ["wall"]);
}

//! The form takes whatever the pages print.

use super::*;

#[tokio::test]
async fn names_schemas_times_and_urls_are_taken_as_they_are_shown() {
    let server = Server::start().await;
    let ((alice, profile), (bob, _)) = (member(&server, "Alice A").await, member(&server, "bob").await);
    let home = profile.home_timeline();
    publish(&bob, Post::new("by bob")).await;
    server.advance(std::time::Duration::from_secs(5));
    let key = publish(&alice, Post::new("by alice")).await;
    let shown_time = format!(" {} UTC ", server.now().to_string()[..19].replace('T', " "));
    let short = format!("{}…{}", &alice.ccid()[..9], &alice.ccid()[38..]);
    let by_author =
        [" alice a ", &short, &format!("Alice A {short}"), &alice.ccid().to_uppercase(), &alice.root()];
    let by_key = [
        format!(" {home} "),
        format!("https://{DOMAIN}/explore?uri={}", encode(&home)),
        home.replace(alice.ccid(), &short),
    ];
    let cases = by_author.map(|author| format!("schema=Markdown&author={}", encode(author))).into_iter();
    let cases = cases.chain(by_key.map(|uri| format!("uri={}", encode(&uri)))).chain([
        format!("since={0}&until={0}", encode(&shown_time)),
        format!("uri={}&view=keys&since=2026-01-01", profile.posts()),
        "uri=alice+a&q=BY".into(),
        format!("where={}", encode("@.value.body == 'by alice'")),
    ]);
    for parameters in cases {
        assert_eq!(
            words(rows(&explore(&server, &format!("?{parameters}")).await)),
            ["by alice"],
            "{parameters}"
        );
    }
    let club = format!("cckv://{DOMAIN}/concrnt.world/communities/1");
    alice.write(Draft::record(&club, json!({"name": "Chess"})).schema(world::schema::COMMUNITY)).await;
    publish(&alice, Post::new("e4").to(&club)).await;
    assert_eq!(words(rows(&explore(&server, "?uri=chess").await)), ["e4"]);
    assert!(explore(&server, &format!("/document?uri={key}")).await.contains(r#"name="where""#));
}

#[tokio::test]
async fn a_mistake_or_an_ambiguity_is_named() {
    let server = Server::start().await;
    let ((first, _), (second, _)) = (member(&server, "twin").await, member(&server, "Twin").await);
    let mistyped = format!("{}{}", &first.ccid()[..41], if first.ccid().ends_with('q') { 'p' } else { 'q' });
    for (parameters, cause) in [
        (format!("author={mistyped}"), "checksum fails"),
        (format!("uri={mistyped}"), "checksum fails"),
        (format!("uri=cckv://{mistyped}/posts"), "checksum fails"),
        ("author=twin".into(), second.ccid()),
        ("author=nobody".into(), "no user called"),
        ("schema=sonnet".into(), "no schema called"),
        ("where=%40.a%3D%3D".into(), "where"),
        ("pages=first.forged".into(), "cursor"),
    ] {
        let page = first.get(&format!("/explore?{parameters}")).await.expect(400).text();
        assert!(
            page.split_once("role=\"alert\"").unwrap().1.split_once("</p>").unwrap().0.contains(cause),
            "{parameters}"
        );
    }
}

#[tokio::test]
async fn a_key_that_ends_in_a_space_keeps_it() {
    let alice = Server::start().await.user().await;
    alice
        .write_all([Draft::record(alice.key("a /1"), "spaced"), Draft::record(alice.key("a/1"), "plain")])
        .await;
    assert_eq!(
        words(rows(&explore(&alice.server, &format!("?uri={}", encode(&alice.key("a ")))).await)),
        ["spaced"]
    );
}

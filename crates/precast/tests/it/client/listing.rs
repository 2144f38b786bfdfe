use futures_util::StreamExt;
use precast_client::{Error, Listing, Query};
use precast_protocol::{Item, Order};

use super::*;

/// The last segment of each item, and the error that ended the stream.
async fn walk(client: &Client, listing: impl Into<Listing>) -> (Vec<String>, Option<Error>) {
    let results: Vec<_> = client.list(listing).collect().await;
    let names =
        results.iter().flatten().map(|item| item.cckv().unwrap().rsplit('/').next().unwrap().to_owned());
    (names.collect(), results.into_iter().find_map(Result::err))
}

async fn without_link(server: Server, request: Request<Bytes>) -> Response {
    let mut response = pass_on(server, request).await;
    response.headers_mut().remove("link");
    response
}

/// Writes `0`, `1` and so on, each at that many nanoseconds past a second. A negative one is private.
async fn write_at(alice: &User, nanos: &[i32]) {
    for (name, nanos) in nanos.iter().enumerate() {
        let created_at = format!("2026-08-01T11:00:00.{:09}Z", nanos.abs());
        let document = json!({"key": alice.key(&name.to_string()), "createdAt": created_at, "policy": (*nanos < 0).then(private)});
        alice.server.commit(&alice.sign_json(document)).await.expect(200);
    }
}

#[tokio::test]
async fn cursors_alone_give_each_row_once_past_repeats_and_empty_pages() {
    let server = Server::start().await;
    write_at(&server.user().await, &[1, 2, 3, 3, -4, -5, -6, -7, -8, -9, 10, 10, 11]).await;
    let client = connect(&Front::start(&server, json!({}), without_link).await.url, &server.guest());
    for (order, limit) in [(Order::Asc, 3), (Order::Desc, 2), (Order::Asc, 100)] {
        let (mut names, error) = walk(&client, Query::prefix("cckv://").order(order).limit(limit)).await;
        names.sort();
        assert_eq!((names.join(" "), error), ("0 1 10 11 12 2 3".into(), None));
    }
}

#[tokio::test]
async fn a_tie_is_passed_by_the_link_and_reported_without_it() {
    let server = Server::start().await;
    write_at(&server.user().await, &[9, 5, 5, 5, 5, 5, 1]).await;
    let query = Query::prefix("cckv://").limit(2);
    let (names, error) = walk(&connect(&server.listen().await, &server.guest()), query.clone()).await;
    assert_eq!((names.len(), error), (7, None));

    let front = Front::start(&server, json!({}), without_link).await;
    let (names, error) = walk(&connect(&front.url, &server.guest()), query).await;
    assert_eq!((names.len(), error), (3, Some(Error::Incomplete("2026-08-01T11:00:00.000000005Z".into()))));
}

#[tokio::test]
async fn cursors_are_echoed_untouched_and_a_circle_ends_the_walk() {
    let server = Server::start().await;
    let front = Front::start(&server, json!({}), async |_, request: Request<Bytes>| {
        let next = if request.uri().query().unwrap().contains("until=a") {
            "2026-08-01T21:00:00.1234567891+09:00"
        } else {
            "a b"
        };
        json_response(json!({"items": null, "prev": null, "next": next}))
    })
    .await;
    let (_, error) = walk(&connect(&front.url, &server.guest()), Query::prefix("c")).await;
    assert!(matches!(error, Some(Error::Incomplete(_))));
    assert_eq!(
        front.requests()[2].uri().query(),
        Some("prefix=c&until=2026-08-01T21%3A00%3A00.1234567891%2B09%3A00&limit=100")
    );
}

#[tokio::test]
async fn a_link_to_another_origin_is_not_followed() {
    let server = Server::start().await;
    write_at(&server.user().await, &[1, 2, 3]).await;
    let other = Mock::start().await;
    let link = format!("</first>; rel=first, <{}/more>; title=x; rel=next", other.url);
    let front = Front::start(&server, json!({}), move |server, request| {
        let link = link.clone();
        async move { ([("link", link)], pass_on(server, request).await).into_response() }
    })
    .await;
    let (names, error) = walk(&connect(&front.url, &server.guest()), Query::prefix("c").limit(1)).await;
    assert_eq!((names.join(""), error, other.requests()), ("210".into(), None, vec![]));
}

#[tokio::test]
async fn keys_without_documents_are_told_apart() {
    let alice = Server::start().await.user().await;
    alice.put(&["a", "b/c", "d e+"]).await;
    let client = connect(&Front::start(&alice.server, json!({}), without_link).await.url, &alice);
    let items: Vec<_> =
        client.list(Query::keys(alice.root()).order(Order::Asc).limit(1)).map(Result::unwrap).collect().await;
    assert!(
        matches!(&items[..], [Item::Document(_), Item::Key { cckv }, Item::Document(_)] if *cckv == alice.key("b"))
    );
}

#[tokio::test]
async fn a_parameter_that_the_template_lacks_is_an_error_and_nothing_is_sent() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice.put(&["a"]).await;
    let front = Front::start(
        &server,
        json!({"query": "/list/{parent}{?since,until}"}),
        async |server, mut request: Request<Bytes>| {
            *request.uri_mut() =
                request.uri().path().replace("/list/", "/api/v2/query?parent=").parse().unwrap();
            pass_on(server, request).await
        },
    )
    .await;
    let client = connect(&front.url, &alice);
    for (listing, lacking) in [
        (Listing::from(Query::parent(alice.root()).author(alice.ccid())), "author"),
        (Query::keys(alice.root()).into(), "orderby"),
    ] {
        let expected =
            Error::Unsupported(format!("the server's net.concrnt.core.query does not take {lacking}"));
        assert_eq!(walk(&client, listing).await, (vec![], Some(expected)));
    }
    assert_eq!(front.requests().len(), 0);
    assert_eq!(walk(&client, Query::parent(alice.root())).await, (vec!["a".into()], None));
}

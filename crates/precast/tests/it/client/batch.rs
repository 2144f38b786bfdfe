use axum::http::{Method, StatusCode};
use precast_client::{Batch, Error, Query, Request as Ask};
use precast_protocol::{Draft, batch::Boundary};

use super::*;

/// A commit, a read of it, a miss, a request that cannot be made, and a listing.
async fn check_mixed_batch(front: &Front, alice: &User) {
    let client = connect(&front.url, alice);
    let signed = client.sign(&record(&alice.key("a")).policy(private())).await.unwrap();
    let mut batch = Batch::new();
    let commit = batch.add(Ask::commit(&signed));
    let hit = batch.add(Ask::resolve(alice.key("a")));
    let miss = batch.add(Ask::resolve(alice.key("b")));
    let nonsense = batch.add(Ask::resolve("nonsense"));
    let page = batch.add(Ask::page(Query::parent(alice.root())));
    let mut answers = client.run(batch).await;

    assert_eq!(answers.take(page).unwrap().items.len(), 1);
    assert!(matches!(answers.take(Batch::new().add(Ask::resolve(""))), Err(Error::Invalid(_))));
    assert_eq!(answers.take(hit).unwrap(), answers.take(commit).unwrap());
    assert_eq!(answers.take(miss).unwrap_err().status(), Some(StatusCode::NOT_FOUND));
    assert!(matches!(answers.take(nonsense), Err(Error::Invalid(_))));
}

/// Passes a batch on, and lets `edit` change the parts of its answer.
async fn editing_parts(
    server: Server,
    request: Request<Bytes>,
    edit: fn(&mut Vec<(Vec<u8>, Reply)>),
) -> Response {
    let mut parts = Reply::read(pass_on(server, request).await).await.parts();
    edit(&mut parts);
    let (boundary, mut body) =
        (Boundary::from_content_type("multipart/mixed; boundary=\"a b\"").unwrap(), Vec::new());
    for (id, reply) in parts {
        boundary.write_response(
            &mut body,
            &id,
            &Response::builder().status(reply.status).body(reply.body).unwrap(),
        );
    }
    boundary.write_end(&mut body);
    ([("content-type", boundary.content_type())], body).into_response()
}

#[tokio::test]
async fn answers_are_typed_and_matched_by_id() {
    let alice = Server::start().await.user().await;
    let shuffling = Front::start(&alice.server, json!({}), |server, request| {
        editing_parts(server, request, |parts| parts.reverse())
    })
    .await;
    check_mixed_batch(&shuffling, &alice).await;
    assert_eq!(shuffling.paths(), ["/api/v2/batch"]);

    let losing = Front::start(&alice.server, json!({}), |server, request| {
        editing_parts(server, request, |parts| drop(parts.remove(0)))
    })
    .await;
    let answers =
        connect(&losing.url, &alice).run_all([alice.root(), alice.key("a")].map(Ask::resolve)).await;
    assert!(
        matches!(&answers[..], [Err(Error::Malformed(_)), Ok(signed)] if signed.cckv == Some(alice.key("a")))
    );
}

#[tokio::test]
async fn without_a_batch_endpoint_the_requests_go_one_by_one() {
    let alice = Server::start().await.user().await;
    let front = Front::start(&alice.server, json!({"batch": null}), pass_on).await;
    check_mixed_batch(&front, &alice).await;
    assert_eq!(
        front.paths(),
        ["commit", "resolve", "resolve", "query"].map(|route| format!("/api/v2/{route}"))
    );
}

#[tokio::test]
async fn a_long_batch_is_split_at_both_ceilings_and_keeps_its_order() {
    let alice = Server::start().await.user().await;
    let front = Front::plain(&alice.server).await;
    let client = connect(&front.url, &alice);
    let mut requests = vec![Ask::resolve(alice.key("a")); 1030];
    requests[1023] = Ask::commit(&alice.sign(record(&alice.key("a"))));
    requests[1026] = Ask::commit(&alice.sign(Draft::delete(alice.key("a"))));
    let succeeded: Vec<_> = client
        .run_all(requests)
        .await
        .iter()
        .enumerate()
        .filter(|(_, it)| it.is_ok())
        .map(|(index, _)| index)
        .collect();
    assert_eq!((succeeded, front.requests().len()), (vec![1023, 1024, 1025, 1026], 2));

    let large = Ask::raw(Method::POST, "/nowhere", Some(vec![b' '; 1 << 20].into()));
    assert!(
        client.run_all(vec![large; 20]).await.iter().all(|answer| answer.as_ref().unwrap().status() == 404)
    );
    assert_eq!(front.requests().len(), 4);
}

#[tokio::test]
async fn a_lower_ceiling_is_found_and_a_failed_piece_holds_back_the_rest() {
    let alice = Server::start().await.user().await;
    let front = Front::start(&alice.server, json!({}), async |server, request: Request<Bytes>| {
        let body = String::from_utf8_lossy(request.body());
        match (body.matches("Content-ID").count(), body.contains("Content-ID: 4\r")) {
            (3.., _) => StatusCode::PAYLOAD_TOO_LARGE.into_response(),
            (_, true) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            _ => pass_on(server, request).await,
        }
    })
    .await;
    let answers = connect(&front.url, &alice).run_all(vec![Ask::resolve(alice.root()); 8]).await;
    assert!(answers[..4].iter().all(Result::is_ok));
    assert!(answers[4..6].iter().all(|answer| matches!(answer, Err(Error::Status { .. }))));
    assert!(answers[6..].iter().all(|answer| matches!(answer, Err(Error::NotSent(_)))));
}

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    http::Request,
};
use futures_util::{StreamExt, future::join_all, stream};
use precast_protocol::Draft;
use serde_json::{Value, json};

use crate::harness::*;

const DAY: Duration = Duration::from_hours(24);

fn bytes(length: usize) -> Vec<u8> {
    Vec::from_iter((0..length).map(|index| (index % 251) as u8))
}

async fn fetch(server: &Server, file: &Value, headers: &[(&str, &str)]) -> Reply {
    let request = headers
        .iter()
        .fold(Request::get(target_of(&file["url"])), |request, (name, value)| request.header(*name, *value));
    server.send(request.body("").unwrap()).await
}

#[tokio::test]
async fn a_file_is_served_with_ranges_tags_and_cors_and_is_found_by_its_hash() {
    let server = Server::start().await;
    let alice = server.user().await;
    for size in [1000, 1_300_000] {
        let (whole, file) = (bytes(size), alice.upload("video/mp4", &bytes(size)).await);
        let reply = fetch(&server, &file, &[("accept-encoding", "gzip"), ("origin", "https://app.test")])
            .await
            .expect(200);
        assert!(reply.body == whole && file["url"].as_str().unwrap().starts_with("https://concrnt.test/"));
        let headers = ["content-type", "content-length", "accept-ranges", "access-control-allow-origin"]
            .map(|name| reply.header(name).unwrap());
        assert_eq!(headers, ["video/mp4", &size.to_string(), "bytes", "*"]);
        assert!(reply.header("cache-control").unwrap().contains("immutable"));

        let tag = reply.header("etag").unwrap();
        fetch(&server, &file, &[("if-none-match", tag)]).await.expect(304);
        for (range, wanted) in [
            ("10-19", 10..20),
            ("990-", 990..size),
            ("-5", size - 5..size),
            ("0-99999999", 0..size),
            ("-99999999", 0..size),
        ] {
            let part = fetch(&server, &file, &[("range", &format!("bytes={range}")), ("if-range", tag)])
                .await
                .expect(206);
            assert_eq!(
                part.header("content-range").unwrap(),
                format!("bytes {}-{}/{size}", wanted.start, wanted.end - 1)
            );
            assert!(part.body == whole[wanted]);
        }
        fetch(&server, &file, &[("range", &format!("bytes={size}-"))]).await.expect(416);
        for headers in [
            &[("range", "bytes=0-1"), ("if-range", "\"other\"")][..],
            &[("range", "lines=1")],
            &[("range", "bytes=0-1,5-6")],
        ] {
            fetch(&server, &file, headers).await.expect(200);
        }
        let head = alice.send("HEAD", &target_of(&file["url"]), Value::Null).await;
        assert_eq!((head.header("content-length"), head.body.len()), (Some(&*size.to_string()), 0));

        assert_eq!(
            server.guest().resolve(file["ccfs"].as_str().unwrap()).await.expect(302).header("location"),
            file["url"].as_str()
        );
        assert_eq!(
            server
                .guest()
                .get(&format!("/api/v2/storage/resolve/{}", sha256(&whole)))
                .await
                .expect(301)
                .header("location"),
            file["url"].as_str()
        );
        alice
            .resolve(&format!("ccfs://{}/blob/{}", server.user().await.ccid(), sha256(&whole)))
            .await
            .expect(404);
    }
}

#[tokio::test]
async fn no_file_can_run_as_a_page_or_a_script() {
    let alice = Server::start().await.user().await;
    for (declared, served) in [
        ("text/html", "application/octet-stream"),
        ("TEXT/HTML; charset=utf-8", "application/octet-stream"),
        ("image/png, text/html", "application/octet-stream"),
        ("application/xhtml+xml", "application/octet-stream"),
        ("text/javascript", "application/octet-stream"),
        ("text/css", "application/octet-stream"),
        ("multipart/x-mixed-replace; boundary=a", "application/octet-stream"),
        ("nonsense", "application/octet-stream"),
        ("image/svg+xml", "image/svg+xml"),
        ("application/pdf", "application/pdf"),
    ] {
        let reply =
            fetch(&alice.server, &alice.upload(declared, b"<script>alert(1)</script>").await, &[]).await;
        let headers =
            ["content-type", "content-security-policy", "x-content-type-options", "content-disposition"];
        assert_eq!(
            headers.map(|name| reply.header(name).unwrap()),
            [served, "sandbox", "nosniff", "attachment"],
            "{declared}"
        );
    }
}

#[tokio::test]
async fn all_that_can_be_refused_is_refused_at_presign() {
    let network = Server::start().await;
    let [alice, closed] = network.users().await;
    closed.send("DELETE", "/api/v2/register", Value::Null).await.expect(200);
    network.guest().presign("a/b", b"x").await.expect(403);
    let form = alice
        .request("POST", "/api/v2/storage/files")
        .header("content-type", "multipart/form-data; boundary=a");
    network.send(form.body("--a").unwrap()).await.expect_error(400, "not a form");
    closed.presign("a/b", b"x").await.expect_error(403, "registered here");
    for (change, status, cause) in [
        (json!({"size": 0}), 400, "size must be"),
        (json!({"size": -1}), 400, "size must be"),
        (json!({"size": "1"}), 400, "invalid request body"),
        (json!({"size": 49 << 20}), 413, "the most is"),
        (json!({"sha256": "abc"}), 400, "sha256 must be"),
        (json!({"contentType": "a/b\r\nc: d"}), 400, "contentType"),
    ] {
        let mut body = json!({"contentType": "a/b", "size": 1, "sha256": sha256(b"x")});
        body.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        alice.send("POST", "/api/v2/storage/presign", body).await.expect_error(status, cause);
    }
}

#[tokio::test]
async fn a_wrong_or_broken_upload_leaves_nothing_and_can_be_repeated() {
    let server = Server::start().await;
    let (alice, right) = (server.user().await, bytes(1_500_000));
    let presigned = alice.presign("a/b", &right).await.json()["content"].take();
    assert_eq!(alice.used_bytes().await, 1_500_000);
    for (mime, wrong, cause) in [
        ("a/c", right.clone(), "Content-Type"),
        ("a/b", vec![0; 1_500_000], "sha256"),
        ("a/b", bytes(1_400_000), "1400000"),
        ("a/b", bytes(1_500_001), "more than"),
    ] {
        server.put_file(&presigned, mime, &wrong).await.expect_error(400, cause);
    }
    assert_eq!(alice.used_bytes().await, 0);

    // The client leaves halfway.
    let other = alice.presign("a/b", &right).await.json()["content"].take();
    let half =
        stream::iter([Ok::<_, std::io::Error>(Bytes::from(bytes(1_000_000)))]).chain(stream::pending());
    let sending = server.call(Request::put(target_of(&other["url"])).body(Body::from_stream(half)).unwrap());
    tokio::select! { _ = sending => panic!("it was answered"), () = eventually(async || server.stored_sizes().contains(&(512 << 10))) => {} }
    eventually(async || server.stored_sizes().is_empty() && alice.used_bytes().await == 0).await;
    fetch(&server, &presigned["file"], &[]).await.expect(404);

    for _ in 0..2 {
        server.put_file(&presigned, "A/B", &right).await.expect(200);
    }
    assert_eq!((alice.used_bytes().await, server.stored_sizes()), (1_500_000, vec![1_500_000]));
    // Its URL cannot bring a deleted file back.
    alice
        .send(
            "DELETE",
            &format!("/api/v2/storage/file/{}", presigned["file"]["id"].as_str().unwrap()),
            Value::Null,
        )
        .await
        .expect(200);
    server.put_file(&presigned, "a/b", &right).await.expect_error(403, "not valid");
    server
        .put_file(&json!({"url": "https://concrnt.test/api/v2/storage/upload?ticket=abc"}), "a/b", &right)
        .await
        .expect(403);
}

#[tokio::test]
async fn parallel_uploads_cannot_pass_the_quota_and_an_unused_presign_is_refunded() {
    let server = Server::with(Config { file_quota_bytes: 1000, ..Config::default() }).await;
    let (alice, file) = (server.user().await, bytes(300));
    let replies = join_all((0..10).map(|_| alice.presign("a/b", &file))).await;
    let (taken, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert_eq!(
        (taken.len(), refused[0].status, &refused[0].json()["code"]),
        (3, 403, &json!("quota-exceeded"))
    );

    // A failed attempt gives its room back, and that may be gone by the next.
    let [first, second] = [0, 1].map(|index| taken[index].json()["content"].take());
    server.put_file(&first, "a/b", b"wrong").await.expect(400);
    alice.upload("a/b", &file).await;
    server.put_file(&first, "a/b", &file).await.expect_error(403, "quota exceeded");
    eventually(async || server.stored_sizes() == [300]).await;

    server.advance(Duration::from_mins(11));
    assert_eq!(alice.used_bytes().await, 300);
    server.put_file(&second, "a/b", &file).await.expect_error(403, "expired");
    for mistyped in ["mediaServerQuota:lots", "mediaServerQuota=5GiB", "mediaserverquota:5GiB"] {
        assert!(server.node.tags().add(alice.ccid(), &[mistyped.into()]).await.is_err(), "{mistyped}");
    }
    server.node.tags().add(alice.ccid(), &["mediaServerQuota:5300".into()]).await.unwrap();
    alice.upload("a/b", &bytes(5000)).await;
    assert_eq!(alice.get("/api/v2/storage/user").await.json()["content"]["quota"], 5300);
}

#[tokio::test]
async fn the_list_pages_both_ways_and_only_an_owner_deletes() {
    let server = Server::start().await;
    let [alice, bob] = server.users().await;
    let mut files = Vec::new();
    for number in 1..=5 {
        server.tick();
        let posted = alice
            .request("POST", "/api/v2/storage/files")
            .header("content-type", "a/b")
            .body(bytes(number))
            .unwrap();
        files.insert(0, server.send(posted).await.expect(200).json()["content"].take());
    }
    assert_eq!(files[0]["sha256"], sha256(&bytes(5)));
    let page = async |cursor: &str, at: &Value| {
        alice
            .get(&format!("/api/v2/storage/files?limit=2&{cursor}={}", at.as_str().unwrap_or_default()))
            .await
            .json()
    };
    let first = page("before", &Value::Null).await;
    let second = page("before", &first["next"]).await;
    let last = page("before", &second["next"]).await;
    assert_eq!(
        [&first, &second, &last].map(|page| page["content"].clone()),
        [json!(files[..2]), json!(files[2..4]), json!(files[4..])]
    );
    assert_eq!(
        (first.get("prev"), last.get("next"), &page("after", &last["prev"]).await),
        (None, None, &second)
    );
    assert_eq!(bob.get("/api/v2/storage/files").await.json()["content"], json!([]));

    let path = format!("/api/v2/storage/file/{}", files[0]["id"].as_str().unwrap());
    fetch(&server, &files[0], &[]).await.expect(200);
    for (user, status) in [(&server.guest(), 403), (&bob, 404), (&alice, 200), (&alice, 404)] {
        user.send("DELETE", &path, Value::Null).await.expect(status);
    }
    fetch(&server, &files[0], &[]).await.expect(404);
    assert_eq!(alice.used_bytes().await, 10);
    eventually(async || server.stored_sizes().len() == 4).await;
}

#[tokio::test]
async fn closing_withdraws_files_for_thirty_days_unless_their_owner_has_moved() {
    let peer = Mock::peer("new.test", LAYER).await;
    let server =
        Server::with(Config { routes: vec![("new.test", peer.url.clone())], ..Config::default() }).await;
    let users: [User; 3] = server.users().await;
    let [_, returning, moving] = &users;
    let files = join_all(users.iter().map(|user| user.upload("a/b", b"same"))).await;
    let statuses = async || {
        Vec::from_iter(
            join_all(files.iter().map(|file| fetch(&server, file, &[])))
                .await
                .iter()
                .map(|reply| reply.status),
        )
    };

    moving.write(Draft::entity("new.test")).await;
    for user in &users {
        user.send("DELETE", "/api/v2/register", Value::Null).await.expect(200);
    }
    assert_eq!(statuses().await, [404, 404, 200]);
    assert_eq!(
        server.guest().get(&format!("/api/v2/storage/resolve/{}", sha256(b"same"))).await.header("location"),
        files[2]["url"].as_str()
    );

    server.advance(29 * DAY);
    server.node.collect_garbage().await.unwrap();
    returning.register(json!({})).await.expect(200);
    server.advance(2 * DAY);
    server.node.collect_garbage().await.unwrap();
    eventually(async || server.stored_sizes().len() == 2).await;
    users[0].register(json!({})).await.expect(200);
    assert_eq!((statuses().await, users[0].used_bytes().await), (vec![404, 200, 200], 0));

    // The operator's removal holds, whichever home the user names before or after it.
    for user in [returning, moving] {
        server.node.accounts().remove(&user.ccid().parse().unwrap()).await.unwrap();
    }
    server.tick();
    returning.write(Draft::entity("new.test")).await;
    assert_eq!(statuses().await, [404, 404, 404]);
}

#[tokio::test]
async fn an_upload_under_way_holds_its_url_and_its_room_however_slow_it_is() {
    let server = Server::with(Config { file_quota_bytes: 3 << 20, ..Config::default() }).await;
    let (alice, file) = (server.user().await, bytes(3 << 20));
    let presigned = alice.presign("a/b", &file).await.json()["content"].take();
    server.put_file(&presigned, "a/b", b"wrong").await.expect(400);

    let (sender, mut pieces) = tokio::sync::mpsc::channel::<std::io::Result<Vec<u8>>>(1);
    let body = Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context)));
    let sending = server.call(Request::put(target_of(&presigned["url"])).body(body).unwrap());
    let meanwhile = async {
        for (number, piece) in (1..).zip(file.chunks(1 << 20)) {
            sender.send(Ok(piece.to_vec())).await.unwrap();
            eventually(async || server.stored_sizes() == [(number << 20) - (512 << 10)]).await;
            alice.presign("a/b", b"x").await.expect_error(403, "quota exceeded");
            if number == 1 {
                server.put_file(&presigned, "a/b", &file).await.expect_error(429, "another request");
            }
            server.advance(Duration::from_mins(6));
        }
        drop(sender);
    };
    assert_eq!(tokio::join!(sending, meanwhile).0.status(), 200);
    assert_eq!((alice.used_bytes().await, server.stored_sizes()), (3 << 20, vec![3 << 20]));
}

use std::sync::atomic::Ordering::SeqCst;

use precast_protocol::Draft;

use crate::harness::*;

async fn get_with(user: &User, target: &str, (name, value): (&str, &str)) -> Reply {
    user.server.send(user.request("GET", target).header(name, value).body("").unwrap()).await
}

#[tokio::test]
async fn an_unchanged_page_or_document_is_not_sent_again() {
    let server = Server::start().await;
    let (alice, guest) = (server.user().await, server.guest());
    alice.put(&["notes/1", "notes/2"]).await;
    let page = format!("/api/v2/query?parent={}&limit=1", alice.key("notes"));
    for target in [page, format!("/api/v2/resolve?uri={}", alice.key("notes/2"))] {
        let first = guest.get(&target).await.expect(200);
        let tag = first.header("etag").unwrap();
        for condition in [tag, tag.trim_start_matches("W/"), &format!("\"other\", {tag}"), "*"] {
            let again = get_with(&guest, &target, ("if-none-match", condition)).await.expect(304);
            assert!(again.body.is_empty());
            for name in ["etag", "link", "cache-control", "vary"] {
                assert_eq!(again.header(name), first.header(name), "{name}");
            }
        }
        let part = format!("GET {target} HTTP/1.1\r\nIf-None-Match: {tag}\r\n\r\n");
        assert_eq!(guest.batch(&[part]).await[0].status, 304);
        get_with(&guest, &target, ("if-none-match", "garbage")).await.expect(200);

        alice.put(&["notes/2"]).await;
        get_with(&guest, &target, ("if-none-match", tag)).await.expect(200);
    }
}

#[tokio::test]
async fn no_cache_can_pass_one_requesters_view_to_another() {
    let server = Server::start().await;
    let (alice, guest) = (server.user().await, server.guest());
    alice.write(record(&alice.key("diary")).policy(private())).await;
    let (page, document) = (
        format!("/api/v2/query?parent={}", alice.root()),
        format!("/api/v2/resolve?uri={}", alice.key("diary")),
    );
    for (target, status) in [(&page[..], 200), (&document, 403), ("/api/v2/register", 403)] {
        let own = alice.get(target).await.expect(200);
        assert_eq!(own.header("cache-control"), Some("private, no-cache"));
        // This is what a shared cache that had kept it all the same would ask.
        let others =
            get_with(&guest, target, ("if-none-match", own.header("etag").unwrap())).await.expect(status);
        assert_eq!(others.header("cache-control"), Some("no-cache"));
        for reply in [own, others] {
            assert_eq!(reply.header("vary"), Some("authorization, accept, accept-encoding"));
        }
    }
    assert_eq!(alice.get("/api/v2/repository").await.header("cache-control"), Some("private, no-cache"));
}

#[tokio::test]
async fn answers_are_compressed_when_asked_and_a_batch_only_on_its_outside() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice.put(&["1", "2", "3"]).await;
    let target = "/api/v2/query?prefix=cckv://";
    let plain = alice.get(target).await;
    assert_eq!(plain.header("content-encoding"), None);

    let inner = format!(
        "GET {target} HTTP/1.1
Accept-Encoding: gzip

"
    );
    // The second answer is kept, and the third comes from the cache.
    for (accepted, encoding) in [("gzip, br", "gzip"), ("gzip, deflate, br, zstd", "zstd")].repeat(3) {
        let unpack = async |mut request: axum::extract::Request| {
            request.headers_mut().insert("accept-encoding", accepted.parse().unwrap());
            let packed = Reply::read(server.call(request).await).await;
            assert_eq!(packed.header("content-encoding"), Some(encoding));
            assert_eq!(packed.header("access-control-allow-origin"), Some("*"));
            assert!(
                packed
                    .headers
                    .get_all("vary")
                    .iter()
                    .any(|it| it.to_str().unwrap().contains("accept-encoding"))
            );
            packed.unpacked()
        };
        let page = unpack(alice.request("GET", target).body("".into()).unwrap()).await;
        assert_eq!((&page.body, page.header("etag")), (&plain.body, plain.header("etag")));
        let (_, part) =
            unpack(alice.batch_request(batch_body(std::slice::from_ref(&inner)))).await.parts().remove(0);
        assert_eq!((part.header("content-encoding"), &part.body), (None, &plain.body));

        let unchanged = alice.request("GET", target).header("if-none-match", plain.header("etag").unwrap());
        let unchanged =
            server.send(unchanged.header("accept-encoding", accepted).body("").unwrap()).await.expect(304);
        let tiny = get_with(&alice, "/api/v2/query?prefix=none", ("accept-encoding", accepted)).await;
        assert_eq!([unchanged.header("content-encoding"), tiny.header("content-encoding")], [None; 2]);
    }
}

#[tokio::test]
async fn a_repeated_page_needs_no_snapshot_whoever_asks_and_whatever_is_written_beside_it() {
    let server = Server::with(Config { runs_jobs: false, ..Config::default() }).await;
    let [alice, bob] = server.users().await;
    alice.put(&["posts/1"]).await;
    let page = format!("parent={}", alice.key("posts"));
    let snapshots_for_page = async || {
        let before = server.store.read_count.load(SeqCst);
        for reader in [&bob, &server.guest(), &alice] {
            assert!(reader.query(&page).await.paths().contains(&"posts/1".into()));
        }
        server.store.read_count.load(SeqCst) - before
    };
    assert!(snapshots_for_page().await > 0);
    assert_eq!(snapshots_for_page().await, 0);

    // Parts of the store share their scopes by chance, so one of these may empty a cache.
    let mut misses = 0;
    for number in 0..10 {
        server.user().await;
        bob.write(record(&bob.key(&format!("lists/{number}"))).policy(private())).await;
        alice.put(&[&format!("new-{number}/first")]).await;
        misses += snapshots_for_page().await.min(1);
    }
    assert!(misses <= 2, "{misses}");
    alice.put(&["posts/2"]).await;
    assert_eq!(snapshots_for_page().await, 1);
}

#[tokio::test]
async fn a_part_of_a_batch_sees_the_write_before_it_although_its_answer_is_kept() {
    let alice = Server::start().await.user().await;
    alice.put(&["posts/1"]).await;
    let page = format!(
        "GET /api/v2/query?parent={} HTTP/1.1

",
        alice.key("posts")
    );
    let delete = commit_message(&alice.sign(Draft::delete(alice.key("posts/1"))));
    let replies = alice.batch(&[page.clone(), page.clone(), page.clone(), delete, page]).await;
    assert_eq!([2, 4].map(|part| replies[part].items().len()), [1, 0]);
}

#[tokio::test]
async fn more_slow_reads_than_a_database_has_room_for_are_all_answered() {
    let alice = Server::start().await.user().await;
    alice.write(record(&alice.key("post")).distribute(alice.key("0"))).await;
    let timelines = Vec::from_iter((0..300).map(|number| alice.key(&number.to_string()))).join(",");
    let target = format!("/api/v2/timeline/recent?uris={timelines}");
    for reply in futures_util::future::join_all((0..40).map(|_| alice.get(&target))).await {
        assert_eq!(reply.expect(200).json()[0]["href"], alice.key("post"));
    }
}

#[tokio::test]
async fn an_answer_keeps_its_status_when_no_encoding_is_acceptable() {
    let alice = Server::start().await.user().await;
    for encoding in ["identity;q=0", "*;q=0", "br, identity;q=0"] {
        let signed = alice.sign(record(&alice.key("a")));
        let commit = alice.request("POST", "/api/v2/commit").header("accept-encoding", encoding);
        alice.server.send(commit.body(serde_json::json!(signed).to_string()).unwrap()).await.expect(200);
        let mut batch = alice.batch_request(batch_body(&[commit_message(&signed)]));
        batch.headers_mut().insert("accept-encoding", encoding.parse().unwrap());
        alice.server.send(batch).await.expect(200);
        get_with(&alice, "/api/v2/query", ("accept-encoding", encoding)).await.expect(400);
    }
}

#[tokio::test]
async fn a_large_answer_counts_as_memory_at_its_plain_size_until_it_is_sent() {
    let server = Server::start().await;
    let alice = server.user().await;
    alice
        .write_all((0..40).map(|number| Draft::record(alice.key(&number.to_string()), "x".repeat(30_000))))
        .await;
    let request =
        alice.request("GET", "/api/v2/query?prefix=cckv://&limit=100").header("accept-encoding", "zstd");
    let unread = server.call(request.body("".into()).unwrap()).await;
    let metrics = server.admin("/metrics").await.text();
    let held: usize =
        metrics.lines().find_map(|line| line.strip_prefix("precast_held_bytes ")).unwrap().parse().unwrap();
    let page = Reply::read(unread).await.unpacked();
    assert!(page.items().len() == 40 && held > page.body.len(), "{held}");
}

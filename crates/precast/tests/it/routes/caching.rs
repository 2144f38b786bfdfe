use std::io::Read;

use flate2::read::GzDecoder;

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

    let unpack = async |mut request: axum::extract::Request| {
        request.headers_mut().insert("accept-encoding", "gzip, br".parse().unwrap());
        let (packed, mut body) = (Reply::read(server.call(request).await).await, Vec::new());
        assert_eq!(packed.header("content-encoding"), Some("gzip"));
        GzDecoder::new(&packed.body[..]).read_to_end(&mut body).unwrap();
        Reply { body: body.into(), ..packed }
    };
    assert_eq!(unpack(alice.request("GET", target).body("".into()).unwrap()).await.body, plain.body);

    let inner = format!("GET {target} HTTP/1.1\r\nAccept-Encoding: gzip\r\n\r\n");
    let (_, part) = unpack(alice.batch_request(batch_body(&[inner]))).await.parts().remove(0);
    assert_eq!((part.header("content-encoding"), &part.body), (None, &plain.body));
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

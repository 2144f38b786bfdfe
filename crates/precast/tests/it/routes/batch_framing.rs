//! CIP-14 §5 and §6: the bytes of a batch.

use crate::harness::*;

const QUERY: &str = "GET /api/v2/query?prefix=c HTTP/1.1";

#[tokio::test]
async fn the_response_is_exactly_as_specified() {
    let guest = Server::start().await.guest();
    let reply = guest.raw_batch(part("<a>", QUERY) + &part("b", QUERY) + "--B--").await.expect(200);
    let boundary = reply.header("content-type").unwrap().strip_prefix("multipart/mixed; boundary=").unwrap();
    let answer = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncache-control: no-cache\r\n\
                  vary: authorization, accept, accept-encoding\r\n\
                  etag: W/\"77c74faabac05a8d2a45a6372da9dba8\"\r\nContent-Length: 36\r\n\r\n\
                  {\"items\":[],\"prev\":null,\"next\":null}";
    assert_eq!(reply.text().replace(boundary, "B"), part("<a>", answer) + &part("b", answer) + "--B--\r\n");

    let empty = guest.raw_batch("--B--").await;
    assert_ne!(empty.header("content-type"), reply.header("content-type"));
    assert_eq!(empty.parts().len(), 0);
}

#[tokio::test]
async fn the_outer_type_has_to_be_multipart_mixed_with_a_boundary() {
    let guest = Server::start().await.guest();
    for content_type in [
        None,
        Some("multipart/mixed"),
        Some("multipart/mixed; boundary=\"\""),
        Some("multipart/form-data; boundary=B"),
        Some("application/json"),
    ] {
        let request = content_type
            .into_iter()
            .fold(guest.request("POST", "/api/v2/batch"), |request, it| request.header("content-type", it));
        guest
            .server
            .send(request.body(part("a", QUERY) + "--B--").unwrap())
            .await
            .expect_error(400, "multipart/mixed");
    }
    guest.get("/api/v2/batch").await.expect_error(405, "Allow");
}

#[tokio::test]
async fn a_faulty_batch_is_refused_before_any_part_runs() {
    let alice = Server::start().await.user().await;
    let commit = part("a", &commit_message(&alice.sign(record(&alice.key("a")))));
    let many = |count: usize| (0..count).map(|id| part(&id.to_string(), QUERY)).collect::<String>() + "--B--";
    for (rest, status, cause) in [
        (part("a", QUERY) + "--B--", 400, "\"a\" is used by more than one part"),
        (part("a ", QUERY) + "--B--", 400, "more than one part"),
        (part("", QUERY) + "--B--", 400, "part 2: it has no Content-ID"),
        (part("b", QUERY).replace("Content-ID: b\r\n", "") + "--B--", 400, "no Content-ID"),
        (part("b\r\nContent-ID: c", QUERY) + "--B--", 400, "more than one Content-ID"),
        (part("b\rc", QUERY) + "--B--", 400, "carriage return"),
        (part(&"b".repeat(9000), QUERY) + "--B--", 400, "8192 bytes"),
        (part("b", QUERY).replace("\r\n\r\n", "\r\n") + "--B--", 400, "blank line"),
        (part("b", QUERY), 400, "cut off"),
        ("--B".into(), 400, "cut off"),
        (String::new(), 400, "cut off"),
        (many(1024), 413, "1024 parts"),
        ("--B--\r\n".to_owned() + &" ".repeat(16 << 20), 413, "16777216 bytes"),
    ] {
        alice.raw_batch(commit.clone() + &rest).await.expect_error(status, cause);
    }
    alice
        .raw_batch(commit.replace("--B", "--C") + "--C--")
        .await
        .expect_error(400, "does the boundary match");
    alice.resolve(&alice.key("a")).await.expect(404);
    assert_eq!(alice.raw_batch(commit + &many(1023)).await.parts().len(), 1024);
}

#[tokio::test]
async fn content_ids_come_back_byte_for_byte() {
    let guest = Server::start().await.guest();
    let ids: [&[u8]; 7] = [
        b"a",
        b"A",
        b"<a>",
        b"cckv://con1alice/time line",
        b"\xff\xfe",
        "日本語".as_bytes(),
        b"x:y; z=\"\" ",
    ];
    let part = |id: &[u8]| {
        [b"--B\r\nContent-Type: application/http\r\nContent-ID: ", id, b"\r\n\r\n", QUERY.as_bytes(), b"\r\n"]
            .concat()
    };
    let body = [ids.map(part).concat(), part(b"<folded\r\n + 1>"), b"--B--".to_vec()].concat();
    let answered: Vec<_> = guest.raw_batch(body).await.parts().into_iter().map(|(id, _)| id).collect();
    assert_eq!(answered, [&ids[..], &[b"<folded + 1>"]].concat());
}

#[tokio::test]
async fn parts_of_other_types_get_no_answer() {
    let guest = Server::start().await.guest();
    let typed = |id: &str, content_type: &str| part(id, QUERY).replace("application/http", content_type);
    let body = [
        typed("yes", "Application/HTTP; msgtype=request"),
        typed("yes", "text/plain"),
        typed("yes", "application/http; msgtype=\"response\""),
        typed("yes", "application/https"),
        format!("--B\r\nContent-ID: yes\r\n\r\n{QUERY}\r\n--B\r\n\r\nno headers\r\n--B\r\n--B--"),
    ];
    assert_eq!(guest.raw_batch(body.concat()).await.parts().len(), 1);
}

#[tokio::test]
async fn the_framing_that_real_clients_write_is_read() {
    let alice = Server::start().await.user().await;
    let reshape: [fn(String) -> String; 10] = [
        |body| format!("\u{feff}{body}"),
        |body| format!("\r\n  {body}"),
        |body| body.replace("\r\n", "\n"),
        |body| body.replace("HTTP/1.1\r\n", "HTTP/1.1\n"),
        |body| format!("a preamble\r\n--Bogus\r\n{body}an epilogue\r\n--B\r\n"),
        |body| body.replace("--B\r\n", "--B \t\r\n").replace("--B--\r\n", "--B-- "),
        |body| body.replace("Content-Type: ", "content-type:").replace("Content-ID", "Content-Id"),
        |body| {
            body.replace("Content-ID", "MIME-Version: 1.0\r\nContent-Transfer-Encoding: binary\r\nContent-ID")
        },
        |body| body.replace("HTTP/1.1\r\n\r\n\r\n", "HTTP/1.1\r\n\r\n"),
        |body| body.replace("\r\n\r\nPOST", "\r\n\r\n\r\nPOST").replace("}\r\n--B", "}\r\n\r\n--B"),
    ];
    for (number, reshape) in reshape.into_iter().enumerate() {
        let path = format!("{number} --B");
        let commit = commit_message(&alice.sign(record(&alice.key(&path))));
        let parts = alice
            .raw_batch(reshape(batch_body(&[commit, get_message("/api/v2/query?prefix=c&limit=1")])))
            .await
            .parts();
        assert_eq!((parts[0].1.status, parts[1].1.paths()), (200, vec![path]));
    }
}

#[tokio::test]
async fn a_faulty_inner_request_fails_in_its_own_part() {
    let alice = Server::start().await.user().await;
    let body = serde_json::json!(alice.sign(record(&alice.key("a")))).to_string();
    let commit = |headers: &str, body: &str| format!("POST /api/v2/commit HTTP/1.1\r\n{headers}\r\n{body}");
    for (message, status, cause) in [
        ("hello".into(), 400, "not an HTTP request"),
        (String::new(), 400, "no HTTP request"),
        (commit("", &body), 400, "a body needs Content-Length"),
        (commit("", &body).replace("/commit", "/repository"), 400, "a body needs Content-Length"),
        (
            commit("Content-Length: 0\r\n", &body).replace("/commit", "/repository"),
            400,
            "Content-Length is 0",
        ),
        (commit("", "\r\n \n\r\n"), 400, "body: invalid JSON"),
        (commit("Content-Length: 99999\r\n", &body), 400, "Content-Length is 99999"),
        (commit("Content-Length: -1\r\n", &body), 400, "Content-Length"),
        (commit("Content-Length: 1\r\nContent-Length: 2\r\n", &body), 400, "Content-Length"),
        (commit("Transfer-Encoding: chunked\r\n", "0\r\n\r\n"), 400, "Transfer-Encoding"),
        (commit("Upgrade: websocket\r\n", ""), 400, "upgrade"),
        (commit("Content-Length: 1048577\r\n", &" ".repeat(1_048_577)), 413, "1048576 bytes"),
    ] {
        let mut replies = alice.batch(&[message, QUERY.into()]).await;
        assert_eq!(replies.remove(1).items().len(), 0);
        replies.remove(0).expect_error(status, cause);
    }
}

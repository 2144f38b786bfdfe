//! A batch answers as the same requests do when they are sent one by one (CIP-14 §7).

use std::time::Duration;

use precast_protocol::{Draft, SecretKey};
use proptest::{prelude::*, sample::select};
use serde_json::json;

use crate::harness::*;

/// A request's method, target and body. Alice and Bob are the same on both servers.
fn request(
    number: usize,
    (kind, author, path, other): (u8, usize, &str, &str),
    users: &[User; 2],
) -> (&'static str, String, String) {
    let (key, other) = (users[0].key(path), users[0].key(other));
    let commit = |draft: Draft| {
        let created_at = time("2026-08-01T11:00:00Z") + Duration::from_millis(number as u64 * 7 % 23);
        ("POST", "/api/v2/commit".into(), json!(users[author].signer.sign(&draft, created_at)).to_string())
    };
    let get = |target: String| ("GET", target, String::new());
    match kind {
        0 | 1 => commit(record(&key).retain()),
        2 => commit(record(&key).policy(naming("t/allow-editors", &[&users[1]]))),
        3 => commit(record(&key).policy(naming("t/restrict-readers", &[]))),
        4 => commit(Draft::reference(&key, &other)),
        5 => commit(Draft::delete(key + ["", "*"][number % 2])),
        6 => ("POST", "/api/v2/commit".into(), "{".into()),
        7 | 8 | 13.. => get(format!("/api/v2/resolve?uri={key}")),
        9 => get(format!("/api/v2/query?prefix={key}&limit=2")),
        10 => get(format!("/api/v2/query?parent={key}&orderby=key")),
        11 => get(format!("/api/v2/query?prefix={key}&orderby=key")),
        12 => ("PUT", ["/api/v2/query", "/nowhere"][number % 2].into(), "body".into()),
    }
}

proptest! {
    #![proptest_config(proptest_config(24, 14))]

    #[test]
    fn a_batch_equals_its_requests(
        requester in 0..3usize,
        steps in prop::collection::vec(
            (0..20u8, select(vec![0, 0, 1]), select(vec!["a", "a/b", "a/c", "a/b/d"]), select(vec!["a", "a/b", "e"])),
            1..80,
        ),
    ) {
        block_on(async {
            let (key, mut worlds) = (SecretKey::generate(), Vec::new());
            for _ in 0..2 {
                let server = Server::with_key(key.clone(), Config::default()).await;
                let users = [1, 2].map(|byte| User::new(&server, SecretKey::from_bytes([byte; 32]).unwrap()));
                for user in &users {
                    user.register(json!({})).await.expect(200);
                }
                worlds.push((users.get(requester).cloned().unwrap_or(server.guest()), users));
            }
            let requests: Vec<_> = steps.iter().enumerate().map(|(number, &step)| request(number, step, &worlds[0].1)).collect();
            let message = |(method, target, body): &(&str, String, String)| format!("{method} {target} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            let batched = worlds[0].0.batch(&requests.iter().map(message).collect::<Vec<_>>()).await;

            let sender = &worlds[1].0;
            for ((method, target, body), part) in requests.into_iter().zip(batched) {
                let alone = sender.server.send(sender.request(method, &target).body(body).unwrap()).await;
                assert_eq!((part.status, part.text()), (alone.status, alone.text()), "{method} {target}");
                for name in ["content-type", "link", "location", "allow", "etag", "cache-control"] {
                    assert_eq!(part.header(name), alone.header(name), "{name} of {method} {target}");
                }
            }
        });
    }
}

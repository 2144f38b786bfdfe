use std::{
    io::{BufRead, BufReader, ErrorKind, Write},
    net::TcpListener,
};

use super::{Failure, Outbound, guard::is_public};

#[test]
fn only_public_addresses_pass() {
    let refused = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.255.0.9 169.254.1.1 172.16.0.1 172.31.255.255 \
                   192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 \
                   ::127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2002:7f00:1:: fc00::1 fe80::1 ff02::1";
    for address in refused.split_whitespace() {
        assert!(!is_public(address.parse().unwrap()), "{address}");
    }
    for address in
        "11.0.0.1 100.128.0.1 172.32.0.1 223.1.1.1 2400::1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1".split(' ')
    {
        assert!(is_public(address.parse().unwrap()), "{address}");
    }
}

/// A client for which `a.test` is a loopback server that gives every request the same response.
fn routed_to(response: String, is_offline: bool) -> Outbound {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(response.as_bytes());
        }
    });
    Outbound::new([("a.test".parse().unwrap(), url.parse().unwrap())].into(), is_offline)
}

fn redirect(location: &str) -> String {
    format!("HTTP/1.1 302 Found\r\nLocation: {location}\r\nConnection: close\r\n\r\n")
}

#[tokio::test]
async fn a_loopback_listener_is_never_connected_to_however_it_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    for (origin, expected) in [
        ("https://127.0.0.1", Failure::Forbidden),
        ("https://2130706433", Failure::Forbidden),
        ("https://[::ffff:127.0.0.1]", Failure::Forbidden),
        ("https://a.test@127.0.0.1", Failure::Forbidden),
        ("http://localhost", Failure::Forbidden),
        ("https://localhost", Failure::Unreachable),
    ] {
        let url = format!("{origin}:{port}/");
        let outbound = routed_to(redirect(&url), false);
        assert_eq!(outbound.get(&url, 9).await.as_ref(), Err(&expected), "{url}");
        assert_eq!(outbound.get("https://a.test/", 9).await, Err(expected), "redirected to {url}");
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn offline_leaves_only_the_routes_and_answers_are_capped() {
    let outbound = routed_to("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhello".into(), true);
    assert_eq!(outbound.get("https://A.test/x?y", 5).await.as_deref(), Ok("hello"));
    assert_eq!(outbound.get("https://a.test/", 4).await, Err(Failure::TooLarge(4)));
    assert_eq!(outbound.get("https://localhost/", 5).await, Err(Failure::Offline));
    assert_eq!(routed_to(redirect("/again"), true).get("https://a.test/", 5).await, Err(Failure::Redirects));
}

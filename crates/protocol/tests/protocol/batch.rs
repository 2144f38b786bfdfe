use bytes::Bytes;
use precast_protocol::batch::Boundary;
use proptest::{prelude::*, test_runner::RngSeed};

#[test]
fn the_boundary_is_read_in_every_spelling() {
    for (content_type, boundary) in [
        ("multipart/mixed; boundary=Ab_1", "Ab_1"),
        ("Multipart/Mixed;BOUNDARY=Ab_1", "Ab_1"),
        ("multipart/mixed ; boundary=Ab_1 ; charset=utf-8", "Ab_1"),
        ("multipart/mixed;\tcharset=utf-8;\tboundary=Ab_1;", "Ab_1"),
        ("multipart/mixed; boundary=a'+.-_~b", "a'+.-_~b"),
        ("multipart/mixed; boundary = ----=_Part (a comment)", "----=_Part"),
        ("multipart/mixed; boundary=\"==a b:(c),/?==\"", "==a b:(c),/?=="),
    ] {
        let body =
            format!("--{boundary}\r\nContent-Type: application/http\r\nContent-ID: a\r\n\r\n--{boundary}--");
        let read = Boundary::from_content_type(content_type).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(read.parts(body.into()).map(Result::unwrap).count(), 1, "{content_type}");
        assert_eq!(Boundary::from_content_type(&read.content_type()), Ok(read));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Default::default() })]

    #[test]
    fn bodies_and_ids_survive_a_round_trip(bodies in prop::collection::vec("[-a\r\n é]{0,12}", 0..5)) {
        let boundary = Boundary::random();
        let mut out = Vec::new();
        for (index, body) in bodies.iter().enumerate() {
            let id = [b'<', 0xff, index as u8 + b'0'];
            boundary.write_request(&mut out, &id, &http::Request::post("/p?q").body(body).unwrap());
            boundary.write_response(&mut out, &id, &http::Response::new(body));
        }
        boundary.write_end(&mut out);

        let parts: Vec<_> = boundary.parts(out.into()).map(Result::unwrap).collect();
        prop_assert_eq!(parts.len(), bodies.len() * 2);
        for (index, pair) in parts.chunks(2).enumerate() {
            prop_assert_eq!(pair[0].id(), [b'<', 0xff, index as u8 + b'0']);
            prop_assert_eq!(pair[0].request().unwrap().into_body(), bodies[index].as_bytes());
            prop_assert_eq!(pair[1].response().unwrap().into_body(), bodies[index].as_bytes());
        }
    }

    #[test]
    fn a_body_without_its_closing_line_always_ends_in_an_error(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "--B\r\n", "--B\n", "--Bx", "\r\n", "\n", " ", "Content-Type: application/http\n", "Content-ID: a\n",
            "GET / HTTP/1.1", "Content-Length: 3\n", "é",
        ]), 0..24)
    ) {
        let boundary = Boundary::from_content_type("multipart/mixed; boundary=B").unwrap();
        let parts: Vec<_> = boundary.parts(Bytes::from(pieces.concat())).collect();
        for part in parts.iter().flatten() {
            prop_assert!(part.request().is_err() || part.response().is_err());
        }
        prop_assert!(parts.last().unwrap().is_err());
    }
}

//! What has to hold for any input to each of our parsers. `fuzz/` uses this file too.

use std::net::SocketAddr;

use axum::{
    body::{Body, Bytes},
    extract::ConnectInfo,
    http::Request,
};
use precast_policy::{Action, Attachment, Call, Calls, Context, Evaluation, Policy, Subject, Unit};
use precast_protocol::{Key, SignedDocument, Subkey, Token, Uri, batch::Boundary, key, parse_strict_json};
use serde_json::{Value, json};
use tower::ServiceExt;

/// A request that is read from a batch and written into another is read as the same request.
pub(crate) fn batch(input: &[u8]) {
    let (content_type, body) = input.split_at(input.iter().position(|&byte| byte == b'\n').unwrap_or(0));
    let Ok(boundary) = Boundary::from_content_type(&String::from_utf8_lossy(content_type)) else { return };
    for part in boundary.parts(Bytes::copy_from_slice(body)).flatten() {
        _ = part.response();
        let Ok(request) = part.request() else { continue };
        let (fresh, mut written) = (Boundary::random(), Vec::new());
        fresh.write_request(&mut written, b"id", &request);
        fresh.write_end(&mut written);
        let again = fresh.parts(written.into()).next().unwrap().unwrap().request().unwrap();
        assert_eq!((again.method(), again.body()), (request.method(), request.body()));
    }
}

/// A URI prints as something that means the same, and a key has one spelling.
pub(crate) fn uri(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    _ = (key::owner(&text), key::parent(&text), key::ancestors(&text).count());
    if let Ok(uri) = text.parse::<Uri>() {
        assert_eq!(uri.to_string().parse::<Uri>().unwrap(), uri);
    }
    if let Ok(key) = text.parse::<Key>() {
        assert_eq!(text.parse::<Uri>().unwrap().without_hint().to_string(), key.as_str());
    }
}

/// Strict JSON agrees with plain JSON, and the `acked` of an ack leads back to it.
pub(crate) fn document(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let (Ok(strict), Ok(plain)) = (parse_strict_json(&text), serde_json::from_str::<Value>(&text)) {
        assert_eq!(strict, plain);
    }
    let signed: SignedDocument =
        serde_json::from_value(json!({"document": text, "proof": {"type": "none"}})).unwrap();
    let Ok(document) = signed.parse() else { return };
    _ = (document.ccfs(), document.href(), Subkey::from_document(&signed));
    if let Ok(acked) = signed.derive_acked() {
        assert_eq!(acked.original_ack().unwrap(), signed);
    }
}

/// The input's lines are encoded first, or hardly any would get past base64.
pub(crate) fn token(input: &[u8]) {
    _ = String::from_utf8_lossy(input).parse::<Token>();
    let parts =
        input.splitn(3, |&byte| byte == b'\n').map(|part| data_encoding::BASE64URL_NOPAD.encode(part));
    if let Ok(token) = Vec::from_iter(parts).join(".").parse::<Token>() {
        assert_ne!(token.key.as_deref(), Some(""));
    }
}

/// No query string is the server's fault, and a page's link is one that the server takes.
pub(crate) async fn query_string(service: &precast_http::Service, input: &[u8]) {
    let get = async |target: &[u8]| {
        let request = Request::get(target).extension(ConnectInfo(SocketAddr::from(([127, 0, 0, 1], 1))));
        service.clone().oneshot(request.body(Body::empty()).ok()?).await.ok()
    };
    let routes = [
        "query",
        "search",
        "changes",
        "resolve",
        "associations",
        "acknowledges",
        "replication",
        "timeline/recent",
        "chunkline/body/1",
    ];
    for path in routes.map(|route| format!("/api/v2/{route}?")).into_iter().chain(["/explore?".into()]) {
        let Some(response) = get(&[path.as_bytes(), input].concat()).await else { return };
        assert!(!response.status().is_server_error(), "{path}");
        if let Some(link) = response.headers().get("link") {
            let next = link.to_str().unwrap().split(['<', '>']).nth(1).unwrap();
            assert_eq!(get(next.as_bytes()).await.unwrap().status(), 200, "{next}");
        }
    }
}

/// The first line is a `policy` member and the rest a Policy Document. A verdict depends on nothing else.
pub(crate) fn policy(input: &[u8]) {
    struct NoCalls;
    impl Calls for NoCalls {
        fn answer(&self, _: Call) -> Option<&Value> {
            None
        }
    }
    let text = String::from_utf8_lossy(input);
    let (member, document) = text.split_once('\n').unwrap_or_default();
    let (Ok(attachments), Ok(policy)) =
        (Attachment::parse_all(member), Policy::compile(document).map(std::sync::Arc::new))
    else {
        return;
    };
    let units = Vec::from_iter(
        attachments.into_iter().map(|it| Unit { attachment: it.into(), policy: Some(policy.clone()) }),
    );
    let (requester, globals) =
        (json!({"ccid": "con1", "domain": "a.test"}), json!({"fqdn": "a.test", "csid": "ccs1"}));
    let verdict = |action: Action| {
        let parse = || json!({"key": "cckv://a.test/a/b", "value": [1, "é"]});
        let subject = Subject::new(Some("cckv://a.test/a/b"), Some("con2"), &parse);
        let context = Context { requester: &requester, globals: &globals, calls: &NoCalls };
        let mut evaluation = Evaluation::new(action, "cckv://a.test/a/b", &subject, context);
        evaluation.add_layer("cckv://a.test/a", &units);
        evaluation.verdict()
    };
    for action in [Action::RecordRead, Action::RecordCreate] {
        assert_eq!(verdict(action), verdict(action));
    }
}

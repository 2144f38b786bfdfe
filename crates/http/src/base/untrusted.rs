//! Responses whose bytes somebody else has chosen.
//!
//! The official app keeps its users' keys in this origin's storage. So such a response must never run here, neither as a
//! page nor as a script that a page loads.

use axum::{
    body::Body,
    http::{
        HeaderValue,
        header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    },
    response::Response,
};
use mime::Mime;

/// Marks such a response.
#[derive(Clone, Copy)]
pub(crate) struct UntrustedContent;

/// `declared` is the type that came with the bytes.
pub(crate) fn response(declared: &str, body: Body) -> Response {
    let mut response = Response::new(body);
    response.extensions_mut().insert(UntrustedContent);
    let (content_type, is_shown) = served_type(declared);
    let headers = response.headers_mut();
    headers.reserve(16);
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CONTENT_TYPE, HeaderValue::try_from(content_type).expect("a parsed type has only tokens"));
    headers.extend((!is_shown).then_some((CONTENT_DISPOSITION, HeaderValue::from_static("attachment"))));
    response
}

/// The type to send, and whether a browser that is led to it may show it and need not save it.
fn served_type(declared: &str) -> (String, bool) {
    let can_run = |mime: &Mime| {
        let is_xml = mime.suffix() == Some(mime::XML) || ["xml", "xsl"].contains(&mime.subtype().as_str());
        let is_code =
            ["html", "script", "css", "wasm"].iter().any(|word| mime.subtype().as_str().contains(word));
        is_xml || is_code || [mime::MULTIPART, mime::STAR].contains(&mime.type_())
    };
    match declared.parse::<Mime>() {
        // An `img` element needs this type, and runs nothing.
        Ok(mime) if mime.essence_str() == "image/svg+xml" => (mime.essence_str().into(), false),
        Ok(mime) if mime.essence_str() == "text/plain" => {
            let charset = mime
                .get_param(mime::CHARSET)
                .map(|name| name.as_str())
                .filter(|name| name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it)));
            (
                format!("text/plain{}", charset.map(|name| format!("; charset={name}")).unwrap_or_default()),
                true,
            )
        }
        Ok(mime) if !can_run(&mime) => {
            (mime.essence_str().into(), [mime::IMAGE, mime::VIDEO, mime::AUDIO].contains(&mime.type_()))
        }
        _ => (mime::APPLICATION_OCTET_STREAM.to_string(), false),
    }
}

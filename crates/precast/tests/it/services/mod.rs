//! What the official app needs besides the protocol.

mod captcha;
mod files;
mod pictures;
mod profiles;
mod push;
mod summaries;

use std::collections::HashMap;

use axum::{Router, http::Uri, response::IntoResponse};

use crate::harness::*;

/// A server for which `site.test` has these pages, each with a header and its bytes. Also gives what has been asked of it.
async fn beside_site(
    config: Config,
    pages: Vec<(&str, (&'static str, &'static str), Vec<u8>)>,
) -> (Server, Requests) {
    let pages = HashMap::<String, _>::from_iter(
        pages.into_iter().map(|(target, header, bytes)| (target.into(), (header, bytes))),
    );
    let requests = Requests::default();
    let log = requests.clone();
    let answer = async move |uri: Uri| {
        log.lock().unwrap().push(uri.to_string());
        let status = |status: u16| axum::http::StatusCode::from_u16(status).unwrap();
        match pages.get(&uri.to_string()).cloned() {
            Some((header, bytes)) => {
                (status(if header.0 == "location" { 302 } else { 200 }), [header], bytes).into_response()
            }
            None => status(if uri.path() == "/broken" { 503 } else { 404 }).into_response(),
        }
    };
    let routes = vec![("site.test", listen(Router::new().fallback(answer)).await)];
    (Server::with(Config { routes, ..config }).await, requests)
}

type Requests = std::sync::Arc<std::sync::Mutex<Vec<String>>>;

fn typed(mime: &'static str) -> (&'static str, &'static str) {
    ("content-type", mime)
}

//! Serves a built single-page app from a folder.
//!
//! The app routes in the browser, so a page that is no file gets the index. A missing script must not: the browser
//! would keep that HTML in its place, and the app would stay broken after an upgrade.

use std::path::Path;

use axum::{
    body::Body,
    extract::Request,
    http::{
        HeaderMap, HeaderValue, Method, StatusCode,
        header::{ACCEPT, CACHE_CONTROL, IF_MODIFIED_SINCE},
    },
    response::{Html, IntoResponse, Response},
};
use tower::ServiceExt;
use tower_http::services::ServeDir;

use crate::{
    base::{
        error::{ApiError, ApiResult},
        parameters,
    },
    routing::caching::Caching,
};

/// Where bundlers put what they build.
const ASSET_FOLDER: &str = "/assets/";

/// Routes have dots too, as in `/profile/alice.example.org`, so a dot alone says nothing.
const ASSET_EXTENSIONS: [&str; 22] = [
    "avif",
    "cjs",
    "css",
    "gif",
    "ico",
    "jpeg",
    "jpg",
    "js",
    "json",
    "map",
    "mjs",
    "mp3",
    "mp4",
    "otf",
    "png",
    "svg",
    "ttf",
    "wasm",
    "webmanifest",
    "webp",
    "woff",
    "woff2",
];

/// `None` if there is nothing at the request's path.
pub(crate) async fn answer(root: &Path, mut request: Request) -> ApiResult<Option<Response>> {
    let path = parameters::decode("path", request.uri().path())?;
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return Ok(Some(([("allow", "GET, HEAD")], ApiError::MethodNotAllowed).into_response()));
    }
    let (caching, is_page) = (Caching::of_public(&request), is_page(&path, request.headers()));
    if !["/", "/index.html"].contains(&path.as_str()) && !is_private(&path) {
        // A file that an upgrade or a rollback puts there may have an earlier date. Its tag is compared instead.
        request.headers_mut().remove(IF_MODIFIED_SINCE);
        let Ok(mut file) = ServeDir::new(root).oneshot(request).await;
        if file.status() != StatusCode::NOT_FOUND {
            file.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
            return Ok(Some(file.map(Body::new)));
        }
    }
    if !is_page {
        return Ok(None);
    }
    // Its tag is a hash, since a new build's index has the same length, and in a package often the same date.
    let index = tokio::fs::read(root.join("index.html")).await;
    let index = index.map_err(|error| ApiError::Internal(format!("web-root: index.html: {error}")))?;
    caching.apply(Html(index).into_response()).await.map(Some)
}

fn is_page(path: &str, headers: &HeaderMap) -> bool {
    if path.starts_with(ASSET_FOLDER) || path.starts_with("/.") {
        return false;
    }
    let wants_html =
        headers.get(ACCEPT).is_some_and(|accept| accept.to_str().is_ok_and(|it| it.contains("text/html")));
    let extension = path.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    let looks_like_file =
        extension.is_some_and(|it| ASSET_EXTENSIONS.contains(&it.as_str())) || is_private(path);
    wants_html || !looks_like_file
}

/// A dotfile, or a file of a server's data or of a backup, was left in the folder by mistake.
fn is_private(path: &str) -> bool {
    let path = path.strip_prefix("/.well-known").unwrap_or(path);
    path.split('/').any(|name| name.starts_with('.') || ["server.key", "data.mdb"].contains(&name))
}

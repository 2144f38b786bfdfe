//! What a browser gets outside the API: the operator's texts, and a web app if there is one.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Request, State},
    http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    response::{IntoResponse, Redirect},
    routing::get,
};
use precast_protocol::Discovery;
use tower::ServiceExt;
use tower_http::services::{ServeDir, ServeFile};

use crate::{
    App,
    error::{ApiError, ApiResult},
    explorer,
};

/// A text at a fixed path. The official client's sign-up page fails unless the first three answer.
#[derive(Clone, Debug)]
pub struct Text {
    path: &'static str,
    /// The name of the file that replaces it, as on the Go reference server.
    pub file_name: &'static str,
    /// What is served.
    pub content: String,
}

impl Text {
    /// Every text, with its default.
    pub fn defaults() -> Vec<Self> {
        let texts = [
            ("/tos", "tos.txt", include_str!("site/tos.txt")),
            ("/code-of-conduct", "code-of-conduct.txt", include_str!("site/code-of-conduct.txt")),
            ("/register-template", "register-template.json", include_str!("site/register-template.json")),
            ("/robots.txt", "robots.txt", include_str!("site/robots.txt")),
        ];
        texts.map(|(path, file_name, content)| Self { path, file_name, content: content.into() }).into()
    }

    /// Whether the content has to be JSON.
    pub fn is_json(&self) -> bool {
        self.file_name.ends_with(".json")
    }
}

pub(crate) fn router(texts: &[Text]) -> Router<Arc<App>> {
    let add = |router: Router<Arc<App>>, text: &Text| {
        let content_type = if text.is_json() { "application/json" } else { "text/plain; charset=utf-8" };
        let response = (
            [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")],
            Bytes::from(text.content.clone()),
        );
        router.route(text.path, get(async move || response))
    };
    texts.iter().fold(Router::new(), add).fallback(elsewhere)
}

async fn elsewhere(State(app): State<Arc<App>>, request: Request) -> ApiResult {
    let path = request.uri().path();
    // A mistyped API call must not get the app's index and a 200.
    let is_ours = path.starts_with("/api/") || path.starts_with("/explore/");
    match &app.options.web_root {
        Some(root) if !is_ours => web_app(root, request).await,
        None if path == "/" => Ok(Redirect::to(explorer::PATH).into_response()),
        _ => Err(no_such_route()),
    }
}

/// The app routes in the browser, so a path that is no file gets its index.
async fn web_app(root: &Path, request: Request) -> ApiResult {
    let path = crate::parameters::decode("path", request.uri().path())?;
    let (is_well_known, index): (bool, PathBuf) =
        (path.starts_with("/.well-known/"), root.join("index.html"));
    // A dotfile in the folder was left there by mistake.
    if path.strip_prefix("/.well-known").unwrap_or(&path).contains("/.") {
        return Err(no_such_route());
    }
    let Ok(response) = match is_well_known {
        true => ServeDir::new(root).oneshot(request).await,
        false => ServeDir::new(root).fallback(ServeFile::new(index)).oneshot(request).await,
    };
    if response.status() == 404 { Err(no_such_route()) } else { Ok(response.map(Body::new)) }
}

fn no_such_route() -> ApiError {
    ApiError::NotFound(format!("no such route; {} lists them", Discovery::PATH))
}

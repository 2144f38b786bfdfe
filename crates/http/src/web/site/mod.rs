//! What a browser gets outside the API: the operator's texts, and a web app if there is one.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{
    Router,
    body::Bytes,
    extract::{Request, State},
    http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    response::{IntoResponse, Redirect},
    routing::get,
};
use precast_protocol::Discovery;

use super::{explorer, invitation, web_app};
use crate::base::error::{ApiError, ApiResult};

/// A text at a fixed path. The official client's sign-up page fails unless the first three answer.
#[derive(Clone, Debug)]
pub struct Text {
    pub(super) path: String,
    /// The name of the file that replaces it, as on the Go reference server.
    pub file_name: Option<&'static str>,
    /// Whether the content has to be JSON.
    pub is_json: bool,
    /// What is served.
    pub content: String,
}

impl Text {
    /// Every text that each server has, with its default.
    pub fn defaults() -> Vec<Self> {
        let texts = [
            ("/tos", "tos.txt", include_str!("tos.txt")),
            ("/code-of-conduct", "code-of-conduct.txt", include_str!("code-of-conduct.txt")),
            ("/register-template", "register-template.json", include_str!("register-template.json")),
            ("/robots.txt", "robots.txt", include_str!("robots.txt")),
        ];
        let text = |(path, file_name, content): (&str, &'static str, &str)| Self {
            path: path.into(),
            file_name: Some(file_name),
            is_json: file_name.ends_with(".json"),
            content: content.into(),
        };
        texts.map(text).into()
    }

    /// One at `/.well-known/<name>`. The name is a path segment that needs no escaping.
    pub fn well_known(name: &str, is_json: bool, content: String) -> Self {
        Self { path: format!("/.well-known/{name}"), file_name: None, is_json, content }
    }
}

pub(super) fn router(texts: &[Text], web_root: Option<PathBuf>) -> Router {
    let mut router = Router::new();
    for text in texts {
        let content_type = if text.is_json { "application/json" } else { "text/plain; charset=utf-8" };
        let response = (
            [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")],
            Bytes::from(text.content.clone()),
        );
        router = router.route(&text.path, get(async move || response));
    }
    router.fallback(unknown_path).with_state(web_root.map(Arc::from))
}

async fn unknown_path(State(web_root): State<Option<Arc<Path>>>, request: Request) -> ApiResult {
    if let Some(redirect) = invitation::fill_in_code(&request) {
        return Ok(redirect.into_response());
    }
    let path = request.uri().path();
    // A mistyped API call must not get the app's index and a 200.
    let is_ours = path.starts_with("/api/") || path.starts_with("/explore/");
    match &web_root {
        Some(root) if !is_ours => web_app::answer(root, request).await?.ok_or_else(no_such_route),
        None if path == "/" => Ok(Redirect::to(explorer::BROWSE_PATH).into_response()),
        _ => Err(no_such_route()),
    }
}

fn no_such_route() -> ApiError {
    ApiError::NotFound(format!("no such route; {} lists them", Discovery::PATH))
}

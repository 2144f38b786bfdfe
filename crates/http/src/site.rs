//! What a browser gets outside the API: the operator's texts, and a web app if there is one.

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::{Request, State},
    http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    response::{IntoResponse, Redirect},
    routing::get,
};
use precast_protocol::Discovery;

use crate::{
    App,
    error::{ApiError, ApiResult},
    explorer, web_app,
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
        Some(root) if !is_ours => web_app::answer(root, request).await?.ok_or_else(no_such_route),
        None if path == "/" => Ok(Redirect::to(explorer::PATH).into_response()),
        _ => Err(no_such_route()),
    }
}

fn no_such_route() -> ApiError {
    ApiError::NotFound(format!("no such route; {} lists them", Discovery::PATH))
}

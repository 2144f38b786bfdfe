//! Where clients reach this server.

use std::sync::Arc;

use url::Url;

/// The base of the absolute URLs in redirects and pages.
#[derive(Clone)]
pub(crate) struct PublicUrl(Arc<str>);

impl PublicUrl {
    pub(crate) fn new(url: &Url) -> Self {
        Self(url.as_str().trim_end_matches('/').into())
    }

    /// The path with its query, if a URL is below this one.
    pub(crate) fn target_of<'a>(&self, url: &'a str) -> Option<&'a str> {
        url.strip_prefix(&*self.0).filter(|target| target.starts_with('/'))
    }

    /// The absolute URL of a path with its query.
    pub(crate) fn join(&self, target: &str) -> String {
        format!("{}{target}", self.0)
    }
}

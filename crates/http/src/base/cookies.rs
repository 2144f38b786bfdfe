//! The cookies of the dashboard and of invitations. Each is bound to a path outside the API.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header::SET_COOKIE};
use headers::{Cookie, HeaderMapExt};

use super::{
    parameters::{decode, encode},
    public_url::PublicUrl,
};

/// What the name of each starts with. No add-on gets such a cookie.
pub(crate) const PREFIX: &str = "precast_";

pub(crate) struct CookieKind {
    pub(crate) name: &'static str,
    pub(crate) path: &'static str,
    pub(crate) lifetime: Duration,
}

impl CookieKind {
    pub(crate) fn read(&self, headers: &HeaderMap) -> Option<String> {
        decode(self.name, headers.typed_get::<Cookie>()?.get(self.name)?)
            .ok()
            .filter(|value| !value.is_empty())
    }

    /// An empty value removes it.
    pub(crate) fn set(&self, public_url: &PublicUrl, value: &str) -> (HeaderName, String) {
        let Self { name, path, lifetime } = self;
        let seconds = if value.is_empty() { 0 } else { lifetime.as_secs() };
        let secure = if public_url.join("").starts_with("https:") { "; Secure" } else { "" };
        (
            SET_COOKIE,
            format!(
                "{name}={}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}",
                encode(value)
            ),
        )
    }
}

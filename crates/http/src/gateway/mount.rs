//! Which paths belong to a mount point, and what the add-on is asked for.

use std::sync::Arc;

use axum::http::{Uri, uri::PathAndQuery};
use percent_encoding::percent_decode_str;

use super::add_on::AddOn;
use crate::base::{
    error::{ApiError, ApiResult},
    public_url::PublicUrl,
};

/// An add-on at one of its mount points.
pub(crate) struct Mount {
    pub(crate) add_on: Arc<AddOn>,
    pub(super) point: String,
    /// That of the public URL.
    pub(super) scheme: &'static str,
}

impl Mount {
    pub(super) fn all_of(add_on: &Arc<AddOn>, public_url: &PublicUrl) -> Vec<Self> {
        let scheme = if public_url.join("").starts_with("https:") { "https" } else { "http" };
        let mount = |point: &String| Self { add_on: add_on.clone(), point: point.clone(), scheme };
        add_on.settings.mount_points.iter().map(mount).collect()
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        // A mistyped API call must not get a web app's index and a 200.
        let is_kept_for_api = self.point.is_empty() && path.starts_with("/api/");
        let rest = path.strip_prefix(&self.point);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) && !is_kept_for_api
    }

    /// What the add-on is asked for, given a target that this mount contains.
    pub(super) fn target_for(&self, target: &Uri) -> ApiResult<PathAndQuery> {
        let rest = &target.path()[self.point.len()..];
        // An add-on keeps its operator's routes outside its mount points.
        if may_climb_out(rest) {
            return Err(ApiError::invalid("path", format!("its .. leads out of {}/", self.point)));
        }
        if let Some(whole) = target.path_and_query().filter(|_| self.add_on.settings.preserves_path) {
            return Ok(whole.clone());
        }
        let query = target.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("{}{query}", clean(rest)).parse().map_err(|error| ApiError::invalid("path", error))
    }
}

/// Whether any server could take a path for one above its start. They differ in what they decode and what they split
/// at, so `..` counts in every spelling, and a segment only if it is one to all of them.
fn may_climb_out(path: &str) -> bool {
    let mut depth = 0_usize;
    for segment in path.split('/') {
        let decoded = percent_decode_str(segment).decode_utf8_lossy();
        let names = decoded.split(['/', '\\']).map(|name| name.split(';').next().unwrap_or_default());
        let steps_up = names.clone().filter(|name| *name == "..").count();
        let is_step_down = steps_up == 0 && names.clone().any(|name| !matches!(name, "" | "."));
        match depth.checked_sub(steps_up) {
            Some(lower) => depth = lower + usize::from(is_step_down),
            None => return true,
        }
    }
    false
}

/// Without doubled slashes, dot segments and a final slash, as the Go reference server sends it.
fn clean(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            name => segments.push(name),
        }
    }
    format!("/{}", segments.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_way_out_is_found() {
        for path in [
            "/..",
            "/%2e%2E/x",
            "/.%2e",
            "/a/../..",
            "//..",
            "/./..",
            "/..%2fx",
            "/..\\x",
            "/..%5Cx",
            "/..;/x",
            "/a%2fb/../..",
            "/%2f/..",
            "/a/b%2f..%2f..%2f..",
        ] {
            assert!(may_climb_out(path), "{path}");
        }
        for path in ["", "/", "/a/../b", "/...", "/..a", "/posts/cckv://a.test/k", "/a%2F%2Fb"] {
            assert!(!may_climb_out(path), "{path}");
        }
    }

    #[test]
    fn a_cleaned_path_starts_with_a_slash_and_keeps_its_escapes() {
        assert_eq!(["", "/", "//a/./b/../c%2F/"].map(clean), ["/", "/", "/a/c%2F"]);
    }
}

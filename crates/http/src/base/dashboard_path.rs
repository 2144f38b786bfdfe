//! The dashboard is the one place that reads a cookie, so it gets no CORS and is no part of a batch.

pub(crate) const DASHBOARD_PATH: &str = "/admin";
pub(crate) const DASHBOARD_PREFIX: &str = "/admin/";

pub(crate) fn is_dashboard(path: &str) -> bool {
    path == DASHBOARD_PATH || path.starts_with(DASHBOARD_PREFIX)
}

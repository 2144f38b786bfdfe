//! The explorer's own paths.

pub(crate) const BROWSE_PATH: &str = "/explore";
pub(super) const DOCUMENT_PATH: &str = "/explore/document";

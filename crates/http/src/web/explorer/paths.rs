//! The explorer's own paths.

pub(crate) const BROWSE_PATH: &str = "/explore";
pub(super) const DOCUMENT_PATH: &str = "/explore/document";
pub(super) const STYLE_PATH: &str = "/explore/style.css";
pub(super) const ICON_PATH: &str = "/explore/icon.svg";

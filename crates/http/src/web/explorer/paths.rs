//! The explorer's own paths.

use crate::base::parameters::encode;

pub(crate) const BROWSE_PATH: &str = "/explore";
pub(super) const DOCUMENT_PATH: &str = "/explore/document";

pub(super) fn key_url(uri: &str) -> String {
    format!("{BROWSE_PATH}?uri={}", encode(uri))
}

pub(super) fn document_url(uri: &str) -> String {
    format!("{DOCUMENT_PATH}?uri={}", encode(uri))
}

//! What the dispatcher needs from a framing.

use axum::{body::Bytes, http::Response};
use precast_protocol::batch::MAX_PARTS;

use super::inner_request::InnerRequest;
use crate::base::error::{ApiError, ApiResult};

/// One request of a batch.
pub(super) struct Step {
    pub(super) label: Label,
    /// The request, or why there is none.
    pub(super) inner: ApiResult<InnerRequest>,
    /// The indexes of earlier steps that must have succeeded. None is in its own group.
    pub(super) depends_on: Vec<usize>,
}

/// What its response repeats.
pub(super) struct Label {
    pub(super) id: Box<[u8]>,
    /// Steps with the same one are adjacent commits, and apply all or none.
    pub(super) group: Option<String>,
}

/// Writes the responses of a batch.
pub(super) trait Framing: Send + Sync {
    fn content_type(&self) -> String;

    fn write_response(&mut self, out: &mut Vec<u8>, label: &Label, response: &Response<Bytes>);

    fn write_end(&self, out: &mut Vec<u8>);
}

pub(super) fn too_many_parts() -> ApiError {
    ApiError::TooLarge(format!("a batch has at most {MAX_PARTS} parts; split it"))
}

//! How large a request's body may be, and the extractor that gives it to a handler.

use axum::{
    body::Bytes,
    extract::{FromRequest, Request},
};
use precast_node::Requester;

use crate::base::{
    body,
    error::{ApiError, ApiResult},
};

/// How much of a request's body is buffered. A larger one is refused with 413.
#[derive(Clone, Copy)]
pub(crate) enum BodyRule {
    /// This many bytes from anyone.
    UpTo(usize),
    /// As many bytes as the function gives. It can refuse a requester before the body takes any memory.
    ByRequester(fn(&Requester) -> ApiResult<usize>),
    /// None of it. The handler gets the body as it comes, and has to limit its size and its time.
    Streamed,
}

impl BodyRule {
    pub(crate) fn max_bytes(self, requester: &Requester) -> ApiResult<usize> {
        match self {
            Self::UpTo(max_bytes) => Ok(max_bytes),
            Self::ByRequester(max_bytes_from) => max_bytes_from(requester),
            Self::Streamed => Ok(body::MAX_REQUEST_BYTES),
        }
    }
}

/// What the endpoint's [`BodyRule`] allows this request. A batch's parts get their check through this.
#[derive(Clone)]
pub(super) struct BodyLimit(pub(super) ApiResult<usize>);

/// The whole body of a POST, PUT or DELETE, within its endpoint's [`BodyRule`]. It is a handler's last argument.
pub(crate) struct BufferedBody(pub(crate) Bytes);

impl<S: Sync> FromRequest<S> for BufferedBody {
    type Rejection = ApiError;

    async fn from_request(mut request: Request, _: &S) -> ApiResult<Self> {
        let Some(BodyLimit(max_bytes)) = request.extensions_mut().remove() else {
            return Err(ApiError::Internal("the handler of a safe method asked for a body".into()));
        };
        body::read(request.into_body(), max_bytes?).await.map(Self)
    }
}

//! Who a request is from.

use std::convert::Infallible;

use axum::{extract::FromRequestParts, http::request::Parts};
use precast_node::Requester;

use super::client_address::ClientAddress;

/// The authenticated requester and its address. A handler gets it by taking it as an argument.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) requester: Requester,
    pub(crate) client: ClientAddress,
    pub(crate) is_in_batch: bool,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(parts.extensions.remove().expect("`Routes::answer` attaches it"))
    }
}

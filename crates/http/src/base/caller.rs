//! Who a request is from.

use std::convert::Infallible;

use axum::{extract::FromRequestParts, http::request::Parts};
use precast_node::{BasisSlot, Requester, Revision};

use super::{client_address::ClientAddress, encoding::Encoding};

/// The authenticated requester and its address. A handler gets it by taking it as an argument.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) requester: Requester,
    pub(crate) client: ClientAddress,
    pub(crate) is_in_batch: bool,
    /// What its answer is to be compressed with.
    pub(crate) encoding: Option<Encoding>,
    /// The store's revision, if that has been read since the request came.
    pub(crate) revision: Option<Revision>,
    /// The handler of an endpoint with shared answers passes this to its one read.
    pub(crate) basis: BasisSlot,
}

impl Caller {
    pub(crate) fn new(requester: Requester, client: ClientAddress) -> Self {
        Self {
            requester,
            client,
            is_in_batch: false,
            encoding: None,
            revision: None,
            basis: BasisSlot::default(),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(parts.extensions.remove().expect("`Routes::answer` attaches it"))
    }
}

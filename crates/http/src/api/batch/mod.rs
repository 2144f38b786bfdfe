//! Batches: `POST /api/v2/batch` (CIP-14) and `POST /api/v2/$batch` (OData), which are two framings of one dispatcher.
//!
//! A batch is the router, called again: each part goes through the same routes as a lone request, with the
//! outer requester attached, so a new route can be batched without a line here. There are two optimisations (§7):
//! consecutive commits share an fsync, and consecutive resolves a read of the store.

mod dispatch;
mod inner_request;
pub(super) mod json;
mod json_body;
pub(super) mod multipart;
mod resolves;
mod service;
mod step;

pub(crate) use service::BatchService;

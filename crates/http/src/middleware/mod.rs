//! What happens once for each HTTP request, and so not again for the parts of a batch.

pub(crate) mod bearer;
mod compression;
mod cors;
pub(crate) mod pipeline;
mod upload;

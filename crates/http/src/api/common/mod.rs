//! The parameters that several endpoints take.

pub(crate) mod identifiers;
pub(crate) mod paging;

//! The parameters and headers that several endpoints take.

pub(crate) mod blob;
pub(crate) mod identifiers;
pub(crate) mod paging;
pub(crate) mod precondition;
pub(crate) mod proxy_loop;

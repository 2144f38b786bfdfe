//! How an endpoint is declared, and the router that is built from the declarations.

pub(crate) mod answer_cache;
pub(crate) mod caching;
pub(crate) mod endpoint;
pub(crate) mod openapi;
pub(crate) mod request_body;
pub(crate) mod routes;
pub(crate) mod state;

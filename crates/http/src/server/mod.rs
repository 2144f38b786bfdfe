//! From a listening socket to requests: HTTP/1.1 and HTTP/2, with or without TLS.

mod acme;
mod activity;
mod listener;
mod oversize;
mod socket;
mod tls;

pub use acme::Acme;
pub(crate) use listener::Shutdown;
pub use listener::{Service, serve};
pub use tls::Tls;

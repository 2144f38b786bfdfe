//! The framing of CIP-14: HTTP messages as the parts of a `multipart/mixed` body.
//!
//! ```
//! use bytes::Bytes;
//! use precast_protocol::batch::Boundary;
//!
//! let boundary = Boundary::random();
//! let mut body = Vec::new();
//! let request = http::Request::get("/api/v2/query?prefix=cckv://").body(Bytes::new()).unwrap();
//! boundary.write_request(&mut body, b"first", &request);
//! boundary.write_end(&mut body);
//!
//! let received = Boundary::from_content_type(&boundary.content_type())?;
//! let part = received.parts(body.into()).next().unwrap()?;
//! assert_eq!(part.id(), b"first");
//! assert_eq!(part.request()?.uri(), request.uri());
//! # Ok::<(), precast_protocol::Error>(())
//! ```

mod boundary;
pub mod json;
mod media_type;
mod message;
mod parts;

pub use boundary::Boundary;
pub use parts::Part;

/// The most requests in one batch, here and on the Go reference server.
pub const MAX_PARTS: usize = 1024;

/// The most bytes in one batch's body, here and on the Go reference server.
pub const MAX_BYTES: usize = 16 << 20;

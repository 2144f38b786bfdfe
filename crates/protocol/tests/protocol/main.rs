//! The protocol crate against the official client's output, and against malformed input.

mod batch;
mod documents;
mod vectors;

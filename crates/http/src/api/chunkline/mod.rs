//! A timeline as a feed of chunks (CIP-8).

pub(super) mod body;
mod chunk;
pub(super) mod iterator;
pub(super) mod manifest;
pub(super) mod removed;

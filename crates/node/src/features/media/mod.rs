//! The picture proxy and link summaries. Strangers choose every URL and every byte, so each step has a ceiling.

mod convert;
mod download;
mod html;
mod picture_cache;
mod pictures;
mod summaries;

pub use convert::{Picture, Resize};
pub use pictures::{MAX_PICTURE_BYTES, Pictures};
pub use summaries::{Summaries, Summary};

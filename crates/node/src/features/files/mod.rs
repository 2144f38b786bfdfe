//! Users' files: pictures, videos and anything else that a post links to.
//!
//! A file exists once it has a row in the store. Its bytes are in a folder or a bucket, are written before the row, and
//! are removed by a job after it. So a row always has its bytes, and bytes without a row do not stay.

mod archive;
mod backup;
mod catalog;
mod lookup;
mod object_storage;
mod object_writer;
mod removal;
mod serving;
mod upload;
mod usage;

pub use archive::FolderArchive;
pub use backup::FileInventory;
pub use catalog::{File, FileCursor, FilePage};
pub use object_storage::ByteStream;
pub use serving::Files;
pub use upload::{NewFile, UPLOAD_URL_LIFETIME};
pub use usage::Usage;

//! Users' files. The shapes are those of the storage service that runs beside the Go reference server.

pub(super) mod download;
mod file;
mod files;
mod presign;
mod resolve;
mod upload;
mod user;
pub(crate) mod view;

use crate::routing::endpoint::Endpoint;

pub(super) fn endpoints() -> [Endpoint; 7] {
    [
        download::endpoint(),
        file::endpoint(),
        files::endpoint(),
        presign::endpoint(),
        resolve::endpoint(),
        upload::endpoint(),
        user::endpoint(),
    ]
}

//! The commands of a server's operator.

mod data_folder;
mod demo;
mod invite;
mod serve;
mod settings;
mod values;

pub(crate) use invite::Invite;
pub(crate) use serve::Serve;

//! The commands of a server's operator.

mod data_folder;
mod demo;
mod peers;
mod serve;
mod settings;
mod site;
mod tokens;
mod values;

pub(crate) use peers::Peers;
pub(crate) use serve::Serve;
pub(crate) use tokens::{Invite, Token};

//! The commands of a server's operator.

mod demo;
mod migrate;
mod peers;
mod serve;
mod settings;
mod site;
mod storage;
mod tokens;
mod values;

pub(crate) use migrate::MigrateStore;
pub(crate) use peers::Peers;
pub(crate) use serve::Serve;
pub(crate) use tokens::{Invite, Token};

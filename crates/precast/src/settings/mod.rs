//! A server's settings, from flags, variables and a file, and the storage that they name.

mod meta;
mod server;
pub(crate) mod services;
mod site;
pub(crate) mod storage;
pub(crate) mod values;

pub(crate) use server::{Location, Settings, is_setting, local_url};

//! A server's settings, from flags, variables and a file, and the storage that they name.

pub(crate) mod add_ons;
pub(crate) mod backups;
mod location;
mod meta;
mod server;
pub(crate) mod services;
mod site;
pub(crate) mod storage;
pub(crate) mod values;

pub(crate) use location::{Location, is_setting};
pub(crate) use server::{Settings, local_url};

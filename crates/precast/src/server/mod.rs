//! The commands of a server's operator.

mod backup;
mod backup_manifest;
mod check;
mod demo;
mod invites;
mod listeners;
mod meta;
mod migrate;
mod peers;
mod reports;
mod serve;
mod settings;
mod site;
mod storage;
mod takeover;
mod token;
mod transfer;
mod users;
mod values;

pub(crate) use backup::{Backup, Restore};
pub(crate) use check::Check;
pub(crate) use invites::{Invite, Invites};
pub(crate) use migrate::MigrateStore;
pub(crate) use peers::Peers;
pub(crate) use reports::Reports;
pub(crate) use serve::Serve;
pub(crate) use takeover::Takeover;
pub(crate) use token::Token;
pub(crate) use users::Users;

//! Accounts: signing up, invites, closing, and the list of users.

mod account;
mod captcha;
mod erasure;
mod invites;
mod registration;
mod users;

pub use account::Accounts;
pub(crate) use erasure::ErasureWorker;
pub use invites::{Invite, invite};
pub use users::User;

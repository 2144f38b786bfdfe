//! The gateway to add-ons: other programs, such as bridges, that answer some paths of this server's domain.

mod add_on;
mod add_ons;
mod discovery;
mod forward;
mod headers;
mod mount;

pub use add_on::AddOnSettings;
pub(crate) use add_ons::Gateway;
pub(crate) use mount::Mount;

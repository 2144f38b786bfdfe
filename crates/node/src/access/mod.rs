//! Who is asking (CIP-2), and what they may do (CIP-12).
//!
//! A stored document reaches a response only as a [`Readable`], and only a [`Gate`] makes those.

mod call_answers;
mod calls;
mod case;
mod control;
mod evaluation;
mod gate;
mod read_rules;
mod requester;
mod stack_loader;
mod stacks;
mod stored;
mod subkeys;
mod tags;
mod token;
mod view;

pub(crate) use case::{ActedOn, Case};
pub(crate) use control::{AccessControl, AccessRead};
pub(crate) use evaluation::refusal;
pub(crate) use gate::{Gate, Readable, write_member};
pub(crate) use requester::service_token;
pub use requester::{Requester, system_token};
pub(crate) use stored::Permission;
pub(crate) use subkeys::{is_about_subkey, is_revocation, is_subkey_record, verify_subkey_record};
pub use tags::BLOCKED;
pub(crate) use tags::{FILE_QUOTA, TAGS, blocked_message, check_unblocked, is_blocked, tag_key, tag_value};
pub use token::Authenticator;
pub(crate) use view::AccessView;

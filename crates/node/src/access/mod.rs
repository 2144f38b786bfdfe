//! Who is asking (CIP-2), and what they may do (CIP-12).
//!
//! A stored document reaches a response only as a [`Readable`], and only a [`Gate`] makes those.

mod basis;
mod call_answers;
mod calls;
mod case;
mod control;
mod evaluation;
mod explanation;
mod gate;
mod hidden;
mod hiding;
mod read_rules;
mod recheck;
mod requester;
mod stack_loader;
mod stacks;
mod stored;
mod subkey_records;
mod subkeys;
mod tags;
mod token;
mod view;
mod visible;

pub use basis::{Basis, BasisSlot};
pub(crate) use case::{ActedOn, Case};
pub(crate) use control::{AccessControl, AccessRead};
pub(crate) use evaluation::refusal;
pub(crate) use explanation::{Explanation, TracedPolicy};
pub(crate) use gate::{Gate, ListedKey, Readable, write_member};
pub(crate) use hidden::{Hidden, can_be_hidden};
pub use hiding::Subject;
pub(crate) use hiding::{
    COLLECTED_KEYS, COLLECTED_TAKEDOWNS, FILE_TAKEDOWNS, HIDDEN, HIDDEN_VERSION, Hiding,
};
pub(crate) use requester::service_token;
pub use requester::{Requester, system_token};
pub(crate) use stored::Permission;
pub(crate) use subkey_records::{is_about_subkey, is_revocation, is_subkey_record};
pub(crate) use subkeys::verify_subkey_record;
pub use tags::{BLOCKED, FILE_QUOTA, RECORD_QUOTA};
pub(crate) use tags::{NO_QUOTA, TAGS, blocked_message, check_unblocked, is_blocked, size_in_tag, tag_key};
pub use token::Authenticator;
pub(crate) use view::AccessView;

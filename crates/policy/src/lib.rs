//! CIP-12: the policy language, and the fold that turns a stack of policies into a verdict.
//!
//! Internal to precast. It does no I/O: the caller fetches policies and loads stacks.

mod action;
mod attachment;
mod built_in;
mod conclusion;
mod context;
mod lint;
mod pattern;
mod policy;
mod rule;
mod stack;
mod trace;

pub use action::Action;
pub use attachment::{Attachment, InvalidAttachment, MAX_URL_BYTES};
pub use built_in::{published, published_text};
pub use context::{Call, Calls, Context, Subject};
pub use lint::{entry_mistakes, parameter_mistakes};
pub use policy::{Policy, UnusablePolicy};
pub use stack::{Evaluation, Unit, Verdict};
pub use trace::Step;

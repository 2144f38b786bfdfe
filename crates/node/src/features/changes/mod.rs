//! Changes: what a client has to apply to its copy of a range, so that it holds what a query lists.
//!
//! The server keeps nothing for a client. A token says how far the client has come through three lists: the range as it
//! was at the start, the owner's log for what has been added since, and the owner's retirements for what has gone. Every
//! change is judged against the present state, so a version that has been replaced meanwhile is skipped.
//!
//! A change of policy can show or hide any number of records that have not changed themselves. Telling those apart would
//! need the policies as they were, so the client is told to start again.

mod catch_up;
mod deletes;
mod page;
mod reader;
mod resync;
mod token;
mod waiters;

pub use catch_up::ChangesRequest;
pub use page::ChangesPage;
pub use reader::Changes;
pub use waiters::Waiter;

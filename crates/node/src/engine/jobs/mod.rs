//! Durable background work.
//!
//! A job is a row, written in the transaction that owes it, so it survives a kill. Each [`JobKind`] has named queues.
//! One replica at a time works on a queue, in the order in which its jobs are due. A job that fails
//! is due again later, and does not hold up the others. A job can run twice, so it has to be safe to repeat.

mod attempts;
mod handler;
mod job;
mod kind;
mod maintenance;
mod scheduler;
mod worker;

pub(crate) use handler::{JobHandler, JobOutcome};
pub(crate) use job::{Job, JobKey, QueueState};
pub(crate) use kind::{JOBS, JobKind, JobTables};
pub(crate) use scheduler::start_scheduler;

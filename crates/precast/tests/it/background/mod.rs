//! What a server does besides answering: tasks, jobs, the change feed and the ceilings on its tables.

mod ceilings;
mod change_feed;
mod cleanup;
mod tasks;

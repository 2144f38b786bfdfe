//! The commands. Those of a user and those of an operator do not import each other.

pub(crate) mod client;
pub(crate) mod help;
pub(crate) mod operator;

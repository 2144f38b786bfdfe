//! Garbage collection.

mod collector;
mod copies;
mod servers;

pub(crate) use collector::GarbageCollector;

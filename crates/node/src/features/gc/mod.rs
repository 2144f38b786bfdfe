//! Garbage collection.

mod collector;
mod copies;

pub use collector::GarbageCollector;

//! Garbage collection.

mod collector;
mod copies;
mod servers;

pub use collector::GarbageCollector;

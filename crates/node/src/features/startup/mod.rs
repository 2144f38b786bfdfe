//! What a store belongs to, and the server's other stored values.

mod identity;

pub use identity::StoredSettings;

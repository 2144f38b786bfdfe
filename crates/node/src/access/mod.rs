//! Who may do what (CIP-12).

mod gate;
mod guards;
mod judge;

pub(crate) use gate::{Gate, Readable, write_member};
pub(crate) use guards::Guards;
pub(crate) use judge::{Acted, Case, refusal};

//! Who may do what (CIP-12).

mod calls;
mod gate;
mod guards;
mod judge;
mod stored;

pub(crate) use calls::Answers;
pub(crate) use gate::{Gate, Readable, write_member};
pub(crate) use guards::{Guards, Layer, Levels};
pub(crate) use judge::{Acted, Case, refusal};
pub(crate) use stored::Access;

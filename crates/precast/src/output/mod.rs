//! What the commands print: results on standard output, and notes and progress on standard error.

mod results;
pub(crate) mod signals;
pub(crate) mod terminal;

pub(crate) use results::{
    Format, Rows, print_document, print_json, print_line, print_members, print_object, summary,
};

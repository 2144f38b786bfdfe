//! Prints the refused lines as they come, since there may be more than fit into memory.

use std::path::Path;

use anyhow::Result;
use precast_node::RefusedLine;
use serde_json::json;

use crate::output::{Format, Rows};

pub(super) struct Refusals {
    format: Format,
    count: usize,
    /// Output that nobody reads must not leave a takeover half done.
    printed: Result<()>,
}

impl Refusals {
    pub(super) fn new(format: Format) -> Self {
        Self { format, count: 0, printed: Ok(()) }
    }

    pub(super) fn print(&mut self, file: &Path, lines: Vec<RefusedLine>) {
        self.count += lines.len();
        if self.printed.is_ok() && !lines.is_empty() {
            let row = |(line, reason)| json!({ "file": file.display().to_string(), "line": line, "reason": reason });
            self.printed = Rows::new(self.format, &["file", "line", "reason"]).of(lines.into_iter().map(row));
        }
    }

    /// How many there were. Fails if some could not be printed.
    pub(super) fn finish(self) -> Result<usize> {
        self.printed.map(|()| self.count)
    }
}

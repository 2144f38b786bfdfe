//! The JSON of an answer.

use crate::access::{Readable, write_member};

/// Half of what a part of a batch may have.
const MAX_BYTES: usize = 8 << 20;

/// An answer, ready to send.
pub struct ChangesPage {
    /// The envelope of `changes`, `token` and `more`.
    pub json: Vec<u8>,
    /// The envelope's `token`.
    pub token: String,
    /// Whether it has no changes.
    pub is_empty: bool,
    /// The envelope's `more`.
    pub has_more: bool,
}

pub(super) struct PageWriter {
    json: Vec<u8>,
    count: usize,
    limit: usize,
}

impl PageWriter {
    pub(super) fn new(limit: usize) -> Self {
        Self { json: b"{\"changes\":[".into(), count: 0, limit }
    }

    pub(super) fn room(&self) -> usize {
        if self.json.len() > MAX_BYTES { 0 } else { self.limit - self.count }
    }

    pub(super) fn put(&mut self, record: &Readable) {
        self.begin("{\"type\":\"put\",\"uri\":", &record.entry().href());
        self.json.extend_from_slice(b",\"item\":");
        record.write(&mut self.json);
        self.json.push(b'}');
    }

    pub(super) fn delete(&mut self, uri: &str) {
        self.begin("{\"type\":\"delete\",\"uri\":", uri);
        self.json.push(b'}');
    }

    pub(super) fn finish(mut self, token: String, has_more: bool) -> ChangesPage {
        write_member(&mut self.json, "],\"token\":", Some(&token));
        self.json.extend_from_slice(if has_more { b",\"more\":true}" } else { b",\"more\":false}" });
        ChangesPage { json: self.json, token, is_empty: self.count == 0, has_more }
    }

    fn begin(&mut self, opening: &str, uri: &str) {
        self.json.extend((self.count > 0).then_some(b','));
        self.count += 1;
        write_member(&mut self.json, opening, Some(uri));
    }
}

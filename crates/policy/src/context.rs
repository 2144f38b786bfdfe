//! What `Load` and `ConcrntCall` can see (CIP-12 §4.2.5 and §4.2.6).

use std::cell::{Cell, OnceCell};

use serde_json::Value;

/// The facts of one request.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// `requester`: `ccid`, `domain`, and `alias` and `tag` when set.
    pub requester: &'a Value,
    /// `globals`: `fqdn` and `csid`.
    pub globals: &'a Value,
    /// The answers to `ConcrntCall`.
    pub calls: &'a dyn Calls,
}

/// `self`: the document acted on. The global policy needs only the members given here, so most rows of a
/// page are judged without being parsed.
pub struct Subject<'a> {
    pub(crate) key: Option<&'a str>,
    pub(crate) author: Option<&'a str>,
    parse: &'a dyn Fn() -> Value,
    parsed: OnceCell<Value>,
    /// Whether anything has looked at more than the owner of its key.
    pub(crate) is_singled_out: Cell<bool>,
}

impl<'a> Subject<'a> {
    /// `parse` gives the whole document, and is called at most once.
    pub fn new(key: Option<&'a str>, author: Option<&'a str>, parse: &'a dyn Fn() -> Value) -> Self {
        Self { key, author, parse, parsed: OnceCell::new(), is_singled_out: Cell::new(false) }
    }

    pub(crate) fn whole(&self) -> &Value {
        self.parsed.get_or_init(self.parse)
    }
}

/// The arguments of a `ConcrntCall`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// The identifier whose home server is asked.
    pub resolver: String,
    /// The endpoint's discovery name.
    pub api: String,
    /// The query parameters.
    pub parameters: Vec<(String, String)>,
}

/// Answers calls without waiting: an implementation notes what it lacks, and has the evaluation repeated.
pub trait Calls {
    /// `None` for a call that failed, is not allowed, or has not been made yet.
    fn answer(&self, call: Call) -> Option<&Value>;
}

use serde::{Deserialize, Serialize};

/// A problem with a timeline, which did not fail the commit. precast lists them under `warnings` in its answer;
/// the CIPs have no such member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// What sort of problem it is: one of the constants of this type, or a later addition.
    pub code: String,
    /// The timeline's key.
    pub destination: String,
    /// The problem, for people.
    pub message: String,
}

impl Warning {
    /// The timeline has got no Reference to the document.
    pub const REFUSED: &str = "destination-refused";
    /// The timeline has got its Reference, but there is no record at its key, so that may be mistyped.
    pub const MISSING: &str = "destination-missing";
    /// No server is known for the timeline's owner, so the Reference waits.
    pub const UNKNOWN: &str = "destination-unknown";
    /// The record has taken the key of a deleted one, whose policy no longer hides what was sent there.
    pub const POLICY_REPLACED: &str = "policy-replaced";

    /// Puts one together.
    pub fn new(code: &str, destination: impl ToString, message: impl ToString) -> Self {
        Self { code: code.to_owned(), destination: destination.to_string(), message: message.to_string() }
    }
}

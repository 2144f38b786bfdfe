use serde_json::{Value, json};

/// A `policy` member made of the policies that are published at `policy.concrnt.world`.
///
/// All but [`Self::private`] govern the records below the one that carries them, and the posts that are sent to it.
/// The owner of a namespace may always read and write it.
///
/// ```
/// use precast_client::{protocol::Draft, world::Policy};
///
/// let members = ["con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3"];
/// let policy = Policy::new().restrict_readers(&members).write_public();
/// let club = Draft::record("cckv://example.org/club", "A club").policy(policy.into());
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Policy(Vec<Value>);

impl Policy {
    /// With no entry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only the owner reads this one record.
    pub fn private(self) -> Self {
        self.with("private", None)
    }

    /// Anyone may add records.
    pub fn write_public(self) -> Self {
        self.with("t/write-public", None)
    }

    /// These CCIDs may add records.
    pub fn allow_writers(self, ccids: &[&str]) -> Self {
        self.with("t/allow-writers", Some(json!({ "entities": ccids })))
    }

    /// These may add, replace and delete records.
    pub fn allow_editors(self, ccids: &[&str]) -> Self {
        self.with("t/allow-editors", Some(json!({ "entities": ccids })))
    }

    /// These may delete records.
    pub fn moderation(self, ccids: &[&str]) -> Self {
        self.with("t/moderation", Some(json!({ "moderators": ccids })))
    }

    /// Only these read.
    pub fn restrict_readers(self, ccids: &[&str]) -> Self {
        self.with("t/restrict-readers", Some(json!({ "entities": ccids })))
    }

    /// As [`Self::restrict_readers`], and for the record itself too. This is the app's private account, on its profile.
    pub fn lock(self, ccids: &[&str]) -> Self {
        let mut policy = self.restrict_readers(ccids);
        policy.0.last_mut().expect("one has just been added")["defaults"] = json!({ "record:read": "no" });
        policy
    }

    /// Only these read and add records.
    pub fn restrict_read_write(self, ccids: &[&str]) -> Self {
        self.with("t/restrict-read-write", Some(json!({ "entities": ccids })))
    }

    /// `None` lets everyone read, or add records. A list keeps all others out.
    pub fn inline_read_write(self, readers: Option<&[&str]>, writers: Option<&[&str]>) -> Self {
        let params = json!({
            "isReadPublic": readers.is_none(), "reader": readers.unwrap_or_default(),
            "isWritePublic": writers.is_none(), "writer": writers.unwrap_or_default(),
        });
        self.with("t/inline-read-write", Some(params))
    }

    /// These may not read, and those may not add records. It is `inline-allow-deny` with both lists as deny lists.
    pub fn deny(self, readers: &[&str], writers: &[&str]) -> Self {
        let params =
            json!({ "readListMode": false, "reader": readers, "writeListMode": false, "writer": writers });
        self.with("t/inline-allow-deny", Some(params))
    }

    fn with(mut self, name: &str, params: Option<Value>) -> Self {
        let mut entry = json!({ "url": format!("https://policy.concrnt.world/{name}.json") });
        if let Some(params) = params {
            entry["params"] = params;
        }
        self.0.push(entry);
        self
    }
}

impl From<Policy> for Value {
    fn from(policy: Policy) -> Self {
        json!({ "entries": policy.0 })
    }
}

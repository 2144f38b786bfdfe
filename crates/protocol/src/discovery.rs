use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The names under which servers advertise their endpoints.
pub mod endpoint {
    /// CIP-0 §9.3.
    pub const RESOLVE: &str = "net.concrnt.core.resolve";
    /// CIP-3.
    pub const COMMIT: &str = "net.concrnt.core.commit";
    /// CIP-5.
    pub const QUERY: &str = "net.concrnt.core.query";
    /// CIP-14.
    pub const BATCH: &str = "net.concrnt.core.batch";
    /// CIP-9 §4.1.
    pub const ASSOCIATIONS: &str = "net.concrnt.core.associations";
    /// CIP-9 §4.2.
    pub const ASSOCIATION_COUNTS: &str = "net.concrnt.core.association-counts";
    /// CIP-10 §6.
    pub const ACKNOWLEDGES: &str = "net.concrnt.core.acknowledges";
    /// CIP-10 §6.
    pub const ACKNOWLEDGE_COUNTS: &str = "net.concrnt.core.acknowledge-counts";
    /// CIP-11.
    pub const REALTIME: &str = "net.concrnt.core.realtime";
    /// CIP-15.
    pub const ABUSE: &str = "net.concrnt.core.abuse";
    /// CIP-16.
    pub const REPLICATION: &str = "net.concrnt.core.replication";
    /// The servers that a server has met, which is outside the CIPs.
    pub const KNOWN_SERVERS: &str = "net.concrnt.core.known-servers";
    /// Several timelines merged, which is outside the CIPs.
    pub const TIMELINE_RECENT: &str = "net.concrnt.world.timeline.recent";
    /// Export and import of an account, which are outside the CIPs.
    pub const REPOSITORY: &str = "net.concrnt.world.repository";
    /// Signing up, which is outside the CIPs.
    pub const REGISTER: &str = "net.concrnt.world.register";
    /// The Policy Document that a server has for a URL, which is precast's own.
    pub const POLICY: &str = "precast.policy";
    /// Which policies decide on a record, and how. Only precast offers it.
    pub const EXPLAIN: &str = "precast.explain";
    /// The owners of the records that the requester may read. Only precast offers it.
    pub const OWNERS: &str = "precast.owners";
    /// Reserves room for a file, and gives the URL to send it to.
    pub const STORAGE_PRESIGN: &str = "net.concrnt.storage.presign";
    /// Stores a request's body as a file.
    pub const STORAGE_UPLOAD: &str = "net.concrnt.storage.upload";
    /// The requester's files.
    pub const STORAGE_LIST: &str = "net.concrnt.storage.list";
    /// Deletes a file.
    pub const STORAGE_DELETE: &str = "net.concrnt.storage.delete";
    /// The requester's quota, and how much of it is used.
    pub const STORAGE_USER: &str = "net.concrnt.storage.user";
    /// Leads from a SHA-256 to a file.
    pub const STORAGE_RESOLVE: &str = "net.concrnt.storage.resolve";
    /// A picture from anywhere, made smaller.
    pub const IMAGE_PROXY: &str = "world.concrnt.hyperproxy.image";
    /// The title and picture of a web page.
    pub const LINK_SUMMARY: &str = "world.concrnt.hyperproxy.summary";
    /// Subscriptions to web push.
    pub const PUSH_SUBSCRIBE: &str = "net.concrnt.world.subscribe";
    /// The number of unread notifications.
    pub const UNREAD_COUNTER: &str = "net.concrnt.world.subscribe.counter";
    /// Records that match a filter or words, which is precast's own.
    pub const SEARCH: &str = "precast.search";
    /// An export with what its user has written in other namespaces, which is precast's own.
    pub const EXPORT_ALL: &str = "precast.export";
    /// Closes an account and erases those too, which is precast's own.
    pub const ERASE: &str = "precast.erase";
    /// What has changed in a range of keys, which is precast's own.
    pub const CHANGES: &str = "precast.changes";
    /// The JSON batch of OData 4.01, which is precast's own. A server that has it also obeys `If-Match` on a commit.
    pub const JSON_BATCH: &str = "precast.batch";
}

/// What a server says of itself at [`Discovery::PATH`] (CIP-0 §9.1). It is unsigned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Discovery {
    /// The protocol's version, `2.0`.
    pub version: String,
    /// The server's domain.
    pub domain: String,
    /// The server's identifier.
    pub csid: String,
    /// The network it belongs to.
    pub layer: String,
    /// URL templates by endpoint name. What is not listed is not offered.
    pub endpoints: BTreeMap<String, String>,
    /// Members that the CIP does not define, such as `meta` and `softwareInfo`.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Discovery {
    /// Where every server publishes it.
    pub const PATH: &str = "/.well-known/concrnt";

    /// A server that advertises nothing yet.
    pub fn new(domain: String, csid: String, layer: String) -> Self {
        Self { version: "2.0".into(), domain, csid, layer, endpoints: BTreeMap::new(), other: Map::new() }
    }
}

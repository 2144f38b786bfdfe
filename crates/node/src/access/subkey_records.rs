//! Telling the records that enact or revoke a subkey (CIP-13) from others.

use precast_protocol::schema;
use precast_store::Entry;

/// Whether it is an Enact Document or a revocation.
pub(crate) fn is_subkey_record(entry: &Entry) -> bool {
    own_schema(entry).is_some_and(is_about_subkey)
}

pub(crate) fn is_revocation(entry: &Entry) -> bool {
    own_schema(entry) == Some(schema::REVOKED_SUBKEY)
}

pub(crate) fn is_about_subkey(schema: &str) -> bool {
    [schema::SUBKEY, schema::REVOKED_SUBKEY].contains(&schema)
}

/// A Reference's entry has its target's schema instead.
fn own_schema(entry: &Entry) -> Option<&str> {
    entry.record().filter(|record| record.reference.is_none()).map(|_| entry.schema.as_str())
}

//! Associations (CIP-9), acks (CIP-10), the log (CIP-16) and merged timelines.

use std::collections::BTreeMap;

use precast_protocol::{FeedEntry, Order, Time, endpoint};

use crate::{Listing, Request, transport::json};

/// Numbers by schema, or by variant.
pub type Counts = BTreeMap<String, u64>;

/// Defines a kind of listing that sorts by time.
macro_rules! listing_by_time {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[must_use]
        pub struct $name(Listing);

        impl $name {
            /// Only from this time on, itself included.
            pub fn since(self, since: Time) -> Self {
                Self(self.0.with("since", since))
            }

            /// Only up to this time, itself included.
            pub fn until(self, until: Time) -> Self {
                Self(self.0.with("until", until))
            }

            /// Which end comes first.
            pub fn order(self, order: Order) -> Self {
                Self(self.0.with("order", order))
            }

            /// The size of a page, which the server may lower.
            pub fn limit(self, limit: u32) -> Self {
                Self(self.0.with("limit", limit))
            }
        }

        impl From<$name> for Listing {
            fn from(listing: $name) -> Self {
                listing.0
            }
        }
    };
}

listing_by_time! {
    /// A listing of what is attached to one record, newest first.
    Associations
}

listing_by_time! {
    /// A listing of the acks that are on, newest first.
    Acks
}

listing_by_time! {
    /// A listing of a server's commits by when it received them, oldest first.
    Log
}

impl Associations {
    /// The associations of the record at `uri`.
    pub fn of(uri: impl Into<String>) -> Self {
        Self(Listing::new(endpoint::ASSOCIATIONS, vec![("uri", uri.into())]))
    }

    /// Only those of this schema.
    pub fn schema(self, schema: &str) -> Self {
        Self(self.0.with("schema", schema))
    }

    /// Only those of this variant. The empty one means those that have none.
    pub fn variant(self, variant: &str) -> Self {
        Self(self.0.with("variant", variant))
    }

    /// Only those by this CCID.
    pub fn author(self, author: &str) -> Self {
        Self(self.0.with("author", author))
    }
}

impl Acks {
    /// Whom this CCID acknowledges. Ask its own server.
    pub fn by(ccid: &str) -> Self {
        Self(Listing::new(endpoint::ACKNOWLEDGES, vec![("from", ccid.into())]))
    }

    /// Who acknowledges this CCID. Ask its own server.
    pub fn to(ccid: &str) -> Self {
        Self(Listing::new(endpoint::ACKNOWLEDGES, vec![("to", ccid.into())]))
    }

    /// Only those of this schema.
    pub fn schema(self, schema: &str) -> Self {
        Self(self.0.with("schema", schema))
    }
}

impl Log {
    /// Every commit that the requester may read.
    pub fn all() -> Self {
        Self(Listing::new(endpoint::REPLICATION, Vec::new())).order(Order::Asc)
    }

    /// The commits in one namespace.
    pub fn of(owner: &str) -> Self {
        Self(Self::all().0.with("owner", owner))
    }
}

impl Request<Counts> {
    /// Counts a record's associations by schema, or those of one schema by variant.
    pub fn association_counts(uri: &str, schema: Option<&str>) -> Self {
        let variables =
            [("uri", uri.to_owned())].into_iter().chain(schema.map(|schema| ("schema", schema.to_owned())));
        Self::get(endpoint::ASSOCIATION_COUNTS, variables.collect(), json)
    }

    /// Counts acks by schema. A time bound or page size on them is refused as unsupported.
    pub fn ack_counts(acks: Acks) -> Self {
        Self::get(endpoint::ACKNOWLEDGE_COUNTS, acks.0.variables, json)
    }
}

impl Request<Vec<FeedEntry>> {
    /// The newest entries of several timelines together, from before the millisecond `before` if it is given.
    pub fn recent(timelines: &[&str], before: Option<Time>, limit: u32) -> Self {
        let variables = [("uris", timelines.join(",")), ("limit", limit.to_string())].into_iter();
        let until = before.map(|time| ("until", time.unix_millis().to_string()));
        Self::get(endpoint::TIMELINE_RECENT, variables.chain(until).collect(), json)
    }
}

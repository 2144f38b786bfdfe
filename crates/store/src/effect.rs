use precast_protocol::{Cdid, Time};

use crate::{Entry, Standing};

/// One step of a change. The store keeps every index in line with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Appends an entry to the log. A current one takes its key from the entry that held it, which the same
    /// change has to retire.
    Log(Box<Entry>),
    /// Appends an entry of another store's log as it is, with its times.
    Copy(Box<Entry>),
    /// Gives a logged entry a standing other than current.
    Retire(Cdid, Standing),
    /// Takes the [spent](crate::Set::Spent) entry that was received at this time out of the log, if it is there.
    Discard(Time),
    /// Makes that entry a [tombstone](Entry::is_tombstone) instead.
    Blank(Time),
    /// Keeps a text that is no document, or with `None` removes it.
    Note {
        /// What sort of text it is.
        shelf: Shelf,
        /// What it is found by; at most 1,024 bytes.
        name: String,
        /// The text.
        text: Option<String>,
    },
    /// Sends these bytes to every server on this store: see [`Store::bulletins`](crate::Store::bulletins).
    Bulletin(Vec<u8>),
}

/// The sorts of text that a server keeps besides documents. The numbers are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    /// What the server was first started as, and other texts of its own.
    Setting = 0,
    /// Who lives here, by CCID.
    Registration = 1,
    /// Who used an invite, or that it is revoked, by the invite's id.
    Invite = 2,
    /// The last good copy of a Policy Document, by URL.
    Policy = 3,
    /// Another server's discovery document, by domain.
    Server = 4,
    /// An abuse report, by a name that sorts by time.
    Abuse = 5,
    /// A delivery that is owed to a peer, by the peer and when it is due.
    Outbox = 6,
    /// A delivery that was given up, by the peer and when that was.
    GivenUp = 7,
    /// How delivering to a peer has gone, by its name.
    Peer = 8,
    /// The last known `policy` of another server's timeline, by its key.
    Destination = 9,
    /// Another server's domain, by its CSID.
    Csid = 10,
    /// The operator's tags on an entity or a server, by CCID or domain. A change raises the generation.
    Tags = 11,
    /// An invite that has been issued, by its id.
    Issued = 12,
}

impl Shelf {
    /// Every shelf.
    pub const ALL: [Self; 13] = [
        Self::Setting,
        Self::Registration,
        Self::Invite,
        Self::Policy,
        Self::Server,
        Self::Abuse,
        Self::Outbox,
        Self::GivenUp,
        Self::Peer,
        Self::Destination,
        Self::Csid,
        Self::Tags,
        Self::Issued,
    ];
}

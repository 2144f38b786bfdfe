use std::{fmt, str::FromStr};

use precast_protocol::Host;

/// What an operator decides about the server's behaviour.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The server's name in URIs and Entity Documents.
    pub domain: Host,
    /// The network that it belongs to (CIP-0 §9.1).
    pub layer: String,
    /// Who may sign up.
    pub registration: Registration,
    /// What is taken from users of other servers. `None` takes any amount.
    pub peer_limits: Option<PeerLimits>,
}

/// How much is taken from the users of one other server.
#[derive(Clone, Copy, Debug)]
pub struct PeerLimits {
    /// Their commits, and the deliveries that those cause.
    pub commits: Rate,
    /// Authors and servers that are not known here yet. All servers together get five times this.
    pub newcomers: Rate,
}

/// A sustained rate, and how much may come at once.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// The sustained rate.
    pub per_second: u32,
    /// How many may come at once.
    pub burst: u32,
}

/// Who may sign up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registration {
    /// Anyone.
    Open,
    /// Whoever brings an invite.
    Invite,
    /// Nobody.
    Close,
}

impl FromStr for Registration {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Open, Self::Invite, Self::Close]
            .into_iter()
            .find(|mode| text.eq_ignore_ascii_case(&mode.to_string()))
            .ok_or("the modes are open, invite and close")
    }
}

impl fmt::Display for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Open => "open",
            Self::Invite => "invite",
            Self::Close => "close",
        })
    }
}

use std::{fmt, str::FromStr, sync::Arc, time::SystemTime};

use precast_protocol::{Host, Time};

/// What an operator decides about the server's behaviour.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The server's name in URIs and Entity Documents.
    pub domain: Host,
    /// The network that it belongs to (CIP-0 §9.1).
    pub layer: String,
    /// Who may sign up.
    pub registration: Registration,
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

/// Tells the time. It is passed in so that tests can set it.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Time + Send + Sync>);

impl Clock {
    /// The machine's clock.
    pub fn system() -> Self {
        Self::new(|| SystemTime::now().into())
    }

    /// A clock that asks `now`.
    pub fn new(now: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    /// The time.
    pub fn now(&self) -> Time {
        (self.0)()
    }
}

//! What every layer uses: errors, settings, the clock, rate limiters and background tasks.

mod clock;
mod cursor;
pub(crate) mod disk;
mod error;
mod in_progress;
mod rate_limiter;
mod sealer;
mod settings;
mod tasks;
mod this_server;
mod time_slice;

pub use clock::Clock;
pub(crate) use clock::{BACKDATE_WINDOW, CLOCK_LEEWAY};
pub use cursor::Cursor;
pub(crate) use cursor::CursorCipher;
pub use error::{Error, PEER_UNAVAILABLE, Result};
pub(crate) use in_progress::InProgress;
pub use rate_limiter::RateLimiter;
pub use settings::{
    Captcha, FileLocation, FileSettings, MediaSettings, PeerLimits, Quotas, Rate, RedisAddress, Registration,
    ServiceSettings, Settings,
};
pub use tasks::Tasks;
pub(crate) use this_server::ThisServer;
pub(crate) use time_slice::TimeSlice;

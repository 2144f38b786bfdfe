//! The gateway and the event feed, as bridges use them.

mod event_feed;
mod gateway;
mod settings;

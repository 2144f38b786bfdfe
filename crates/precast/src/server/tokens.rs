//! The commands that sign with the server key. The server may be running.

use std::{
    io::{Write, stdout},
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use precast_node::Clock;
use precast_protocol::{SecretKey, Time};

use super::settings::Location;

/// Print an invite that is good for one account.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast invite --data /var/lib/precast --valid-for 2days")]
pub(crate) struct Invite {
    #[command(flatten)]
    location: Location,
    /// How long it can be used
    #[arg(long, value_name = "DURATION", default_value = "7days", value_parser = humantime::parse_duration)]
    valid_for: Duration,
}

/// Print a system token, which reads the whole log, private and deleted documents included.
#[derive(Args, Debug)]
#[command(
    after_help = "Example:\n  curl -H \"Authorization: Bearer $(precast token)\" http://127.0.0.1:8000/api/v2/replication"
)]
pub(crate) struct Token {
    #[command(flatten)]
    location: Location,
    /// How long it can be used
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
    valid_for: Duration,
}

impl Invite {
    pub(crate) async fn run(self) -> Result<()> {
        print(self.location, self.valid_for, precast_node::invite).await
    }
}

impl Token {
    pub(crate) async fn run(self) -> Result<()> {
        print(self.location, self.valid_for, precast_node::system_token).await
    }
}

async fn print(location: Location, valid_for: Duration, sign: fn(&SecretKey, Time) -> String) -> Result<()> {
    let key = location.storage()?.key().await?;
    Ok(writeln!(stdout(), "{}", sign(&key, Clock::system().now() + valid_for))?)
}

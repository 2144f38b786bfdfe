use std::{
    io::{Write, stdout},
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use precast_node::Clock;

use super::{
    data_folder,
    settings::{Location, Settings},
};

/// Print an invite that is good for one account. The server may be running.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast invite --data /var/lib/precast --valid-for 2days")]
pub(crate) struct Invite {
    #[command(flatten)]
    location: Location,
    /// How long it can be used
    #[arg(long, value_name = "DURATION", default_value = "7days", value_parser = humantime::parse_duration)]
    valid_for: Duration,
}

impl Invite {
    pub(crate) fn run(self) -> Result<()> {
        let key = data_folder::read_key(self.location.settings(Settings::default())?.data())?;
        Ok(writeln!(stdout(), "{}", precast_node::invite(&key, Clock::system().now() + self.valid_for))?)
    }
}

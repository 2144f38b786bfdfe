use std::time::Duration;

use anyhow::Result;
use clap::Args;
use precast_node::{Clock, system_token};

use crate::{output::print_line, settings::Location};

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

impl Token {
    pub(crate) async fn run(self) -> Result<()> {
        print_line(&system_token(
            &self.location.storage()?.key().await?,
            Clock::system().now() + self.valid_for,
        ))
    }
}

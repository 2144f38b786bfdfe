//! The `precast` executable: flags, settings and wiring.

mod server;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A Concrnt v2 server in one binary.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(Box<server::Serve>),
    Invite(server::Invite),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(serve) => serve.run().await,
        Command::Invite(invite) => invite.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("precast: {error:#}");
            ExitCode::FAILURE
        }
    }
}

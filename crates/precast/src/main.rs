//! The `precast` executable: flags, settings and wiring.
//!
//! Each layer imports only those before it: `output`, `files`, `settings`, `commands`.

mod commands;
mod files;
mod output;
mod settings;

use std::{
    env,
    ffi::OsStr,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::{
    commands::{client, help, operator},
    output::terminal,
};

/// A request makes some hundreds of small allocations.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// A Concrnt v2 server, and a command line for any Concrnt server.
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  precast serve --demo\n  precast query --prefix cckv:// --since 2h"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: client::Connection,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Operator(operator::Command),
    #[command(flatten)]
    Client(client::Command),
    /// Print a script that completes commands and flags in a shell.
    #[command(after_help = "Example:\n  source <(precast completions bash)")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    // Where the kernel gives them unasked, a few bytes in use would hold 2 MiB. A refusal only costs that memory.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    run_and_report()
}

/// An error is printed inside the runtime, whose end waits for blocking work such as a read of the terminal.
#[tokio::main]
async fn run_and_report() -> ExitCode {
    match run(parse_arguments()).await {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads our output has seen enough.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            terminal::note(format_args!("precast: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn parse_arguments() -> Cli {
    let mut matches = help::grouped(without_empty_variables(Cli::command())).get_matches();
    if matches.subcommand_name() == Some("serve") {
        warn_of_unknown_variables();
    }
    Cli::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit())
}

/// Only a warning, since Kubernetes sets such variables for a service named precast.
fn warn_of_unknown_variables() {
    let (cli, mut known) = (Cli::command(), vec![OsStr::new("PRECAST_LOG")]);
    for command in cli.get_subcommands().chain([&cli]) {
        known.extend(command.get_arguments().filter_map(clap::Arg::get_env));
    }
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"PRECAST_") && !known.contains(&&*name) {
            terminal::warn(format_args!("{} is no setting, and is ignored", name.display()));
        }
    }
}

/// Compose files and scripts give a variable that they have no value for as an empty one.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |name: &OsStr| {
        env::var_os(name).is_some_and(|value| value.as_encoded_bytes().trim_ascii().is_empty())
    };
    command
        .mut_args(|flag| if flag.get_env().is_some_and(is_empty) { flag.env(None) } else { flag })
        .mut_subcommands(without_empty_variables)
}

async fn run(cli: Cli) -> Result<()> {
    match cli.command {
        Command::Operator(command) => command.run(cli.connection.format()).await,
        Command::Client(command) => command.run(&cli.connection).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "precast", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_has_each_command_in_one_group() {
        let help = help::grouped(Cli::command()).render_help().to_string();
        for name in Cli::command().get_subcommands().map(clap::Command::get_name) {
            assert_eq!(help.matches(&format!("\n  {name}  ")).count(), 1, "{name} in {help}");
        }
    }

    #[test]
    fn every_help_has_an_example() {
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(
                help.starts_with("Example") && help.contains(command.get_name()),
                "{}",
                command.get_name()
            );
            commands.extend(command.get_subcommands().cloned());
        }
    }
}

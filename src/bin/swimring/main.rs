//! The `swimring` program. It holds no protocol logic: each command is a member, or a simulation,
//! made with the library's public API. `docs/cli.md` is its manual.

mod agent;
mod config_file;
mod decode;
mod happening;
mod keys;
mod members;
mod names;
mod options;
mod payload;
mod signals;
mod sim;
mod survey;
mod table;
mod terminal;
mod text;
mod visit;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};

/// Cluster membership, a leader, locks, tickets and key routing over one UDP port.
#[derive(Parser)]
#[command(name = "swimring", version, max_term_width = 100)]
enum Command {
    /// Run a member, optionally a voter
    Agent(Box<agent::Options>),
    /// List the members of a cluster
    Members(members::Options),
    /// Show members, the leader and tokens as they change
    Watch(watch::Options),
    /// Make a random key
    Keygen(keys::KeygenOptions),
    /// Print what a captured datagram says
    Decode(decode::Options),
    /// Put a simulated cluster through a scenario
    Sim(sim::Options),
    /// Print a shell's completion script
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

fn run() -> Result<ExitCode> {
    let matches = config_file::with_defaults(Command::command())?.get_matches();
    match Command::from_arg_matches(&matches)? {
        Command::Agent(options) => agent::run(&options)?,
        Command::Members(options) => members::run(&options)?,
        Command::Watch(options) => watch::run(&options)?,
        Command::Keygen(options) => keys::generate(&options)?,
        Command::Decode(options) => decode::run(&options)?,
        Command::Sim(options) => sim::run(&options)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "swimring", &mut script);
            io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        text::complain(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

//! The `swimring` program. It holds no protocol logic: each command is a node, or a simulation,
//! made with the library's public API. `docs/cli.md` is its manual.

mod agent;
mod arguments;
mod bind;
mod channel;
mod client;
mod config_file;
mod decode;
mod demo;
mod event;
mod failover;
mod key_report;
mod keys;
mod leader;
mod lock;
mod locks;
mod map;
mod members;
mod names;
mod options;
mod owner;
mod payload;
mod ping_sweep;
mod requests;
mod seeds;
mod signals;
mod sim;
mod status;
mod storage;
mod table;
mod tags;
mod terminal;
mod text;
mod ticket;
mod value;
mod voters;
mod watch;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser};

use config_file::ConfigFile;

/// Cluster membership, a leader, locks, tickets and key routing over one UDP port.
#[derive(Parser)]
// Declaring every command's flags would take a third of a short command's time.
#[command(name = "swimring", version, max_term_width = 100, defer = true)]
enum Command {
    /// Run a member, optionally a voter
    Agent(Box<agent::Options>),
    /// List the members of a cluster
    Members(members::Options),
    /// Check that the cluster has a leader and a quorum
    Status(status::Options),
    /// Print or change the tags of a running agent
    Tags(tags::Options),
    /// Show members, the leader and tokens as they change
    Watch(watch::Options),
    /// Print the leader and its term, or move the lead
    Leader(Box<leader::Options>),
    /// Take a number that never repeats
    Ticket(ticket::Options),
    /// Run a command under a cluster-wide lock
    #[command(override_usage = "swimring lock [OPTIONS] <NAME> -- <COMMAND>...")]
    Lock(lock::Options),
    /// List the locks and their holders, or release or delete one
    Locks(Box<locks::Options>),
    /// Send a message to every subscriber of a channel
    Publish(channel::Publish),
    /// Print a channel's messages as they come
    Subscribe(channel::Subscribe),
    /// Print a shared setting
    Get(map::Get),
    /// Set a shared setting, and print its new version
    Put(map::Put),
    /// Delete a shared setting
    Delete(map::Delete),
    /// List the shared settings
    List(map::List),
    /// List the channels and the maps with their sizes, or delete a channel
    Storage(Box<storage::Options>),
    /// Print the member that owns a key
    Owner(owner::Options),
    /// List, add, remove or recover the voters
    Voters(Box<voters::Options>),
    /// List the keys that each member sends with and accepts
    Keys(key_report::Options),
    /// Show or switch the masters of Tarantool's replica sets, or pause their failover
    Failover(Box<failover::Options>),
    /// Make a random key
    Keygen(keys::KeygenOptions),
    /// Print what a captured datagram says
    Decode(decode::Options),
    /// Put a simulated cluster through a scenario
    Sim(sim::Options),
    /// Show a small cluster at work, on this machine
    Demo(demo::Options),
    /// Print a shell's completion script
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the man pages
    Man {
        /// The directory, which is created if need be
        dir: PathBuf,
    },
}

fn run() -> Result<ExitCode> {
    if let Some(options) = lock::supervisor::Options::of_this_process() {
        return Ok(lock::supervisor::run(&options).into());
    }
    let program = Command::command();
    let words = arguments::ordered(&program);
    let file = ConfigFile::find(&program, &words)?;
    let program = file.iter().fold(program, |program, file| file.apply(program));
    let matches = program
        .try_get_matches_from(&words)
        .unwrap_or_else(|error| arguments::with_hint(error, &words).exit());
    match Command::from_arg_matches(&matches)? {
        Command::Agent(options) => agent::run(&options, file.as_ref())?,
        Command::Members(options) => members::run(&options)?,
        Command::Status(options) => return status::run(&options),
        Command::Tags(options) => tags::run(&options)?,
        Command::Watch(options) => watch::run(&options)?,
        Command::Leader(options) => leader::run(&options)?,
        Command::Ticket(options) => ticket::run(&options)?,
        Command::Lock(options) => return Ok(lock::run(&options)),
        Command::Locks(options) => locks::run(&options)?,
        Command::Keys(options) => key_report::run(&options)?,
        Command::Publish(options) => channel::publish(&options)?,
        Command::Subscribe(options) => channel::subscribe(&options)?,
        Command::Get(options) => return map::get(&options),
        Command::Put(options) => return map::put(&options),
        Command::Delete(options) => return map::delete(&options),
        Command::List(options) => return map::list(&options),
        Command::Storage(options) => storage::run(&options)?,
        Command::Owner(options) => owner::run(&options)?,
        Command::Voters(options) => voters::run(&options)?,
        Command::Failover(options) => failover::run(&options)?,
        Command::Demo(options) => demo::run(&options)?,
        Command::Keygen(options) => keys::generate(&options)?,
        Command::Decode(options) => decode::run(&options)?,
        Command::Sim(options) => sim::run(&options)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "swimring", &mut script);
            io::stdout().write_all(&script)?;
        }
        Command::Man { dir } => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Command::command(), &dir))
            .with_context(|| format!("write to {}", dir.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    signals::reset_inherited();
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

//! The options that several commands share, and the parsers of their values.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use swimring::limits::{MAX_PACKET_SIZE, MAX_TIMER};
use swimring::{Codec, Config, ElectionOptions, Endpoint, Kind, Voters};

use crate::{bind, keys};

/// Where an agent listens, and where the other commands look for one, unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:3301";

// What even a command that sends nothing needs.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Base {
    /// TOML file of an agent's options; flags and the environment override it
    #[arg(short, long, env = "SWIMRING_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The election, where the cluster has more than one
    #[arg(long, env = "SWIMRING_ELECTION", value_name = "NAME", default_value_t = election_defaults().name)]
    #[arg(value_parser = trimmed)]
    pub election: String,
}

// What every member of one cluster agrees on. A doc comment here would replace each command's help.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    #[command(flatten)]
    pub base: Base,
    /// Members to find the cluster through, as HOST or HOST:PORT
    #[arg(short, long, alias = "seeds", env = "SWIMRING_JOIN", value_name = "ADDR,...")]
    #[arg(value_delimiter = ',', value_parser = endpoint)]
    pub join: Vec<Endpoint>,
    #[command(flatten)]
    pub keys: keys::Source,
    /// The cluster's name; members with different names never mix
    #[arg(long, env = "SWIMRING_CLUSTER", value_name = "NAME")]
    cluster: Option<String>,
    #[arg(long, env = "SWIMRING_MAX_PACKET_SIZE", value_name = "BYTES")]
    #[arg(help = help("The largest datagram to send", MAX_PACKET_SIZE))]
    max_packet_size: Option<usize>,
}

impl Cluster {
    pub fn config(&self, codecs: &[Codec]) -> Result<Config> {
        let config = Config::new().codec(keys::keyring(codecs)?);
        let config = set(config, self.cluster.as_deref(), Config::cluster);
        Ok(set(config, self.max_packet_size, Config::max_packet_size))
    }
}

pub fn election_defaults() -> ElectionOptions {
    ElectionOptions::new(Voters::None)
}

/// The help of a flag whose default is the library's.
pub fn help(text: &str, default: impl Debug) -> String {
    format!("{text} [default: {}]", format!("{default:?}").to_lowercase())
}

pub fn ack_timeout_help() -> String {
    let [native, stock] = [Kind::Native, Kind::Stock].map(Config::default_ack_timeout);
    let text = "A silent member is suspected after two of these and dead after five";
    help(text, format_args!("{native:?}, and {stock:?} for stock members"))
}

/// Applies an option if it was given, so that defaults stay the library's.
pub fn set<T>(config: Config, value: Option<T>, setter: fn(Config, T) -> Config) -> Config {
    value.into_iter().fold(config, setter)
}

/// A name or a key. A stray space would silently make it another one.
pub fn trimmed(text: &str) -> Result<String> {
    Ok(text.trim().into())
}

/// A bare number is seconds, as in Lua.
pub fn duration(text: &str) -> Result<Duration> {
    let text = text.trim();
    let span = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    let span = span.context("expected seconds, or a time with a unit: 0.5, 500ms, 30s, 2m")?;
    ensure!(span <= MAX_TIMER, "it is longer than a year");
    Ok(span)
}

/// A member's address or host name. A bare port is on 127.0.0.1.
pub fn endpoint(text: &str) -> Result<Endpoint> {
    Ok(bind::with_port(text, bind::DEFAULT_PORT).parse()?)
}

/// An address to listen on. A bare port is on 127.0.0.1.
pub fn local_address(text: &str) -> Result<SocketAddr> {
    let parsed = match swimring::parse_uri(&text.trim().to_lowercase()) {
        Err(swimring::Error::InvalidUri(_)) => None,
        other => Some(other?),
    };
    parsed.context(
        "expected a port, or an IP address and a port, such as 10.0.0.1:3301 or [::1]:3301",
    )
}

//! The agent's flags, which are also the keys of its config file.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Arg, Args, Command};
use swimring::limits::MAX_PAYLOAD;
use swimring::{Codec, Config, Endpoint, Uuid};

use super::roles;
use crate::names::Identity;
use crate::options::{self, DEFAULT_ADDRESS, duration, local_address, set};
use crate::payload;

#[derive(Args)]
pub struct Options {
    /// This member's name, which stands for a UUID
    #[arg(short, long)]
    name: Option<Identity>,
    /// This member's UUID [default: that of --name, or else a random one]
    #[arg(long, value_parser = uuid)]
    uuid: Option<Uuid>,
    /// The UDP address to listen on; 0.0.0.0 and [::] need --advertise
    #[arg(short, long, alias = "uri", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    #[arg(value_parser = local_address)]
    bind: SocketAddr,
    /// The address that other members use, where it is not --bind
    #[arg(long, alias = "advertise-uri", value_name = "ADDR")]
    advertise: Option<Endpoint>,
    /// A field of this member's payload; may be repeated
    #[arg(long = "tag", alias = "tags", value_name = "KEY=VALUE", value_parser = tag)]
    tags: Vec<(String, String)>,
    /// A shell command to run for each event, which it gets as JSON on standard input
    #[arg(long, value_name = "COMMAND")]
    pub handler: Option<String>,
    /// When a handler that has not finished is killed
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub handler_timeout: Duration,
    /// Serve Prometheus metrics on this TCP port of 127.0.0.1, or on this address
    #[arg(long, value_name = "PORT", value_parser = local_address)]
    pub metrics: Option<SocketAddr>,
    #[arg(long, value_name = "TIME", value_parser = duration)]
    #[arg(help = options::help("The time between probes", Config::default_heartbeat_rate()))]
    heartbeat_rate: Option<Duration>,
    #[arg(long, value_name = "TIME", value_parser = duration, help = options::ack_timeout_help())]
    ack_timeout: Option<Duration>,
    #[command(flatten)]
    pub roles: roles::Options,
    #[command(flatten)]
    pub cluster: options::Cluster,
}

impl Options {
    /// Everything but the seeds.
    pub fn config(&self, codecs: &[Codec]) -> Result<Config> {
        ensure!(
            self.advertise.is_some() || !self.bind.ip().is_unspecified(),
            "members cannot send to {}: add --advertise HOST:PORT, or bind to one address",
            self.bind
        );
        let uuid = self.uuid.or(self.name.as_ref().map(|name| name.uuid));
        ensure!(
            uuid.is_some() || self.roles.state_dir.is_none(),
            "a voter must be the same member after a restart: add --name or --uuid"
        );
        let config = self.cluster.config(codecs)?.uuid(uuid.unwrap_or_else(Uuid::new_v4));
        let config = set(config.uri(self.bind), self.advertise.clone(), Config::advertise_uri);
        let config = set(config, self.heartbeat_rate, Config::heartbeat_rate);
        Ok(set(config, self.ack_timeout, Config::ack_timeout))
    }

    /// Whether the next leader's agent is to ask this one if its handler has finished.
    pub fn takes_handovers(&self) -> bool {
        self.handler.is_some() && !self.roles.voters.is_empty()
    }

    pub fn payload(&self) -> Result<Vec<u8>> {
        let name = self.name.as_ref().and_then(|identity| identity.name.as_deref());
        let tags = self.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let mut fields: BTreeMap<_, _> = tags.collect();
        fields.extend(name.map(|name| (payload::NAME, name)));
        fields.extend(self.takes_handovers().then_some(payload::HANDLER));
        let bytes = payload::encode(fields);
        let size = bytes.len();
        ensure!(size <= MAX_PAYLOAD, "the name and tags take {size} bytes, and {MAX_PAYLOAD} fit");
        Ok(bytes)
    }
}

fn uuid(text: &str) -> Result<Uuid> {
    let identity = text.parse::<Identity>().ok().filter(|identity| identity.name.is_none());
    Ok(identity.context("expected 32 hex digits that are not all 0")?.uuid)
}

fn tag(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    let key = key.trim();
    ensure!(!key.is_empty(), "the key is empty");
    ensure!(key != payload::VISITOR, "the key {key:?} is reserved");
    ensure!(
        !is_option(key),
        "{key:?} is an option, so it cannot be a tag; in a config file, put it above [tags]"
    );
    Ok((key.into(), value.trim().into()))
}

/// Whether a key names an option or its variable, in any letter case and with any punctuation.
fn is_option(key: &str) -> bool {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let (key, agent) = (letters(key), Options::augment_args(Command::new("agent")));
    let is_meant = |arg: &Arg| {
        let variable = arg.get_env().and_then(|name| name.to_str());
        let aliases = arg.get_all_aliases().into_iter().flatten();
        aliases.chain(arg.get_long()).chain(variable).any(|name| letters(name) == key)
    };
    agent.get_arguments().any(is_meant)
}

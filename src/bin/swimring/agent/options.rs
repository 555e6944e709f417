//! The agent's flags, which are also its variables and the keys of its config file.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, Args, Command};
use swimring::limits::MAX_PAYLOAD;
use swimring::{Codec, Config, Endpoint, Uuid};

use super::roles;
use crate::bind::{self, Bind};
use crate::names::Identity;
use crate::options::{self, DEFAULT_ADDRESS, duration, local_address, set};
use crate::payload;

/// As an `advertise_uri`, this has the library use the address on the route to the node's peers.
const THIS_HOST: Ipv4Addr = Ipv4Addr::new(127, 0, 1, 1);

#[derive(Args)]
#[command(mut_args(with_variable))]
pub struct Options {
    /// This member's name, which stands for a UUID
    #[arg(short, long)]
    name: Option<Identity>,
    /// This member's UUID [default: that of --name, or else a random one]
    #[arg(long, value_parser = uuid)]
    uuid: Option<Uuid>,
    /// Where to listen for UDP: an IP address, an interface or a host name, with an optional port
    #[arg(short, long, alias = "uri", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    bind: Bind,
    /// The address that other members use [default: that of --bind; for 0.0.0.0 or [::], this
    /// host's on the route to the seeds]
    #[arg(long, alias = "advertise-uri", value_name = "ADDR", value_parser = advertised)]
    advertise: Option<String>,
    /// A field of this member's payload; may be repeated
    #[arg(long = "tag", alias = "tags", value_name = "KEY=VALUE", value_parser = tag)]
    tags: Vec<(String, String)>,
    /// A shell command to run for each event, which it gets as JSON on standard input
    #[arg(long, value_name = "COMMAND")]
    pub handler: Option<String>,
    /// When a handler that has not finished is killed
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub handler_timeout: Duration,
    /// Serve /metrics, /health and /ready on this TCP port of 127.0.0.1, or on this address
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
    pub fn bind_addr(&self) -> Result<SocketAddr> {
        self.bind.resolve(&self.cluster.join).context("--bind")
    }

    /// Whether the agent has to find its own address, since it listens on all of them.
    pub fn finds_address(&self, bound: SocketAddr) -> bool {
        self.advertise.is_none() && bound.ip().is_unspecified()
    }

    fn advertise_uri(&self, bound: SocketAddr) -> Result<Option<Endpoint>> {
        if self.finds_address(bound) {
            ensure!(bound.port() != 0, "members cannot send to {bound}: give --bind a port");
            return Ok(Some((THIS_HOST, bound.port()).into()));
        }
        let parse = |text: &String| bind::with_port(text, bound.port()).parse();
        Ok(self.advertise.as_ref().map(parse).transpose()?)
    }

    /// Everything but the seeds.
    pub fn config(&self, bound: SocketAddr, codecs: &[Codec]) -> Result<Config> {
        let uuid = self.uuid.or(self.name.as_ref().map(|name| name.uuid));
        ensure!(
            uuid.is_some() || self.roles.state_dir.is_none(),
            "a voter must be the same member after a restart: add --name or --uuid"
        );
        let config = self.cluster.config(codecs)?.uuid(uuid.unwrap_or_else(Uuid::new_v4));
        let config = set(config.uri(bound), self.advertise_uri(bound)?, Config::advertise_uri);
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

/// Gives a flag its variable, such as `SWIMRING_STATE_DIR`. A variable cannot be repeated as a flag
/// can, so commas separate the values of a list there.
fn with_variable(arg: Arg) -> Arg {
    let name = format!("SWIMRING_{}", arg.get_id().as_str().to_uppercase());
    let is_list =
        matches!(arg.get_action(), ArgAction::Append) && std::env::var_os(&name).is_some();
    let arg = if is_list { arg.value_delimiter(',') } else { arg };
    // A handler's command line may hold a secret, which `--help` must not show.
    arg.env(name).hide_env_values(true)
}

/// It stays text, since a port that is left out is that of `--bind`.
fn advertised(text: &str) -> Result<String> {
    options::endpoint(text).map(|_| text.into())
}

fn uuid(text: &str) -> Result<Uuid> {
    let identity = text.parse::<Identity>().ok().filter(|identity| identity.name.is_none());
    Ok(identity.context("expected 32 hex digits that are not all 0")?.uuid)
}

pub fn tag(text: &str) -> Result<(String, String)> {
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

//! A command's stay in a cluster. It joins as a member of its own and always says goodbye, even on a
//! signal, so that nobody has to find out that it is gone.

use std::ffi::c_int;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use swimring::{
    Codec, Config, Election, ElectionOptions, ElectionStatus, Endpoint, Leader, Member, Node, Ring,
    Uuid, Voters,
};

use crate::names::{Identity, Names};
use crate::options::{self, DEFAULT_ADDRESS};
use crate::{payload, signals};

/// A member that is restarting has this long to open its port.
const CLOSED_PORT_TIMEOUT: Duration = Duration::from_secs(1);
const REFUSAL_WAIT: Duration = Duration::from_millis(200);
/// How long a command waits for the leader to confirm that it has left a ring.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    cluster: options::Cluster,
    /// How long to wait for an answer
    #[arg(short, long, default_value = "5s", value_name = "TIME", value_parser = options::duration)]
    pub timeout: Duration,
    /// Where members reach this command [default: a free port, on the route to them]
    #[arg(long, value_name = "ADDR", value_parser = options::local_address)]
    local_addr: Option<SocketAddr>,
    /// The address of the agent whose config file this is.
    #[arg(id = "bind", long = "agent-bind", hide = true, value_parser = options::local_address)]
    agent: Option<SocketAddr>,
    /// The voters in the config file, which give names to those that are down.
    #[arg(long = "agent-voters", hide = true, value_delimiter = ',')]
    voters: Vec<Identity>,
}

impl Options {
    /// `named` are addresses from the command line, which replace all others.
    fn targets(&self, named: &[Endpoint]) -> Result<Vec<SocketAddr>> {
        let mut endpoints = if named.is_empty() { &self.cluster.join } else { named }.to_vec();
        let is_overridden = !named.is_empty();
        if let Some(mut agent) = self.agent.filter(|agent| agent.port() != 0 && !is_overridden) {
            if agent.ip().is_unspecified() {
                let ipv6 = agent.is_ipv6().then_some(Ipv6Addr::LOCALHOST.into());
                agent.set_ip(ipv6.unwrap_or(Ipv4Addr::LOCALHOST.into()));
            }
            endpoints.push(agent.into());
        }
        if endpoints.is_empty() {
            endpoints.push(DEFAULT_ADDRESS.parse()?);
        }
        let resolve = |name: &Endpoint| name.resolve().with_context(|| format!("look up {name}"));
        let (found, failures): (Vec<_>, Vec<_>) =
            endpoints.iter().map(resolve).partition(Result::is_ok);
        let mut addrs: Vec<_> = found.into_iter().flatten().flatten().collect();
        addrs.sort();
        addrs.dedup();
        addrs.truncate(swimring::limits::MAX_SEEDS);
        failures.into_iter().next().filter(|_| addrs.is_empty()).unwrap_or(Ok(addrs))
    }
}

pub struct Client {
    pub node: Arc<Node>,
    pub names: Names,
    election: String,
    deadline: Instant,
}

impl Client {
    /// Joins the cluster. A signal ends the client and the process.
    pub fn connect(options: &Options, named: &[Endpoint], command: &str) -> Result<Client> {
        Client::connect_with(options, named, command, |_| true)
    }

    /// Like [`Client::connect`], but a signal ends the process only if `ends_on` says so.
    pub fn connect_with(
        options: &Options,
        named: &[Endpoint],
        command: &str,
        ends_on: impl Fn(c_int) -> bool + Send + 'static,
    ) -> Result<Client> {
        let (targets, codecs) = (options.targets(named)?, options.cluster.keys.codecs()?);
        let local = options.local_addr.map_or_else(|| source_for(&targets), Ok)?;
        let config = options.cluster.config(&codecs)?.uuid(Uuid::new_v4()).uri(local);
        let node = Arc::new(Node::new(&config.trust_gossip(true))?);
        node.set_payload(&payload::encode([(payload::VISITOR, command)]))?;
        options.cluster.keys.follow(node.clone());
        let client = Client {
            node: node.clone(),
            names: Names { node: node.clone(), listed: options.voters.clone() },
            election: options.cluster.base.election.clone(),
            deadline: Instant::now() + options.timeout,
        };
        signals::on_ending(move |signal| {
            if ends_on(signal) {
                // Held to the end, so that the command cannot report the quit as its failure.
                let _silence = std::io::stderr().lock();
                node.quit();
                signals::die_of(signal);
            }
        })?;
        client.join(&targets, &codecs[0])?;
        if options.local_addr.is_none() {
            client.leave_loopback()?;
        }
        Ok(client)
    }

    fn join(&self, targets: &[SocketAddr], codec: &Codec) -> Result<()> {
        let seed_with = |unnamed: &[SocketAddr]| {
            let seeds = targets.iter().filter(|addr| !unnamed.contains(addr));
            self.node.configure(&Config::new().seeds(seeds.map(|&addr| addr.into())))
        };
        self.node.require_cluster_name(true);
        seed_with(&[])?;
        self.wait_joined(targets, codec).map_err(
            |error| match self.node.unnamed_senders()[..] {
                [] => error,
                [addr, ..] => anyhow!(
                    "the member at {addr} has no cluster name: leave out --cluster, or give the \
                 address of a member of that cluster"
                ),
            },
        )?;
        seed_with(&self.node.unnamed_senders())?;
        // The cluster may have stock members, whose packets bear no name.
        self.node.require_cluster_name(false);
        Ok(())
    }

    fn wait_joined(&self, targets: &[SocketAddr], codec: &Codec) -> Result<()> {
        if self.node.wait_joined(self.time_left().min(CLOSED_PORT_TIMEOUT)).is_ok() {
            return Ok(());
        }
        let list = targets.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        if targets.iter().all(|&addr| is_closed(addr)) {
            bail!(
                "nothing listens on UDP {list}: start a member there with `swimring agent`, or \
                 give the address of one with --join HOST:PORT"
            );
        }
        if self.node.wait_joined(self.time_left()).is_ok() {
            return Ok(());
        }
        let key = match codec.mode() {
            Some(_) => format!("check that it has this {codec} key, with the same cipher"),
            None => "if the cluster has a key, give it with --key-file or SWIMRING_KEY".into(),
        };
        bail!(
            "no answer from {list}. A member ignores what it cannot decrypt, so {key}. Otherwise \
             check --cluster, and that UDP passes both ways between it and {}",
            self.node.me().addr
        )
    }

    /// A member that was reached on 127.0.0.1 may have peers on other hosts.
    fn leave_loopback(&self) -> Result<()> {
        let addrs = self.members().into_iter().map(|member| member.addr);
        let addrs: Vec<_> = addrs.filter(|addr| !addr.ip().is_loopback()).collect();
        if self.node.me().addr.ip().is_loopback()
            && let Ok(local) = source_for(&addrs)
            && !local.ip().is_loopback()
        {
            self.node.configure(&Config::new().uri(local))?;
        }
        Ok(())
    }

    /// For a command that stays: from now on it is as wary of gossip as any member.
    pub fn settle_in(&self) -> Result<()> {
        Ok(self.node.configure(&Config::new().trust_gossip(false))?)
    }

    /// Joins the election as a follower.
    pub fn follow(&self) -> Result<Election> {
        self.follow_with(None)
    }

    pub fn follow_with(&self, session_ttl: Option<Duration>) -> Result<Election> {
        let mut options = ElectionOptions::new(Voters::Learn);
        options.session_ttl = session_ttl;
        options.name.clone_from(&self.election);
        Ok(self.node.election(&options)?)
    }

    pub fn wait_leader(&self, election: &Election) -> Result<Leader> {
        _ = election.wait_leader(self.time_left());
        let status = election.status()?;
        status.leader.clone().ok_or_else(|| self.vacancy(&status))
    }

    /// Why there is no leader, and what to try.
    pub fn vacancy(&self, status: &ElectionStatus) -> anyhow::Error {
        let reason = self.names.fill_in(status.reason.as_deref().unwrap_or_default());
        match status.voters.is_empty() {
            _ if reason.contains("group") => anyhow!("there is no leader: {reason}"),
            true => anyhow!(
                "no member takes part in the election {:?}. Start agents with --voters, call \
                 s:election in your program, or name another election with --election",
                self.election
            ),
            false if reason.starts_with("the first term") => {
                anyhow!("there is no leader: {reason}. Start any voter that is down")
            }
            false => anyhow!(
                "there is no leader: {reason}. Start any voter that is down; if a majority is lost \
                 for good, see `swimring voters recover --help`"
            ),
        }
    }

    /// Hands a ring's token back. If the leader does not get it, later numbers only jump.
    pub fn leave(&self, ring: &Ring) {
        _ = ring.leave(LEAVE_TIMEOUT);
    }

    /// What is left of `--timeout`.
    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Everyone but this command.
    pub fn members(&self) -> Vec<Member> {
        let (me, mut members) = (self.node.me().uuid, self.node.members());
        members.retain(|member| member.uuid != me);
        members
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.node.quit();
    }
}

fn connected_socket(to: SocketAddr) -> std::io::Result<UdpSocket> {
    let socket = match to {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
    };
    socket.connect(to).map(|()| socket)
}

/// The local address on the kernel's route to `targets`, with any port. Members answer to the
/// address in a packet, so it must be one that they can reach.
fn source_for(targets: &[SocketAddr]) -> Result<SocketAddr> {
    let source = |&to| Some(SocketAddr::new(connected_socket(to).ok()?.local_addr().ok()?.ip(), 0));
    let mut sources = targets.iter().filter_map(source);
    let source =
        sources.clone().find(|source| !source.ip().is_loopback()).or_else(|| sources.next());
    source.with_context(|| format!("this host has no route to {targets:?}"))
}

/// Both kinds of member ignore an empty datagram, and a closed port refuses it.
fn is_closed(addr: SocketAddr) -> bool {
    let answer = connected_socket(addr).and_then(|socket| {
        socket.set_read_timeout(Some(REFUSAL_WAIT))?;
        socket.send(&[])?;
        socket.recv(&mut [0])
    });
    answer.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

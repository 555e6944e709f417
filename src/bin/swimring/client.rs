//! A command's connection to a cluster. The command is a client, which no member lists, unless no
//! member serves clients. It always says goodbye, even on a signal.

use std::ffi::c_int;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use swimring::{
    Codec, Config, Election, ElectionOptions, ElectionStatus, Endpoint, Leader, Member, Node, Ring,
    Status, Uuid, Vacancy, Voters,
};

use crate::bind::Bind;
use crate::names::{Identity, Names};
use crate::options::{self, DEFAULT_ADDRESS};
use crate::seeds::{self, Seeds};
use crate::{payload, signals};

/// How long a command waits for the leader to confirm that it has left a ring.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the news of a member that has just started may take to reach a command.
const GOSSIP_WAIT: Duration = Duration::from_millis(400);

#[derive(Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    cluster: options::Cluster,
    /// How long to wait for an answer
    #[arg(short, long, default_value = "5s", value_name = "TIME", value_parser = options::duration)]
    pub timeout: Duration,
    /// The address to send from, for firewalls [default: a free port]
    #[arg(long, value_name = "ADDR", value_parser = options::local_address)]
    local_addr: Option<SocketAddr>,
    /// The address of the agent whose config file this is.
    #[arg(id = "bind", long = "agent-bind", env = "SWIMRING_BIND", hide = true)]
    agent: Option<Bind>,
    /// The voters in the config file, which give names to those that are down.
    #[arg(long = "agent-voters", env = "SWIMRING_VOTERS", hide = true, value_delimiter = ',')]
    voters: Vec<Identity>,
}

impl Options {
    /// `named` are addresses from the command line, which replace all others.
    fn targets(&self, named: &[Endpoint]) -> Result<Vec<SocketAddr>> {
        let mut endpoints = if named.is_empty() { &self.cluster.join } else { named }.to_vec();
        let is_overridden = !named.is_empty();
        let agent = self.agent.as_ref().filter(|_| !is_overridden);
        let agent = agent.and_then(|bind| bind.resolve(&self.cluster.join).ok());
        if let Some(mut agent) = agent.filter(|agent| agent.port() != 0) {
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

/// How much of the member table a command needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The voters and the leader, so that the cluster's size does not matter.
    Election,
    Cluster,
}

/// A command's name, which members see if it has to join, and what it needs of their table.
pub type Command<'a> = (&'a str, Scope);

pub struct Client {
    pub node: Arc<Node>,
    pub names: Names,
    /// Whether the command had to join, since no member serves clients.
    pub is_member: bool,
    /// The addresses that it was given.
    pub targets: Vec<SocketAddr>,
    /// The keys that the command started with.
    pub codecs: Vec<Codec>,
    election: String,
    deadline: Instant,
}

impl Client {
    /// A signal closes the connection and ends the process.
    pub fn connect(options: &Options, named: &[Endpoint], command: Command) -> Result<Client> {
        Client::connect_with(options, named, command, |_| true)
    }

    /// Like [`Client::connect`], but a signal ends the process only if `ends_on` says so.
    pub fn connect_with(
        options: &Options,
        named: &[Endpoint],
        (command, scope): Command,
        ends_on: impl Fn(c_int) -> bool + Send + 'static,
    ) -> Result<Client> {
        let (targets, codecs) = (options.targets(named)?, options.cluster.keys.codecs()?);
        let (config, election) = (options.cluster.config(&codecs)?, &options.cluster.base.election);
        let deadline = Instant::now() + options.timeout;
        let seeds = Seeds { addrs: &targets, codec: &codecs[0], deadline };
        let as_client = options::set(config.clone().client(true), options.local_addr, Config::uri);
        let scope = (scope == Scope::Election).then_some(election.as_str());
        let mut node = Arc::new(Node::new(&as_client.table_scope(scope))?);
        let current = Arc::new(Mutex::new(node.clone()));
        quit_on_signal(current.clone(), ends_on)?;

        let new_member = || {
            let local = options.local_addr.map_or_else(|| seeds::source_for(&targets), Ok)?;
            Ok(Node::new(&config.clone().uuid(Uuid::new_v4()).uri(local).trust_gossip(true))?)
        };
        let is_member = !seeds.serve_client(&node, new_member)?;
        if is_member {
            node.quit();
            node = Arc::new(new_member()?);
            *current.lock().expect("nothing panics under it") = node.clone();
        }
        options.cluster.keys.follow(node.clone());
        let names = Names::new(node.clone(), options.voters.clone());
        let client = Client {
            node,
            names,
            is_member,
            targets: targets.clone(),
            codecs: codecs.clone(),
            election: election.clone(),
            deadline,
        };
        if is_member {
            client.node.set_payload(&payload::encode([(payload::VISITOR, command)]))?;
            seeds.join(&client.node)?;
            if options.local_addr.is_none() {
                seeds::leave_loopback(&client.node)?;
            }
        }
        Ok(client)
    }

    /// For a command that stays: if it has joined, it now verifies gossip like any member.
    pub fn distrust_gossip(&self) -> Result<()> {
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

    /// Joins the election, and waits for its leader.
    pub fn follow_leader(&self) -> Result<Election> {
        let election = self.follow()?;
        self.wait_leader(&election).and(Ok(election))
    }

    pub fn wait_leader(&self, election: &Election) -> Result<Leader> {
        _ = election.wait_leader(self.time_left());
        let status = election.status()?;
        status.leader.clone().ok_or_else(|| self.vacancy(&status))
    }

    /// Why there is no leader, and what to try.
    pub fn vacancy(&self, status: &ElectionStatus) -> anyhow::Error {
        self.names.learn(&status.voters);
        let reason = self.names.fill_in(status.reason.as_deref().unwrap_or_default());
        let is_alive =
            |id: &&Uuid| self.node.member(**id).is_some_and(|it| it.status == Status::Alive);
        let has_majority = 2 * status.voters.iter().filter(is_alive).count() > status.voters.len();
        let advice = match status.vacancy {
            Vacancy::NoElection => {
                return anyhow!(
                    "no member takes part in the election {:?}. Start agents with --voters, call \
                     s:election in your program, or name another election with --election. Members \
                     that run 0.1.0 must be upgraded first",
                    self.election
                );
            }
            Vacancy::SilentFounder => ". Start any voter that is down",
            // They may be serving, and a recovery beside them would repeat numbers. Or they have just
            // died: gossip lags, and a ping cannot tell, since 0.1.0 answers no client.
            Vacancy::NoQuorum if has_majority => {
                ". Start any voter that is down. If they are running, upgrade any that runs 0.1.0, and \
                 check that each has this election open"
            }
            Vacancy::NoQuorum => {
                ". Start any voter that is down; if a majority is lost for good, see \
                 `swimring voters recover --help`"
            }
            _ => "",
        };
        anyhow!("there is no leader: {reason}{advice}")
    }

    /// Hands a ring's token back. If the leader does not get it, later numbers only jump.
    pub fn leave(&self, ring: &Ring) {
        _ = ring.leave(LEAVE_TIMEOUT);
    }

    /// What is left of `--timeout`.
    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// A message of the library's, with names for the UUIDs in it.
    pub fn explain(&self, error: swimring::Error) -> anyhow::Error {
        anyhow!(self.names.fill_in(&error.to_string()))
    }

    /// The entry that a person means. A member that was given a `--uuid` is found by its payload.
    pub fn find(&self, identity: &Identity) -> Option<Member> {
        let is_named = |it: &Member| identity.name.is_some() && payload::name(it) == identity.name;
        let named =
            || self.members().into_iter().filter(is_named).max_by_key(|it| it.status.is_live());
        self.node.member(identity.uuid).or_else(named)
    }

    /// The same for a member that must be running. One that has just started gets time to be heard of.
    pub fn find_running(&self, identity: &Identity) -> Result<Member> {
        let is_running = || self.find(identity).is_some_and(|member| member.status.is_live());
        seeds::wait_for(GOSSIP_WAIT.min(self.time_left()), is_running);
        let unknown = || format!("no member is named {identity}; `swimring members` lists them");
        let member = self.find(identity).with_context(unknown)?;
        ensure!(
            member.status.is_live(),
            "{identity} is not running: its status is {}",
            member.status.name()
        );
        Ok(member)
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

fn quit_on_signal(
    node: Arc<Mutex<Arc<Node>>>,
    ends_on: impl Fn(c_int) -> bool + Send + 'static,
) -> Result<()> {
    signals::on_ending(move |signal| {
        if ends_on(signal) {
            // Both are held to the end, so that the command neither joins after the quit nor
            // reports it as its failure.
            let _silence = std::io::stderr().lock();
            let node = node.lock().expect("nothing panics under it");
            node.quit();
            signals::die_of(signal);
        }
    })
}

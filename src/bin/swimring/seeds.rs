//! Reaches a cluster through the addresses that a command was given, and says why that failed.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use swimring::limits::MAX_SEEDS;
use swimring::{Codec, Config, Node};

/// Stock members and 0.1.0 ignore a client. After this much silence, which is five tries, the seeds
/// are taken to be such members.
const CLIENT_TIMEOUT: Duration = Duration::from_millis(600);
/// The same once a seed has proved to be a stock member, and the members that it showed are asked.
const STOCK_CLUSTER_TIMEOUT: Duration = Duration::from_millis(200);
/// How long the first ping of a stock member may take, and the others after it.
const STOCK_PING_TIMEOUT: Duration = Duration::from_millis(50);
const STOCK_PING_SPREAD: Duration = Duration::from_millis(5);
const POLL: Duration = Duration::from_millis(1);
/// A member that is restarting has this long to open its port.
const CLOSED_PORT_TIMEOUT: Duration = Duration::from_secs(1);
const CLOSED_PORT_POLL: Duration = Duration::from_millis(50);
const REFUSAL_WAIT: Duration = Duration::from_millis(200);

pub struct Seeds<'a> {
    pub addrs: &'a [SocketAddr],
    pub codec: &'a Codec,
    pub deadline: Instant,
}

impl Seeds<'_> {
    /// Connects a client. Returns false if every member that could be found ignores it.
    pub fn serve_client(
        &self,
        client: &Node,
        new_member: impl Fn() -> Result<Node>,
    ) -> Result<bool> {
        let (started, has_joined) = (Instant::now(), |wait| client.wait_joined(wait).is_ok());
        let closed_until = self.deadline.min(started + CLOSED_PORT_TIMEOUT);
        loop {
            self.give_to(client, &[])?;
            if has_joined(self.time_left().min(CLOSED_PORT_POLL)) {
                return Ok(true);
            }
            if !self.are_closed(CLOSED_PORT_POLL) {
                break;
            }
            if Instant::now() >= closed_until {
                return Err(self.explain_failure(client));
            }
        }
        let mut timeout = CLIENT_TIMEOUT;
        let is_ignored = || client.stats().get("packets_received") == Some(0);
        let shown = if is_ignored() { self.shown_by_stock(new_member) } else { Vec::new() };
        if !shown.is_empty() {
            let seeds = self.addrs.iter().chain(&shown).take(MAX_SEEDS);
            client.configure(&Config::new().seeds(seeds.map(|&addr| addr.into())))?;
            timeout = STOCK_CLUSTER_TIMEOUT;
        }
        // Half of the time is kept for joining.
        if has_joined(timeout.min(self.time_left() / 2)) {
            return Ok(true);
        }
        // Only a member that serves clients answers one at all.
        if is_ignored() {
            return Ok(false);
        }
        self.wait_joined(client).and(Ok(true))
    }

    /// Members of the cluster, if a seed is a stock member.
    fn shown_by_stock(&self, new_member: impl Fn() -> Result<Node>) -> Vec<SocketAddr> {
        let Ok(node) = new_member() else { return Vec::new() };
        _ = node.solicit_pings(self.addrs);
        let has_records = || node.stats().get("stock_table_records") > Some(0);
        if !wait_for(STOCK_PING_TIMEOUT.min(self.time_left() / 4), has_records) {
            return Vec::new();
        }
        std::thread::sleep(STOCK_PING_SPREAD);
        let (me, members) = (node.me().uuid, node.members());
        members.iter().filter(|it| it.uuid != me && it.status.is_live()).map(|it| it.addr).collect()
    }

    pub fn join(&self, member: &Node) -> Result<()> {
        member.require_cluster_name(true);
        self.give_to(member, &[])?;
        self.wait_joined(member)?;
        self.give_to(member, &member.unnamed_senders())?;
        // The cluster may have stock members, whose packets bear no name.
        member.require_cluster_name(false);
        Ok(())
    }

    fn give_to(&self, node: &Node, except: &[SocketAddr]) -> Result<()> {
        let seeds = self.addrs.iter().filter(|addr| !except.contains(addr));
        Ok(node.configure(&Config::new().seeds(seeds.map(|&addr| addr.into())))?)
    }

    fn wait_joined(&self, node: &Node) -> Result<()> {
        node.wait_joined(self.time_left()).map_err(|_| self.explain_failure(node))
    }

    fn are_closed(&self, wait: Duration) -> bool {
        self.addrs.iter().all(|&addr| is_closed(addr, wait))
    }

    fn explain_failure(&self, node: &Node) -> anyhow::Error {
        if self.are_closed(REFUSAL_WAIT) {
            return anyhow!(
                "nothing listens on UDP {}: start a member there with `swimring agent`, or give \
                 the address of one with --join HOST:PORT",
                self.list()
            );
        }
        if let [addr, ..] = node.unnamed_senders()[..] {
            return anyhow!(
                "the member at {addr} has no cluster name: leave out --cluster, or give the \
                     address of a member of that cluster"
            );
        }
        let key = match self.codec.mode() {
            Some(_) => format!("check that it has this {} key, with the same cipher", self.codec),
            None => "if the cluster has a key, give it with --key-file or SWIMRING_KEY".into(),
        };
        anyhow!(
            "no answer from {}. A member ignores what it cannot decrypt, so {key}. Otherwise \
                 check --cluster, and that UDP passes both ways",
            self.list()
        )
    }

    fn list(&self) -> String {
        self.addrs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }
}

/// Returns whether the condition came true in time.
pub fn wait_for(timeout: Duration, condition: impl Fn() -> bool) -> bool {
    let until = Instant::now() + timeout;
    while !condition() && Instant::now() < until {
        std::thread::sleep(POLL);
    }
    condition()
}

/// A member that was reached on 127.0.0.1 may have peers on other hosts.
pub fn leave_loopback(node: &Node) -> Result<()> {
    let addrs = node.members().into_iter().map(|member| member.addr);
    let addrs: Vec<_> = addrs.filter(|addr| !addr.ip().is_loopback()).collect();
    if node.me().addr.ip().is_loopback()
        && let Ok(local) = source_for(&addrs)
        && !local.ip().is_loopback()
    {
        node.configure(&Config::new().uri(local))?;
    }
    Ok(())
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
pub fn source_for(targets: &[SocketAddr]) -> Result<SocketAddr> {
    let source = |&to| Some(SocketAddr::new(connected_socket(to).ok()?.local_addr().ok()?.ip(), 0));
    let mut sources = targets.iter().filter_map(source);
    let source =
        sources.clone().find(|source| !source.ip().is_loopback()).or_else(|| sources.next());
    source.with_context(|| format!("this host has no route to {targets:?}"))
}

/// Both kinds of member ignore an empty datagram, and a closed port refuses it.
fn is_closed(addr: SocketAddr, wait: Duration) -> bool {
    let answer = connected_socket(addr).and_then(|socket| {
        socket.set_read_timeout(Some(wait))?;
        socket.send(&[])?;
        socket.recv(&mut [0])
    });
    answer.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

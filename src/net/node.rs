//! The handle through which a host runs one member.

use std::fmt;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use uuid::Uuid;

use super::driver::{Driver, Shared};
use super::loopback::{self, Advertised, own_addr};
use super::poller::Readiness;
use super::ports::{self, Ports};
use super::process::process;
use super::{Inbox, clock, lock};
use crate::base::address::reachable;
use crate::node::{Machine, Start};
use crate::{Config, Error, Event, Member, MemberStats, Result, Stats};

/// Tells the nodes of a process apart. No number is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u64);

/// One member of a cluster. Any thread may use it, and no call waits unless it takes a timeout.
///
/// Dropping it frees the port and tells nobody, which looks like a crash; see [`Node::quit`]. After
/// either, no forked child takes it over.
///
/// ```
/// use std::time::Duration;
/// use swimring::{Config, Node, Uuid};
///
/// let config = |id| Config::new().uuid(Uuid::from_u128(id)).uri("127.0.0.1:0".parse().unwrap());
/// let first = Node::new(&config(1))?;
/// first.set_payload(b"hello")?;
/// let second = Node::new(&config(2).seeds([first.me().addr.into()]))?;
/// second.wait_joined(Duration::from_secs(10))?;
/// assert_eq!(&*second.member(Uuid::from_u128(1)).unwrap().payload, b"hello");
/// second.quit();
/// # Ok::<(), swimring::Error>(())
/// ```
pub struct Node(pub(super) Arc<Shared>);

impl Node {
    /// Starts a node on the background thread, with an inbox of its own.
    pub fn new(config: &Config) -> Result<Node> {
        Node::with_driver(config, &Inbox::new()?, Driver::Background)
    }

    /// Starts a node whose events go to `inbox`.
    pub fn with_driver(config: &Config, inbox: &Inbox, driver: Driver) -> Result<Node> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let uri = config.uuid.and(config.uri).ok_or(Error::Incomplete)?;
        config.check()?;
        let advertised = config.advertise_uri.as_ref().map(Advertised::look_up).transpose()?;
        check_advertisable(own_addr(advertised, uri))?;
        loopback::check_seeds(uri, config)?;
        // Held from the bind on, so that no fork copies a socket that it would not know to close.
        let mut process = process();
        let ports = Ports::bind(uri)?;
        let (now, unix_time, addr) = (clock::now(), clock::unix_time(), own_addr(advertised, uri));
        let mut machine =
            Machine::new(Start { now, unix_time, seed: random_seed()?, addr }, config)?;
        // As in Tarantool, learning the port behind port 0 is a change of address.
        machine.configure(&Config::new(), own_addr(advertised, ports.bound))?;
        let id = NodeId(LAST_ID.fetch_add(1, Ordering::Relaxed) + 1);
        let node = Shared::new(id, machine, driver, inbox.clone());
        lock(&node.state).advertised = advertised;
        process.note_own_node(inbox);
        process.nodes.push(node.clone());
        let opened = process.open(&node, ports);
        drop(process);
        opened.and(Ok(Node(node)))
    }

    /// Changes the options that `config` sets: all of them or, on an error, none.
    /// With a new `uuid` the old one leaves the cluster.
    pub fn configure(&self, config: &Config) -> Result<()> {
        if config.generation.is_some() {
            return Err(Error::invalid("generation can be set only for a new node"));
        }
        let advertised = config.advertise_uri.as_ref().map(Advertised::look_up).transpose()?;
        self.0.change(&mut self.0.enter_awake(), |state| {
            let (bound, old) = (state.ports()?.bound, state.advertised);
            let advertised = advertised.map(|new| new.replacing(old)).or(old);
            let is_bound = |uri: &SocketAddrV4| {
                uri.ip() == bound.ip() && [0, bound.port()].contains(&uri.port())
            };
            let uri = config.uri.filter(|uri| !is_bound(uri));
            check_advertisable(own_addr(advertised, uri.unwrap_or(bound)))?;
            loopback::check_seeds(uri.unwrap_or(bound), config)?;
            let ports = uri.map(Ports::bind).transpose()?;
            ports.as_ref().map(|ports| self.0.watch(state, ports)).transpose()?;
            let bound = ports.as_ref().map_or(bound, |ports| ports.bound);
            state.machine.configure(config, own_addr(advertised, bound))?;
            state.advertised = advertised;
            if let Some(ports) = ports {
                self.0.set_ports(state, ports);
            }
            Ok(())
        })
    }

    /// The number under which the inbox gives this node's events.
    pub fn id(&self) -> NodeId {
        self.0.id
    }

    /// Where its events go.
    pub fn inbox(&self) -> &Inbox {
        &self.0.inbox
    }

    /// Takes the next undelivered event about one member out of turn. A host that keeps a copy of the
    /// table can thus show the effect of its own command, and nothing else.
    pub fn take_event_about(&self, uuid: Uuid) -> Option<Event> {
        lock(&self.0.state).machine.poll_event_about(uuid)
    }

    /// Its own entry.
    pub fn me(&self) -> Member {
        lock(&self.0.state).machine.me().clone()
    }

    /// The entry of this member.
    pub fn member(&self, uuid: Uuid) -> Option<Member> {
        lock(&self.0.note_use().state).machine.member(uuid).cloned()
    }

    /// Every entry: its own, and dead and left ones too.
    pub fn members(&self) -> Vec<Member> {
        lock(&self.0.note_use().state).machine.members().cloned().collect()
    }

    /// The number of entries.
    pub fn size(&self) -> usize {
        lock(&self.0.note_use().state).machine.size()
    }

    /// What it has observed of this member.
    pub fn member_stats(&self, uuid: Uuid) -> Option<MemberStats> {
        self.0.note_use().enter().machine.member_stats(uuid)
    }

    /// Its counters and gauges.
    pub fn stats(&self) -> Stats {
        self.0.note_use().enter().machine.stats()
    }

    /// Adds a member as alive, and pings it.
    pub fn add_member(&self, uuid: Uuid, addr: SocketAddrV4) -> Result<()> {
        self.0.command(|machine| machine.add_member(uuid, addr))
    }

    /// Drops a member from this table only. One that is alive comes back.
    pub fn remove_member(&self, uuid: Uuid) -> Result<()> {
        self.0.command(|machine| machine.remove_member(uuid))
    }

    /// Pings an address once. Whoever answers becomes a member.
    pub fn probe_member(&self, addr: SocketAddrV4) -> Result<()> {
        self.0.command(|machine| machine.probe_member(addr))
    }

    /// Pings a live member out of turn. Its ack updates [`Node::member_stats`].
    pub fn ping(&self, uuid: Uuid) -> Result<()> {
        self.0.command(|machine| machine.ping(uuid))
    }

    /// Pings `port`, or the node's own, on every local network.
    pub fn broadcast(&self, port: Option<u16>) -> Result<()> {
        self.0.change(&mut self.0.enter_awake(), |state| {
            let bound = state.ports()?.bound;
            let addr = |ip| reachable(SocketAddrV4::new(ip, port.unwrap_or(bound.port())));
            let mut ips = ports::broadcast_addresses(*bound.ip())?.into_iter();
            ips.try_for_each(|ip| state.machine.probe_member(addr(ip)?))
        })
    }

    /// Sets the bytes that every member sees as this one's payload.
    pub fn set_payload(&self, payload: &[u8]) -> Result<()> {
        self.0.command(|machine| machine.set_payload(payload))
    }

    /// Waits until the node has met another member and has that member's table. The error says why it
    /// may not have; the node goes on trying.
    pub fn wait_joined(&self, timeout: Duration) -> Result<()> {
        let joined = self.0.wait(timeout, |machine| machine.has_joined().then_some(()))?;
        joined.ok_or_else(|| {
            let state = self.0.enter();
            let explain = |seed| loopback::explain_seed(state.ports().ok()?.bound, seed);
            let confined = state.machine.swim.seed_addrs().find_map(explain);
            confined.map_or_else(|| state.machine.join_failure(), Error::NotJoined)
        })
    }

    /// Sets whether a node with a `cluster` name ignores those without one, stock members too. Only
    /// the `swimring` program uses it, while it joins.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn require_cluster_name(&self, is_required: bool) {
        lock(&self.0.state).machine.io.transport.cluster_name.is_required = is_required;
    }

    /// Who was ignored because of [`Node::require_cluster_name`].
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn unnamed_senders(&self) -> Vec<SocketAddrV4> {
        let state = lock(&self.0.state);
        state.machine.io.transport.cluster_name.unnamed_senders.iter().copied().collect()
    }

    /// With [`Driver::Host`]: reads what has arrived and does what is due.
    pub fn step(&self) {
        self.0.note_use().step(Readiness::Errors);
    }

    /// With [`Driver::Host`]: the longest that the host may wait before the next [`Node::step`].
    pub fn timeout(&self) -> Duration {
        lock(&self.0.state).deadline - clock::now()
    }

    /// Tells the cluster that this member leaves. On return that has been sent and the port is free.
    /// The table can still be read, and commands fail.
    pub fn quit(&self) {
        self.0.closing_command(Machine::quit);
        process().close(&self.0, "it has quit");
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        process().close(&self.0, "it was dropped");
        self.0.leave_inbox();
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let me = self.me();
        write!(f, "Node({} at {})", me.uuid, me.addr)
    }
}

fn check_advertisable(addr: SocketAddrV4) -> Result<()> {
    // The first words are Tarantool's, which programs may match.
    let refusal = || Error::invalid("INADDR_ANY is not supported without advertise_uri");
    (!addr.ip().is_unspecified()).then_some(()).ok_or_else(refusal)
}

pub(super) fn random_seed() -> Result<[u8; 32]> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(Error::system("get random bytes"))?;
    Ok(seed)
}

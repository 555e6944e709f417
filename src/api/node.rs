//! The handle through which a host runs one member.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use uuid::Uuid;

use super::Inbox;
use crate::base::address::reachable;
use crate::driver::handle::Handle;
use crate::driver::{binding, loopback};
use crate::node::Machine;
use crate::{Config, Driver, Error, Event, Member, MemberStats, NodeId, Result, Stats};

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
pub struct Node(pub(super) Handle, Inbox);

impl Node {
    /// Starts a node on the background thread, with an inbox of its own.
    pub fn new(config: &Config) -> Result<Node> {
        Node::with_driver(config, &Inbox::new()?, Driver::Background)
    }

    /// Starts a node whose events go to `inbox`.
    pub fn with_driver(config: &Config, inbox: &Inbox, driver: Driver) -> Result<Node> {
        let handle = Handle::start(config, &inbox.0, driver)?;
        Ok(Node(handle, inbox.clone()))
    }

    /// Changes the options that `config` sets: all of them or, on an error, none.
    /// With a new `uuid` the old one leaves the cluster.
    pub fn configure(&self, config: &Config) -> Result<()> {
        self.0.configure(config)
    }

    /// The number under which the inbox gives this node's events.
    pub fn id(&self) -> NodeId {
        self.0.id
    }

    /// Where its events go.
    pub fn inbox(&self) -> &Inbox {
        &self.1
    }

    /// Takes the next undelivered event about one member out of turn. A host that keeps a copy of the
    /// table can thus show the effect of its own command, and nothing else.
    pub fn take_event_about(&self, uuid: Uuid) -> Option<Event> {
        self.0.peek().machine.poll_event_about(uuid)
    }

    /// Its own entry.
    pub fn me(&self) -> Member {
        self.0.peek().machine.me().clone()
    }

    /// The entry of this member.
    pub fn member(&self, uuid: Uuid) -> Option<Member> {
        self.0.note_use().peek().machine.member(uuid).cloned()
    }

    /// Every entry: its own, and dead and left ones too.
    pub fn members(&self) -> Vec<Member> {
        self.0.note_use().peek().machine.members().cloned().collect()
    }

    /// The number of entries.
    pub fn size(&self) -> usize {
        self.0.note_use().peek().machine.size()
    }

    /// What it has observed of this member.
    pub fn member_stats(&self, uuid: Uuid) -> Option<MemberStats> {
        self.0.note_use().lock().machine.member_stats(uuid)
    }

    /// Its counters and gauges.
    pub fn stats(&self) -> Stats {
        self.0.note_use().lock().machine.stats()
    }

    /// Adds a member as alive, and pings it.
    pub fn add_member(&self, uuid: Uuid, addr: SocketAddr) -> Result<()> {
        self.0.command(|machine| machine.add_member(uuid, addr))
    }

    /// Drops a member from this table only. One that is alive comes back.
    pub fn remove_member(&self, uuid: Uuid) -> Result<()> {
        self.0.command(|machine| machine.remove_member(uuid))
    }

    /// Has log lines, and the reason why there is no leader, show this name in place of its
    /// [UUID](crate::uuid_of), which it returns. The names in agents' payloads are shown without it.
    pub fn add_name(&self, name: &str) -> Result<Uuid> {
        self.0.peek().machine.add_name(name)
    }

    /// Pings an address once. Whoever answers becomes a member.
    pub fn probe_member(&self, addr: SocketAddr) -> Result<()> {
        self.0.command(|machine| machine.probe_member(addr))
    }

    /// Pings a live member out of turn. Its ack updates [`Node::member_stats`].
    pub fn ping(&self, uuid: Uuid) -> Result<()> {
        self.0.command(|machine| machine.ping(uuid))
    }

    /// Pings `port`, or the node's own, on every local IPv4 network.
    pub fn broadcast(&self, port: Option<u16>) -> Result<()> {
        self.0.update(&mut self.0.lock_for_command(), |state| {
            let bound = state.binding()?.bound;
            if state.machine.me().addr.is_ipv6() {
                return Err(Error::invalid("IPv6 has no broadcast; give this node seeds"));
            }
            let addr = |ip| reachable(SocketAddr::new(ip, port.unwrap_or(bound.port())));
            let mut ips = binding::broadcast_addresses(bound.ip())?.into_iter();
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
            let state = self.0.lock();
            let explain = |seed| loopback::explain_seed(state.binding().ok()?.bound, seed);
            let advice = state.machine.swim.seed_addrs().find_map(explain);
            advice.map_or_else(|| state.machine.join_failure(), Error::NotJoined)
        })
    }

    /// Sets whether a node with a `cluster` name ignores those without one, stock members too. Only
    /// the `swimring` program uses it, while it joins.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn require_cluster_name(&self, is_required: bool) {
        self.0.peek().machine.io.transport.cluster_name.is_required = is_required;
    }

    /// Leaves out the log lines that only repeat a member or leader event. Only the `swimring`
    /// program uses it, since it logs those events with names.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn omit_event_logs(&self) {
        self.0.peek().machine.io.events.host_logs_events = true;
    }

    /// Has a new node learn of some members from these stock ones, unseen. It never sends again. Only
    /// the `swimring` program uses it, to find a member that serves clients.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn solicit_pings(&self, seeds: &[SocketAddr]) -> Result<()> {
        self.0.command(|machine| {
            machine.swim.solicit_pings(&mut machine.io, seeds);
            Ok(())
        })
    }

    /// Has a client ask a member where another client's packets come from. Only the `swimring`
    /// program uses it, to name the holder of a lock.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn locate_client(
        &self,
        member: &Member,
        client: Uuid,
        wait: Duration,
    ) -> Option<SocketAddr> {
        _ = self.0.command(|machine| {
            machine.swim.locate_client(&mut machine.io, member, client);
            Ok(())
        });
        self.0.wait(wait, |machine| machine.swim.located(client)).ok()??
    }

    /// Who was ignored because of [`Node::require_cluster_name`].
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn unnamed_senders(&self) -> Vec<SocketAddr> {
        let state = self.0.peek();
        state.machine.io.transport.cluster_name.unnamed_senders.iter().copied().collect()
    }

    /// With [`Driver::Host`]: reads what has arrived and does what is due.
    pub fn step(&self) {
        self.0.step();
    }

    /// With [`Driver::Host`]: the longest that the host may wait before the next [`Node::step`].
    pub fn timeout(&self) -> Duration {
        self.0.timeout()
    }

    /// Tells the cluster that this member leaves. On return that has been sent and the port is free.
    /// The table can still be read, and commands fail.
    pub fn quit(&self) {
        self.0.closing_command(Machine::quit);
        self.0.stop("it has quit");
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.0.stop("it was dropped");
        self.0.leave_inbox();
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let me = self.me();
        write!(f, "Node({} at {})", me.uuid, me.addr)
    }
}

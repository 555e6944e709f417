//! The simulated wire: delay, bandwidth, loss, duplication, one-way cuts and ICMP errors.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use foldhash::HashMap;
use rand::RngExt;
use rand::rngs::StdRng;

use super::random::{chance, log_uniform};
use crate::Time;
use crate::base::time::Budget;
use crate::limits::{MAX_IPV6_PACKET_SIZE, MAX_LINK_PACKET_SIZE, MAX_PACKET_SIZE};

const IP_AND_UDP_HEADERS: u64 = 28;
/// Linux sends another host so many ICMP errors at once, and then one each `ICMP_INTERVAL`.
const ICMP_BURST: u32 = 6;
const ICMP_INTERVAL: Duration = Duration::from_secs(1);
/// How long Linux tries to resolve an address before it reports "host unreachable".
const ARP_TIMEOUT: Duration = Duration::from_secs(3);

/// One datagram on the wire.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datagram {
    /// Its UDP source.
    pub from: SocketAddr,
    /// Its destination.
    pub to: SocketAddr,
    /// Its content.
    pub bytes: Vec<u8>,
}

/// What has been sent, lost or not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Datagrams.
    pub datagrams: u64,
    /// Bytes, with IP and UDP headers.
    pub bytes: u64,
}

/// How fast a node can send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bandwidth {
    /// The rate, with IP and UDP headers.
    pub bytes_per_second: u64,
    /// How much may wait to leave. A datagram that does not fit is dropped.
    pub queue_bytes: u64,
}

/// What a socket reads.
pub(super) enum Input {
    Datagram(SocketAddr, Vec<u8>),
    Unreachable(SocketAddr),
    HostUnreachable(SocketAddr),
}

pub(super) struct Arrival {
    pub at: Time,
    sequence: u64,
    pub to: SocketAddr,
    pub input: Input,
}

/// How a link fails. Each does in one direction only.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outage {
    Cut,
    /// A firewall answers "port unreachable".
    Rejected,
    /// The sender's ARP requests go unanswered.
    ArpFailure,
}

/// A sender and a receiver.
type Path = (SocketAddr, SocketAddr);
type Filter = Box<dyn FnMut(&Datagram) -> bool + Send + Sync>;

/// The network between simulated nodes.
pub struct Network {
    /// The chance that a datagram is lost.
    pub loss: f64,
    /// The chance that one arrives twice.
    pub duplication: f64,
    /// The one-way delay of a link that has none of its own. A range reorders datagrams.
    pub delay: RangeInclusive<Duration>,
    /// The chance that a datagram takes [`Network::straggler_delay`] instead.
    pub straggling: f64,
    /// The delay of a straggler.
    pub straggler_delay: RangeInclusive<Duration>,
    /// Longer datagrams vanish, uncounted. By default the limit is 1,472 bytes, or 1,232 over IPv6.
    pub max_datagram: Option<usize>,
    /// Whether "port unreachable" gets through.
    pub carries_icmp: bool,
    /// What has been sent since this was last reset.
    pub sent: Tally,
    /// While it is `Some`, every datagram sent is added.
    pub recording: Option<Vec<Datagram>>,
    /// While it is `Some`, a datagram for which it returns false is lost.
    pub filter: Option<Filter>,
    pub(super) outages: HashMap<Path, Outage>,
    pub(super) delays: HashMap<Path, RangeInclusive<Duration>>,
    /// By sender, with the time at which its queue will be empty.
    pub(super) uplinks: HashMap<SocketAddr, (Bandwidth, Time)>,
    /// By the host that sends the errors and the one that gets them.
    icmp_budgets: HashMap<(IpAddr, IpAddr), Budget<ICMP_BURST>>,
    in_flight: BinaryHeap<Arrival>,
    sequence: u64,
    rng: StdRng,
}

impl Network {
    pub(super) fn new(rng: StdRng) -> Network {
        Network {
            loss: 0.0,
            duplication: 0.0,
            delay: Duration::from_millis(1)..=Duration::from_millis(1),
            straggling: 0.0,
            straggler_delay: Duration::from_millis(20)..=Duration::from_secs(2),
            max_datagram: None,
            carries_icmp: true,
            sent: Tally::default(),
            recording: None,
            filter: None,
            outages: HashMap::default(),
            delays: HashMap::default(),
            uplinks: HashMap::default(),
            icmp_budgets: HashMap::default(),
            in_flight: BinaryHeap::new(),
            sequence: 0,
            rng,
        }
    }

    /// Mends every link.
    pub fn mend(&mut self) {
        self.outages.clear();
    }

    pub(super) fn send(&mut self, now: Time, from: SocketAddr, to: SocketAddr, bytes: &[u8]) {
        assert!(bytes.len() <= MAX_LINK_PACKET_SIZE, "a node sent an oversized datagram");
        let usual = if to.is_ipv6() { MAX_IPV6_PACKET_SIZE } else { MAX_PACKET_SIZE };
        if bytes.len() > self.max_datagram.unwrap_or(usual) {
            return;
        }
        let size = bytes.len() as u64 + IP_AND_UDP_HEADERS;
        self.sent.datagrams += 1;
        self.sent.bytes += size;
        let datagram = Datagram { from, to, bytes: bytes.to_vec() };
        if let Some(recording) = &mut self.recording {
            recording.push(datagram.clone());
        }
        if self.filter.as_mut().is_some_and(|passes| !passes(&datagram)) {
            return;
        }
        let Some(leaves_at) = self.transmit(now, from, size) else { return };
        match self.outages.get(&(from, to)) {
            Some(Outage::ArpFailure) => {
                self.schedule(now + ARP_TIMEOUT, from, Input::HostUnreachable(to));
            }
            Some(Outage::Rejected) => self.refuse(leaves_at, to, from),
            Some(Outage::Cut) | None => {
                if self.rng.random_bool(self.duplication) {
                    self.carry(leaves_at, (from, to), Input::Datagram(from, bytes.to_vec()));
                }
                self.carry(leaves_at, (from, to), Input::Datagram(from, datagram.bytes));
            }
        }
    }

    /// When a datagram will have left its sender; `None` if the sender's queue is full.
    fn transmit(&mut self, now: Time, from: SocketAddr, size: u64) -> Option<Time> {
        let Some((bandwidth, idle_at)) = self.uplinks.get_mut(&from) else { return Some(now) };
        let time_for =
            |bytes| Duration::from_secs_f64(bytes as f64 / bandwidth.bytes_per_second as f64);
        let leaves_at = now.max(*idle_at) + time_for(size);
        if leaves_at - now > time_for(bandwidth.queue_bytes) {
            return None;
        }
        *idle_at = leaves_at;
        Some(leaves_at)
    }

    pub(super) fn refuse(&mut self, now: Time, closed: SocketAddr, sender: SocketAddr) {
        let budget = self.icmp_budgets.entry((closed.ip(), sender.ip())).or_default();
        let is_sent = closed.ip() == sender.ip() || budget.allows(now, ICMP_INTERVAL * ICMP_BURST);

        if is_sent && self.carries_icmp {
            self.carry(now, (closed, sender), Input::Unreachable(closed));
        }
    }

    fn carry(&mut self, now: Time, path: Path, input: Input) {
        if self.outages.get(&path) == Some(&Outage::Cut) || self.rng.random_bool(self.loss) {
            return;
        }
        let delay = if chance(&mut self.rng, self.straggling) {
            log_uniform(&mut self.rng, &self.straggler_delay)
        } else {
            self.rng.random_range(self.delays.get(&path).unwrap_or(&self.delay).clone())
        };
        self.schedule(now + delay, path.1, input);
    }

    fn schedule(&mut self, at: Time, to: SocketAddr, input: Input) {
        self.sequence += 1;
        self.in_flight.push(Arrival { at, sequence: self.sequence, to, input });
    }

    pub(super) fn next_arrival(&mut self, limit: Time) -> Option<Arrival> {
        self.in_flight.peek().filter(|first| first.at <= limit)?;
        self.in_flight.pop()
    }
}

/// The earliest is the greatest, since the heap gives that first.
impl Ord for Arrival {
    fn cmp(&self, other: &Arrival) -> Ordering {
        (other.at, other.sequence).cmp(&(self.at, self.sequence))
    }
}

impl PartialOrd for Arrival {
    fn partial_cmp(&self, other: &Arrival) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Arrival {
    fn eq(&self, other: &Arrival) -> bool {
        self.sequence == other.sequence
    }
}

impl Eq for Arrival {}

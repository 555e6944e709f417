//! The simulated wire: delay, loss, duplication, one-way cuts and ICMP errors.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;

use super::Input;
use crate::Time;
use crate::base::time::Budget;
use crate::limits::MAX_PACKET_SIZE;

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

/// The network between simulated nodes.
pub struct Network {
    /// The chance that a datagram is lost.
    pub loss: f64,
    /// The chance that one arrives twice.
    pub duplication: f64,
    /// The one-way delay. A range reorders datagrams.
    pub delay: RangeInclusive<Duration>,
    /// What has been sent since this was last reset.
    pub sent: Tally,
    /// While it is `Some`, every datagram sent is added.
    pub recording: Option<Vec<Datagram>>,
    pub(super) cuts: HashSet<(SocketAddr, SocketAddr)>,
    /// Links on which a firewall answers "port unreachable".
    pub(super) rejections: HashSet<(SocketAddr, SocketAddr)>,
    /// Links on which the sender's ARP requests go unanswered.
    pub(super) arp_failures: HashSet<(SocketAddr, SocketAddr)>,
    /// By the host that sends the errors and the one that gets them.
    icmp_budgets: HashMap<(IpAddr, IpAddr), Budget<ICMP_BURST>>,
    in_flight: BTreeMap<(Time, u64), (SocketAddr, Input)>,
    sequence: u64,
    rng: StdRng,
}

impl Network {
    pub(super) fn new(rng: StdRng) -> Network {
        Network {
            loss: 0.0,
            duplication: 0.0,
            delay: Duration::from_millis(1)..=Duration::from_millis(1),
            sent: Tally::default(),
            recording: None,
            cuts: HashSet::new(),
            rejections: HashSet::new(),
            arp_failures: HashSet::new(),
            icmp_budgets: HashMap::new(),
            in_flight: BTreeMap::new(),
            sequence: 0,
            rng,
        }
    }

    pub(super) fn send(&mut self, now: Time, datagram: Datagram) {
        assert!(datagram.bytes.len() <= MAX_PACKET_SIZE, "a node sent an oversized datagram");
        self.sent.datagrams += 1;
        self.sent.bytes += datagram.bytes.len() as u64 + IP_AND_UDP_HEADERS;
        if let Some(recording) = &mut self.recording {
            recording.push(datagram.clone());
        }
        let Datagram { from, to, bytes } = datagram;
        if self.arp_failures.contains(&(from, to)) {
            return self.schedule(now + ARP_TIMEOUT, from, Input::HostUnreachable(to));
        }
        if self.rejections.contains(&(from, to)) {
            return self.refuse(now, to, from);
        }
        if self.rng.random_bool(self.duplication) {
            self.carry(now, from, to, Input::Datagram(from, bytes.clone()));
        }
        self.carry(now, from, to, Input::Datagram(from, bytes));
    }

    pub(super) fn refuse(&mut self, now: Time, closed: SocketAddr, sender: SocketAddr) {
        let budget = self.icmp_budgets.entry((closed.ip(), sender.ip())).or_default();
        if closed.ip() == sender.ip() || budget.allows(now, ICMP_INTERVAL * ICMP_BURST) {
            self.carry(now, closed, sender, Input::Unreachable(closed));
        }
    }

    fn carry(&mut self, now: Time, from: SocketAddr, to: SocketAddr, input: Input) {
        if !self.cuts.contains(&(from, to)) && !self.rng.random_bool(self.loss) {
            let at = now + self.rng.random_range(self.delay.clone());
            self.schedule(at, to, input);
        }
    }

    fn schedule(&mut self, at: Time, to: SocketAddr, input: Input) {
        self.sequence += 1;
        self.in_flight.insert((at, self.sequence), (to, input));
    }

    pub(super) fn next_arrival(&mut self, limit: Time) -> Option<(Time, SocketAddr, Input)> {
        let first = self.in_flight.first_entry().filter(|first| first.key().0 <= limit)?;
        let ((at, _), (to, input)) = first.remove_entry();
        Some((at, to, input))
    }
}

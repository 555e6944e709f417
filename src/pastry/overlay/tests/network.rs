//! A simulator of overlay nodes alone, light enough for 100,000 of them.
//!
//! Nodes stand on a plane, and a message takes as long as the straight line between them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::net::SocketAddr;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use uuid::Uuid;

use crate::Time;
use crate::pastry::Id;
use crate::pastry::overlay::state::LEAVES_PER_SIDE;
use crate::pastry::overlay::{Contact, Message, Overlay, Step, Timing};

/// The delay along one side of the plane.
const SIDE: Duration = Duration::from_millis(100);

pub struct Node {
    pub overlay: Overlay,
    wake_at: Time,
}

/// What the network knows of a node. Kept apart, since every message reads it.
#[derive(Clone, Copy)]
pub struct Site {
    position: (f32, f32),
    pub is_up: bool,
    /// Only nodes on the same side hear each other.
    pub side: u8,
}

enum Event {
    Wake,
    Message(Contact, Message),
    Unreachable(SocketAddr),
}

/// One lookup, as the network saw it.
pub struct Trip {
    pub owners: Vec<Id>,
    pub hops: u8,
    pub travelled: Duration,
    pub direct: Duration,
}

pub struct Network {
    seed: u64,
    pub rng: StdRng,
    pub nodes: Vec<Node>,
    pub sites: Vec<Site>,
    pub now: Time,
    pub loss: f64,
    /// Whether a node that is down answers "port unreachable".
    pub refuses: bool,
    pub sent: u64,
    timing: Timing,
    /// When, for which node, and the place in `events`.
    queue: BinaryHeap<Reverse<(Time, u32, u32)>>,
    wakes: BinaryHeap<Reverse<(Time, u32)>>,
    events: Vec<Event>,
    vacant: Vec<u32>,
    sends: Vec<(Contact, Message)>,
    routed: Duration,
}

fn address(node: usize) -> SocketAddr {
    SocketAddr::new((node as u32).to_be_bytes().into(), 1)
}

fn node_at(addr: SocketAddr) -> usize {
    let SocketAddr::V4(addr) = addr else { unreachable!("every node has an IPv4 address") };
    addr.ip().to_bits() as usize
}

impl Drop for Network {
    fn drop(&mut self) {
        crate::sim::print_replay_if_failing(self.seed);
    }
}

impl Network {
    pub fn new(seed: u64, heartbeat: Duration) -> Network {
        Network {
            seed,
            rng: StdRng::seed_from_u64(seed),
            nodes: Vec::new(),
            sites: Vec::new(),
            now: Time::ZERO,
            loss: 0.0,
            refuses: false,
            sent: 0,
            timing: Timing::new(heartbeat, Duration::from_secs(5)),
            queue: BinaryHeap::new(),
            wakes: BinaryHeap::new(),
            events: Vec::new(),
            vacant: Vec::new(),
            sends: Vec::new(),
            routed: Duration::ZERO,
        }
    }

    /// Adds a node that has not joined yet.
    pub fn add(&mut self, uuid: Uuid, seed: Option<usize>) -> usize {
        let node = self.nodes.len();
        let mut overlay = Overlay::new(Contact::new(uuid, address(node)), self.timing);
        overlay.set_seeds(self.now, seed.map(address), false);
        self.nodes.push(Node { overlay, wake_at: Time::NEVER });
        self.sites.push(Site { position: self.rng.random(), is_up: true, side: 0 });
        node
    }

    pub fn start(&mut self, uuid: Uuid, seed: Option<usize>) -> usize {
        let node = self.add(uuid, seed);
        self.act(node, Overlay::join);
        node
    }

    /// Joins `count` nodes one after another, each through a node chosen at random.
    pub fn grow(&mut self, count: usize) {
        for _ in 0..count {
            let seed = (!self.nodes.is_empty()).then(|| self.rng.random_range(0..self.nodes.len()));
            let uuid = Uuid::from_u128(self.rng.random());
            self.start(uuid, seed);
            while !self.queue.is_empty() {
                self.advance();
            }
        }
    }

    /// Starts the heartbeats anew, at another rate.
    pub fn set_heartbeat(&mut self, heartbeat: Duration) {
        self.timing.heartbeat = heartbeat;
        let timing = self.timing;
        for node in 0..self.nodes.len() {
            self.act(node, |overlay, step| overlay.set_timing(step, timing));
        }
    }

    pub fn id(&self, node: usize) -> Id {
        self.nodes[node].overlay.peers.me.id
    }

    /// The running members, in circle order.
    pub fn circle(&self) -> Vec<usize> {
        let is_member =
            |&node: &usize| self.sites[node].is_up && self.nodes[node].overlay.is_member();
        let mut nodes: Vec<_> = (0..self.nodes.len()).filter(is_member).collect();
        nodes.sort_by_key(|&node| self.id(node));
        nodes
    }

    /// Whether every member of `circle` has exactly the leaves that it should.
    pub fn is_whole(&self, circle: &[usize]) -> bool {
        let size = circle.len();
        let is_leaf = |&ahead: &usize| ahead <= LEAVES_PER_SIDE || size - ahead <= LEAVES_PER_SIDE;
        let offsets: Vec<_> = (1..size).filter(is_leaf).collect();
        circle.iter().enumerate().all(|(at, &node)| {
            let overlay = &self.nodes[node].overlay;
            let expected = offsets.iter().map(|ahead| self.id(circle[(at + ahead) % size]));
            overlay.is_settled() && overlay.peers.leaves().map(|leaf| leaf.id).eq(expected)
        })
    }

    pub fn look_up(&mut self, node: usize, key: Id, count: u8) -> Trip {
        let (serial, deadline) = (self.rng.random(), self.now + Duration::from_secs(60));
        self.routed = Duration::ZERO;
        self.act(node, |overlay, step| overlay.look_up(step, serial, key, count));
        loop {
            if let Some(found) = self.nodes[node].overlay.poll_found() {
                let owners = found.owners.iter().map(|owner| Id::of_member(owner.uuid)).collect();
                let direct = self.delay(node, node_at(found.owners[0].addr));
                return Trip { owners, hops: found.hops, travelled: self.routed, direct };
            }
            assert!(self.now < deadline, "the lookup of {key} was never answered");
            self.advance();
        }
    }

    pub fn run_for(&mut self, span: Duration) {
        let end = self.now + span;
        while self.next_message().min(self.next_wake()) <= end {
            self.advance();
        }
        self.now = end;
    }

    pub fn act(&mut self, node: usize, action: impl FnOnce(&mut Overlay, &mut Step)) {
        let mut sends = std::mem::take(&mut self.sends);
        let Node { overlay, wake_at } = &mut self.nodes[node];
        action(overlay, &mut Step { now: self.now, rng: &mut self.rng, sends: &mut sends });
        if overlay.deadline() < *wake_at {
            *wake_at = overlay.deadline();
            self.wakes.push(Reverse((*wake_at, node as u32)));
        }
        let from = overlay.peers.me;
        for (to, message) in sends.drain(..) {
            self.transmit(from, node_at(to.addr), message);
        }
        self.sends = sends;
    }

    fn transmit(&mut self, from: Contact, to: usize, message: Message) {
        let (sender, delay) = (node_at(from.addr), self.delay(node_at(from.addr), to));
        self.sent += 1;
        if matches!(message, Message::Route(_)) {
            self.routed += delay;
        }
        let is_lost = self.loss > 0.0 && self.rng.random_bool(self.loss);
        if is_lost || self.sites[sender].side != self.sites[to].side {
        } else if self.sites[to].is_up {
            self.enqueue(delay, to, Event::Message(from, message));
        } else if self.refuses {
            self.enqueue(delay * 2, sender, Event::Unreachable(address(to)));
        }
    }

    fn delay(&self, a: usize, b: usize) -> Duration {
        let (a, b) = (self.sites[a].position, self.sites[b].position);
        let length = ((a.0 - b.0).powi(2) + (a.1 - b.1).powi(2)).sqrt();
        Duration::from_nanos((length * SIDE.as_nanos() as f32) as u64)
    }

    fn enqueue(&mut self, delay: Duration, node: usize, event: Event) {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.events.push(Event::Wake);
            self.events.len() as u32 - 1
        });
        self.events[place as usize] = event;
        self.queue.push(Reverse((self.now + delay, node as u32, place)));
    }

    fn next_message(&self) -> Time {
        self.queue.peek().map_or(Time::NEVER, |next| next.0.0)
    }

    fn next_wake(&self) -> Time {
        self.wakes.peek().map_or(Time::NEVER, |next| next.0.0)
    }

    fn advance(&mut self) {
        let (at, node, event) = if self.next_message() <= self.next_wake() {
            let Reverse((at, node, place)) = self.queue.pop().expect("something is pending");
            self.vacant.push(place);
            (at, node as usize, std::mem::replace(&mut self.events[place as usize], Event::Wake))
        } else {
            let Reverse((at, node)) = self.wakes.pop().expect("something is pending");
            let wake_at = &mut self.nodes[node as usize].wake_at;
            if *wake_at != at {
                return;
            }
            *wake_at = Time::NEVER;
            (at, node as usize, Event::Wake)
        };
        self.now = self.now.max(at);
        if self.sites[node].is_up {
            self.act(node, |overlay, step| match event {
                Event::Wake => overlay.handle_timeout(step),
                Event::Message(from, message) => overlay.handle_message(step, from, message),
                Event::Unreachable(addr) => overlay.handle_unreachable(step, addr),
            });
        }
    }
}

//! The members that a client writes to.
//!
//! Packets for a member wait until it has answered a hello, so one that serves no clients sees
//! nothing else. While a contact is in use, hellos keep its path and the NAT's mapping alive.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;

use super::paths::{Cookie, PATH_TIMEOUT};
use crate::Time;
use crate::limits::MAX_MEMBERS;

/// Far below the 30 s for which NATs commonly keep an idle UDP mapping.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);
/// A burst of packets, or of refusals, causes one hello in this time.
const HELLO_INTERVAL: Duration = Duration::from_millis(10);
const MAX_QUEUED: usize = 1024;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Contact {
    /// Where its packets are sent. A seed is kept at the address that reached it, since the one that
    /// it advertises may not work from here, as inside its own container.
    pub socket: SocketAddr,
    /// The answer to a hello must echo this. It changes with each answer, so none can be replayed.
    pub nonce: u64,
    pub cookie: Cookie,
    /// `None` until it answers.
    answered_at: Option<Time>,
    used_at: Time,
    next_hello_at: Time,
    /// Whether the node wants to hear of the next answer.
    is_awaited: bool,
}

impl Contact {
    pub fn is_open(&self) -> bool {
        self.answered_at.is_some()
    }

    fn has_answered_within(&self, now: Time, span: Duration) -> bool {
        self.answered_at.is_some_and(|at| now - at <= span)
    }
}

pub(super) struct Contacts {
    /// By the address that the layers above use.
    by_addr: BTreeMap<SocketAddr, Contact>,
    /// Plaintexts that wait for an answer, each with its deadline and its member.
    queue: VecDeque<(Time, SocketAddr, Vec<u8>)>,
    pub keepalive_at: Time,
    rng: StdRng,
}

impl Contacts {
    pub fn new(rng: StdRng) -> Contacts {
        Contacts { by_addr: BTreeMap::new(), queue: VecDeque::new(), keepalive_at: Time::ZERO, rng }
    }

    pub fn iter(&self) -> impl Iterator<Item = (SocketAddr, Contact)> {
        self.by_addr.iter().map(|(&addr, &contact)| (addr, contact))
    }

    /// Notes that a member is in use. `None` if it is new and the table is full.
    pub fn touch(&mut self, now: Time, addr: SocketAddr) -> Option<&mut Contact> {
        if self.by_addr.len() >= MAX_MEMBERS && !self.by_addr.contains_key(&addr) {
            return None;
        }
        let contact = self.by_addr.entry(addr).or_insert_with(|| Contact {
            socket: addr,
            nonce: self.rng.random(),
            cookie: 0,
            answered_at: None,
            used_at: now,
            next_hello_at: now,
            is_awaited: false,
        });
        contact.used_at = now;
        Some(contact)
    }

    pub fn await_answer(&mut self, now: Time, addr: SocketAddr) {
        if let Some(contact) = self.touch(now, addr) {
            contact.is_awaited = true;
        }
    }

    /// The contact, unless it was sent a hello a moment ago.
    pub fn take_hello(&mut self, now: Time, addr: SocketAddr) -> Option<Contact> {
        let contact = self.by_addr.get_mut(&addr).filter(|it| it.next_hello_at <= now)?;
        contact.next_hello_at = now + HELLO_INTERVAL;
        Some(*contact)
    }

    pub fn enqueue(&mut self, now: Time, addr: SocketAddr, plaintext: Vec<u8>) {
        if self.queue.len() == MAX_QUEUED {
            self.queue.pop_front();
        }
        self.queue.push_back((now + QUEUE_TIMEOUT, addr, plaintext));
    }

    pub fn dequeue(&mut self, now: Time, addr: SocketAddr) -> Vec<Vec<u8>> {
        let waiting = self.queue.drain(..).filter(|(until, ..)| *until >= now);
        let (released, kept): (VecDeque<_>, _) = waiting.partition(|(_, to, _)| *to == addr);
        self.queue = kept;
        released.into_iter().map(|(.., plaintext)| plaintext).collect()
    }

    /// Takes an answer from the member that advertises `origin`. Returns its contact, and whether
    /// the node waits for this; `None` if it answers no hello.
    pub fn handle_answer(
        &mut self,
        now: Time,
        origin: SocketAddr,
        nonce: u64,
        cookie: Option<Cookie>,
    ) -> Option<(Contact, bool)> {
        let own = self.by_addr.get(&origin).map(|&contact| (origin, contact));
        let (addr, mut contact) =
            own.into_iter().chain(self.iter()).find(|it| it.1.nonce == nonce)?;
        let was_awaited = std::mem::take(&mut contact.is_awaited);
        self.by_addr.remove(&addr);
        // Two addresses of one member would move its path to and fro, so the one that works stays.
        if let Some(&working) = self.by_addr.get(&origin)
            && working.has_answered_within(now, KEEPALIVE_INTERVAL)
        {
            return Some((working, was_awaited));
        }
        if cookie.is_some() && contact.is_open() {
            // The NAT's mapping may have changed, and then the other paths are stale too.
            self.keepalive_at = now;
        }
        (contact.nonce, contact.answered_at) = (self.rng.random(), Some(now));
        contact.cookie = cookie.unwrap_or(contact.cookie);
        self.by_addr.insert(origin, contact);
        Some((contact, was_awaited))
    }

    /// Starts a round of keepalives: removes the contacts that are not needed, and returns them.
    /// With `expects_replies`, all that answer are needed.
    pub fn expire(&mut self, now: Time, expects_replies: bool) -> Vec<(SocketAddr, Contact)> {
        self.keepalive_at = now + KEEPALIVE_INTERVAL;
        self.queue.retain(|(until, ..)| *until >= now);
        let is_idle = |addr: &SocketAddr, contact: &mut Contact| {
            let is_kept = expects_replies || contact.socket != *addr;
            match contact.has_answered_within(now, PATH_TIMEOUT) {
                true => now - contact.used_at > PATH_TIMEOUT && !is_kept,
                false => now - contact.used_at > PATH_TIMEOUT || contact.is_open(),
            }
        };
        self.by_addr.extract_if(.., is_idle).collect()
    }
}

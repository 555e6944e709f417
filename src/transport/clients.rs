//! The handshake that opens a path between a client and a member, and the checks on their packets.
//!
//! Until a source has returned a cookie, a member keeps nothing about it, acts on none of its
//! packets, and answers each with no more bytes than it had.

use std::net::SocketAddr;

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use uuid::Uuid;

use super::contacts::{Contact, Contacts};
use super::paths::{Admission, Cookie, is_client_address, random_client_address};
use super::{Destination, DropReason, Transport};
use crate::Time;
use crate::base::member::Peer;
use crate::wire::trailer::{Layer, Trailer};
use crate::wire::{BodyWriter, codec};

/// Makes a hello longer than its answer, even if only the answer is encrypted and has a cluster name.
const HELLO_PADDING: usize = 96;

#[derive(Serialize, Deserialize)]
enum Message {
    #[serde(rename = "h")]
    Hello { nonce: u64, cookie: Cookie, padding: ByteBuf },
    /// Without a cookie, the path is open.
    #[serde(rename = "w")]
    Welcome { nonce: u64, cookie: Option<Cookie> },
    /// Answers any other packet from a source that has no path.
    #[serde(rename = "r")]
    Retry,
    #[serde(rename = "c")]
    Close(Cookie),
}

impl Transport {
    /// Makes a new node a client.
    pub fn become_client(&mut self, uuid: Uuid, rng: &mut StdRng) {
        self.set_identity(uuid, random_client_address(rng));
        self.contacts = Some(Box::new(Contacts::new(StdRng::from_rng(rng))));
        // It talks to no stock member, so a packet without its name is from another cluster.
        self.cluster_name.is_required = true;
    }

    pub fn is_client(&self) -> bool {
        self.contacts.is_some()
    }

    /// The clients that have a path to this member.
    pub fn clients(&self) -> Vec<(Uuid, SocketAddr)> {
        self.paths.clients().collect()
    }

    /// Where a client's packets come from, if it has a path to this member.
    pub fn source_of_client(&self, uuid: Uuid) -> Option<SocketAddr> {
        self.paths.source_of(uuid)
    }

    /// Notes that the member at `proxy` can reach `addr`, in case that is a client's.
    #[inline]
    pub fn note_proxy(&mut self, now: Time, addr: SocketAddr, proxy: SocketAddr) {
        if is_client_address(addr) && proxy != self.me.addr && !is_client_address(proxy) {
            self.paths.set_proxy(now, addr, proxy);
        }
    }

    /// Has a client ask who is at `addr`. A member that serves clients arrives as `Arrival::Member`.
    pub fn greet(&mut self, now: Time, addr: SocketAddr) {
        if let Some(contacts) = &mut self.contacts {
            contacts.await_answer(now, addr);
            self.send_hello_if_due(now, addr);
        }
    }

    pub fn deadline(&self) -> Time {
        self.paths.deadline().min(self.contacts.as_ref().map_or(Time::NEVER, |it| it.keepalive_at))
    }

    /// Forgets the clients that have gone, and returns their UUIDs.
    pub fn expire_clients(&mut self, now: Time) -> Vec<Uuid> {
        let expired = std::iter::from_fn(|| self.paths.pop_expired(now));
        expired.inspect(|&(addr, _)| self.replay.forget(addr)).filter_map(|(_, id)| id).collect()
    }

    /// Has a client close the paths that it does not need, and keep the others alive.
    pub fn keep_alive(&mut self, now: Time, expects_replies: bool) {
        let Some(contacts) = self.contacts.as_mut().filter(|it| it.keepalive_at <= now) else {
            return;
        };
        let idle = contacts.expire(now, expects_replies);
        let open: Vec<_> = contacts.iter().filter(|(_, contact)| contact.is_open()).collect();
        open.iter().for_each(|(_, contact)| self.send_hello(contact));
        self.close_paths(idle);
    }

    pub(super) fn close_paths(&mut self, contacts: Vec<(SocketAddr, Contact)>) {
        for (addr, contact) in contacts {
            self.replay.forget(addr);
            if contact.is_open() {
                self.send_path_message(contact.socket, &Message::Close(contact.cookie), usize::MAX);
            }
        }
    }

    /// Has a client send the plaintext to the member at `to`, once there is a path.
    pub(super) fn send_to_member(&mut self, now: Time, to: SocketAddr, body_at: usize) {
        let Some(contacts) = &mut self.contacts else { return };
        match contacts.touch(now, to).copied() {
            Some(contact) if contact.is_open() => self.seal(contact.socket, body_at),
            Some(_) => {
                contacts.enqueue(now, to, self.plaintext.clone());
                self.send_hello_if_due(now, to);
            }
            None => self.traffic.count_drop(DropReason::SendFailed),
        }
    }

    /// Whether a member may act on a packet of `size` bytes from a client.
    pub(super) fn admit_client(
        &mut self,
        now: Time,
        (source, size): (SocketAddr, usize),
        client: Peer,
        trailer: &Trailer,
    ) -> bool {
        if trailer.layer != Layer::PATH {
            let is_verified = self.paths.source(client.addr) == Some(source);
            if !is_verified {
                self.traffic.count_drop(DropReason::NotFresh);
                self.send_path_message(source, &Message::Retry, size);
            }
            return is_verified;
        }
        match codec::decode(trailer.message) {
            Some(Message::Hello { nonce, cookie, .. }) => {
                let id = (client.uuid, client.addr);
                let cookie = match self.paths.handle_hello(now, id, source, cookie) {
                    Admission::Open => None,
                    Admission::NeedsCookie(cookie) => Some(cookie),
                    Admission::Full => {
                        self.clients_refused += 1;
                        return false;
                    }
                };
                self.send_path_message(source, &Message::Welcome { nonce, cookie }, size);
            }
            Some(Message::Close(cookie)) => self.paths.handle_close(now, client.addr, cookie),
            _ => self.traffic.count_drop(DropReason::Malformed),
        }
        false
    }

    /// Has a client take a member's part of the handshake. Returns whether it answers a `greet`.
    pub(super) fn handle_path_message(&mut self, now: Time, from: Peer, trailer: &Trailer) -> bool {
        let Some(Message::Welcome { nonce, cookie }) = codec::decode(trailer.message) else {
            self.send_hello_if_due(now, from.addr);
            return false;
        };
        let Some(contacts) = &mut self.contacts else { return false };
        let Some((contact, was_awaited)) = contacts.handle_answer(now, from.addr, nonce, cookie)
        else {
            return false;
        };
        let queued = contacts.dequeue(now, from.addr);
        if let (None, Some(name)) = (self.cluster(), trailer.cluster) {
            self.cluster_name.adopt(name);
        }
        if cookie.is_some() {
            self.send_hello(&contact);
        }
        for plaintext in queued {
            self.plaintext = plaintext;
            self.queue_datagram(contact.socket, usize::MAX);
        }
        was_awaited
    }

    fn send_hello_if_due(&mut self, now: Time, addr: SocketAddr) {
        if let Some(contact) = self.contacts.as_mut().and_then(|it| it.take_hello(now, addr)) {
            self.send_hello(&contact);
        }
    }

    fn send_hello(&mut self, &Contact { socket, nonce, cookie, .. }: &Contact) {
        let padding = ByteBuf::from([0; HELLO_PADDING]);
        self.send_path_message(socket, &Message::Hello { nonce, cookie, padding }, usize::MAX);
    }

    /// Sends straight to a UDP address, unless the datagram would be longer than `max_size`.
    fn send_path_message(&mut self, to: SocketAddr, message: &Message, max_size: usize) {
        let (to, message) = (Destination::anyone(to), codec::encode(message));
        let trailer = self.trailer(to, Layer::PATH, &message);
        self.write(self.me.addr, None, &BodyWriter::source_only(self.me.uuid), trailer);
        self.queue_datagram(to.addr, max_size);
    }
}
